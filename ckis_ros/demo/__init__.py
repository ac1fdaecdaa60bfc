"""The real node against a simulated robot, over ROS 2."""
