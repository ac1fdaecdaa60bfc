"""Each kind of sensor, through the pipeline, against a simulation's truth."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.sensors import shapes
from benchmarks.sensors.recordings import TARGETS, recording
from ckis_ros.simulation.beacons import Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.odometry import Odometry, Slip
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, localize, outdoors, pipeline_for
from ckis_ros.simulation.trace import feed, new_pipeline

RADIO = Radio(anchors=anchors(height=2.5), scale=1.07, bias=0.1, mount=(0.3, -0.1, 0.0), height=0.5)

#: Each with the RMSE that it should reach, in metres.
SENSORS = {
    "range": (RADIO, 0.12),
    "landmark": (Detector(landmarks=landmarks(), mount=(0.2, 0.1, 0.3)), 0.02),
    "gnss": (Receiver(noise=0.02, wander=0.03, mount=(0.4, 0.2, 0.0)), 0.07),
    "pose": (PoseSource(rate=5, mount=(0.3, 0.0, 1.0)), 0.08),
    "position": (PoseSource(rate=5, sigmas=(0.1, 0.1, 1e3)), 0.1),
}
each_sensor = pytest.mark.parametrize(("sensor", "accuracy"), SENSORS.values(), ids=SENSORS)


@each_sensor
def test_it_starts_from_nothing(sensor, accuracy):
    trace = localize(outdoors(lap(50), sensor), start=None)
    assert trace.during(10).tracking.all()
    assert trace.during(25).rmse < accuracy
    assert trace[trace.published].in_ellipse.mean() >= 0.85
    assert not trace.misleading.any()


@each_sensor
def test_a_kidnapped_robot_is_lost_and_then_found(sensor, accuracy):
    trace = localize(outdoors(lap(15).then(lap(30, start=30)), sensor))
    assert trace.leaves_tracking(15) <= 0.6 * {Receiver: 6.5}.get(type(sensor), 3)
    assert "lost" in trace.during(15, 22).status
    assert trace.settles(15, within=4 * accuracy) < 15


@each_sensor
def test_a_wrong_initial_pose_is_given_up(sensor, accuracy):
    trace = localize(outdoors(lap(30), sensor), start=(15.0, 10.0, 2.0))
    assert "lost" in trace.status
    assert trace.settles(0, within=4 * accuracy) < 16


@each_sensor
def test_outliers_and_a_burst_of_them_are_ridden_out(sensor, accuracy):
    trace = localize(outdoors(lap(50), replace(sensor, outliers=0.1, bursts=((30, 31),)), seed=1))
    assert trace.published.all()
    assert trace.during(20).rmse < 1.5 * accuracy


@each_sensor
def test_it_carries_on_after_a_silence_with_corners_in_it(sensor, accuracy):
    trace = localize(outdoors(lap(75), replace(sensor, outages=((25, 65),))))
    assert trace.during(67).tracking.all()
    assert trace.during(67).rmse < 2 * accuracy


@each_sensor
def test_it_recovers_from_a_slip(sensor, accuracy):
    trace = localize(outdoors(lap(35), sensor, odometry=Odometry(slips=(Slip(15),))))
    assert trace.settles(15, within=4 * accuracy) < 12


def test_radios_recover_from_wheels_that_spin_for_a_second():
    odometry = Odometry(slips=(Slip(15, duration=1.0),))
    traces = [localize(outdoors(lap(30), RADIO, odometry=odometry, seed=seed)) for seed in range(6)]
    assert np.mean([trace.settles(15, within=0.4) for trace in traces]) < 3.5


@pytest.mark.parametrize("turn", [1.6, 3.1, -2.3])
@pytest.mark.parametrize("sensor", [RADIO, Receiver(noise=0.2, wander=0.5), SENSORS["position"][0]])
def test_a_given_pose_that_faces_the_wrong_way_is_not_learned_as_noise(sensor, turn):
    truth = lap(20)
    x, y, yaw = truth.at(0)
    trace = localize(outdoors(truth, sensor), start=(x, y, yaw + turn))
    assert trace.during(6).tracking.all()
    assert trace.during(6).error.max() < 1.5


@pytest.mark.parametrize("offset", [(3, 0, 0), (2, 2, 1), (2, 3, 0), (3, 0, 1)])
def test_landmarks_mend_a_given_pose_that_is_metres_off(offset):
    simulation = outdoors(lap(10), Detector(landmarks=landmarks()))
    pipeline = pipeline_for(simulation)
    trace = localize(simulation, start=tuple(np.add(simulation.truth.at(0), offset)), pipeline=pipeline)
    assert not pipeline.dropped
    assert trace.settles(0, within=0.1) < 5


@pytest.mark.parametrize("name", ["range", "gnss", "position"])
def test_a_parked_robot_that_cannot_see_its_heading_is_not_tracking(name):
    trace = localize(outdoors(park((5, 5, 1), 15), SENSORS[name][0]), start=None)
    assert not trace.published.any()
    assert trace.status[-1] == "ambiguous"
    assert trace.covariance[-1, 2, 2] > 1


def test_a_parked_robot_keeps_the_heading_that_it_was_given():
    trace = localize(outdoors(park((5, 5, 1), 3600), Radio(anchors=anchors(), rate=1)))
    assert trace.tracking.all()
    assert trace.covariance[-1, 2, 2] < 0.17**2


@pytest.mark.parametrize(
    ("sensor", "truth"),
    [
        (Radio(anchors=anchors(count=1), rate=3), lap(40)),
        (Radio(anchors=anchors(count=2), rate=5), drive(np.array([(3.0, 3.0), (15.0, 9.0)]), loop=False)),
        (Detector(landmarks=landmarks(1), reach=30), lap(30)),
    ],
    ids=["one anchor", "two anchors and a straight line", "one landmark"],
)
def test_a_symmetry_is_never_broken_by_chance(sensor, truth):
    assert not localize(outdoors(truth, sensor), start=None).published.any()


def test_two_anchors_and_a_corner_are_enough():
    trace = localize(outdoors(lap(45), Radio(anchors=anchors(count=2), rate=5)), start=None)
    assert trace.during(35).tracking.all()
    assert not trace.misleading.any()


def test_one_blocked_anchor_is_outvoted_even_on_a_topic_of_its_own():
    blocked = Radio(anchors={"blocked": (0.0, 14.0, 0.0)}, topic="/other", rate=3, bursts=((10, 30),))
    trace = localize(outdoors(lap(30), Radio(anchors=anchors(count=3)), blocked))
    assert trace.tracking.all()
    assert trace.during(10).rmse < 0.12


def test_search_region_picks_one_of_two_mirror_poses():
    simulation = outdoors(lap(15), Radio(anchors={"a": (0.0, -6.0, 0.0), "b": (20.0, -6.0, 0.0)}, rate=5))
    pipeline = pipeline_for(simulation, search_region=(0, 0, 20, 14))
    assert localize(simulation, start=None, pipeline=pipeline).settles(0, within=1) < 12
    assert not localize(simulation, start=None).published.any()


@pytest.mark.parametrize(
    "case", ["One anchor, 1 range", "Two anchors, 12 ranges", "Given to ± 3 m, 8 ranges"]
)
def test_the_posterior_matches_a_dense_grid(case):
    _, ours, exact = shapes.solve(shapes.CASES[case])
    assert shapes.distance(ours, exact) <= shapes.MOST_DISTANCE
    assert ours[shapes.AXIS > 0].sum() == pytest.approx(exact[shapes.AXIS > 0].sum(), abs=0.03)


def test_a_radios_scale_and_bias_are_found():
    simulation = outdoors(lap(100), RADIO)
    pipeline = pipeline_for(simulation)
    localize(simulation, pipeline=pipeline)
    scale, bias = pipeline.export()["hypotheses"][0]["mean"][3:5]
    assert scale == pytest.approx(1.07, abs=0.005)
    assert bias == pytest.approx(0.1, abs=0.06)


@pytest.mark.parametrize("states_noise", [True, False])
def test_gnss_does_not_grow_overconfident_on_slow_errors(states_noise):
    receiver = Receiver(rate=10, wander=3, memory=200, states_noise=states_noise)
    traces = [localize(outdoors(lap(100, 1.5, 3), receiver, seed=seed), start=None) for seed in range(4)]
    assert np.mean([trace[trace.published].in_ellipse.mean() for trace in traces]) >= 0.85
    assert all(2 < trace.sigma[-1] < 8 for trace in traces)


def test_learning_a_receivers_error_does_not_extrapolate_it():
    receiver = Receiver(rate=2, noise=1.0, wander=0.01, states_noise=False)
    traces = [localize(outdoors(lap(90, 2, 3), receiver, seed=seed), start=None) for seed in range(4)]
    assert np.mean([trace[trace.published].rmse for trace in traces]) < 1.2  # The fixes are 1.4 m off.


@pytest.mark.parametrize("start", [0, 180, 198])
def test_a_part_of_the_street_canyon_is_no_worse_than_its_fixes(data, start):
    run = recording("berlin_gnss")
    pipeline = new_pipeline(run.parameters, 0)
    pipeline.set_pose(tuple(run.truth([start])[0]))
    trace = run.trace(feed(pipeline, (record for record in run.records if 0 <= record.time - start < 120)))
    assert "lost" not in trace.status
    assert trace.rmse < 28


def test_a_compass_holds_the_heading_and_says_nothing_of_the_position():
    trace = localize(outdoors(lap(120), PoseSource(sigmas=(1e3, 1e3, 0.02))))
    assert trace.yaw_rmse_deg < 1
    assert trace.sigma.min() > 0.35
    assert trace.in_ellipse.mean() >= 0.85


def test_late_ranges_are_fused_at_their_own_stamps():
    def run(delay):
        late = Radio(anchors=anchors(), noise=0.05, delay=delay)
        simulation = outdoors(lap(30, speed=1), late, PoseSource(rate=10, sigmas=(1e3, 1e3, 0.1)))
        pipeline = pipeline_for(simulation)
        return localize(simulation, pipeline=pipeline), pipeline

    (_, prompt), (trace, late), (_, too_late) = run(0.001), run(0.3), run(1.5)
    assert np.hypot(*(trace.leader - trace.truth)[100:, :2].T).mean() < 0.06
    assert late.dropped == {}
    np.testing.assert_allclose(*(one.export()["hypotheses"][0]["mean"] for one in (late, prompt)), atol=1e-9)
    assert too_late.dropped["too_old"] > 280


@pytest.mark.parametrize("name", TARGETS)
def test_real_runs_meet_their_targets(data, name):
    trace = recording(name).localize(seed=0)
    assert trace.rmse <= TARGETS[name]
    assert trace.in_ellipse.mean() >= 0.85
    assert trace.published.all()
