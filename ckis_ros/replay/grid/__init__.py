"""`ckis grid`: an occupancy grid from a point-cloud map. `flatten.py` shows the steps."""
