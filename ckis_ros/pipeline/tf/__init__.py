"""Transforms and odometry over time."""
