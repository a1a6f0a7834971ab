"""A table given as rules with wildcards, of which the last to cover a cell sets its value.

Both model formats describe their tables this way. Rules with wildcards in the same places are
searched together, so the work grows with the rules and the non-zero cells, and not with the cells
that the wildcards cover.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models.limits import check_entries

ANY = -1
BLOCK = 1 << 18  # cells looked up at a time


class Rules(NamedTuple):
    cells: Ints  # (rules, axes): an index on each axis, or ANY
    values: Floats
    places: Ints  # where each stands in its file; the greatest wins


class _Group(NamedTuple):
    """The rules that give an index on the same axes, less those that a later one repeats."""

    axes: tuple[int, ...]
    keys: Ints  # sorted: the indices on `axes`, as one number
    rules: Ints


class Table:
    """Cells that no rule covers are 0. A row is a cell without its last index."""

    def __init__(self, shape: Sequence[int], parts: Sequence[Rules]) -> None:
        if prod(shape) >= 2**63:
            raise TooLargeError(f"a table of shape {tuple(shape)} has too many cells to number")
        self.shape = tuple(shape)
        # Rule 0 covers everything, so each cell has a winner.
        blank = Rules(np.full((1, len(shape)), ANY, np.int32), np.zeros(1), np.array([-1]))
        cells, values, places = map(np.concatenate, zip(blank, *parts, strict=True))
        order = np.argsort(places, kind="stable")
        self.cells, self.values, self.places = cells[order], values[order], places[order]
        patterns = (self.cells != ANY) @ (1 << np.arange(len(shape)))
        self._groups = [self._group(np.flatnonzero(patterns == p)) for p in np.unique(patterns)]

    def _group(self, rules: Ints) -> _Group:
        axes = tuple(np.flatnonzero(self.cells[rules[0]] != ANY).tolist())
        keys = self._keys(list(self.cells[rules].T), axes)
        keys, last = np.unique(keys[::-1], return_index=True)
        return _Group(axes, keys, rules[::-1][last])

    def _keys(self, indices: Sequence[Ints], axes: Sequence[int]) -> Ints:
        keys = np.zeros(len(indices[0]), np.int64)
        for axis in axes:
            keys *= self.shape[axis]
            keys += indices[axis]
        return keys

    def depends_on(self, axis: int) -> bool:
        return any(axis in group.axes for group in self._groups)

    def at(self, indices: Sequence[Ints]) -> Floats:
        """The values of some cells. Trailing axes that no rule depends on may be left out."""
        return self.values[self._winners(indices, self._groups)]

    def _winners(self, indices: Sequence[Ints], groups: Sequence[_Group]) -> Ints:
        winners = np.zeros(len(indices[0]), np.int64)
        for axes, keys, rules in groups:
            wanted = self._keys(indices, axes)
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            np.maximum(winners, np.where(keys[found] == wanted, rules[found], 0), out=winners)
        return winners

    def last_place(self, row: int) -> int | None:
        """The place of the last rule that touches a row."""
        heads = self.cells[:, :-1]
        touching = ((heads == ANY) | (heads == np.unravel_index(row, self.shape[:-1]))).all(axis=1)
        place = int(self.places[touching][-1])
        return None if place < 0 else place

    def matrix(self) -> sparse.csr_array:
        """The non-zero cells."""
        cells = np.concatenate(self._candidates())
        cells.sort(kind="stable")
        cells = cells[np.diff(cells, prepend=-1) != 0]
        values = np.empty(len(cells))
        for first in range(0, len(cells), BLOCK):
            block = slice(first, first + BLOCK)
            values[block] = self.at(np.unravel_index(cells[block], self.shape))
        height, width = prod(self.shape[:-1]), self.shape[-1]
        offsets = np.searchsorted(cells, np.arange(height + 1) * width)
        matrix = sparse.csr_array((values, cells % width, offsets), shape=(height, width))
        matrix.eliminate_zeros()
        return matrix

    def _candidates(self) -> list[Ints]:
        """The cells under a non-zero rule, unless a later rule sets their whole row."""
        last, width = len(self.shape) - 1, self.shape[-1]
        whole_rows = [group for group in self._groups if last not in group.axes]
        found, total = [np.zeros(0, np.int64)], 0
        for axes, _, rules in self._groups:
            rules = rules[self.values[rules] != 0]
            if not len(rules):
                continue
            spread = prod(size for axis, size in enumerate(self.shape[:-1]) if axis not in axes)
            check_entries(total + len(rules) * spread)
            rows = np.zeros((len(rules), 1), np.int64)
            for axis, size in enumerate(self.shape[:-1]):
                indices = self.cells[rules, axis, None, None] if axis in axes else np.arange(size)
                rows = (rows[..., None] * size + indices).reshape(len(rules), -1)
            rows, rules = rows.ravel(), np.repeat(rules, spread)
            alive = rules >= self._winners(np.unravel_index(rows * width, self.shape), whole_rows)
            rows, rules = rows[alive], rules[alive]
            total += len(rows) * (1 if last in axes else width)
            check_entries(total)
            columns = self.cells[rules, last, None] if last in axes else np.arange(width)
            found.append((rows[:, None] * width + columns).ravel())
        return found
