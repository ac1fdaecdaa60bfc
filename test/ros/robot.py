"""A simulated robot that drives only when told to, and only as fast as its localizer answers."""

import math
import time
from functools import cache

import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from std_srvs.srv import Empty

from ckis_ros.demo.rig import PATIENCE, Rig, clock_record
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

POSE_SIGMAS = (0.1, 0.1, 0.05)
ALWAYS_HEARD = ("amcl_pose", "posterior_mean", "/tf", "localization_status", "/diagnostics")


@cache
def office(duration=120):
    world = worlds.office()
    return Simulation(world, drive(world.route, duration=duration))


def seconds(message):
    """A message's stamp, as a time of the simulation."""
    return (nanoseconds(message.header.stamp) - messages.nanoseconds(0)) / 1e9


def planar(position, rotation):
    return position.x, position.y, 2 * math.atan2(rotation.z, rotation.w)


def pose_of(message):
    return planar(message.pose.pose.position, message.pose.pose.orientation)


class Robot(Rig):
    """Its node runs on simulated time, so a test that pauses to check something isn't a silent sensor."""

    def __init__(self, namespace, simulation=None, listen=()):
        super().__init__(namespace, (*ALWAYS_HEARD, *listen))
        self.simulation = simulation or office()
        self.expects_traceback = False
        self._caller = rclpy.create_node("caller", namespace=namespace)
        self.rewind()

    def __exit__(self, *failure):
        self._caller.destroy_node()
        super().__exit__()
        if not failure[0]:
            assert self.expects_traceback or "Traceback" not in self.log

    def rewind(self, **options):
        self.time = 0.0
        self._records = self.simulation.records(with_map=False, **options)

    def launch(self, parameters=None, arguments=(), environment=None):
        """Starts the node, active unless told otherwise."""
        self.start(
            {"autostart_node": True, "use_sim_time": True, **(parameters or {})}, arguments, environment
        )

    def join(self):
        self.connect("/tf", "/scan", "/initialpose")
        self.wait_for_log("Ready to localize")

    def localize(self, parameters=None, arguments=(), environment=None):
        """Starts the node, gives it the map and the pose, and drives until it tracks."""
        self.launch(parameters, arguments, environment)
        self.join()
        self.send_map()
        self.send_pose()
        self.drive_until_tracking()

    # Inputs

    def send_map(self, grid=None, wait=True):
        before = self.log.count("Using a map")
        self.transmitter.send(messages.occupancy_grid(0.0, grid or self.simulation.map))
        if wait:
            self.wait_for(lambda: self.log.count("Using a map") > before, "the map to be taken")

    def set_clock(self, seconds):
        self.transmitter.send(clock_record(seconds))

    def true_pose(self):
        return messages.initial_pose(self.time, self.simulation.truth.at(self.time), POSE_SIGMAS)

    def send_pose(self):
        before = self.log.count("Setting the pose")
        self.transmitter.send(self.true_pose())
        self.wait_for(lambda: self.log.count("Setting the pose") > before, "the pose to be taken")

    def drive(self, duration, without=()):
        """Keeps in step with a node that answers, and otherwise with real time."""
        end, scanned, answering = self.time + duration, None, self.status == "tracking"
        for record in self._records:
            self.time = record.time
            if record.topic not in without:
                self.transmitter.send(record)
            if record.topic == "/scan":
                scanned = seconds(record.message)
            elif record.topic in ("/tf", "/odom") and scanned is not None and record.time >= scanned:
                self.set_clock(record.time)
                answering, scanned = (
                    self._await_answer(scanned, 3.0 if answering and not without else 0.1),
                    None,
                )
                if record.time >= end - 0.05:
                    return
        raise AssertionError(f"The simulation ran out. The node's log:\n{self.log}")

    def skip(self, duration):
        """Drives on, and sends nothing."""
        end = self.time + duration
        self.time = next(record.time for record in self._records if record.time >= end)

    def _await_answer(self, stamp, patience):
        def answered():
            mean = self.last("posterior_mean")
            return mean is not None and seconds(mean) == stamp

        return self.spin_until(time.monotonic() + patience, answered)

    def drive_until(self, condition, **options):
        while True:
            self.drive(0.1, **options)
            assert self.process.poll() is None, self.log
            if condition():
                return

    def drive_until_tracking(self):
        """Also checks that the pose is right."""
        before = len(self.heard["amcl_pose"])
        self.drive_until(lambda: self.status == "tracking" and len(self.heard["amcl_pose"]) > before + 5)
        assert self.error() < 0.05, self.error()

    # Outputs

    @property
    def status(self):
        status = self.last("localization_status")
        return status and status.data

    def statuses(self, since=0):
        return [status.data for status in self.messages("localization_status", since)]

    def error(self, pose=None):
        """Metres from the truth of a pose message, by default the newest."""
        pose = pose or self.last("amcl_pose")
        return math.dist(pose_of(pose)[:2], self.simulation.truth.at(seconds(pose))[:2])

    def corrections(self):
        """Every map→odom."""
        sent = (transform for message in self.messages("/tf") for transform in message.transforms)
        return [transform for transform in sent if transform.header.frame_id == "map"]

    def diagnostics(self):
        """The next status that this robot's node publishes, with its values by key."""

        def ours():
            entries = (array.status[0] for array in self.messages("/diagnostics", before))
            return next((entry for entry in entries if entry.hardware_id == f"/{self.namespace}/amcl"), None)

        self.spin_until(0)
        before = len(self.heard["/diagnostics"])
        self.wait_for(ours, "diagnostics")
        return ours(), {pair.key: pair.value for pair in ours().values}

    # Services

    def call(self, name, service_type=Empty, **fields):
        client, executor = self._caller.create_client(service_type, name), SingleThreadedExecutor()
        self.wait_for(client.service_is_ready, f"the service {name}")
        future = client.call_async(service_type.Request(**fields))
        rclpy.spin_until_future_complete(self._caller, future, executor, PATIENCE)
        executor.shutdown()
        self._caller.destroy_client(client)
        assert future.done(), self.log
        return future.result()

    def state(self):
        return self.call("amcl/get_state", GetState).current_state.label

    def change(self, *transitions):
        """Whether each succeeded. They go by number, as Nav2's lifecycle manager sends them."""
        numbers = [getattr(Transition, f"TRANSITION_{name.upper()}") for name in transitions]
        return all(
            self.call("amcl/change_state", ChangeState, transition=Transition(id=n)).success for n in numbers
        )

    def set(self, **values):
        changes = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return self.call("amcl/set_parameters_atomically", SetParametersAtomically, parameters=changes).result
