"""How kernels are compiled, and the array types that they share.

Kernels are serial and release the interpreter's lock, so threads can run them side by side. They
do not check indices: their callers validate first.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def _cached(function: Function, **options: bool) -> Function:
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
