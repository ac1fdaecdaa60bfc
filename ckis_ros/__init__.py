"""Localization for ROS 2 with a CKIS-compressed particle filter, and CKIS as a library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ckis_ros.core.compression import compress
    from ckis_ros.core.filtering.particle_filter import ParticleFilter
    from ckis_ros.core.importance import sample_direct, sample_indirect
    from ckis_ros.core.kernels import GaussianKernel
    from ckis_ros.core.paper_algorithm import PublishedCKIS
    from ckis_ros.core.particles import Particles
    from ckis_ros.core.streaming import CKIS
    from ckis_ros.errors import InputError

__all__ = [
    "CKIS",
    "GaussianKernel",
    "InputError",
    "ParticleFilter",
    "Particles",
    "PublishedCKIS",
    "compress",
    "sample_direct",
    "sample_indirect",
]

# Loaded on first use: Numba takes a while to import, and `ckis --help` needs none of it.
_MODULES = {
    "CKIS": "core.streaming",
    "GaussianKernel": "core.kernels",
    "InputError": "errors",
    "ParticleFilter": "core.filtering.particle_filter",
    "Particles": "core.particles",
    "PublishedCKIS": "core.paper_algorithm",
    "compress": "core.compression",
    "sample_direct": "core.importance",
    "sample_indirect": "core.importance",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
