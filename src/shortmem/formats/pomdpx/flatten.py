"""The product of conditional tables, as one sparse matrix."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from shortmem.arrays import expand
from shortmem.compiled import Ints
from shortmem.formats.pomdpx.factors import Conditional
from shortmem.formats.pomdpx.variables import Variable, count, strides, weighted
from shortmem.models.limits import check_entries

BLOCK = 1 << 14  # the least rows in a block


def flatten(
    given: Sequence[Variable], drawn: Sequence[Variable], laws: Mapping[Variable, Conditional]
) -> sparse.csr_array:
    """P(drawn | given), with a row for each joint value of `given`.

    `laws` has the table of each drawn variable, with any drawn parent before its child.
    """
    check_entries(_least_entries(given, laws))
    # A block of rows fixes the leading variables. Blocks keep the working arrays small.
    cut = max((axis for axis in range(len(given)) if count(given[axis:]) >= BLOCK), default=0)
    leading, trailing = (
        {variable: weighted(part, strides(law.parents)) for variable, law in laws.items()}
        for part in (given[:cut], given[cut:])
    )
    blocks, total = [], 0
    for block in range(count(given[:cut])):
        cases = {variable: leading[variable][block] + trailing[variable] for variable in laws}
        blocks.append(_product(count(given[cut:]), drawn, laws, cases))
        check_entries(total := total + blocks[-1].nnz)
    return sparse.vstack(blocks, format="csr")


def _product(
    height: int,
    drawn: Sequence[Variable],
    laws: Mapping[Variable, Conditional],
    given_cases: Mapping[Variable, Ints],
) -> sparse.csr_array:
    """Draw one variable after another. `given_cases` is the given parents' share of a law's row."""
    steps = strides(drawn)
    rows, columns, chances = np.arange(height), np.zeros(height, np.int32), np.ones(height)
    for variable, (parents, matrix) in laws.items():
        cases = given_cases[variable][rows]
        for parent, weight in strides(parents).items():
            if parent in steps:
                cases += columns // steps[parent] % parent.size * weight
        if matrix.nnz > matrix.shape[0]:  # Otherwise the draw is certain, and entry n is in row n.
            check_entries(int((matrix.indptr[cases + 1] - matrix.indptr[cases]).sum()))
            owners, cases = expand(matrix.indptr, cases)
            rows, columns = rows[owners], columns[owners]
            chances = chances[owners] * matrix.data[cases]
        columns += matrix.indices[cases] * steps[variable]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(rows))], dtype=np.int32)
    return sparse.csr_array((chances, columns, offsets), shape=(height, count(drawn)))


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
