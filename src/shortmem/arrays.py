"""Small array routines that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortmem.compiled import Ints


def expand(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """List the entries of some rows of a ragged table, such as a CSR matrix.

    Returns, for each entry, its row's position in `rows` and its own position in the table.
    """
    lengths = offsets[rows + 1] - offsets[rows]
    owners = np.repeat(np.arange(len(rows)), lengths)
    shifts = offsets[rows] - (np.cumsum(lengths) - lengths)
    return owners, np.arange(len(owners)) + shifts[owners]


def owners_of(offsets: Ints) -> Ints:
    """The row of each entry of a ragged table."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array` if it has that many rows, or else a longer copy that ends in zeros."""
    if rows <= len(array):
        return array
    longer = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def within(values: Ints, low: int, high: int) -> bool:
    """Whether all `values` are integers with low <= value < high."""
    if values.dtype.kind not in "iu":
        return False
    return values.size == 0 or bool(low <= values.min() and values.max() < high)
