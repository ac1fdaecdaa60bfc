"""Params files, landmark maps and trajectories, as people save and type them."""

import numpy as np
import pytest

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import read_landmarks
from ckis_ros.files.params import read_params
from ckis_ros.files.tum import read_tum, write_tum


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def section(name, value):
    return f"{name}:\n  ros__parameters:\n    alpha1: {value}\n"


@pytest.mark.parametrize(
    "text",
    [
        section("amcl", 1),
        section("/**", 1),
        section("/**/amcl", 1),
        section("/*/amcl", 1),
        section("/robot1/amcl", 1),
        "robot1:\n  amcl:\n    ros__parameters: {alpha1: 1}",
        section("amcl", 1) + section("/**", 2) + section("amcl_map_client", 3) + section("planner", 4),
        section("amcl", 2) + section("amcl", 1),
        section("amcl", 1) + section("planner", 2) + "  not_ours_to_judge: 1",
        "shared: &shared {alpha1: 1}\namcl:\n  ros__parameters: *shared",
        "planner:\n  ros__parameters: &shared {alpha1: 1}\namcl:\n  ros__parameters:\n    <<: *shared",
        "\ufeff---\r\n" + section("amcl", "1  # noise").replace("\n", "\r\n") + "---\r\n",
        section("amcl", 1).encode("utf-16"),
        section("amcl", "\t1\t# Tabs may separate, though not indent.\t"),
    ],
)
def test_the_nodes_section_is_found(file, text):
    assert read_params(file(text)) == {"alpha1": "1"}


def test_namespaces(file):
    path = file(section("/a/amcl", 1) + section("/b/amcl", 2) + section("/b/map_server", 3))
    assert read_params(path, namespace="/b") == {"alpha1": "2"}
    assert read_params(path, namespace="/c", required=False) == {}
    with pytest.raises(InputError, match=r"\(/a, /b\)"):
        read_params(path)
    assert read_params(file(section("amcl", 1)), namespace="/a/b") == {"alpha1": "1"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (section("amcl", 2) + "    alpha1: 1", "gives alpha1 two values: the last"),
        (section("amcl", 2) + section("amcl", 1), "gives alpha1 two values: the last"),
        (section("/**", 1) + section("amlc", 2), "wildcards were used and not amlc"),
        (section("amcl", 1) + section("/robot1/amcl", 2), "also has robot1/amcl"),
        (section("amcl", 1) + section("amcl", 1) + section("planner", 2), None),
        ("a: &a {ros__parameters: {alpha1: 2}}\namcl: {<<: *a, ros__parameters: {alpha1: 1}}", None),
    ],
)
def test_values_that_ros_would_pass_over_are_named(file, text, said):
    warnings = []
    assert read_params(file(text), warn=warnings.append) == {"alpha1": "1"}
    assert [said in warning for warning in warnings] == ([True] if said else [])


def test_nested_names_and_relative_paths(file):
    path = file("amcl: {ros__parameters: {initial_pose: {x: 1}, landmark_map: a.csv, map_file: /b.yaml}}")
    expected = {"initial_pose.x": "1", "landmark_map": str(path.parent / "a.csv"), "map_file": "/b.yaml"}
    assert read_params(path) == expected


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "empty"),
        ("amcl:\n  ros_parameters:\n    alpha1: 1", "two underscores"),
        ("amcl:\n  ros__parameters:\n  alpha1: 1", "indent"),
        ("amcl:\n\tros__parameters:", "line 2.*tabs"),
        (section("localizer", 1), "only localizer"),
        (BOMB, "limit"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]", "characters, the limit"),
        (f"{'k' * 300}: 1", "up to 256 characters"),
        (section("amcl", 1) + "  laser_max_range: 3.0", "`laser_max_range` of amcl is outside"),
        (section("amcl", 1) + "  initial_pose:\n    x: 3.0", "`initial_pose` of amcl is outside"),
        (section("amcl", 1) + "laser_max_range: 3.0", "`laser_max_range` is outside"),
        (section("/**", 1) + "amcl:\n  ros_parameters:\n    alpha2: 1", "`amcl` is outside"),
        (section("/**", 1) + "    amcl:\n      ros__parameters: {alpha2: 1}", "under another node's"),
        (section("amcl", 1) + "    <<: defaults", "takes an alias"),
        ("a: &a [*a]", "refers to itself"),
        ("a: " + "[" * 5000, "nest"),
        ("a: " + "[" * 400 + "1," * 120_000, "nested too deeply"),
        ("#" * 300_000, "limit of 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_params_file_is_named(file, text, named):
    with pytest.raises(InputError, match=named):
        read_params(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\ndoor,1.5,-2\n7,1200,0.25\n",
        "door,1.5,-2\n7,1200,0.25",
        "\ufeffName;X;Y;\r\ndoor;1,5;-2;\r\n;;;\r\n7;1200;0,25;\r\n",
        "name\tx\ty\rdoor\t1.5\t-2\r7\t1.2E+03\t.25\r",
        'Survey; hall 2,,\n\n"ID", "x (m)", "y [m]"\n"/door", "1,5", "\u22122"\n7, 1200, "0,25"\n',
        "# name,x,y,z\ndoor,1.5,-2,\n# moved,0,0\n7,1200,0.25\ndoor,1.5,-2\n",
        ',note,y,x,name\n0,"a, b",-2,1.5,door\n1,,0.25,1200,7\n',
        "name,x,y\n,(m),(m)\ndoor,1.5,-2\n7,1200,0.25\nTotal,1201.5,-1.75\n",
        "No,Anchor name,x,y\n1,door,1.5,-2\n2,7,1200,0.25\n",
        "sep=;\nname;x_m;y_m\ndoor;1.5;-2\n7;1200;0.25\n",
    ],
)
def test_landmarks_as_spreadsheets_save_them(file, text):
    assert read_landmarks(file(text)) == {"door": (1.5, -2.0, None), "7": (1200.0, 0.25, None)}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name,x,y\n", "no landmarks"),
        ("name,lat,lon\na,1,2", "needs the columns"),
        ("name,x (mm),y (mm)\na,1,2", "in metres"),
        ("name,x,y,z (mm)\na,1,2,3000", "'z .mm.' but none named z"),
        ("name,x,y,Height\na,1,2,3", "'height' but none named z"),
        ("name,x,y,note,anchor_z\na,1,2,,3", "'anchor_z' but none named z"),
        ("name,x,y,H\xf6he\na,1,2,3", "'h\xf6he' but none named z"),
        ("name,x,y,x\na,1,2,3", "two columns for x"),
        ("a,1,2\nname,x,y\nb,3,4", "line 1: a landmark is above the header"),
        ("no,name,x,y\n#1,a,1,2\n2,b,3,4", "line 2: '#1' may open a comment or a landmark"),
        ("name,x,y\n#1,5,six\nb,3,4", "line 2: y"),
        ("name,x,y\na,-,-\nb,3,4", "line 2: x"),
        ("name,x,y,z\n,m,m,mm\nb,3,4,2000", "line 2"),
        ('name,x,y,note\na,1,2,"old\nb,3,4,new', "quotation mark"),
        ("name,x,y\na,1,5,2,5", "line 2: 5 cells"),
        ('name,x,y\na,"1,200",2', "line 2: x .*1,200"),
        ("name;x;y\na;1.200;2,5", "line 2: y"),
        ("name,x,y\na,1,2\nb,1,", "line 3: y"),
        ("name,x,y\na,1,2\na,1,3", "line 3: 'a' is listed twice"),
        ("name,x,y\n,cm,cm\na,1,2", "line 2"),
        ("name,x,y\na,nan,2", "line 2: x"),
        ("name,x,y\nT\xfcr,1,2".encode("cp1252"), "line 2.*CSV UTF-8"),
    ],
)
def test_a_bad_landmark_map_is_named(file, text, named):
    with pytest.raises(InputError, match=named):
        read_landmarks(file(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,x,y,z\nA,1,2,3\n#1,5,6,2\n# 2,7,8,2\n#a note", {"A": (1, 2, 3), "#1": (5, 6, 2)}),
        ("#1,5,6\n#2,7,8", {"#1": (5, 6, None), "#2": (7, 8, None)}),
        ("#name,x,y\n#1,5,6", {"#1": (5, 6, None)}),
        ("name,x,y,pos_z\nA,1,5,2", {"A": (1, 5, 2)}),
        ("name;Position.Y;X coordinate (m);z_pos\nA;5;1;2,5", {"A": (1, 5, 2.5)}),
        ("name,x,y,yaw\nA,1,5,2", {"A": (1, 5, None)}),
        ("name,x,y,h,z\nA,1,5,2,", {"A": (1, 5, None)}),
        ("name,x,y\nA,1,5\nsum,8,9", {"A": (1, 5, None), "sum": (8, 9, None)}),
        ('name,x,y,note\nA,1,5,"two\nlines"', {"A": (1, 5, None)}),
    ],
)
def test_no_landmark_or_height_is_dropped(file, text, expected):
    assert read_landmarks(file(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "1.5 1 2 0 0 0 0 1\n2.5 3 4 0 0 0 1 0\n",
        "\ufeff# stamp x y z qx qy qz qw\r\n\r\n2.5\t3  4 0 0 0 1 0 # last\r\n1.5e0 1 2 0 0 0 0 -1\r\n",
        "timestamp,tx,ty,tz,qx,qy,qz,qw\n1.5,1,2,0,0,0,0,1\n2.5, 3, 4, 0, 0, 0, 1, 0",
        "1,5;1;2;0;0;0;0;1\n2,5;3;4;0;0;0;1;0",
    ],
)
def test_trajectories(file, text):
    stamps, poses = read_tum(file(text))
    assert stamps.tolist() == [1.5, 2.5]
    np.testing.assert_allclose(poses, [[1, 2, 0], [3, 4, np.pi]])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("# nothing\n", "no poses"),
        ("1 0 0 0 0 0 0 1\n2 0 0 0.3", "line 2: expected 8"),
        ("1 nan 0 0 0 0 0 1", "line 1: expected 8"),
        ("1 0 0 0 0 0 0 0", "unit quaternion"),
        ("1700000000000000000 0 0 0 0 0 0 1", "seconds"),
        ("#t [s], p_x, p_y, p_z, q_w, q_x, q_y, q_z\n1 0 0 0 1 0 0 0", "line 1: .*order"),
        ("".join(f"1.7E+09,{x},0,0,0,0,0,1\n" for x in range(9)), "rounded"),
        ("x y z stamp qx qy qz qw\n1 0 0 0 0 0 0 1", "order"),
        ("# timestamp ty tx tz qx qy qz qw\n1 0 0 0 0 0 0 1", "order"),
        ("t x y z qw qx qy qz\n1 0 0 0 1 0 0 0", "order"),
    ],
)
def test_a_bad_trajectory_is_named(file, text, named):
    with pytest.raises(InputError, match=named):
        read_tum(file(text))


def test_trajectories_read_back(tmp_path):
    stamps, poses = (
        np.array([1.7e9 + 0.000001, 1.7e9 + 0.1]),
        np.array([[5e6 + 0.001, -2, -3.1], [0, 1, 3.1]]),
    )
    write_tum(tmp_path / "a.tum", stamps, poses)
    found = read_tum(tmp_path / "a.tum")
    assert (found.stamps == stamps).all()
    np.testing.assert_allclose(found.poses, poses, rtol=0, atol=1e-8)
