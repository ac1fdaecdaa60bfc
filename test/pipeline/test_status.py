"""What is published and what is reported."""

import copy
import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from pipeline.driving import (
    LIDAR,
    by_arrival,
    errors,
    feed,
    make,
    office,
    office_map,
    on,
    rmse,
    simulate,
    time_of,
    with_start,
)

from ckis_ros.errors import InputError
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import Level
from ckis_ros.pipeline.wire.decode import flat_transforms
from ckis_ros.pipeline.wire.topics import TF
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar import Blackout
from ckis_ros.simulation.motion import drive


@pytest.fixture(scope="module")
def run():
    simulation = simulate()
    return simulation, with_start(simulation)


@pytest.fixture(scope="module")
def kidnapping():
    route = office().route
    return simulate(truth=drive(route, duration=3).then(drive(route, duration=9, start=40)))


@pytest.mark.parametrize("tolerance", [1.0, 4.0])
def test_a_relocation_waits_until_the_last_transform_has_expired(kidnapping, tolerance):
    results = feed(make({"transform_tolerance": tolerance}), with_start(kidnapping))
    published = [result for result in results if result.pose]
    gaps = np.diff([time_of(result) for result in published])
    resumed = int(gaps.argmax()) + 1
    assert gaps.max() > tolerance + 0.3
    assert errors(kidnapping, published[resumed:]).max() < 0.2
    assert time_of(published[resumed - 1]) < 4
    withheld = {result.status for result in results if not result.pose}
    assert "lost" in withheld
    assert "tracking" not in withheld


def test_tf_cannot_blend_the_old_place_into_the_new(kidnapping):
    pipeline = make({})
    published = [result for result in feed(pipeline, with_start(kidnapping)) if result.pose]
    sent = [flat_transforms(TF.encode(result, pipeline)) for result in published]
    resumed = int(np.diff([result.stamp_ns for result in published]).argmax()) + 1
    assert [index for index, links in enumerate(sent) if len(links) > 1] == [resumed]
    stamp, value = published[resumed].stamp_ns, published[resumed].map_to_odom
    assert [(link.stamp, link.value) for link in sent[resumed]] == [(stamp, value), (stamp + 10**9, value)]


def test_lost_is_a_diagnostics_error_until_the_user_gives_a_pose(kidnapping):
    pipeline = make({"auto_relocalize": False, "transform_tolerance": 30})
    records = with_start(kidnapping)
    assert feed(pipeline, [record for record in records if record.time < 6], flush=False)[-1].pose is None
    assert pipeline.status == "lost"
    assert pipeline.diagnostics().level == Level.ERROR
    given = messages.initial_pose(5.9, kidnapping.truth.at(5.9))
    results = feed(pipeline, [given, *(record for record in records if record.time >= 6)])
    assert all(result.pose for result in results)
    assert pipeline.diagnostics().level == Level.OK


def test_publish_when_lost_repeats_the_last_good_transform(kidnapping):
    results = feed(make({"publish_when_lost": True, "auto_relocalize": False}), with_start(kidnapping))
    assert all(result.pose for result in results)
    lost = [result for result in results if result.status == "lost"]
    assert len(lost) > 50
    assert len({result.map_to_odom for result in lost}) == 1


@pytest.mark.parametrize(
    ("absent", "named"),
    [
        ("/map", "a map on map"),
        ("/scan", "messages on scan0 (scan)"),
        ("/tf", "the transform odom → base_footprint"),
        ("/tf_static", "the transform base_footprint → laser"),
    ],
)
def test_waiting_names_what_is_missing(run, absent, named):
    pipeline = make()
    results = feed(pipeline, [record for record in run[1] if record.topic != absent], flush=False)
    assert not any(result.pose for result in results)
    assert pipeline.status == "waiting"
    assert len(pipeline.missing()) == 1
    assert f"Waiting for {named}" in pipeline.diagnostics().message


@pytest.mark.parametrize("values", [{"auto_relocalize": False}, {"always_reset_initial_pose": True}])
def test_waiting_for_an_initial_pose(run, values):
    pipeline = make(values)
    assert {result.status for result in feed(pipeline, run[0].records())} == {"waiting"}
    assert pipeline.missing() == ["an initial pose"]


def test_a_silent_lidar_leaves_tracking_by_odometrys_stamps():
    simulation = simulate(8, (replace(LIDAR, faults=(Blackout(2, 4),)),))
    pipeline, seen = make(), {}
    for record in with_start(simulation):
        feed(pipeline, [record], flush=False)
        seen[round(record.time, 1)] = pipeline.status
    assert [seen[time] for time in (1.5, 3.5, 4.2, 5.8, 7.0)] == [
        "tracking",
        "tracking",
        "waiting",
        "waiting",
        "tracking",
    ]


def test_a_lidar_that_lags_is_not_silent(run):
    pipeline, statuses = make(), set()
    for record in by_arrival(r._replace(time=r.time + 3) if r.topic == "/scan" else r for r in run[1]):
        feed(pipeline, [record], flush=False)
        if record.time > 3.1:
            statuses.add(pipeline.status)
    assert statuses == {"tracking"}


def test_a_search_that_overrules_a_given_pose_is_held_back_too(run):
    simulation = run[0]
    right, wrong = messages.initial_pose(0, simulation.truth.at(0)), messages.initial_pose(2, (20, 5, 1))
    published = [result for result in feed(make(), simulation.records(right, wrong)) if result.pose]
    found = [error < 0.2 for error in errors(simulation, published)]
    last_wrong = max(i for i, result in enumerate(published) if not found[i] or time_of(result) < 2)
    assert time_of(published[last_wrong + 1]) - time_of(published[last_wrong]) > 1.3


def test_total_silence_is_noticed_by_the_timer(run):
    pipeline = make()
    feed(pipeline, run[1])
    for now, status in [(100.0, "tracking"), (101.9, "tracking"), (102.1, "waiting")]:
        pipeline.tick(now)
        assert pipeline.status == status
    assert "scan0" in pipeline.diagnostics().message


def test_one_lidar_dying_does_not_stop_the_other():
    rear = replace(LIDAR, topic="/rear", frame="rear", pose=(-0.2, 0, math.pi), phase=0.06)
    simulation = simulate(6, (replace(LIDAR, faults=(Blackout(2, 99),)), rear))
    pipeline = make({"scan1": "rear"})
    results = feed(pipeline, with_start(simulation))
    assert {result.status for result in results} == {pipeline.status} == {"tracking"}
    assert rmse(simulation, results) < 0.02
    level, message, _ = pipeline.diagnostics()
    assert level == Level.WARN
    assert "scan0" in message
    assert "scan1" not in message


def test_a_lidar_without_a_mount_does_not_hold_up_the_other(run):
    simulation = simulate(6, (LIDAR, replace(LIDAR, topic="/rear", frame="rear", phase=0.06)))
    records = with_start(simulation)
    on("/tf_static", records)[0].message.transforms.pop()
    pipeline = make({"scan1": "rear"})
    results = feed(pipeline, records)
    assert [result.pose for result in results] == [result.pose for result in feed(make(), run[1])]
    assert pipeline.dropped == {"no_transform": 60}
    assert pipeline.missing() == ["the transform base_footprint → rear"]


def test_unusable_scans_follow_odometry_and_end_in_waiting(run):
    simulation, records = run[0], copy.deepcopy(run[1])
    for record in on("/scan", records)[20:]:
        record.message.ranges[:] = math.nan
    results = feed(make(), records)
    assert len(errors(simulation, results)) == len(results)
    assert [results[i].status for i in (35, 45)] == ["tracking", "waiting"]


def test_diagnostics_hold_the_last_update(run):
    pipeline = make()
    last = feed(pipeline, run[1])[-1]
    level, message, values = pipeline.diagnostics()
    assert (level, message, values["status"], values["dropped"]) == (Level.OK, "Tracking", "tracking", "0")
    assert int(values["particles"]) == len(last.posterior.weights)
    assert float(values["fit"]) == pytest.approx(last.fit, abs=1e-3)


def test_a_search_needs_a_map_with_free_cells(run):
    pipeline = make()
    with pytest.raises(InputError, match="no map"):
        pipeline.relocalize()
    pipeline.set_map(OccupancyMap(np.full((20, 20), 100, np.int8), 0.05, (0, 0, 0)))
    with pytest.raises(InputError, match="no free cell"):
        pipeline.relocalize()
    assert feed(pipeline, run[1])[-1].status == "tracking"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda m: setattr(m.header, "frame_id", "odom"),
        lambda m: setattr(m.pose.pose.position, "x", math.nan),
        lambda m: setattr(m.pose.pose.orientation, "w", 3.0),
        lambda m: m.pose.covariance.__setitem__(0, -1.0),
        lambda m: m.pose.covariance.__setitem__(35, math.inf),
    ],
)
def test_an_invalid_initial_pose_is_refused(spoil):
    message = messages.initial_pose(0, (1, 2, 0)).message
    pipeline = make()
    assert pipeline.on_initial_pose(message)
    spoil(message)
    assert not pipeline.on_initial_pose(message)
    assert pipeline.dropped == {"invalid_initial_pose": 1}


def grown(grid):
    x, y, yaw = grid.origin
    margin = 20 * grid.resolution
    return OccupancyMap(
        np.pad(grid.cells, 20, constant_values=-1), grid.resolution, (x - margin, y - margin, yaw)
    )


@pytest.mark.parametrize("first_map_only", [False, True])
def test_a_second_map(run, first_map_only):
    simulation, larger = run[0], grown(office_map())
    pipeline = make({"first_map_only": first_map_only})
    extra = messages.initial_pose(0, simulation.truth.at(0)), messages.occupancy_grid(3, larger)
    results = feed(pipeline, simulation.records(*extra))
    assert pipeline.map.cells.shape == (office_map() if first_map_only else larger).cells.shape
    assert len(errors(simulation, results)) == len(results)
    assert rmse(simulation, results) < 0.02


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [("width", 7, "holds"), ("width", 10**6, "limit"), ("resolution", 0.0, "resolution")],
)
def test_a_bad_map_is_refused_and_the_old_one_stays(caplog, field, value, named):
    pipeline = make()
    pipeline.set_map(office_map())
    message = messages.occupancy_grid(0, office_map()).message
    setattr(message.info, field, value)
    pipeline.on_map(message)
    assert pipeline.map is office_map()
    assert pipeline.dropped == {"invalid_map": 1}
    assert named in caplog.text


def test_tracking_goes_on_while_a_map_is_prepared_and_a_pose_waits_for_it(run):
    simulation, records = run
    x, y, _ = office_map().origin
    upstairs = OccupancyMap(office_map().cells, office_map().resolution, (x + 100, y, 0.0))
    with ThreadPoolExecutor(1) as background:
        pipeline = make(background=background)
        feed(pipeline, on("/map", records))
        background.submit(int).result()
        feed(pipeline, [r for r in records if r.time < 2 and r.topic != "/map"], flush=False)
        busy = Event()
        background.submit(busy.wait, 30)
        pipeline.set_map(upstairs)
        given = messages.initial_pose(1.9, np.add(simulation.truth.at(1.9), (100, 0, 0)))
        meanwhile = feed(pipeline, [given, *(r for r in records if 2 <= r.time < 4)], flush=False)
        busy.set()
        background.submit(int).result()
        after = feed(pipeline, [record for record in records if record.time >= 4])
    assert {result.status for result in meanwhile + after} == {"tracking"}
    assert rmse(simulation, meanwhile) < 0.02
    assert errors(simulation, after) == pytest.approx(100, abs=0.05)


def test_a_search_waits_for_the_map_that_is_being_prepared(run):
    records, busy = run[1], Event()
    with ThreadPoolExecutor(1) as background:
        pipeline = make(background=background)
        feed(pipeline, on("/map", records))
        background.submit(int).result()
        background.submit(busy.wait, 30)
        pipeline.set_map(grown(office_map()))
        pipeline.relocalize()
        results = feed(pipeline, [r for r in records if r.topic not in ("/map", "/initialpose")])
        missing = pipeline.missing()
        busy.set()
    assert {result.status for result in results} == {"waiting"}
    assert missing == ["the map to be prepared"]


def test_demanding_a_pose_after_the_next_reset_does_not_stop_this_run(run):
    pipeline, records = make(), list(run[0].records())
    feed(pipeline, [record for record in records if record.time < 4], flush=False)
    pipeline.set_parameters(Parameters(always_reset_initial_pose=True))
    assert all(result.pose for result in feed(pipeline, [record for record in records if record.time >= 4]))


def test_a_rotated_origin_is_as_accurate_and_warned_of(run):
    simulation = simulate(given_map=office().map(yaw=1.0))
    pipeline = make()
    assert rmse(simulation, feed(pipeline, with_start(simulation))) < 0.015
    assert ["costmaps may ignore the yaw" in warning for warning in pipeline.warnings] == [True]


def test_superseded_parameters_are_named_once_and_change_nothing(run, caplog):
    caplog.set_level(logging.INFO)
    results = feed(make({"z_hit": 0.95, "z_rand": 0.5, "max_beams": 2}), run[1])
    assert caplog.text.count("z_hit, z_rand, max_beams") == 1
    assert [result.pose for result in results] == [result.pose for result in feed(make(), run[1])]


def test_live_parameters_apply_and_the_others_wait(run):
    pipeline = make()
    feed(pipeline, [record for record in run[1] if record.time < 3], flush=False)
    pipeline.set_parameters(pipeline.parameters.updated({"quantile_levels": [0.5], "base_frame_id": "other"}))
    last = feed(pipeline, [record for record in run[1] if record.time >= 3])[-1]
    assert last.posterior.quantiles.shape == (1, 3)
    assert pipeline.parameters.base_frame_id == "base_footprint"


def test_the_initial_covariance_in_the_parameters_is_honoured(run):
    records = copy.deepcopy(
        [record for record in run[1] if record.time < 0.2 and record.topic != "/initialpose"]
    )
    on("/scan", records)[0].message.ranges[:] = math.nan
    values = {"set_initial_pose": True, "initial_pose.covariance_x": 0.5, "initial_pose.covariance_xy": 0.1}
    covariance = feed(make(values), records)[0].posterior.covariance
    np.testing.assert_allclose(covariance[:2, :2], [[0.5, 0.1], [0.1, 0.0625]], atol=0.02)
