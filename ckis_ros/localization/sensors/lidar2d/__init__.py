"""A planar lidar against an occupancy map."""
