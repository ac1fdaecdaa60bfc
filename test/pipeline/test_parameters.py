import copy
import math
import pickle
import re
from pathlib import Path

import pytest

from ckis_ros.errors import InputError
from ckis_ros.localization.settings import Settings
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.parameters import reference
from ckis_ros.pipeline.parameters.table import TABLE
from ckis_ros.pipeline.parameters.values import Parameters, needs_restart, parse_assignment

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", reference.FILES)
def test_generated_files_are_current(name):
    written = (ROOT / name).read_text(encoding="utf-8")
    assert written == reference.FILES[name](), "run python -m ckis_ros.pipeline.parameters.reference"


def test_the_shipped_file_holds_the_defaults():
    shipped = Parameters.load(ROOT / "config/ckis.yaml")
    assert dict(shipped) == dict(Parameters())
    assert shipped.warnings() == shipped.superseded() == []
    assert shipped.settings() == Settings()


def test_the_migration_page_agrees_with_the_table():
    page = (ROOT / "docs/from-amcl.md").read_text(encoding="utf-8").partition("## Each parameter's fate")[2]
    rows = [line.split(" | ") for line in page.splitlines() if line.startswith("| `")]
    unused = {
        n: not fate.startswith("Honoured") for names, fate in rows for n in re.findall("`(.+?)`", names)
    }
    assert unused == {name: TABLE[name].superseded for name in unused}
    assert all(name in unused for name, spec in TABLE.items() if spec.superseded)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("alpha1:=1", 1.0),
        ("alpha1 := 5e-2", 0.05),
        ("random_seed:=9007199254740993", 9007199254740993),
        ("tf_broadcast:=False", False),
        ("tf_broadcast:=off", False),
        ("scan3:=/rear/scan", "/rear/scan"),
        ("scan_topic:=", ""),
        ("base_frame_id:=007", "007"),
        ("search_region:=[0, -1, 2.5, 3]", (0.0, -1.0, 2.5, 3.0)),
        ("search_region:=[]", ()),
        ("cloud2_min_height:=-1", -1.0),
        ("laser_max_range:=.inf", math.inf),
    ],
)
def test_assignments_are_typed(text, value):
    found = parse_assignment(text)[1]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha1", -0.1),
        ("alpha1", math.nan),
        ("alpha1", math.inf),
        ("alpha1", True),
        ("alpha1", "0,2"),
        ("compression_budget", 2),
        ("random_seed", 1.5),
        ("tf_broadcast", "maybe"),
        ("scan1", ["a"]),
        ("base_frame_id", ""),
        ("base_frame_id", "/odom"),
        ("quantile_levels", [5, 50, 95]),
        ("quantile_levels", 0.5),
        ("search_region", [0, 0, 1]),
        ("search_region", [2, 0, 1, 1]),
        ("datum", [113.4, 52.5, 0]),
        ("robot_model_type", "ackermann"),
        ("laser_min_range", 200),
        ("cloud1_max_height", "tall"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        Parameters({name: value})


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("compresion_budget", "compression_budget"),
        ("scan_1", "scan1"),
        ("cloud2_minheight", "cloud2_min_height"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(typo, meant):
    assert f"did you mean {meant}?" in Parameters({typo: 1}).warnings()[0]
    with pytest.raises(InputError, match=f"did you mean {meant}"):
        parse_assignment(f"{typo}:=1")


def test_inputs():
    def listed(**values):
        return [(source.name, source.topic, source.optional) for source in list_inputs(Parameters(values))]

    assert listed() == [("scan0", "scan", False)]
    assert listed(scan10="c", scan2="b", scan0="a") == [
        ("scan0", "a", False),
        ("scan2", "b", False),
        ("scan10", "c", False),
    ]
    assert listed(cloud0="points") == [("scan0", "scan", True), ("cloud0", "points", False)]
    assert listed(cloud0="points", scan_topic="") == [("cloud0", "points", False)]
    with pytest.raises(InputError, match="no input"):
        listed(scan_topic="")
    assert Parameters(scan0="a").updated({"scan_topic": "b"})["scan0"] == "b"
    assert "cloud1 names no topic" in Parameters(cloud1_min_height=0).warnings()[0]


def test_what_needs_a_restart():
    names = ["alpha1", "max_beams", "use_sim_time", "base_frame_id", "scan1", "cloud0_min_height"]
    assert [needs_restart(name) for name in names] == [False] * 3 + [True] * 3


def test_other_peoples_amcl_files_load(data):
    loaded = {path.parent.name: Parameters.load(path) for path in (data / "wild/params").glob("*/*.yaml")}
    assert len(loaded) >= 3
    assert all(not one.warnings() and "max_particles" in one.superseded() for one in loaded.values())
    settings = loaded["neobotix"].settings()
    assert (settings.omnidirectional, settings.alphas) == (True, (0.1, 0.2, 0.1, 0.2, 0.2))


def test_belugas_names_are_honoured_superseded_or_explained():
    spread = {"x": 0.25, "y": 0.5, "yaw": 0.07, "xy": 0.01, "xyaw": 0.02, "yyaw": 0.03}
    values = {f"initial_pose.covariance_{name}": value for name, value in spread.items()}
    values |= {"initial_pose_topic": "start", "execution_policy": "par", "point_cloud_topic": "points"}
    parameters = Parameters(values)
    assert parameters.initial_covariance().tolist() == [
        [0.25, 0.01, 0.02],
        [0.01, 0.5, 0.03],
        [0.02, 0.03, 0.07],
    ]
    assert parameters.superseded() == ["execution_policy"]
    assert ["use cloud0" in warning for warning in parameters.warnings()] == [True]


@pytest.mark.parametrize(
    ("third", "more", "questioned"),
    [
        (1.57, {}, True),
        (-0.4, {}, True),
        (0, {}, False),
        (520, {}, False),
        (1.57, {"datum_heading": 0}, False),
    ],
)
def test_a_datum_whose_altitude_looks_like_a_heading_is_questioned(third, more, questioned):
    warnings = Parameters({"datum": [48, 11, third], **more}).warnings()
    assert ["datum_heading" in warning for warning in warnings] == [True] * questioned


@pytest.mark.parametrize("map_file", ["map.yaml", "site.pcd"])
def test_copied_parameters_have_the_same_inputs(map_file):
    parameters = Parameters(map_file=map_file)
    for copied in (pickle.loads(pickle.dumps(parameters)), copy.deepcopy(parameters)):
        assert copied.space is parameters.space
        assert copied.input_topics() == parameters.input_topics()
