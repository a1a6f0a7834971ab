"""A cache in front of the trie, for tables whose whole window fits in one integer.

Along a batch that integer changes by a shift, so a step costs one look-up however long the window.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shortmem.compiled import Ints, kernel
from shortmem.numbering import GOLDEN_RATIO
from shortmem.steps import Steps

SLOT_BITS = 16


class RecentWindows:
    def __init__(self, symbol_bits: int, action_bits: int, total_bits: int) -> None:
        self._packing = symbol_bits, symbol_bits + action_bits, (1 << total_bits) - 1
        self._slots = np.zeros((2**SLOT_BITS, 2), np.int64)  # a packed window, and its node

    @classmethod
    def fitting(cls, n_symbols: int, n_actions: int, window: int) -> RecentWindows | None:
        symbol_bits, action_bits = n_symbols.bit_length(), (n_actions - 1).bit_length()
        total_bits = symbol_bits + window * (symbol_bits + action_bits)
        return cls(symbol_bits, action_bits, total_bits) if total_bits < 64 else None

    def look_up(self, steps: Steps, walk: Callable[[Ints], Ints]) -> Ints:
        """(rows, 1): each row's node. `walk` finds those that are not in the cache."""
        nodes, misses = np.empty(len(steps), np.int32), np.empty((3, len(steps)), np.int64)
        history = steps.symbols.ravel(), steps.actions, steps.ages, steps.anchors
        count = _look_up(*history, *self._packing, self._slots, nodes, misses)
        if count:
            rows, slots, packed = misses[:, :count]
            nodes[rows] = walk(rows)[:, 0]
            self._slots[slots] = np.column_stack([packed, nodes[rows]])
        return nodes[:, None]


@kernel
def _look_up(
    symbols: Ints,
    actions: Ints,
    ages: Ints,
    anchors: Ints,
    symbol_bits: int,
    step_bits: int,
    mask: int,
    slots: Ints,
    nodes: Ints,
    misses: Ints,
) -> int:
    count = past = 0
    for row in range(len(nodes)):
        # Symbols count from 1, so that padding is 0 and no window packs to an empty slot's 0.
        packed = ((past if ages[row] else 0) | symbols[row] + 1) & mask
        past = packed << step_bits | max(actions[row], 0) << symbol_bits
        slot = np.uint64(packed) * GOLDEN_RATIO >> np.uint64(64 - SLOT_BITS)
        nodes[row] = slots[slot, 1]
        if slots[slot, 0] != packed and anchors[row] == row:
            misses[0, count], misses[1, count], misses[2, count] = row, slot, packed
            count += 1
    return count
