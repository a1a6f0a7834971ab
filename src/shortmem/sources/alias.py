"""Drawing from the rows of a sparse table in constant time, by Walker's alias method."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats, Ints, inline, kernel

BITS = 32
LABELS = 3
SLOT = 8


class AliasTable(NamedTuple):
    """Each slot holds a threshold out of 2³², then the labels of two entries.

    A draw picks one of its row's slots, and the threshold picks between the two.
    """

    offsets: Ints
    slots: Ints  # flat, with SLOT integers for each entry

    @classmethod
    def of(cls, table: sparse.csr_array) -> "AliasTable":
        """Draws the columns of a matrix."""
        return cls.labelled(table.indptr, table.data, table.indices)

    @classmethod
    def labelled(cls, offsets: Ints, probabilities: Floats, *labels: Ints) -> "AliasTable":
        """Draws entries, each with up to LABELS labels."""
        offsets = offsets.astype(np.int64)
        thresholds, aliases = np.zeros(len(probabilities), np.uint32), np.arange(len(probabilities))
        stack = np.empty(np.diff(offsets).max(), np.int64)
        _pair_off(offsets, probabilities.copy(), thresholds, aliases, stack)
        slots = np.zeros((len(probabilities), SLOT), np.uint32)
        slots[:, 0] = thresholds
        for position, label in enumerate(labels, 1):
            slots[:, position], slots[:, position + LABELS] = label, label[aliases]
        return cls(offsets.astype(np.uint32), slots.ravel())


def random_bits(rng: np.random.Generator, count: int) -> Ints:
    """At least `count` uniform 32-bit integers."""
    return rng.bit_generator.random_raw((count + 1) // 2).view(np.uint32)


@inline
def draw(table: AliasTable, row: int, bits: int) -> tuple[int, int, int]:
    """An entry's labels. The high bits of one product pick a slot, and the low bits a side."""
    first = table.offsets[np.uint64(row)]
    product = np.uint64(bits) * np.uint64(table.offsets[np.uint64(row + 1)] - first)
    slot = np.int64(first + (product >> np.uint64(BITS))) * SLOT
    side = slot + LABELS * (np.uint32(product) >= table.slots[np.uint64(slot)])
    slots = table.slots
    return slots[np.uint64(side + 1)], slots[np.uint64(side + 2)], slots[np.uint64(side + 3)]


@kernel
def _pair_off(offsets: Ints, shares: Floats, thresholds: Ints, aliases: Ints, stack: Ints) -> None:
    for row in range(len(offsets) - 1):
        first, end = offsets[row], offsets[row + 1]
        # Entries below their fair share stack up from the left, and the others from the right.
        poor, rich = 0, end - first
        for entry in range(first, end):
            shares[entry] *= end - first
            if shares[entry] < 1:
                stack[poor] = entry
                poor += 1
            else:
                rich -= 1
                stack[rich] = entry
        while poor > 0 and rich < end - first:
            taker, giver = stack[poor - 1], stack[rich]
            thresholds[taker], aliases[taker] = max(shares[taker], 0.0) * 2.0**BITS, giver
            shares[giver] -= 1 - shares[taker]
            if shares[giver] < 1:
                stack[poor - 1] = giver
                rich += 1
            else:
                poor -= 1
