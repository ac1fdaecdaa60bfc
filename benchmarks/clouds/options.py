"""The command line that the point-cloud benchmarks share."""

from benchmarks.clouds.recordings import NAMES
from benchmarks.lidar import options
from benchmarks.lidar.recordings import data_folder
from benchmarks.page import Page
from ckis_ros.localization.sensors.lidar3d.warm_up import warm_up_search, warm_up_tracking


class Options(options.Options):
    def __init__(self, description: str | None, seeds: int = 5) -> None:
        super().__init__(description, seeds)
        warm_up_tracking()
        warm_up_search()

    def recordings(self, every: bool = False) -> list[str]:
        """The real runs to use; in a quick run, only the shortest. `every` disregards --only and --quick."""
        if data_folder() is None:
            return []
        return list(NAMES) if every else self.chosen(NAMES[:1] if self.quick else NAMES)

    def page(self, name: str, title: str, summary: str, real: bool = True) -> Page:
        """It is saved only after a complete run, which needs the recordings if it is of `real` runs."""
        complete = self._complete and not (real and data_folder() is None)
        return Page(f"clouds.{name}", title, summary, save=complete)
