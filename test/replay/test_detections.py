"""Tag detections that share /tf with odometry."""

import numpy as np
import pytest
from replay.bag_making import save
from replay.commands import refusal, replay, trajectory

from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import Detector, Radio
from ckis_ros.simulation.messages import TF_MESSAGE, Message, Record
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, outdoors


def on_tf(parent, child):
    """A transform that is repeated, and never changes."""
    return [
        Record(
            time, "/tf", TF_MESSAGE, Message(transforms=[messages.transform(time, parent, child, (9, 9, 1))])
        )
        for time in np.arange(0, 5, 0.1)
    ]


def options_for(folder, points):
    (folder / "points.csv").write_text("".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in points.items()))
    return "-p", f"landmark_map:={folder / 'points.csv'}"


@pytest.mark.parametrize("chosen", [(), ("-p", "landmark0:=/tf", "--write-bag")])
def test_they_give_the_same_result_as_on_a_topic_of_their_own(tmp_path, chosen):
    others = on_tf("map", "odom") + on_tf("map", "tag_0") + on_tf("camera", "unknown_tag")
    found = {}
    for name, more in [("detections", ()), ("tf", chosen)]:
        simulation = outdoors(lap(5), Detector(landmarks=landmarks(), topic=f"/{name}", mount=(0.2, 0, 0)))
        bag = save(tmp_path / f"{name}_bag", list(simulation.records(*others, with_map=False)))
        summary = replay(bag, tmp_path / name, *options_for(tmp_path, landmarks()), *more)
        assert summary["inputs"]["landmark0"] == f"/{name}"
        assert not summary["dropped"]
        found[name] = trajectory(tmp_path / name)
    assert len(found["tf"]) > 30
    assert np.array_equal(found["tf"], found["detections"])


def test_anchors_that_are_only_displayed_are_not_detections(tmp_path):
    records = outdoors(lap(5), Radio(anchors=anchors())).records(*on_tf("site", "anchor_0"), with_map=False)
    summary = replay(
        save(tmp_path / "bag", list(records)), tmp_path / "out", *options_for(tmp_path, anchors())
    )
    assert "range0" in summary["inputs"]
    assert "landmark0" not in summary["inputs"]


def test_names_that_are_not_on_tf_are_a_clear_refusal(tmp_path):
    records = outdoors(lap(2), Detector(landmarks=landmarks(), topic="/tf")).records(with_map=False)
    options = *options_for(tmp_path, anchors()), "-p", "landmark0:=/tf"
    assert "named in landmark_map" in refusal(
        save(tmp_path / "bag", list(records)), tmp_path / "out", *options
    )
