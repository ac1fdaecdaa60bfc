# A 3-D lidar in a point-cloud map. Give the map with map:=site.pcd. See docs/robot.md.
amcl:
  ros__parameters:
    base_frame_id: base_link  # The lidar's own frame will do, if there is no TF.
    cloud0: points            # sensor_msgs/PointCloud2. For Livox's CustomMsg, write livox0 in its place.
    imu_topic: ""             # sensor_msgs/Imu. Worth having on anything that turns or shakes fast.
    use_odometry: false       # True if something else sends odom -> base_link.
