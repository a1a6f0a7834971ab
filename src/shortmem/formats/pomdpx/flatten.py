"""The product of conditional tables, as one sparse matrix."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from shortmem.arrays import expand
from shortmem.compiled import Ints
from shortmem.formats.pomdpx.factors import Conditional
from shortmem.formats.pomdpx.variables import Variable, count, strides, weighted
from shortmem.models.limits import check_entries


def flatten(
    given: Sequence[Variable], drawn: Sequence[Variable], laws: Mapping[Variable, Conditional]
) -> sparse.csr_array:
    """P(drawn | given), with a row for each joint value of `given`.

    `laws` has the table of each drawn variable, with any drawn parent before its child.
    """
    check_entries(_least_entries(given, laws))
    steps = strides(drawn)
    rows: Ints | slice = slice(None)  # the row of each entry; at first, each row has one
    columns, chances = np.zeros(count(given), np.int32), np.ones(count(given))
    for variable, (parents, matrix) in laws.items():
        weights = strides(parents)
        cases = weighted(given, weights)[rows]
        for parent in set(parents) & set(drawn):
            cases += columns // steps[parent] % parent.size * weights[parent]
        if matrix.nnz > matrix.shape[0]:
            check_entries(int(np.diff(matrix.indptr)[cases].sum()))
            owners, cases = expand(matrix.indptr, cases)
            rows = owners if isinstance(rows, slice) else rows[owners]
            columns, chances = columns[owners], chances[owners] * matrix.data[cases]
        columns += (matrix.indices * steps[variable])[cases]
    offsets = np.arange(count(given) + 1, dtype=np.int32)
    if not isinstance(rows, slice):
        np.cumsum(np.bincount(rows), out=offsets[1:])
    return sparse.csr_array((chances, columns, offsets), shape=(count(given), count(drawn)))


def _least_entries(given: Sequence[Variable], laws: Mapping[Variable, Conditional]) -> int:
    """A lower bound on the entries of the product, exact unless a drawn variable is a parent."""
    entries = np.ones(count(given))
    for parents, matrix in laws.values():
        if matrix.nnz > matrix.shape[0]:
            lengths = np.diff(matrix.indptr).reshape([parent.size for parent in parents])
            unknown = tuple(axis for axis, parent in enumerate(parents) if parent not in given)
            known = strides([parent for parent in parents if parent in given])
            entries *= lengths.min(axis=unknown).ravel()[weighted(given, known)]
    return int(entries.sum())
