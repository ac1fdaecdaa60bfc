# Each target sets up what it needs in $(VENV). docs/install.md describes the variables.

PYTHON ?= python3
# "sourced" uses the ROS 2 of this shell; "jazzy" and "kilted" install pinned wheels.
ROS ?= $(if $(filter 2,$(ROS_VERSION)),sourced,jazzy)
VENV ?= $(if $(filter kilted,$(ROS)),.venv-kilted,.venv)

ifeq ($(ROS),sourced)
# For any message types that the sourced ROS 2 lacks and the set-up generates.
export LD_LIBRARY_PATH := $(abspath $(VENV))/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
else
# Another ROS on these paths would shadow the wheels.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH ROS_DISTRO
endif

SET_UP = @$(PYTHON) tools/setup_environment.py $(VENV) --ros $(ROS)
RUN = $(VENV)/bin/python -m

.PHONY: help demo test lint benchmarks
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z]*\): ## /make \1\t/p' Makefile | expand -t 18

demo: ## Run the node against a simulated robot over ROS 2, and write a report
	$(SET_UP)
	$(RUN) ckis_ros.demo.live $(ARGS)

test: ## Run the tests
	$(SET_UP) --extra test
	$(RUN) pytest $(ARGS)

lint: ## Check style and types
	$(SET_UP) --extra dev
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

benchmarks: ## Measure again, and rewrite docs/benchmarks
	$(SET_UP) --extra benchmarks
	$(RUN) pip install --quiet --no-deps particles==0.4
	$(RUN) benchmarks $(ARGS)
