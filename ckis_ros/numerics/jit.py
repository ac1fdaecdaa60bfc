"""How hot loops are compiled: Numba, cached on disk, without the GIL."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit  # Its stubs leave out the options used here.
_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (ckis_ros\.[\w.]+) import", re.MULTILINE)


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module's source and of all that it imports from this package."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = "".join(_fingerprint(name.decode()) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:10]


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        # Numba checks only a function's own file, so after an upgrade it would run stale copies of
        # callees from other files. It names the cache file after __qualname__.
        function.__qualname__ += "_" + _fingerprint(function.__module__)
        # Without forceinline, a freshly compiled caller and a cached one use differently optimised copies
        # of their callees, and the same seed gives results that differ in the last digits.
        compile_it = _njit(error_model="numpy", no_cfunc_wrapper=True, forceinline=True, **options)
        return cast(Function, compile_it(function))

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
