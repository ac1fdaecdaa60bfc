"""`imu_topic`: what the Localizer gets of it, and that it never holds the clouds up."""

import logging
import math
from dataclasses import replace

import numpy as np
import pytest
from pipeline.driving import by_arrival, feed, on, time_of
from pipeline.in_space import LIDAR, error, make, swung, true_pose

from ckis_ros.geometry import rigid, se3
from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import Level
from ckis_ros.pipeline.tf.imu import KEPT_SAMPLES, ImuBuffer
from ckis_ros.simulation import messages
from ckis_ros.simulation.spatial.imu import Imu, ImuSample

AT_START = (replace(LIDAR, driver="ouster"),)  # Its clouds are stamped at the start of their sweep.


def message(stamp, rate=(1.0, 2.0, 3.0), force=(4.0, 5.0, 6.0), frame="imu"):
    return Imu(frame=frame).record_of(ImuSample(stamp, stamp, rate, force, None, None)).message


def filled(stamps):
    drops = DropLog(logging.getLogger())
    buffer = ImuBuffer("imu", drops)
    for stamp in stamps:
        buffer.add(message(stamp) if isinstance(stamp, float) else stamp)
    return buffer, drops


def times(buffer, stamp):
    samples = buffer.samples(messages.nanoseconds(stamp), 0.1, np.eye(4))
    return samples and (samples.times + stamp).round(6).tolist()


def test_samples_are_turned_into_the_axes_of_the_base():
    buffer, _ = filled([i / 4 for i in range(20)])
    mount = rigid.matrix(rigid.from_planar((0.1, 0.2, math.pi / 2), 0.3))
    samples = buffer.samples(messages.nanoseconds(3), 0.25, mount)
    assert samples.times.tolist() == [-1, -0.75, -0.5, -0.25, 0, 0.25]
    assert samples.rates == pytest.approx(np.tile([-2, 1, 3], (6, 1)))
    assert samples.forces == pytest.approx(np.tile([-5, 4, 6], (6, 1)))
    assert samples.lever.tolist() == [0.1, 0.2, 0.3]
    assert all(part.flags.c_contiguous and part.dtype == np.float64 for part in samples)


def test_bad_samples_are_dropped_and_counted():
    no_gyro, no_accelerometer = message(0.15), message(0.4, force=(math.nan, 0, 0))
    no_gyro.angular_velocity_covariance = no_accelerometer.linear_acceleration_covariance = [-1] * 9
    bad = [message(0.11, rate=(math.nan, 0, 0)), message(0.12, force=(0, 0, 1e30)), no_gyro]
    stamps = [0.0, 0.1, *bad, 900.0, 0.3, 0.2, 0.2, -50.0, message(0.35, frame="other"), no_accelerometer]
    buffer, drops = filled(stamps)
    assert times(buffer, 0.4) == [0, 0.1, 0.2, 0.3, 0.4]
    assert drops.dropped == {"invalid_imu": 3, "wild_stamp": 2, "duplicate": 1, "second_imu": 1}
    assert not buffer.samples(messages.nanoseconds(0.4), 0.0, np.eye(4)).forces[-1].any()


def test_a_clock_may_start_over_and_memory_is_bounded():
    buffer, drops = filled([900.0, 50.0, 50.1, 50.2, 50.3, 0.0, 0.1, 0.2])
    assert (times(buffer, 0.2), times(buffer, 50.3), drops.dropped) == ([0, 0.1, 0.2], None, {})
    buffer, _ = filled([i / 1000 for i in range(2 * KEPT_SAMPLES)])
    assert times(buffer, 1.0) is None
    assert len(times(buffer, 15.0)) == 1201


def started(simulation):
    pipeline = make({"use_odometry": False, "imu_topic": "imu"})
    pipeline.set_pose(true_pose(simulation))
    return pipeline


def delays(pipeline, records):
    """For each cloud after the first, seconds from its arrival to its result."""
    arrived, waits = {}, []
    for record in records:
        if record.topic == "/points":
            arrived[record.message.header.stamp.sec * 10**9 + record.message.header.stamp.nanosec] = (
                record.time
            )
        waits += [record.time - arrived[result.stamp_ns] for result in feed(pipeline, [record], flush=False)]
    return np.array(waits[1:])


def test_a_cloud_that_comes_before_its_sweeps_samples_waits_for_them():
    simulation = swung(1.5, AT_START, imu=Imu())
    records = list(simulation.records())
    early = by_arrival(r._replace(time=r.time - 0.11) if r.topic == "/points" else r for r in records)
    assert delays(started(simulation), records).max() == 0
    waits = delays(started(simulation), early)
    assert len(waits) >= 12
    assert waits[2:] == pytest.approx(0.1, abs=0.006)


@pytest.mark.parametrize("fault", ["absent", "dies", "late", "other clock"])
def test_an_imu_that_is_silent_or_late_holds_nothing_up(fault):
    simulation = swung(3, AT_START, imu=Imu(clock_offset=-500.0 * (fault == "other clock")))
    records = [
        r._replace(time=r.time + 0.3) if r.topic == "/imu" and fault == "late" else r
        for r in simulation.records()
        if r.topic != "/imu" or r.time < {"absent": 0, "dies": 1.06}.get(fault, 9)
    ]
    pipeline = started(simulation)
    waits = delays(pipeline, by_arrival(records))
    assert len(waits) == len(on("/points", records)) - 1
    assert np.count_nonzero(waits) == (fault == "dies")  # That one waits for the next cloud.
    report = pipeline.diagnostics()
    if fault in ("absent", "dies"):
        assert "waiting for messages on imu (imu)" in report.message
    if fault == "other clock":
        assert "The stamps of imu (imu) are 499.9 s earlier than the lidar's" in report.message
    assert fault == "late" or pipeline.calibration["imu"]["in_use"] == 0
    faults = [event.cause for event in pipeline.events if event.kind == "sensor_fault"]
    assert fault == "late" or faults == ["The sensor imu (imu) fell silent."] * (fault == "dies")


def test_the_wait_can_be_cut_short():
    simulation = swung(1, AT_START, imu=Imu())
    pipeline = started(simulation)
    feed(pipeline, [r for r in simulation.records() if r.time < (0.56 if r.topic == "/imu" else 0.65)], False)
    assert pipeline.awaits_imu
    assert [round(time_of(result), 3) for result in pipeline.stop_waiting_for_imu()] == [0.513]
    assert not pipeline.awaits_imu


def test_a_built_in_imu_needs_no_transform_and_may_count_in_g():
    imu = Imu(mount=LIDAR.mount, in_g=True)
    lidar = replace(AT_START[0], mount=(*LIDAR.mount[:3], *se3.to_rigid((0, 0, 2.0, 0, 0, 0.2))[3:]))
    simulation = swung(4, (lidar,), imu=replace(imu, mount=lidar.mount))
    records = list(simulation.records())
    del records[0].message.transforms[1]
    pipeline = started(simulation)
    results = feed(pipeline, records)
    assert sum(r.status is Status.TRACKING for r in results) >= len(results) - 3
    assert np.mean([error(simulation, r.stamp_ns, se3.to_rigid(r.pose))[0] for r in results if r.pose]) < 0.05
    assert pipeline.warnings == [
        "TF has no transform base_footprint → imu, so imu (imu) is taken to be built into the lidar, "
        "with the axes of lidar"
    ]
    figures = pipeline.calibration["imu"]
    assert (figures["in_use"], figures["acceleration_in_g"], pipeline.miscalibrations) == (1, 1, [])
    assert pipeline.diagnostics().level is Level.OK


def test_a_wrong_mount_is_named_with_the_right_one():
    true, told = (se3.to_rigid((0.0, 0.0, yaw, 0.1, roll, 0.0)) for yaw, roll in ((0.5, 0.2), (2.0, 0.2)))
    simulation = swung(6, AT_START, imu=Imu(mount=true, told_mount=told))
    pipeline = started(simulation)
    feed(pipeline, simulation.records())
    (wrong,) = pipeline.miscalibrations
    assert (wrong.input, wrong.kind) == ("imu", "mount")
    angles = [float(word) for word in wrong.remedy.partition('rpy="')[2].partition('"')[0].split()]
    assert angles == pytest.approx([0.2, 0.0, 0.5], abs=0.1)
    assert pipeline.calibration["imu"]["mount_error_deg"] == pytest.approx(math.degrees(1.5), abs=5)
    assert wrong.problem.rstrip(".") in pipeline.diagnostics().message


def test_a_wrong_clock_is_named():
    simulation = swung(6, AT_START, imu=Imu(clock_offset=0.06))
    pipeline = started(simulation)
    feed(pipeline, simulation.records())
    assert pipeline.calibration["imu"]["time_offset_s"] == pytest.approx(-0.06, abs=0.015)
    assert [(one.kind, "later than the lidar's" in one.problem) for one in pipeline.miscalibrations] == [
        ("clock", True)
    ]
