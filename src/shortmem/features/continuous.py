"""Dense bases over a window's coordinates: themselves, random Fourier features, and radial bumps.

None leaves a window featureless, however far it lies from the sample: each holds a constant or sums
to 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Basis, Features, Layout
from shortmem.features.coordinates import Coordinates
from shortmem.features.quantisers import cluster_centres, nearness
from shortmem.features.stacks import sample_of, window_rows
from shortmem.interface import Interface
from shortmem.steps import Steps

MAX_FEATURES = 10_000


@dataclass(eq=False, repr=False)
class OverCoordinates(Basis):
    """What the bases over coordinates share."""

    coordinates: Coordinates

    @property
    def window(self) -> int:
        return self.coordinates.stack.window

    def fits(self, interface: Interface) -> bool:
        stack = self.coordinates.stack
        sizes = tuple(stack.column_sizes), stack.padding.shape[1]
        alike = sizes == (interface.column_sizes, len(interface.readings))
        return alike and stack.n_actions in (1, interface.n_actions)

    @property
    def remembered_rewards(self) -> Floats | None:
        return self.coordinates.stack.reward_levels

    @property
    def oldest_age(self) -> int:
        return max(self.window, self.coordinates.stack.horizon)


@dataclass(eq=False, repr=False)
class Linear(OverCoordinates, kind="linear"):
    """1, and then the coordinates."""

    @property
    def size(self) -> int:
        return 1 + self.coordinates.count

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        values = np.empty((len(rows), 1, self.size))
        values[:, 0, 0] = 1
        values[:, 0, 1:] = self.coordinates.of(steps, rows)
        return Features(None, values)


@dataclass(eq=False, repr=False)
class Fourier(OverCoordinates, kind="fourier"):
    """1, and then cos(z · frequencies + phases) / √count for the coordinates z."""

    frequencies: Floats  # float32 (coordinates, count)
    phases: Floats

    @property
    def size(self) -> int:
        return 1 + len(self.phases)

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        # NumPy's cosine is many times faster in single precision.
        points = self.coordinates.of(steps, rows).clip(-1e9, 1e9).astype(np.float32)
        waves = points.dot(self.frequencies)
        waves += self.phases
        np.cos(waves, out=waves)
        waves *= len(self.phases) ** -0.5
        values = np.empty((len(rows), 1, self.size))
        values[:, 0, 0] = 1
        values[:, 0, 1:] = waves
        return Features(None, values)


@dataclass(eq=False, repr=False)
class Radial(OverCoordinates, kind="radial"):
    """A Gaussian bump around each centre, divided by the sum of all."""

    centres: Floats  # (count, coordinates)
    radius: float

    @property
    def size(self) -> int:
        return len(self.centres)

    @cached_property
    def _scaled_centres(self) -> Floats:
        return self.centres / self.radius

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        logits = nearness(self.coordinates.of(steps, rows) / self.radius, self._scaled_centres)
        logits -= logits.max(axis=1, keepdims=True)
        bumps = np.exp(logits.clip(-40, 0).astype(np.float32)).astype(float)
        bumps /= bumps.sum(axis=1, keepdims=True)
        return Features(None, bumps[:, None])


def readings(
    layout: Layout, inputs: str = "scaled", actions: bool = True, dimensions: int = 256
) -> Linear:
    """A constant, and the window's own numbers."""
    return Linear(Coordinates.fit(layout, inputs, actions, dimensions))


def fourier(
    layout: Layout,
    count: int = 300,
    width: float = 1.0,
    inputs: str = "whitened",
    actions: bool = False,
    dimensions: int = 32,
) -> Fourier:
    """Random features of a Gaussian kernel, whose radius is `width` · √dimensions / 2."""
    _check(count, width)
    coordinates = Coordinates.fit(layout, inputs, actions, dimensions)
    radius = width * np.sqrt(max(coordinates.count, 1)) / 2
    frequencies = layout.rng.standard_normal((coordinates.count, count)) / radius
    phases = layout.rng.uniform(0, 2 * np.pi, count)
    return Fourier(coordinates, frequencies.astype(np.float32), phases.astype(np.float32))


def rbf(
    layout: Layout,
    count: int = 100,
    width: float = 1.0,
    inputs: str = "whitened",
    actions: bool = False,
    dimensions: int = 32,
) -> Radial:
    """Bumps at k-means centres, whose radius is `width` times the usual gap between them."""
    _check(count, width)
    coordinates = Coordinates.fit(layout, inputs, actions, dimensions)
    sample = sample_of(layout)
    points = coordinates.of(sample, window_rows(sample, max(20 * count, 2000)))
    centres = cluster_centres(points, count, layout.rng)
    if len(centres) == 1:
        return Radial(coordinates, centres, 1.0)
    squared_gaps = (centres**2).sum(axis=1)[:, None] - 2 * nearness(centres, centres)
    np.fill_diagonal(squared_gaps, np.inf)
    gap = np.sqrt(max(np.median(squared_gaps.min(axis=1)), 1e-12))
    return Radial(coordinates, centres, float(width * gap))


def _check(count: int, width: float) -> None:
    if count < 1 or not 0 < width < np.inf:
        raise InputError("a basis needs a count of 1 or more, and a positive width")
    if count > MAX_FEATURES:
        raise TooLargeError(f"{count:,} dense features are past the limit of {MAX_FEATURES:,}")
