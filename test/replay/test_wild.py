"""Other people's bags, maps and params files, exactly as they saved them."""

import math

import pytest
from replay.commands import refusal, replay, rows, trajectory

MAPS = (
    "ascii_pgm",
    "berlin_rgb",
    "depot",
    "exponent_origin",
    "nan_yaw",
    "negate",
    "rgba",
    "rotated",
    "scale_mode",
)


@pytest.fixture
def bags(data):
    return data / "wild" / "bags"


def assert_localized(summary, share=0.9):
    assert summary["final_status"] == "tracking"
    assert summary["status_share"]["tracking"] > share
    assert summary["median_fit"] > 0.75
    assert summary["times_lost"] == 0


def test_guardian_is_found_where_its_authors_say(bags, tmp_path):
    guardian = bags / "guardian"
    both = ("-p", "scan1:=/hokuyo_back_scan")
    summary = replay(guardian / "guardian_3.bag", tmp_path, "--map", guardian / "lab_slam.yaml", *both)
    assert_localized(summary)
    assert summary["updates"] > 2000
    assert math.dist(trajectory(tmp_path)[0, 1:3], (-1.34, -0.98)) < 0.2


def test_jarvis_agrees_with_its_reflector_system(data, bags, tmp_path):
    bag, grid = (
        bags / "jarvis" / "jarvis_complex_path_fast.bag",
        data / "runs" / "jarvis_complex" / "map.yaml",
    )
    assert "/driver_laser_navigation/laser_scan" in refusal(bag, tmp_path, "--map", grid)
    lidar = "scan_topic:=/driver_laser_security/laser_scan"
    summary = replay(bag, tmp_path, "--map", grid, "-p", lidar, "--reference", "/pose_ground_truth")
    assert_localized(summary)
    assert summary["errors"]["position_rmse_m"] < 0.06
    assert summary["recorded_localizer"]["position_rmse_m"] < 0.06


@pytest.mark.parametrize("params", ["nav2/nav2_params.yaml", "turtlebot3/burger.yaml"])
def test_turtlebot4_with_stock_params(data, bags, tmp_path, params):
    robot = bags / "turtlebot4"
    options = ("--map", robot / "mac_1st_floor_final.yaml", "--params", data / "wild" / "params" / params)
    # It stands for its first 12 s, where one view leaves a chance of about 1% that it is somewhere else.
    assert_localized(replay(robot / "bag", tmp_path, *options), share=0.7)
    # Its first odometry is a backlog, seconds old, and no sign of two clocks.
    assert "clocks differ" not in (tmp_path / "report.html").read_text()


def test_a_params_file_that_sets_an_initial_pose_loses_to_the_option(data, run, options, tmp_path):
    params = data / "wild" / "params" / "neobotix" / "navigation.yaml"
    assert replay(run / "bag", tmp_path, *options, "--params", params)["errors"]["position_rmse_m"] < 0.02


@pytest.mark.parametrize("name", MAPS)
def test_neato_on_each_map(data, bags, tmp_path, name):
    """Its stamps are in simulated time, and its lidar sees nothing."""
    (grid,) = (data / "wild" / "maps" / name).glob("*.yaml")
    summary = replay(
        bags / "neato_sim" / "bag", tmp_path, "--map", grid, "--initial-pose", 0, 0, 0, "--duration", 4
    )
    assert len(trajectory(tmp_path)) == len(rows(tmp_path / "posterior.csv")) == summary["updates"] >= 19
    assert trajectory(tmp_path)[0, 0] < 10
    assert any("no return" in warning for warning in summary["warnings"])


def test_husky_needs_a_datum(bags, tmp_path):
    bag = bags / "husky_gnss" / "test1.bag"
    assert "datum" in refusal(bag, tmp_path)
    summary = replay(bag, tmp_path, "-p", "datum:=[42.3758, -71.1474, 7]", "--duration", 100)
    assert summary["inputs"]["odometry"] == "/husky_velocity_controller/odom"
    assert summary["published_poses"] > 0.5 * summary["updates"] > 100


@pytest.mark.parametrize(
    ("bag", "cause"),
    [
        ("scan_only_bad_index/demo.bag", "no transform from base_footprint to laser"),
        ("format_v1_2/demo.bag", "V1.2, is obsolete"),
        ("mcap_file_zstd/bag", "no lidar"),
        ("mcap_split_no_laser/bag", "no lidar"),
        ("neato_sim/bag", "no map"),
    ],
)
def test_what_cannot_be_localized_is_refused_with_the_cause(bags, tmp_path, bag, cause):
    assert cause in refusal(bags / bag, tmp_path / "out")


@pytest.mark.parametrize(("name", "source"), [("labyrinth_uwb", "range0"), ("woods", "landmark0")])
def test_a_landmark_map_is_enough_to_find_the_sensor(data, tmp_path, name, source):
    run = data / "runs" / name
    options = ("-p", f"landmark_map:={run / 'landmark_map.csv'}", "--reference", run / "reference.tum")
    summary = replay(run / "bag", tmp_path, *options, "--duration", 60, "--write-bag")
    assert source in summary["inputs"]
    assert summary["errors"]["position_median_m"] < 0.3
