"""A robot that drives only while it is sent TF, as under Nav2, and an operator who comes to its help."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import BASE_FRAME, ODOM_FRAME, Message
from ckis_ros.simulation.motion import Trajectory
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.trace import DEFAULTS, new_pipeline

PATIENCE = 2.0  #: Seconds that the robot stands before the operator gives it its true pose.
DRIVES_ON = 1.0  #: Metres that it must then drive before it needs help again.
DRILL = 10.0  #: Seconds of driving after which the operator wipes the pose, and gives the true one anyway.


class Journey(NamedTuple):
    arrived: bool  #: False after a deadlock.
    poses_given: int  #: After the first.
    rescues: int  #: How many of those were given because the robot stood.
    stood_s: float


def journey(plan: Simulation, parameters: Parameters = DEFAULTS) -> Journey:
    """Follow `plan.truth`, whose clock runs only while the robot drives. Its one sensor is a lidar."""
    pipeline = new_pipeline(parameters, plan.seed)
    pipeline.set_map(plan.map)
    pipeline.set_pose(plan.truth.at(0))
    (lidar,) = plan.sensors
    pipeline.on_tf(Message(transforms=lidar.static_transforms()), static=True)
    # Scans are cast as they are asked for, from wherever `here` then is. No journey outlasts it.
    here = Trajectory(np.array([0.0, 100 * plan.truth.duration]), plan.truth.sample(np.zeros(2)))
    scans = lidar.records(plan.world, here, np.random.default_rng(plan.seed))

    progress = helped_at = moved_at = time = driven = 0.0
    poses_given = rescues = 0
    sent = False
    while progress < plan.truth.duration:
        scan = next(scans).message
        previous, time = time, (nanoseconds(scan.header.stamp) - messages.nanoseconds(0)) / SECOND
        odom = plan.odom.at(progress)
        link = messages.transform(time, ODOM_FRAME, BASE_FRAME, odom)
        results = pipeline.on_tf(Message(transforms=[link])) + pipeline.on_measurement("scan0", scan)
        sent = results[-1].map_to_odom is not None if results else sent

        stuck = not sent and time - moved_at > PATIENCE
        if stuck and driven < DRIVES_ON:
            return Journey(False, poses_given, rescues, time - progress)
        if stuck or progress - helped_at > DRILL:
            if not stuck:
                pipeline.relocalize()
            pipeline.on_initial_pose(messages.initial_pose(time, plan.truth.at(progress)).message)
            poses_given, rescues = poses_given + 1, rescues + stuck
            helped_at, moved_at, driven = progress, time, 0.0
        elif sent:
            progress, moved_at = progress + time - previous, time
            driven += math.dist(odom[:2], plan.odom.at(progress)[:2])
            here.poses[:] = plan.truth.sample(progress)[:, None]
    return Journey(True, poses_given, rescues, time - progress)
