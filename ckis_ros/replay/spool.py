"""Arrays that wait on disk until the end of a run, so that memory does not grow with its length."""

import weakref
from array import array
from tempfile import TemporaryFile


class Spool:
    """A list of byte strings in a temporary file."""

    def __init__(self) -> None:
        self._file = TemporaryFile(buffering=1 << 16)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        self._at_end = True

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, data: bytes) -> None:
        if not self._at_end:
            self._file.seek(self._ends[-1])
            self._at_end = True
        self._file.write(data)
        self._ends.append(self._ends[-1] + len(data))

    def __getitem__(self, index: int) -> bytes:
        self._file.seek(self._ends[index])
        self._at_end = False
        return self._file.read(self._ends[index + 1] - self._ends[index])
