"""Simulated faults against exact geometry."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from ckis_ros.geometry.rigid import matrix, planar
from ckis_ros.geometry.se2 import transform
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.simulation import messages, stream_faults, worlds
from ckis_ros.simulation.geometry import distance_to
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Blindness, Escort, Freeze, Garble, cabin
from ckis_ros.simulation.motion import Pitch, drive, park
from ckis_ros.simulation.run import Simulation

HALL = worlds.hall(12.0, 8.0)
EXACT = Lidar(beams=360, noise=0, pose=(0, 0, 0))
DRIVE = Simulation(HALL, drive(HALL.route, 4), (EXACT,))


def ranges(**options):
    return np.array([step.ranges for step in replace(DRIVE, sensors=(replace(EXACT, **options),)).steps()])


def links(records, topic="/tf"):
    return [link for record in records if record.topic == topic for link in record.message.transforms]


def placements(records):
    return np.array([messages.placement_of(link) for link in links(records)])


def test_a_fault_changes_the_scans_of_its_spell_and_no_others():
    clear = ranges()
    faults = Blindness(1, 1), Freeze(1, 1), Garble(1, 1), Escort(1, 1), cabin(1, 1)
    runs = [ranges(faults=(fault,)) for fault in faults]
    for run in runs:
        assert np.flatnonzero((run != clear).any(axis=1)).tolist() == list(range(10, 20))
    blind, frozen, garbled, escorted, enclosed = (run[10:20] for run in runs)
    assert np.isinf(blind).all()
    assert (frozen == clear[9]).all()
    assert abs(np.corrcoef(garbled[:-1].ravel(), garbled[1:].ravel())[0, 1]) < 0.1
    assert escorted[:, 180] == pytest.approx(2.1 - 2.3 / 2)
    assert enclosed.max() < 1.6


@pytest.mark.parametrize(("saturation", "above"), [("noisy", 0.5), ("clipped", 0.0)])
def test_a_saturating_lidar_reads_its_limit_plus_noise(saturation, above):
    far = ranges(range_max=3.0, noise=0.01, saturation=saturation)[ranges() > 3]
    assert far == pytest.approx(3.0, abs=0.06)
    assert (np.mean(far < 3), np.mean(far > 3)) == pytest.approx((0.5, above), abs=0.03)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("at_end", [False, True])
def test_each_beam_is_on_a_wall_at_the_time_that_its_driver_means(reverse, at_end):
    lidar = replace(EXACT, scan_duration=0.09, reversed_sweep=reverse, stamp_at_end=at_end)
    truth = park((4, 3, 0), 1, turn_rate=1.5)
    scan = [one.message for one in Simulation(HALL, truth, (lidar,)).records() if one.topic == "/scan"][3]
    first = (nanoseconds(scan.header.stamp) - messages.nanoseconds(0)) / 1e9 - 0.09 * at_end
    times = first + scan.time_increment * np.arange(360)[:: -1 if reverse else 1]
    ends = scan.ranges * np.exp(1j * (1.5 * times + scan.angle_min + scan.angle_increment * np.arange(360)))
    assert distance_to(HALL.segments, np.column_stack([4 + ends.real, 3 + ends.imag])).max() < 1e-5


@pytest.mark.parametrize("told_by", ["odometry", "mount"])
def test_tf_puts_a_pitched_scan_on_the_floor_and_the_walls(told_by):
    pose = (4.0, 3.0, 0.4)
    truth = replace(park(pose, 2), pitch=Pitch(0.2, 5, 0.1, told_by))
    records = list(Simulation(HALL, truth, (Lidar(noise=0),)).records())
    newest = {link.child_frame_id: link for link in links(records, "/tf_static") + links(records)}
    base, mount = (matrix(messages.placement_of(newest[frame])) for frame in ("base_footprint", "laser"))
    assert (base[2, 2] < 1, mount[2, 2] < 1) == (told_by == "odometry", told_by == "mount")

    scan = [one.message for one in records if one.topic == "/scan"][-1]
    ends = scan.ranges * np.exp(1j * (scan.angle_min + scan.angle_increment * np.arange(720)))
    points = (base @ mount @ np.array([ends.real, ends.imag, np.zeros(720), np.ones(720)])).T
    on_floor = np.abs(points[:, 2]) < 1e-5
    assert 0.25 < on_floor.mean() < 0.5
    assert points[:, 2].min() > -1e-5
    assert distance_to(HALL.segments, transform(pose, points[~on_floor, :2])).max() < 1e-5


def test_edits_of_a_stream_do_what_they_say_and_leave_the_original_alone():
    records = list(DRIVE.records(odom_topic=True))
    before, times = placements(records), DRIVE.odom.times

    assert {one.topic for one in stream_faults.no_odometry(records)} == {"/tf_static", "/map", "/scan"}
    stalled, stalling = placements(stream_faults.stalls(records, period=2, duration=0.49)), times % 2 >= 1.51
    assert np.array_equal(stalled[~stalling], before[~stalling])
    assert len(np.unique(stalled[stalling], axis=0)) == 2
    assert placements(stream_faults.height_drift(records))[:, 2] == pytest.approx(0.05 * times)
    late = zip(links(stream_faults.late_odometry(records)), links(records), strict=True)
    assert {nanoseconds(a.header.stamp) - nanoseconds(b.header.stamp) for a, b in late} == {120_000_000}
    (mount,) = links(stream_faults.bad_mount(records), "/tf_static")
    assert planar(messages.placement_of(mount)) == pytest.approx((0.06, 0, math.radians(3)))

    assert np.array_equal(placements(records), before)
    assert planar(messages.placement_of(links(records, "/tf_static")[0])) == (0, 0, 0)


def test_a_late_scan_arrives_after_its_successors():
    simulation = replace(DRIVE, edits=(partial(stream_faults.late_scan, at=1.0, delay=0.25),))
    stamps = [nanoseconds(one.message.header.stamp) for one in simulation.records() if one.topic == "/scan"]
    assert np.argsort(stamps).tolist() == [*range(10), 12, 10, 11, *range(13, 40)]
