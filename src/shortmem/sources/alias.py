"""Drawing from the rows of a sparse table in constant time, by Walker's alias method."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats, Ints, inline, kernel

BITS = 32


class AliasTable(NamedTuple):
    offsets: Ints
    entries: Ints  # (entries, 2): the chance of keeping an entry, out of 2³², and its alias
    columns: Ints

    @classmethod
    def of(cls, table: sparse.csr_array) -> "AliasTable":
        entries = np.empty((table.nnz, 2), np.uint32)
        offsets = table.indptr.astype(np.uint32)
        _pair_off(offsets, table.data.copy(), entries, np.empty(np.diff(offsets).max(), np.int64))
        return cls(offsets, entries, table.indices.astype(np.uint32))


def random_bits(rng: np.random.Generator, count: int) -> Ints:
    """At least `count` uniform 32-bit integers."""
    return rng.bit_generator.random_raw((count + 1) // 2).view(np.uint32)


@inline
def draw(table: AliasTable, row: int, bits: int) -> int:
    """An entry of the row. The high bits of one product pick it, and the low bits flip its coin."""
    first = table.offsets[np.uint64(row)]
    product = np.uint64(bits) * np.uint64(table.offsets[np.uint64(row + 1)] - first)
    entry = np.uint32(first + (product >> np.uint64(BITS)))
    alias = table.entries[entry, 1]
    return entry if np.uint32(product) < table.entries[entry, 0] else alias  # type: ignore[return-value]


@kernel
def _pair_off(offsets: Ints, shares: Floats, entries: Ints, stack: Ints) -> None:
    for row in range(len(offsets) - 1):
        first, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        # Entries below their fair share stack up from the left, and the others from the right.
        poor, rich = 0, end - first
        for entry in range(first, end):
            shares[entry] *= end - first
            entries[entry, 0], entries[entry, 1] = 0, entry
            if shares[entry] < 1:
                stack[poor] = entry
                poor += 1
            else:
                rich -= 1
                stack[rich] = entry
        while poor > 0 and rich < end - first:
            taker, giver = stack[poor - 1], stack[rich]
            entries[taker, 0], entries[taker, 1] = max(shares[taker], 0.0) * 2.0**BITS, giver
            shares[giver] -= 1 - shares[taker]
            if shares[giver] < 1:
                stack[poor - 1] = giver
                rich += 1
            else:
                poor -= 1
