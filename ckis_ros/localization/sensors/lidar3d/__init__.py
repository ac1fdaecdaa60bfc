"""A 3-D lidar against a point-cloud map."""
