"""How kernels are compiled, and the array types that they share.

Kernels are serial and release the interpreter's lock, so threads can run them side by side. They
do not check indices: their callers validate first.
"""

import sys
from collections.abc import Callable
from functools import cache
from inspect import getfile
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any, TypeVar
from zlib import crc32

import numpy as np
from numba import njit
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_compiled(item: object) -> bool:
    return type(item).__module__.startswith("numba.") and hasattr(item, "__wrapped__")


@cache
def _helpers_digest(module: str) -> int:
    """A checksum of the other modules whose compiled functions `module` imports, at any depth."""
    compiled = filter(_is_compiled, vars(sys.modules[module]).values())
    digest = 0
    for other in sorted({item.__wrapped__.__module__ for item in compiled} - {module}):
        digest = crc32(
            Path(getfile(sys.modules[other])).read_bytes(), digest ^ _helpers_digest(other)
        )
    return digest


def _cached(function: Function, **options: bool) -> Function:
    # Numba's cache goes by a kernel's name and its own file, and misses a change to its helpers.
    function.__qualname__ += f"_{_helpers_digest(function.__module__):x}"
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy", **options)
    except RuntimeError:  # No folder can hold the cache, so each process compiles for itself.
        return njit(function, nogil=True, error_model="numpy", **options)


def kernel(function: Function) -> Function:
    """Compile a loop over arrays that its caller allocated.

    Such a loop needs no reference counts, which would otherwise cost more than its arithmetic.
    """
    return _cached(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays of its own."""
    return _cached(function)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. It cannot be called from Python."""
    return njit(
        function,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )


class _CompilerTime(event.Listener):  # type: ignore[misc]
    """Adds up the time during which some thread compiles a kernel or loads it from the cache."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._since = 0.0
        self._lock = Lock()

    def on_start(self, _: Any) -> None:
        with self._lock:
            if self._depth == 0:
                self._since = perf_counter()
            self._depth += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self.seconds += perf_counter() - self._since

    def clock(self) -> float:
        """Seconds of wall time, which stand still while a kernel compiles."""
        with self._lock:
            return (self._since if self._depth else perf_counter()) - self.seconds


_compiler_time = _CompilerTime()
event.register("numba:compiler_lock", _compiler_time)
clock = _compiler_time.clock
