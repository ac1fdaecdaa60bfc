"""What went wrong: counted every time, logged the first time."""

from collections import Counter, defaultdict

from ckis_ros.pipeline.results import Log

MAX_WARNINGS = 200


class DropLog:
    """Counts dropped messages by cause, and keeps the log from repeating itself."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.dropped: Counter[str] = Counter()  #: Messages by cause.
        self.by_input: dict[str, Counter[str]] = defaultdict(Counter)  #: Likewise, for each input's name.
        self.reasons: dict[tuple[str, str], str] = {}  #: The first explanation for an input and a cause.
        self.warnings: dict[str, str] = {}  #: What was logged, by key.

    def warn(self, message: str, key: str = "") -> None:
        """Log a warning, unless one with this key (by default, this text) has been logged."""
        key = key or message
        if key not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings[key] = message
            self.log.warning(message)

    def count(self, cause: str, why: str, source: str = "") -> None:
        """Count a dropped message. `source` is the name of its input, if it is a measurement."""
        self.dropped[cause] += 1
        if source:
            self.by_input[source][cause] += 1
            self.reasons.setdefault((source, cause), why)

    def take_back(self, cause: str, source: str) -> None:
        """A message that was counted is to be used after all."""
        self.dropped[cause] -= 1
        self.by_input[source][cause] -= 1

    def drop(self, cause: str, what: str, why: str, source: str = "") -> None:
        """Count a dropped message, and explain the first for each cause and sender."""
        self.count(cause, why, source)
        self.warn(f"Dropped {what}: {why}", f"{cause} {what}")
