"""Tile coding: several coarse grids over a window's coordinates, each shifted a little.

A window has one feature in each grid. The outer tiles reach to infinity, so that holds for a
reading out of range too. The number of tiles grows as a power of the dimension, so where there are
more than `span` coordinates, each grid takes its own few.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Features, Layout
from shortmem.features.continuous import OverCoordinates
from shortmem.features.coordinates import Coordinates
from shortmem.features.stacks import sample_of, window_rows
from shortmem.steps import Steps

MAX_WEIGHTS = 32_000_000
OUTLIERS = 0.005  # the share of the sample at each end that the range leaves out


@dataclass(eq=False, repr=False)
class Tiles(OverCoordinates, kind="tiles"):
    """Along its k-th axis, grid g puts z in tile z[axes[g, k]] · scales[g, k] + shifts[g, k]."""

    axes: Ints
    scales: Floats
    shifts: Floats
    tiles: int  # along each axis

    def __post_init__(self) -> None:
        alike = self.axes.ndim == 2 and self.axes.shape == self.scales.shape == self.shifts.shape
        if not (alike and within(self.axes, 0, self.coordinates.count) and self.tiles > 0):
            raise InputError("the tables of a tile coding do not fit together")

    @property
    def size(self) -> int:
        return len(self.axes) * self.tiles ** self.axes.shape[1]

    @property
    def sparse(self) -> bool:
        return True

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        indices = np.empty((len(rows), len(self.axes)), np.int32)
        points = self.coordinates.of(steps, rows)
        _locate(points, self.axes, self.scales, self.shifts, self.tiles, indices)
        return Features(indices, None)


def tiles(
    layout: Layout,
    tilings: int = 8,
    tiles: int = 6,
    span: int = 4,
    inputs: str = "whitened",
    actions: bool = False,
    dimensions: int = 32,
) -> Tiles:
    """`tilings` grids, each with `tiles` tiles along each of up to `span` axes."""
    if min(tilings, span, tiles - 1) < 1:
        raise InputError("tile coding needs 1 or more tilings and axes, and 2 or more tiles")
    coordinates = Coordinates.fit(layout, inputs, actions, dimensions)
    span = min(span, coordinates.count)
    if tilings * tiles**span * layout.interface.n_actions > MAX_WEIGHTS:
        raise TooLargeError(
            f"{tilings} grids of {tiles}^{span} tiles are past the limit of {MAX_WEIGHTS:,} "
            "weights. Lower tiles, span or tilings."
        )
    # The grids deal the coordinates out in turn, so that all are used about equally.
    hands = coordinates.count // max(span, 1) or 1
    decks = [layout.rng.permutation(coordinates.count) for _ in range(-(-tilings // hands))]
    axes = np.sort(np.vstack([deck[: hands * span].reshape(hands, span) for deck in decks]))
    axes = axes[:tilings]

    sample = sample_of(layout)
    points = coordinates.of(sample, window_rows(sample, 20_000))
    low, high = np.quantile(points, [OUTLIERS, 1 - OUTLIERS], axis=0)
    scales = ((tiles - 1) / np.where(high > low, high - low, 1.0))[axes]
    # Shifts by odd multiples keep the grids off a common diagonal.
    offsets = (np.outer(np.arange(tilings), 2 * np.arange(span) + 1) + 0.5) / tilings % 1
    return Tiles(coordinates, axes, scales, offsets - low[axes] * scales, tiles)


@kernel
def _locate(
    points: Floats, axes: Ints, scales: Floats, shifts: Floats, tiles: int, indices: Ints
) -> None:
    for row in range(len(points)):
        for grid in range(len(axes)):
            index = grid
            for k in range(axes.shape[1]):
                place = points[row, np.uint64(axes[grid, k])] * scales[grid, k] + shifts[grid, k]
                index = index * tiles + (int(min(place, tiles - 1)) if place > 0 else 0)
            indices[row, grid] = index
