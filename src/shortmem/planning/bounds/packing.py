"""Interpolation between upper bounds, as a packing problem.

The optimal value is convex, so if b = Σ wᵢ pᵢ + c with w ≥ 0 and c ≥ 0, then
V(b) ≤ Σ wᵢ V(pᵢ) + Σ c(s) V(s). Let a point's gain be how far its bound lies below that of its
corners. The best weights maximise Σ wᵢ gainᵢ subject to Σ wᵢ pᵢ ≤ b. The sawtooth bound is this
program with one point. Here the simplex method goes on from there, among the most promising points.

Nothing depends on its answer being right: `interpolate` rescales the weights until they fit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, inline
from shortmem.planning.beliefs.space import Scratch, Space
from shortmem.planning.beliefs.stacks import reserved, row_of
from shortmem.planning.controllers.library import Library, highest, numbers_of, shelf_row

CANDIDATES = 192
PIVOTS = 40
BINS = 64
SLACK = -1


class Mixture(NamedTuple):
    points: Ints
    weights: Floats


class Packing(NamedTuple):
    """Room to work in. A row is a cell of the belief, and is scaled so that its bound is 1."""

    loads: Floats  # by shelf column: the greatest p(s) / b(s)
    covered: Floats  # by shelf column
    cells: Ints  # by row
    scales: Floats  # by row
    histogram: Ints
    columns: Ints  # by candidate: its shelf column
    gains: Floats  # by candidate, scaled like its column so that its greatest entry is 1
    reduced: Floats  # by candidate
    tight: Ints  # the rows that have been pivoted on
    prices: Floats  # by tight row
    table: Floats  # (tight rows, candidates)
    inverse: Floats  # (tight rows, rows): their columns of the inverse basis; the rest are unit
    basis: Ints  # by row: a candidate, or SLACK
    levels: Floats  # by row
    entering: Floats  # (2, rows)

    @classmethod
    def of(cls, space: Space, points: Library) -> Packing:
        rows, columns = int(space.sizes.max()), len(points.scores)
        return cls(
            loads=reserved(columns, np.float32),
            covered=reserved(columns, np.float32),
            cells=np.empty(rows, np.int64),
            scales=np.empty(rows),
            histogram=np.empty(BINS + 1, np.int64),
            columns=np.empty(CANDIDATES, np.int64),
            gains=np.empty(CANDIDATES, np.float32),
            reduced=np.empty(CANDIDATES, np.float32),
            tight=np.empty(PIVOTS, np.int64),
            prices=np.empty(PIVOTS),
            table=np.empty((PIVOTS, CANDIDATES), np.float32),
            inverse=np.empty((PIVOTS, rows)),
            basis=np.empty(rows, np.int64),
            levels=np.empty(rows),
            entering=np.empty((2, rows)),
        )


@inline
def measure(
    points: Library,
    supports: Ints,
    block: int,
    scratch: Scratch,
    count: int,
    least: float,
    work: Packing,
) -> tuple[int, int, float]:
    """Find each point's load on the sparse belief in `scratch`, without its cells below `least`.

    Returns the number of rows, the point with the least load, and how much of that point fits.
    """
    numbers, rows = numbers_of(points, block), 0
    loads, covered = work.loads[: len(numbers)], work.covered[: len(numbers)]
    for column in range(len(loads)):
        loads[column] = covered[column] = 0
    for entry in range(count):
        if scratch.weights[entry] > least:
            work.cells[rows], work.scales[rows] = scratch.cells[entry], 1 / scratch.weights[entry]
            rows += 1
    for row in range(0, rows, 2):
        other = min(row + 1, rows - 1)
        a, scale_a = shelf_row(points, block, work.cells[row]), np.float32(work.scales[row])
        b, scale_b = shelf_row(points, block, work.cells[other]), np.float32(work.scales[other])
        zero, second = np.float32(0), np.float32(other > row)
        for column in range(len(loads)):
            load_a, load_b = a[column] * scale_a, b[column] * scale_b
            load = load_a if load_a > load_b else load_b
            loads[column] = load if load > loads[column] else loads[column]
            covered[column] += np.float32(load_a > zero) + (second if load_b > zero else zero)
    nearest, lightest = -1, np.float32(np.inf)
    for column in range(len(loads)):
        if covered[column] < supports[int(numbers[column])]:
            loads[column] = np.inf
        elif loads[column] < lightest:
            nearest, lightest = int(numbers[column]), loads[column]
    return rows, nearest, 1 / float(lightest)


@inline
def _shortlist(numbers: Floats, cornered: Floats, uppers: Floats, work: Packing) -> int:
    """Make candidates of the points whose sawtooth bounds are lowest, and count them."""
    worths, top = work.covered[: len(numbers)], np.float32(0)
    for column in range(len(numbers)):
        point = np.uint32(numbers[column])
        worths[column] = (cornered[point] - uppers[point]) / work.loads[column]
        top = max(top, worths[column])
    if not top > 1e-30:
        return 0
    for level in range(BINS + 1):
        work.histogram[level] = 0
    for column in range(len(numbers)):
        if worths[column] > 0:
            work.histogram[int(worths[column] / top * BINS)] += 1
    level, room = BINS, CANDIDATES
    while level > 0 and work.histogram[level] < room:
        room -= work.histogram[level]
        level -= 1
    count = 0
    for column in range(len(numbers) - 1, -1, -1):
        own = int(worths[column] / top * BINS) if worths[column] > 0 else -1
        if own > level or (own == level and room > 0):
            room -= own == level
            work.columns[count], work.gains[count] = column, worths[column] / top
            count += 1
    return count


@inline
def pack(
    points: Library,
    cornered: Floats,
    uppers: Floats,
    block: int,
    rows: int,
    work: Packing,
    mixture: Mixture,
) -> int:
    """After `measure`, find the best mixture, and return its length."""
    numbers = numbers_of(points, block)
    count = _shortlist(numbers, cornered, uppers, work)
    levels, column, direction = work.levels[:rows], work.entering[0, :rows], work.entering[1, :rows]
    reduced, tight = work.reduced[:count], 0
    for row in range(rows):
        work.basis[row], levels[row] = SLACK, 1 + 1e-9 * (row * 37 % 101)  # breaks ties
    for _ in range(PIVOTS if count else 0):
        for candidate in range(count):
            reduced[candidate] = work.gains[candidate]
        cheapest = 0
        for rank in range(tight):
            price, entries = np.float32(work.prices[rank]), work.table[rank]
            cheapest = rank if price < work.prices[cheapest] else cheapest
            for candidate in range(count):
                reduced[candidate] -= price * entries[candidate]
        entering = highest(reduced)
        profit = np.float64(reduced[entering])
        if tight and -work.prices[cheapest] > profit:
            entering, profit = SLACK, -work.prices[cheapest]
            for row in range(rows):
                column[row] = row == work.tight[cheapest]
        else:
            shelved = work.columns[entering]
            belief, scale = row_of(points.stack, int(numbers[shelved])), 1 / work.loads[shelved]
            for row in range(rows):
                column[row] = belief[work.cells[row]] * work.scales[row] * scale
        if profit < 2e-6:
            break

        for row in range(rows):
            direction[row] = column[row]
        for rank in range(tight):
            entry, inverse = column[work.tight[rank]], work.inverse[rank]
            direction[work.tight[rank]] -= entry
            for row in range(rows):
                direction[row] += entry * inverse[row]
        leaving, step = -1, 1e30
        for row in range(rows):
            if direction[row] > 1e-7 and levels[row] < step * direction[row]:
                leaving, step = row, max(levels[row] / direction[row], 0.0)
        if leaving < 0:
            break

        fresh = True
        for rank in range(tight):
            fresh &= work.tight[rank] != leaving
        if fresh:
            work.tight[tight], work.prices[tight] = leaving, 0.0
            entries = shelf_row(points, block, work.cells[leaving])
            for row in range(rows):
                work.inverse[tight, row] = row == leaving
            for candidate in range(count):
                shelved = work.columns[candidate]
                work.table[tight, candidate] = (
                    entries[shelved] * work.scales[leaving] / work.loads[shelved]
                )
            tight += 1
        for rank in range(tight):
            inverse = work.inverse[rank]
            factor = inverse[leaving] / direction[leaving]
            for row in range(rows):
                inverse[row] -= factor * direction[row]
            inverse[leaving] = factor
            work.prices[rank] += profit * factor
        for row in range(rows):
            levels[row] -= step * direction[row]
        work.basis[leaving], levels[leaving] = entering, step

    length = 0
    for row in range(rows):
        if work.basis[row] != SLACK and 1e-7 < levels[row] < 2:
            shelved = work.columns[work.basis[row]]
            mixture.points[length] = int(numbers[shelved])
            mixture.weights[length] = levels[row] / work.loads[shelved]
            length += 1
    return length


@inline
def interpolate(
    points: Library, block: int, scratch: Scratch, count: int, mixture: Mixture, length: int
) -> None:
    """Scale the mixture until it just fits in the belief. The rest goes in `scratch.vector`."""
    rest = scratch.vector[: points.cell_offsets[block + 1] - points.cell_offsets[block]]
    for cell in range(len(rest)):
        rest[cell] = 0.0
    for rank in range(length):
        belief, weight = row_of(points.stack, mixture.points[rank]), mixture.weights[rank]
        for cell in range(len(rest)):
            rest[cell] += weight * belief[cell]
    scale, outside = 2.0, 0
    for cell in range(len(rest)):
        outside += rest[cell] > 0
    for entry in range(count):
        taken = rest[scratch.cells[entry]]
        if taken > 0:
            scale, outside = min(scale, scratch.weights[entry] / taken), outside - 1
    if outside:
        scale = 0.0
    for rank in range(length):
        mixture.weights[rank] *= scale
    for entry in range(count):
        cell = scratch.cells[entry]
        rest[cell] = max(scratch.weights[entry] - scale * rest[cell], 0.0)
