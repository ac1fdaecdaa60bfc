"""Numba's dispatchers, changed so that each kernel is optimised and turned into machine code only once.

Numba does both for every function, and again for its copy in each caller, and in each caller of that. Here a
callee is only translated to LLVM's IR. The function that Python calls is optimised whole, with its callees
inlined. So a kernel is also the same whichever of its callees were in the cache.
"""

from functools import cached_property
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from ckis_ros.numerics import compile_cache


class _Unoptimised(JITCodeLibrary):
    """IR that is only ever linked into callers.

    It still gets Numba's quick passes over each function. Without them the lidar's likelihood ran four times
    slower.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ToIR(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), "subroutine")
        self.state.flags.no_compile = True


class Subroutine(CPUDispatcher):
    """A function that only compiled functions may call."""

    def __init__(self, py_func: Any, locals: Any, targetoptions: dict[str, Any]) -> None:
        options = {**targetoptions, "no_cpython_wrapper": True, "nogil": False}
        super().__init__(py_func, locals, options, pipeline_class=_ToIR)

    def add_overload(self, cres: Any) -> None:
        cres = cres._replace(entry_point=object())  # Callers use it only as a key, to find the IR.
        self.overloads[tuple(cres.signature.args)] = cres
        self.targetctx.insert_user_function(cres.entry_point, cres.fndesc, [cres.library])

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.py_func.__name__} is a subroutine, which only compiled functions may call")


class Kernel(CPUDispatcher):
    """A function that Python may call. To compiled callers it is a Subroutine."""

    def compile(self, sig: Any) -> Any:
        with compile_cache.turn_at(self.py_func):
            return super().compile(sig)

    @cached_property
    def _subroutine(self) -> Subroutine:
        return Subroutine(self.py_func, self.locals, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._subroutine)
