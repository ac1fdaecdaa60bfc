"""What the motion shows of each lidar: the order of its beams, its clock and its mount."""
