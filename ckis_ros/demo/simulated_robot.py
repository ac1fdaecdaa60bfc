"""The `ckis_simulator` executable: a robot that drives round an office until it is stopped.

It publishes `map`, `scan`, TF and `true_pose`, and `initialpose` for each localizer that appears.
"""

import itertools
import time
from types import SimpleNamespace

from ckis_ros.ros.process import Stop, run

SHIFT = 1800.0  #: Seconds of driving that are simulated at a time.


def main() -> None:
    run("ckis_simulator", _simulate)


def _simulate(stop: Stop) -> int:
    import rclpy

    from ckis_ros.demo.transmitter import Transmitter
    from ckis_ros.simulation import messages, worlds
    from ckis_ros.simulation.motion import drive
    from ckis_ros.simulation.run import Simulation

    node = rclpy.create_node("simulated_robot")
    stop.defer()
    transmitter, world = Transmitter(node), worlds.office()
    listeners = transmitter.publisher("/initialpose", "geometry_msgs/msg/PoseWithCovarianceStamped")
    for seed in itertools.count():
        simulation = Simulation(world, drive(world.route, duration=SHIFT), seed=seed)
        records = simulation.records(with_map=seed == 0)
        started, told = time.monotonic(), 0
        transmitter.shift = time.time_ns() - messages.nanoseconds(0)
        for record in records:
            time.sleep(max(0.0, started + record.time - time.monotonic()))
            if stop.requested:
                node.destroy_node()
                return 0
            transmitter.send(record)
            if record.topic == "/scan":
                now, truth = record.time, simulation.truth.at(record.time)
                pose = SimpleNamespace(header=messages.header(now, "map"), pose=messages.planar_pose(truth))
                transmitter.send(messages.Record(now, "/true_pose", "geometry_msgs/msg/PoseStamped", pose))
                told, before = listeners.get_subscription_count(), told
                if told > before:
                    transmitter.send(messages.initial_pose(now, truth))
    return 0


if __name__ == "__main__":
    main()
