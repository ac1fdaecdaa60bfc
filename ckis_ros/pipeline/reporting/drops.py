"""What went wrong: counted every time, logged the first time."""

from collections import Counter

from ckis_ros.pipeline.results import Log

MAX_WARNINGS = 200


class DropLog:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.dropped: Counter[str] = Counter()  #: Messages by cause.
        self.warnings: dict[str, str] = {}  #: What was logged, by key.

    def warn(self, message: str, key: str = "") -> None:
        """Log a warning, unless one with this key (by default, this text) has been logged."""
        key = key or message
        if key not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings[key] = message
            self.log.warning(message)

    def drop(self, cause: str, what: str, why: str) -> None:
        """Count a dropped message, and explain the first for each cause and sender."""
        self.dropped[cause] += 1
        self.warn(f"Dropped {what}: {why}", f"{cause} {what}")
