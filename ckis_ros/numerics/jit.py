"""How hot loops are compiled: Numba, cached on disk, without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

from ckis_ros.numerics.compile_cache import CompileCache

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit  # Its stubs leave out the options used here.


def _compiler(cache: bool = False, **options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        # Without forceinline, a freshly compiled caller and a cached one use differently optimised copies
        # of their callees, and the same seed gives results that differ in the last digits.
        dispatcher = _njit(error_model="numpy", no_cfunc_wrapper=True, forceinline=True, **options)(function)
        if cache:
            dispatcher._cache = CompileCache(function)  # Where Numba's cache=True puts its own.
        return cast(Function, dispatcher)

    return decorate


# Reordering sums is what lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}

#: A compiled function that Python, or another compiled function, may call.
compiled = _compiler(cache=True, nogil=True, fastmath=_FAST_MATH)

#: A compiled function that only other compiled functions may call; it compiles in about half the time.
subroutine = _compiler(no_cpython_wrapper=True, fastmath=_FAST_MATH)

#: A subroutine that creates no array. It counts no references, which makes passing it many arrays free.
in_place = _compiler(no_cpython_wrapper=True, fastmath=_FAST_MATH, _nrt=False)

#: As `compiled`, but a compiled caller takes in its source. For a large function with one such caller, which
#: would otherwise be optimised twice.
inlined = _compiler(cache=True, nogil=True, fastmath=_FAST_MATH, inline="always")

#: A function that runs as it stands when Python calls it, and is compiled into compiled callers.
portable: Callable[[Function], Function] = numba.extending.register_jitable
