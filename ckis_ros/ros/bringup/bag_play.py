"""The `ros2 bag play` command that feeds the localizer without drowning its output."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from ckis_ros.errors import InputError

#: Played under recorded/, since a localizer that ran during the recording published them too.
#: The TF filter passes on the rest of TF.
_MOVED_ASIDE = (
    "tf",
    "tf_static",
    "amcl_pose",
    "particle_cloud",
    "particle_poses",
    "posterior_mean",
    "posterior_markers",
    "pose_quantiles",
    "localization_status",
    "map_cloud",
)


def _has_clock(bag: Path) -> bool:
    metadata = (bag if bag.is_dir() else bag.parent) / "metadata.yaml"
    if not metadata.is_file():
        return False
    try:
        topics = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        topics = topics["topics_with_message_count"]
        return any(item["topic_metadata"]["name"] == "/clock" and item["message_count"] for item in topics)
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(f"{metadata} is damaged; `ros2 bag reindex` writes it again") from None


def play_command(
    bag: Path | None, namespace: str, rate: str, loop: bool, replaced: Sequence[str]
) -> list[str]:
    """`replaced` names more topics to move aside, relative to the namespace or absolute."""
    if bag is None:
        raise InputError("bag:= should name a recording")
    remappings = [
        f"{name if name.startswith('/') else f'{namespace}/{name}'}:={namespace}/recorded/{name.lstrip('/')}"
        for name in (*_MOVED_ASIDE, *replaced)
    ]
    # The delay lets subscribers find the player before its first message.
    command = ["ros2", "bag", "play", str(bag), "--rate", rate, "--delay", "1", "--disable-keyboard-controls"]
    command += ["--loop"] if loop else []
    command += [] if _has_clock(bag) else ["--clock", "100"]  # Two clocks would make time jump about.
    return [*command, "--remap", *remappings]
