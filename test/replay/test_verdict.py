"""Replay says what it did not use."""

import json

import numpy as np
import pytest
from replay.bag_making import save
from replay.commands import ckis, office, replay
from replay.test_discovery import recorded


def too_many_beams(record):
    record.message.ranges = np.ones(200_000, np.float32)
    return record


def no_range(record):
    record.message.range_max = 0.0
    return record


def cut_short(record):
    return record._replace(message=b"\0\1\0\0x")


def spoiled(spoil, which):
    """Two seconds of the drive, with the scans spoiled whose number satisfies `which`."""
    records = [record for record in recorded() if record.time < 2]
    scans = [index for index, record in enumerate(records) if record.topic == "/scan"]
    for number, index in enumerate(scans):
        if which(number):
            records[index] = spoil(records[index])
    return records


@pytest.mark.parametrize("pose", [(), ("--initial-pose", *office().truth.at(0))], ids=["search", "given"])
def test_a_lidar_over_the_limit_is_named_and_the_map_is_not_blamed(run, tmp_path, pose):
    bag = save(tmp_path / "bag", spoiled(too_many_beams, lambda number: True))
    summary = replay(bag, tmp_path / "out", "--map", run / "map.yaml", *pose)
    assert summary["verdict"].startswith("All messages on /scan were dropped (it has 200,000 beams, over")
    assert summary["grade"] == "bad"
    assert "map" not in summary["verdict"] + summary["detail"]


@pytest.mark.parametrize(("spoil", "why"), [(no_range, "range_max 0"), (cut_short, "cannot be decoded")])
def test_the_verdict_leads_with_drops_only_if_they_are_most(options, tmp_path, spoil, why):
    most = replay(save(tmp_path / "most", spoiled(spoil, lambda n: n % 3)), tmp_path / "a", *options)
    assert most["verdict"].startswith("Most messages on /scan were dropped")
    assert why in most["verdict"]
    few = replay(save(tmp_path / "few", spoiled(spoil, lambda n: n % 3 == 1)), tmp_path / "b", *options)
    assert few["verdict"].startswith("Localized")
    assert few["dropped"]


def test_values_without_effect_are_named_in_the_output_and_the_summary(run, tmp_path):
    (tmp_path / "params.yaml").write_text("amcl:\n  ros__parameters: {z_hit: 0.5, alpha1: 0.1, alpha1: 0.2}")
    description = (run / "map.yaml").read_text().replace("map.pgm", str(run / "map.pgm"))
    (tmp_path / "map.yaml").write_text(description + "Mode: raw\n")
    files = ("--params", tmp_path / "params.yaml", "--map", tmp_path / "map.yaml", "--out", tmp_path / "out")
    code, output = ckis("replay", run / "bag", *files, "-p", "max_beams:=60", "--duration", 1)
    assert code == 0, output
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    for text in (output, " ".join(summary["warnings"] + summary["notes"])):
        assert "superseded and have no effect: z_hit, max_beams." in text
        assert "gives alpha1 two values" in text
        assert "as we do: Mode." in text
