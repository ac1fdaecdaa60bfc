"""Imports point one way."""

from project.sources import MODULES, ROOT, imports_of, libraries_of, name_of, reachable_from

#: A layer imports only from itself and from those of lower rank.
RANKS = {
    "errors": 0,
    "numerics": 0,
    "core": 1,
    "geometry": 1,
    "__init__": 2,
    "localization": 2,
    "files": 3,
    "pipeline": 4,
    "simulation": 5,
    "ros": 6,
    "replay": 6,
    "cli": 7,
    "demo": 7,
    "__main__": 8,
}


def layer_of(path):
    return path.relative_to(ROOT / "ckis_ros").parts[0].removesuffix(".py")


def is_ros(library):
    return library.endswith(("_msgs", "_srvs", "_interfaces")) or library.startswith(
        ("rclpy", "bond", "launch", "ament_", "rosidl_")
    )


def test_layers_import_only_from_below():
    upward = []
    for path in MODULES:
        layer = layer_of(path)
        assert layer in RANKS, f"give {layer} a rank"
        for name in imports_of(path):
            library, _, rest = name.partition(".")
            target = rest.partition(".")[0]
            target = target if target in RANKS else "__init__"
            if library == "ckis_ros" and target != layer and RANKS[target] >= RANKS[layer]:
                upward.append(f"{name_of(path)} imports {name}")
    assert not upward


def test_only_the_node_and_its_demo_import_ros():
    users = {layer_of(path) for path in MODULES if any(map(is_ros, libraries_of(path)))}
    assert users == {"ros", "demo"}


def test_the_node_imports_no_plotting_bag_or_sweep_library():
    libraries = {library for path in reachable_from("ckis_ros.ros.main") for library in libraries_of(path)}
    assert {"rclpy", "numba"} <= libraries
    assert not libraries & {"matplotlib", "rosbags", "lz4", "dask", "distributed", "tqdm", "filterpy"}
