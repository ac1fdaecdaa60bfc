"""How a base moves in space: by its lidar, its odometry, its IMU, or any mix of them."""
