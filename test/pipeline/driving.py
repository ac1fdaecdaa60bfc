"""Drives a Pipeline with simulated messages."""

import copy
from functools import cache

import numpy as np

from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.run import Simulation

LIDAR = Lidar(beams=360)
office = cache(worlds.office)


@cache
def office_map():
    return office().map()


def simulate(duration=6, sensors=(LIDAR,), truth=None, speed=0.8, **more):
    truth = truth or drive(office().route, duration=duration, speed=speed)
    return Simulation(office(), truth, sensors, **{"given_map": office_map(), **more})


def parked(duration):
    return simulate(truth=park(drive(office().route, duration=1).at(0), duration))


def with_start(simulation, **options):
    """Its records, with the true initial pose."""
    return list(simulation.records(messages.initial_pose(0, simulation.truth.at(0)), **options))


def make(values=None, **options):
    return Pipeline(Parameters(values), seed=0, **options)


def feed(pipeline, records, flush=True):
    names = {"/" + source.topic.lstrip("/"): source.name for source in pipeline.inputs}
    results = []
    for _, topic, _, message in records:
        if topic in ("/tf", "/tf_static"):
            results += pipeline.on_tf(message, static=topic == "/tf_static")
        elif topic == "/odom":
            results += pipeline.on_odometry(message)
        elif topic == "/imu":
            results += pipeline.on_imu(message)
        elif topic == "/map":
            pipeline.on_map(message)
        elif topic == "/initialpose":
            pipeline.on_initial_pose(message)
        else:
            results += pipeline.on_measurement(names[topic], message)
    return results + (pipeline.flush() if flush else [])


def time_of(result):
    return (result.stamp_ns - messages.nanoseconds(0)) / 1e9


def errors(simulation, results):
    """Metres, for each published pose."""
    return np.array(
        [np.hypot(*np.subtract(r.pose, simulation.truth.at(time_of(r)))[:2]) for r in results if r.pose]
    )


def rmse(simulation, results):
    return np.sqrt(np.mean(errors(simulation, results) ** 2))


def on(topic, records):
    return [record for record in records if record.topic == topic]


def restamped(record, time):
    """A copy that arrives at the same moment, but whose header says `time`."""
    message = copy.deepcopy(record.message)
    for stamped in getattr(message, "transforms", [message]):
        stamped.header.stamp = messages.header(time, "").stamp
    return record._replace(message=message)


def by_arrival(records):
    return sorted(records, key=lambda record: record.time)
