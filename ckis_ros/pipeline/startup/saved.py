"""Saves the posterior for the next start."""

import hashlib
from concurrent.futures import Executor, Future, wait
from pathlib import Path
from typing import Any

from ckis_ros.files.saved import default_path, read_posterior, write_posterior
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.reporting.drops import DropLog


class PosteriorStore:
    """One robot's saved posteriors. A "map" here is the occupancy map, the landmarks and the datum."""

    def __init__(self, parameters: Parameters, namespace: str, drops: DropLog) -> None:
        self._namespace, self._drops = namespace, drops
        self._file = parameters.saved_pose_filepath
        landmarks = Path(parameters.landmark_map).expanduser()
        self._site = repr(parameters.datum).encode() + (
            landmarks.read_bytes() if landmarks.is_file() else b""
        )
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

    def save(self, grid_key: str, posterior: dict[str, Any], background: Executor | None) -> None:
        """Write now, or on `background` unless the last write is still there. A failure is logged once."""
        if self._writing and not self._writing.done():
            if background:
                return
            if not self._writing.cancel():
                wait([self._writing])
        if background:
            self._writing = background.submit(self._write, grid_key, posterior)
        else:
            self._write(grid_key, posterior)

    def _write(self, grid_key: str, posterior: dict[str, Any]) -> None:
        try:
            write_posterior(*self._locate(grid_key), posterior)
        except OSError as error:
            self._drops.warn(f"Cannot save the posterior to {self.path(grid_key)}: {error.strerror}")
