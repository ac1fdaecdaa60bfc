"""Saves the posterior for the next start."""

import hashlib
import math
from concurrent.futures import Executor, Future, wait
from pathlib import Path
from typing import Any

from ckis_ros.files.saved import default_path, read_posterior, write_posterior
from ckis_ros.geometry.space import position_sigma, space_of
from ckis_ros.localization.estimate import Posterior
from ckis_ros.pipeline.inputs.adapter import Move
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.reporting.drops import DropLog

#: Metres and radians. A pose this near to the saved one, or within its own standard deviation, is the same.
SAME_DISTANCE, SAME_TURN = 0.05, 0.02


class PosteriorStore:
    """One robot's saved posteriors. A "map" here is the grid or cloud, the landmarks and the datum."""

    def __init__(self, parameters: Parameters, namespace: str, drops: DropLog) -> None:
        self._namespace, self._drops = namespace, drops
        self._file = parameters.saved_pose_filepath
        landmarks = Path(parameters.landmark_map).expanduser()
        datum = (
            (*parameters.datum, parameters.datum_heading) if parameters.datum_heading else parameters.datum
        )
        self._site = repr(datum).encode() + (landmarks.read_bytes() if landmarks.is_file() else b"")
        self._saved: dict[str, Posterior] = {}  # What the last write held, under its map's key.
        self._writing: Future[None] | None = None

    def _locate(self, grid_key: str) -> tuple[Path, str, str]:
        key = hashlib.sha256(grid_key.encode() + self._site).hexdigest()[:16]
        path = Path(self._file).expanduser() if self._file else default_path(self._namespace, key)
        return path, self._namespace, key

    def path(self, grid_key: str) -> Path:
        return self._locate(grid_key)[0]

    def load(self, grid_key: str) -> dict[str, Any] | None:
        """None if nothing was saved. Raises InputError if the file cannot be used."""
        return read_posterior(*self._locate(grid_key))

    def is_current(self, grid_key: str, posterior: Posterior) -> bool:
        """Whether the file says much the same already. This spares a parked robot's flash memory."""
        if (saved := self._saved.get(grid_key)) is None:
            return False
        move, covariance = Move(saved.pose, posterior.pose, on_map=True), posterior.covariance
        turn_sigma = math.sqrt(covariance.diagonal()[space_of(saved.pose).is_angle].sum())
        is_near = move.distance <= max(SAME_DISTANCE, position_sigma(covariance))
        return is_near and move.rotation <= max(SAME_TURN, turn_sigma)

    def save(
        self, grid_key: str, posterior: Posterior, exported: dict[str, Any], background: Executor | None
    ) -> None:
        """Write now, or on `background` unless the last write is still there. A failure is logged once."""
        if self._writing and not self._writing.done():
            if background:
                return
            if not self._writing.cancel():
                wait([self._writing])
        self._saved = {grid_key: posterior}
        if background:
            self._writing = background.submit(self._write, grid_key, exported)
        else:
            self._write(grid_key, exported)

    def _write(self, grid_key: str, exported: dict[str, Any]) -> None:
        try:
            write_posterior(*self._locate(grid_key), exported)
        except OSError as error:
            self._saved = {}
            self._drops.warn(f"Cannot save the posterior to {self.path(grid_key)}: {error.strerror}")
