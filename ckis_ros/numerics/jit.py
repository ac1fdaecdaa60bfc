"""How hot loops are compiled: Numba, cached on disk, without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

from ckis_ros.numerics.compile_cache import CompileCache
from ckis_ros.numerics.dispatchers import Kernel, Subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums is what lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
    "forceinline": True,  # Or kernels would share whichever copy of a callee was loaded first.
}


def _compiler(kind: type[Kernel | Subroutine], **options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        dispatcher: Any = kind(function, {}, _OPTIONS | options)
        if kind is Kernel:
            dispatcher._cache = CompileCache(function)  # Where Numba's cache=True puts its own.
        return cast(Function, dispatcher)

    return decorate


#: A compiled function that Python, or another compiled function, may call.
compiled = _compiler(Kernel)

#: A compiled function that only other compiled functions may call.
subroutine = _compiler(Subroutine)

#: A subroutine that creates no array. It counts no references, which makes passing it many arrays free.
in_place = _compiler(Subroutine, _nrt=False)

#: A function that runs as it stands when Python calls it, and is compiled into compiled callers.
portable: Callable[[Function], Function] = numba.extending.register_jitable
