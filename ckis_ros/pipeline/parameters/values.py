"""A validated set of parameter values."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import is_cloud
from ckis_ros.files.documents import parse_yaml
from ckis_ros.files.params import read_params
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PLANE, SPACE, PoseSpace
from ckis_ros.localization.settings import Extra, Settings
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.table import BELUGA_HINTS, TABLE
from ckis_ros.pipeline.spec import ParameterValues, Spec

_NUMBERED = re.compile(r"([a-z]+)(0|[1-9]\d{0,2})(?:_(\w+))?")
_ROS_OWN = re.compile(r"use_sim_time|start_type_description_service|qos_overrides\..*|/?bond_disable.*")
_USERS_OWN = re.compile(r"sensor\d+_\w+")  # Checked by the user's adapter, once that is loaded.

DEFAULT_CLOUD_TOPIC = "points"  #: `cloud0` in a point-cloud map, if no 3-D lidar is named.


class InputTopic(NamedTuple):
    """A numbered input that names a topic."""

    name: str  #: Such as "scan0".
    kind: str  #: Such as "scan".
    topic: str


def spec_for(name: str) -> Spec | None:
    """The description of any parameter, numbered inputs and their options included. None if there is none."""
    if name in TABLE:
        return TABLE[name]
    match = _NUMBERED.fullmatch(name)
    if not match or match[1] not in KINDS:
        return None
    if match[3] is None:
        return Spec(name, "", KINDS[match[1]].description, restart=True)
    return next((spec for spec in KINDS[match[1]].options if spec.name == match[3]), None)


def is_known(name: str) -> bool:
    return bool(spec_for(name) or _ROS_OWN.fullmatch(name) or _USERS_OWN.fullmatch(name))


def needs_restart(name: str) -> bool:
    """Whether a change takes effect only in a new Pipeline. True of numbered inputs and their options."""
    return TABLE[name].restart if name in TABLE else is_known(name) and not _ROS_OWN.fullmatch(name)


def unknown_parameter(name: str) -> str:
    """A message that names an unknown parameter, and the one that was probably meant."""
    if name in BELUGA_HINTS:
        return f"unknown parameter {name!r} (it is Beluga's: {BELUGA_HINTS[name]})"
    number = digits[0] if (digits := re.search(r"\d{1,3}", name)) else "0"
    names = list(TABLE)
    for kind, adapter in KINDS.items():
        names += [kind + number, *(f"{kind}{number}_{spec.name}" for spec in adapter.options)]
    close = difflib.get_close_matches(name[:80].lower(), names, n=1, cutoff=0.7)
    return f"unknown parameter {name!r:.80}" + (f" (did you mean {close[0]}?)" if close else "")


def parse_assignment(text: str) -> tuple[str, Any]:
    """The name and the typed value of `NAME:=VALUE`. Raises InputError, for an unknown name too."""
    name, separator, value = (part.strip() for part in text.partition(":="))
    if not separator or not name:
        raise InputError(f"expected NAME:=VALUE, not {text!r}")
    if not is_known(name):
        raise InputError(unknown_parameter(name))
    parsed = parse_yaml(value, f"the value of {name}")
    spec = spec_for(name)
    return name, spec.check(parsed, name) if spec else parsed


class Parameters(ParameterValues):
    """An immutable mapping from name to typed value. `parameters.alpha1` is `parameters["alpha1"]`.

    Values may be typed or text; whole numbers serve as floats. A bad value raises InputError. An unknown name
    does not, since other nodes share params files: `warnings()` reports it.
    """

    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        #: The values that were set, as opposed to defaults.
        self.given: dict[str, Any] = {}
        for name, value in {**(values or {}), **more}.items():
            spec = spec_for(name)
            self.given[name] = spec.check(value, name) if spec else value
        self._values = {name: spec.default for name, spec in TABLE.items()}
        self._values.update((name, value) for name, value in self.given.items() if is_known(name))
        self._values["scan_topic"] = self._values["scan0"] = self._values.get("scan0", self["scan_topic"])
        if not self["use_odometry"]:
            self._values["odom_topic"] = ""
        #: SPACE in a point-cloud map, and otherwise PLANE.
        self.space: PoseSpace = SPACE if is_cloud(self["map_file"]) else PLANE
        frames = ("global_frame_id", "odom_frame_id", "base_frame_id")
        for name in frames:
            self._values[name] = self[name].lstrip("/")
        if len({self[name] for name in frames}) < len(frames):
            raise InputError(f"parameters {', '.join(frames)} must name three different frames")
        if 0 < self["laser_max_range"] <= self["laser_min_range"]:
            raise InputError("parameter laser_min_range must be below laser_max_range")
        vars(self).update((name, self[name]) for name in TABLE)

    @classmethod
    def load(
        cls, file: str | Path | None = None, assignments: Iterable[str] = (), namespace: str | None = None
    ) -> "Parameters":
        """From a ROS 2 params file, overridden by `NAME:=VALUE` texts. Raises InputError."""
        values = read_params(file, namespace=namespace) if file else {}
        try:
            parameters = cls(values)
        except InputError as error:
            raise InputError(f"params file {file}: {error}") from None
        return parameters.updated(dict(map(parse_assignment, assignments)))

    def updated(self, changes: Mapping[str, Any]) -> "Parameters":
        """A copy with some values changed. Raises InputError."""
        kept = {name: v for name, v in self.given.items() if name != "scan0" or "scan_topic" not in changes}
        return Parameters({**kept, **changes})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def input_topics(self) -> list[InputTopic]:
        """The inputs in use, by kind and then by number. A point-cloud map has no use for a LaserScan."""
        topics = self._named_topics()
        if self.space is PLANE:
            return topics
        topics = [given for given in topics if given.kind != "scan"]
        if "cloud0" in self or any(KINDS[given.kind].needs_map for given in topics):
            return topics
        return [InputTopic("cloud0", "cloud", DEFAULT_CLOUD_TOPIC), *topics]

    def _named_topics(self) -> list[InputTopic]:
        matches = (match for name in self if (match := _NUMBERED.fullmatch(name)) and match[3] is None)
        inputs = sorted((list(KINDS).index(m[1]), int(m[2]), m[0], m[1]) for m in matches if m[1] in KINDS)
        return [InputTopic(name, kind, self[name]) for _, _, name, kind in inputs if self[name]]

    def superseded(self) -> list[str]:
        """The parameters that were given but only tune AMCL's own approximations."""
        return [name for name in self.given if name in TABLE and TABLE[name].superseded]

    def warnings(self) -> list[str]:
        """What was given and cannot be honoured."""
        unknown = [name for name in self.given if not is_known(name)]
        found = [f"Ignoring {unknown_parameter(name)}" for name in unknown[:20]]
        if unknown[20:]:
            found.append(f"Ignoring {len(unknown[20:])} more unknown parameters")
        for name in self:
            match = _NUMBERED.fullmatch(name)
            if match and match[3] and match[1] in KINDS and not self.get(match[1] + match[2]):
                found.append(f"Ignoring {name}, because {match[1] + match[2]} names no topic")
        if self.given.get("odom_topic") and not self.use_odometry:
            found.append("Ignoring odom_topic, because use_odometry is false")
        found += self._unused_in_space() if self.space is SPACE else self._unused_in_plane()
        if not re.search("diff|omni", self.robot_model_type.lower()):
            found.append(
                f"Motion plug-in {self.robot_model_type} cannot be loaded: using the differential model"
            )
        if self.datum and 0 < abs(third := self.datum[2]) <= math.tau and "datum_heading" not in self.given:
            found.append(
                f"The third value of datum, {third:g}, is taken as an altitude in metres. If it is a "
                f"heading, as in robot_localization, set datum_heading to {third:g}; "
                "if not, set datum_heading to 0"
            )
        return found

    def _unused_in_plane(self) -> list[str]:
        return ["Ignoring imu_topic: an IMU is used only in a point-cloud map"] if self.imu_topic else []

    def _unused_in_space(self) -> list[str]:
        found = [
            f"Ignoring {name} ({topic}): a LaserScan cannot be matched in a point-cloud map. Name a 3-D "
            "lidar with cloud0, or use the occupancy map that `ckis grid` makes"
            for name, kind, topic in self._named_topics()
            if kind == "scan" and (name, topic.lstrip("/")) != ("scan0", TABLE["scan_topic"].default)
        ]
        bands = (name for name in self if re.fullmatch(r"(cloud|livox)\d+_m(in|ax)_height", name))
        return found + [f"Ignoring {name}: in a point-cloud map every height is used" for name in bands]

    def initial_pose(self) -> Pose:
        """x, y and yaw; and z, roll and pitch if those are given. AMCL's params files all say `z: 0.0`."""
        pose = tuple(self[f"initial_pose.{axis}"] for axis in self.space.axes)
        return pose if self["initial_pose.is_3d"] or any(pose[PLANE.dof :]) else pose[: PLANE.dof]

    def initial_covariance(self) -> Floats:
        """Of `initial_pose`. A variance of 0 is unstated."""
        names = ("x", "xy", "xyaw"), ("xy", "y", "yyaw"), ("xyaw", "yyaw", "yaw")
        planar = np.array([[self[f"initial_pose.covariance_{name}"] for name in row] for row in names])
        return np.pad(planar, (0, len(self.initial_pose()) - PLANE.dof))

    def settings(self, extras: tuple[Extra, ...] = ()) -> Settings:
        """The Localizer's share."""
        return Settings(
            compression_budget=self.compression_budget,
            quantile_levels=self.quantile_levels,
            omnidirectional="omni" in self.robot_model_type.lower(),
            alphas=tuple(self[f"alpha{i}"] for i in range(1, 6)),
            max_position_sigma=self.max_position_sigma,
            auto_relocalize=self.auto_relocalize,
            search_region=self.search_region,
            extras=extras,
            space=self.space,
        )
