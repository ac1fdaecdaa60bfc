"""The posterior across restarts."""

import json

import pytest
from pipeline.driving import errors, feed, make, office, parked, simulate, with_start

from ckis_ros.simulation import messages
from ckis_ros.simulation.motion import drive

NO_SEARCH = {"auto_relocalize": False}  # So that only the saved posterior can give a pose.


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A drive, saved after 3 s; the records of the rest; and the file."""
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    simulation = simulate(7)
    records = with_start(simulation)
    pipeline = make(namespace="/robot1")
    feed(pipeline, [record for record in records if record.time < 3])
    pipeline.save()
    (path,) = (tmp_path / "ckis_ros").iterdir()
    return simulation, [r for r in records if r.time >= 3 or r.topic in ("/map", "/tf_static")], path


def test_a_restart_resumes_from_the_saved_posterior(saved):
    simulation, rest, _ = saved
    results = feed(make(NO_SEARCH, namespace="/robot1"), rest)
    assert len(errors(simulation, results)) > 20
    assert errors(simulation, results).max() < 0.05


@pytest.mark.parametrize(
    ("values", "namespace"),
    [
        ({}, None),
        ({}, "/robot2"),
        ({"initialize_at_saved_pose": False}, "/robot1"),
        ({"always_reset_initial_pose": True}, "/robot1"),
    ],
)
def test_it_is_not_used_by_others_or_when_turned_off(saved, values, namespace):
    results = feed(make(NO_SEARCH | values, namespace=namespace), saved[1])
    assert results
    assert not any(result.posterior for result in results)


def test_it_is_not_used_on_another_map(saved):
    other = messages.occupancy_grid(0, office().map(yaw=0.3))
    results = feed(
        make(NO_SEARCH, namespace="/robot1"), [other if r.topic == "/map" else r for r in saved[1]]
    )
    assert not any(result.posterior for result in results)


def test_a_robot_that_was_moved_while_off_never_drives_on_it(saved):
    moved = simulate(truth=drive(office().route, duration=6, start=40))
    results = feed(make(namespace="/robot1"), moved.records())
    assert results[-1].status == "tracking"
    assert errors(moved, results).max() < 0.2


def edited(text, **changes):
    return json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"log_mass": ', '"log_mass": 1e-9, "was": '), "checksum"),
        (lambda text: edited(text, version=2), "version 2"),
        (lambda text: edited(text, map="0"), "another map"),
        (lambda text: "[]", "another program"),
    ],
)
def test_a_damaged_file_is_reported_and_not_used(saved, spoil, named):
    _, rest, path = saved
    path.write_text(spoil(path.read_text()))
    pipeline = make(NO_SEARCH, namespace="/robot1")
    assert not any(result.posterior for result in feed(pipeline, rest))
    (warning,) = pipeline.warnings
    assert named in warning
    assert str(path) in warning


def test_a_lost_robot_keeps_the_last_good_file(saved):
    _, _, path = saved
    before = path.read_bytes()
    pipeline = make(NO_SEARCH, namespace="/robot1")
    feed(pipeline, simulate(truth=drive(office().route, duration=2, start=40)).records())
    pipeline.save(wait=True)
    assert path.read_bytes() == before


def test_a_place_that_cannot_be_written_is_one_warning(tmp_path):
    (tmp_path / "file").touch()
    pipeline = make({"saved_pose_filepath": tmp_path / "file" / "pose"}, namespace="/")
    feed(pipeline, with_start(simulate(1)))
    pipeline.save()
    pipeline.save(wait=True)
    assert ["Cannot save" in warning for warning in pipeline.warnings] == [True]


@pytest.mark.parametrize(("simulation", "expected"), [(parked, 1), (simulate, 5)])
def test_only_a_robot_that_moves_saves_again(tmp_path, simulation, expected):
    path = tmp_path / "pose"
    pipeline, records = make({"saved_pose_filepath": path}, namespace="/"), with_start(simulation(5))
    writes = 0
    for second in range(5):
        feed(pipeline, [record for record in records if second <= record.time < second + 1], flush=False)
        pipeline.save()
        writes += path.exists()
        path.unlink(missing_ok=True)
    assert writes == expected
