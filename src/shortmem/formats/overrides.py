"""A table given as rules with wildcards, of which the last to cover a cell sets its value.

Both model formats describe their tables this way. Rules with wildcards in the same places are
searched together, so the work grows with the rules and the non-zero cells, and not with the cells
that the wildcards cover. A table that is mostly needed anyway is painted whole, which is quicker.
"""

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
MAX_PAINTED = 1 << 25  # cells


class Rules(NamedTuple):
    cells: Ints  # (rules, axes): an index on each axis, or ANY
    values: Floats
    places: Ints  # where each stands in its file; the greatest wins, and of equals the last


class _Group(NamedTuple):
    """The rules that give an index on the same axes, less those that a later one repeats."""

    axes: tuple[int, ...]
    keys: Ints  # sorted: the indices on `axes`, as one number
    rules: Ints


class Table:
    """Cells are numbered in C order, and are 0 unless a rule covers them.

    A row is a run of cells along the last axis.
    """

    def __init__(self, shape: Sequence[int], parts: Sequence[Rules]) -> None:
        self.shape, self.size = tuple(shape), prod(shape)
        if self.size >= 2**63:
            raise TooLargeError(f"a table of shape {self.shape} has too many cells to number")
        # Rule 0 covers everything, so each cell has a winner.
        blank = Rules(np.full((1, len(shape)), ANY, np.int32), np.zeros(1), np.array([-1]))
        cells, values, places = map(np.concatenate, zip(blank, *parts, strict=True))
        order = np.argsort(places, kind="stable")
        self._cells, self._values, self._places = cells[order], values[order], places[order]
        patterns = (self._cells != ANY) @ (1 << np.arange(len(shape)))
        order = np.argsort(patterns, kind="stable")
        changes = np.flatnonzero(np.diff(patterns[order])) + 1
        self._groups = [self._group(rules) for rules in np.split(order, changes)]

    def depends_on(self, axis: int) -> bool:
        return any(axis in group.axes for group in self._groups)

    def at(self, cells: Ints) -> Floats:
        if self._worth_painting(len(cells)):
            return self._values[self._painted()[cells]]
        return self._values[self._winners(cells, self._groups)]

    def matrix(self) -> sparse.csr_array:
        """The non-zero cells, row by row."""
        live = [(axes, rules[self._values[rules] != 0]) for axes, _, rules in self._groups]
        if self._worth_painting(sum(len(rules) * self._spread(axes) for axes, rules in live)):
            winners = self._painted()
            cells: Ints = np.flatnonzero((self._values != 0)[winners])
            values = self._values[winners[cells]]
        else:
            cells = self._candidates(live)
            values = self.at(cells)
            cells, values = cells[values != 0], values[values != 0]
        width = self.shape[-1]
        offsets = np.zeros(self.size // width + 1, np.int32)
        np.cumsum(np.bincount(cells // width, minlength=len(offsets) - 1), out=offsets[1:])
        parts = (values, (cells % width).astype(np.int32), offsets)
        return sparse.csr_array(parts, shape=(len(offsets) - 1, width))

    def last_place(self, row: int) -> int | None:
        """The place of the last rule that touches a row."""
        heads, wanted = self._cells[:, :-1], np.unravel_index(row * self.shape[-1], self.shape)
        place = int(self._places[((heads == ANY) | (heads == wanted[:-1])).all(axis=1)][-1])
        return None if place < 0 else place

    def _group(self, rules: Ints) -> _Group:
        axes = tuple(np.flatnonzero(self._cells[rules[0]] != ANY).tolist())
        keys, last = np.unique(self._keys(list(self._cells[rules].T), axes)[::-1], True)
        return _Group(axes, keys, rules[::-1][last])

    def _keys(self, indices: Sequence[Ints], axes: Sequence[int]) -> Ints:
        keys = np.zeros(len(indices[0]), np.int64)
        for axis in axes:
            keys *= self.shape[axis]
            keys += indices[axis]
        return keys

    def _spread(self, axes: Sequence[int]) -> int:
        """How many cells a rule covers if it gives an index on `axes`."""
        return self.size // prod(self.shape[axis] for axis in set(axes))

    def _worth_painting(self, needed: int) -> bool:
        return self.size <= min(MAX_PAINTED, 8 * needed)

    def _painted(self) -> Ints:
        """The winning rule of every cell."""
        winners = np.zeros((1, *self.shape), np.int32)
        for axes, _, rules in self._groups:
            view = np.moveaxis(winners, [axis + 1 for axis in axes], range(1, len(axes) + 1))
            covered = (np.zeros_like(rules), *(self._cells[rules, axis] for axis in axes))
            view[covered] = np.maximum(view[covered].T, rules.astype(np.int32)).T
        return winners.ravel()

    def _winners(self, cells: Ints, groups: Sequence[_Group]) -> Ints:
        """The last rule among `groups` to cover each of `cells`."""
        winners = np.zeros(len(cells), np.int32)
        for first in range(0, len(cells), BLOCK):
            block = winners[first : first + BLOCK]
            indices = np.unravel_index(cells[first : first + BLOCK], self.shape)
            for axes, keys, rules in groups:
                wanted = self._keys(indices, axes)
                found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
                np.maximum(block, np.where(keys[found] == wanted, rules[found], 0), out=block)
        return winners

    def _candidates(self, live: Sequence[tuple[tuple[int, ...], Ints]]) -> Ints:
        """The cells under some rules, in order, but not where a later rule sets the whole row."""
        last, width = len(self.shape) - 1, self.shape[-1]
        whole_rows = [group for group in self._groups if last not in group.axes]
        newest = max(group.rules.max() for group in whole_rows)
        found, total = [np.zeros(0, np.int64)], 0
        for axes, rules in live:
            if not len(rules):
                continue
            if newest in rules:  # No row escapes this rule, so its size is known already.
                check_entries(self._spread(axes))
            check_entries(total + len(rules) * self._spread((*axes, last)))
            rows = np.zeros((len(rules), 1), np.int64)
            for axis, size in enumerate(self.shape[:-1]):
                indices = self._cells[rules, axis, None, None] if axis in axes else np.arange(size)
                rows = (rows[..., None] * size + indices).reshape(len(rules), -1)
            firsts, rules = rows.ravel() * width, np.repeat(rules, rows.shape[1])
            alive = rules >= self._winners(firsts, whole_rows)
            total += int(alive.sum()) * (1 if last in axes else width)
            check_entries(total)
            columns = self._cells[rules[alive], last, None] if last in axes else np.arange(width)
            found.append((firsts[alive, None] + columns).ravel())
        cells = np.concatenate(found)
        cells.sort(kind="stable")
        return cells[np.diff(cells, prepend=-1) != 0]
