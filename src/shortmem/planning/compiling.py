"""What the planner's kernels need beyond `shortmem.compiled`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

import numpy as np
from numba import njit
from threadpoolctl import ThreadpoolController

from shortmem.compiled import Function

# Numba compiles a function once more for each literal that it is given. These casts prevent that.
integer = cast(Callable[[Any], int], np.int64)
boolean = cast(Callable[[Any], bool], np.bool_)

_thread_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """The products here are small, so BLAS threads would only spin."""
    return _thread_pools().limit(limits=1)


def view(function: Function) -> Function:
    """Like `inline`, for a helper that returns part of an array, which Numba must paste in."""
    return njit(function, inline="always")


def helper(function: Function) -> Function:
    """Like `inline`, for a helper that is too large to copy to each call."""
    return njit(
        function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )
