"""Numbering rows of integers in the order in which they are first seen."""

import numpy as np

from shortmem.arrays import with_room
from shortmem.compiled import Ints, kernel

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, which spreads nearby keys evenly
EMPTY = -1


class Numbering:
    """A hash table from rows of `width` 32-bit integers to 0, 1, 2, …"""

    def __init__(self, width: int) -> None:
        self._rows = np.zeros((0, width), np.int32)
        self._slots = np.full(16, EMPTY, np.int32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> Ints:
        return self._rows[: self._count]

    def number(self, rows: Ints) -> Ints:
        """The number of each row. New rows take the next ones."""
        rows = np.ascontiguousarray(rows, np.int32)
        most = self._count + len(rows)
        self._rows = with_room(self._rows, most)
        if 2 * most > len(self._slots):
            self._slots = np.full(1 << (3 * most).bit_length(), EMPTY, np.int32)
            _number(self.rows, self._slots, self._rows, 0, np.empty(self._count, np.int64))
        numbers = np.empty(len(rows), np.int64)
        self._count = _number(rows, self._slots, self._rows, self._count, numbers)
        return numbers


@kernel
def _number(rows: Ints, slots: Ints, known: Ints, count: int, numbers: Ints) -> int:
    width, mask = rows.shape[1], len(slots) - 1
    for i in range(len(rows)):
        digest = np.uint64(0)
        for j in range(width):
            digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(rows[i, j])) * GOLDEN_RATIO
        slot = np.int64(digest >> np.uint64(32)) & mask
        while slots[slot] != EMPTY:
            equal = 0
            while equal < width and known[slots[slot], equal] == rows[i, equal]:
                equal += 1
            if equal == width:
                break
            slot = (slot + 1) & mask
        if slots[slot] == EMPTY:
            for j in range(width):
                known[count, j] = rows[i, j]
            slots[slot] = count
            count += 1
        numbers[i] = slots[slot]
    return count
