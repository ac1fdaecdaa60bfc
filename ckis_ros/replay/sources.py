"""The files that a job reads, apart from opening its bag."""

import inspect
from pathlib import Path

from ckis_ros.files.documents import read_yaml
from ckis_ros.files.params import read_params
from ckis_ros.pipeline.inputs.custom import load_model
from ckis_ros.pipeline.parameters.values import Parameters, parse_assignment
from ckis_ros.replay.bags.files import storage_files
from ckis_ros.replay.job import Job


def job_parameters(job: Job) -> Parameters:
    """The params file, overridden by -p, overridden by the other options."""
    parameters = Parameters.load(job.params, job.overrides, job.namespace or None)
    changes: dict[str, object] = {"map_file": str(job.map)} if job.map else {}
    if job.has_initial_pose:
        x, y, yaw = job.initial_pose or (0.0, 0.0, 0.0)
        pose = job.initial_pose_3d or (x, y, 0.0, 0.0, 0.0, yaw)  # Three zeros leave z, roll and pitch open.
        axes = ("x", "y", "z", "roll", "pitch", "yaw")
        changes |= {f"initial_pose.{axis}": value for axis, value in zip(axes, pose, strict=True)}
        changes |= {"set_initial_pose": True, "initial_pose.is_3d": bool(job.initial_pose_3d)}
    return parameters.updated(changes)


def params_warnings(job: Job) -> list[str]:
    """The parts of the params file that have no effect, in sentences."""
    warnings: list[str] = []
    if job.params:
        read_params(job.params, namespace=job.namespace or None, warn=warnings.append)
    return list(dict.fromkeys(warnings))


def typed_names(job: Job) -> set[str]:
    """The parameters set with -p, which discovery never overrules."""
    names = {parse_assignment(text)[0] for text in job.overrides}
    return names | ({"scan0"} if "scan_topic" in names else set())


def input_files(job: Job) -> list[Path]:
    """Every file whose content decides the result."""
    parameters = job_parameters(job)
    bag = storage_files(job.bag)[0]
    files = [*bag, job.params, parameters.landmark_map, job.reference]
    files += [
        bag[0].with_name("metadata.yaml"),
        *(f"{file}{end}" for file in bag for end in ("-wal", "-journal")),
    ]
    if parameters.map_file:
        description = Path(parameters.map_file).expanduser()
        files.append(description)
        if description.suffix.lower() in (".yaml", ".yml"):
            files.append(description.parent / str(read_yaml(description, "map").get("image")))
    for name in (given.name for given in parameters.input_topics() if given.kind == "sensor"):
        files.append(inspect.getsourcefile(load_model(name, parameters.get(f"{name}_model", ""))))
    paths = (Path(file).expanduser() for file in files if file)
    return [path for path in paths if path.is_file()]
