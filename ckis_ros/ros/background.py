"""The threads that compile, prepare maps, search and save, while the node goes on answering."""

import gc
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from ckis_ros.geometry.space import PLANE, PoseSpace
from ckis_ros.localization.warm_up import warm_up_others, warm_up_search, warm_up_tracking
from ckis_ros.numerics.compile_cache import filled_by
from ckis_ros.pipeline.results import Input
from ckis_ros.pipeline.startup.compiling import warm_up_3d, warm_up_filter, warm_up_others_3d
from ckis_ros.ros.compiler import compile_elsewhere

WarmUp = Callable[[], None]


class Background(ThreadPoolExecutor):
    """Loads compiled code from the cache, or compiles it, so that no update has to.

    A job waits for the code that tracking needs. A lidar's updates therefore wait too, as they need the map.
    """

    def __init__(self) -> None:
        super().__init__(3, "background")  # A map, a search and a save.
        self._loader = ThreadPoolExecutor(1, "compiler")
        self._loading: dict[WarmUp, Future[None]] = {}

    def load_for(self, inputs: Sequence[Input], space: PoseSpace, has_map: bool = False) -> list[WarmUp]:
        """Start on the code that these inputs need, and return what their first update has to wait for.

        A lidar that is optional needs none until there is a map. The search comes last.
        """
        lidar = any(source.needs_map and (has_map or not source.optional) for source in inputs)
        others = not all(source.needs_map for source in inputs)
        for_lidar, for_others = (
            (warm_up_tracking, warm_up_others) if space is PLANE else (warm_up_3d, warm_up_others_3d)
        )
        needed = [for_lidar] * lidar + [for_others] * others
        for warm_up in needed + [warm_up_search] * (lidar and space is PLANE):
            if warm_up not in self._loading:
                alongside = [] if self._loading else [warm_up_filter]
                self._loading[warm_up] = self._loader.submit(_load, warm_up, *alongside)
        return needed

    def has_loaded(self, *warm_ups: WarmUp) -> bool:
        """Whether none of these is still to come. Raises whatever stopped one from loading."""
        jobs = (self._loading.get(warm_up) for warm_up in warm_ups)
        return all(job is None or (job.done() and job.result() is None) for job in jobs)

    @property
    def ready(self) -> bool:
        """Whether all that was asked for has loaded. Raises as `has_loaded` does."""
        return self.has_loaded(*self._loading)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        needed = [job for warm_up, job in self._loading.items() if warm_up is not warm_up_search]

        def run() -> Any:
            wait(needed)
            return function(*args, **kwargs)

        return super().submit(run)


def _load(warm_up: WarmUp, *alongside: WarmUp) -> None:
    with filled_by(partial(compile_elsewhere, warm_up, *alongside)):
        warm_up()
    gc.freeze()  # Otherwise each full collection pauses to walk through all of Numba.
