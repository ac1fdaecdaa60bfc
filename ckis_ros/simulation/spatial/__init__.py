"""A world in three dimensions, with lidars, an IMU and exact truth. Start at `run.py` and `scenarios.py`."""
