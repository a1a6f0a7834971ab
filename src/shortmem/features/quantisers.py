"""Quantisers, which turn readings into symbols so that the indicator bases apply.

Tabular Q-learning over them is the discretised Q-learning of Kara's Section IV-A. Their bins cover
every reading: the outer ones are unbounded.
"""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from shortmem import specs
from shortmem.compiled import Floats, Ints, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Features, Layout
from shortmem.features.coordinates import standardiser
from shortmem.features.indicators import Indicators, lags, suffixes, tabular
from shortmem.features.recoded import Recoded
from shortmem.features.stacks import sample_of, window_rows
from shortmem.interface import Column, Interface
from shortmem.steps import Steps
from shortmem.storage import Storable

MAX_BINS = 10_000
FITTED_NUMBERS = 4_000_000
OVER = {"tabular": tabular, "lags": lags, "suffixes": suffixes}


class Quantiser(Storable, ABC):
    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """The number of symbols in each column that it makes."""

    @property
    @abstractmethod
    def n_readings(self) -> int:
        """The number of readings that it takes."""

    @abstractmethod
    def symbols(self, readings: Floats) -> Ints:
        """(rows, columns), from (rows, readings)."""

    def fill(self, steps: Steps, rows: Ints, window: int, out: Ints) -> None:
        """In the rows that these windows read, write the steps' own symbols and then ours."""
        reached = np.maximum(rows[:, None] - np.arange(window + 1), 0).ravel()
        out[reached] = np.hstack([steps.symbols[reached], self.symbols(steps.readings[reached])])


@dataclass(eq=False)
class Grid(Quantiser, kind="grid"):
    """Cuts each reading at its own rising `edges`. A reading on an edge goes to the upper bin."""

    edges: tuple[Floats, ...]

    def __post_init__(self) -> None:
        self.edges = tuple(np.asarray(cuts, float) for cuts in self.edges)
        if not all(cuts.ndim == 1 and (np.diff(cuts) > 0).all() for cuts in self.edges):
            raise InputError("a grid needs a rising list of edges for each reading")
        self._cuts = np.concatenate([np.zeros(0), *self.edges])
        self._offsets = np.cumsum([0, *map(len, self.edges)])

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(cuts) + 1 for cuts in self.edges)

    @property
    def n_readings(self) -> int:
        return len(self.edges)

    def symbols(self, readings: Floats) -> Ints:
        count = len(readings)
        symbols = np.empty(readings.shape, np.int32)
        self._find(np.zeros((count, 0), np.int32), readings, np.arange(count), 0, symbols)
        return symbols

    def fill(self, steps: Steps, rows: Ints, window: int, out: Ints) -> None:
        self._find(steps.symbols, steps.readings, rows, window, out)

    def _find(self, own: Ints, readings: Floats, rows: Ints, window: int, out: Ints) -> None:
        if readings.shape[1] != len(self.edges):
            raise InputError(f"the grid cuts {len(self.edges)} readings, not {readings.shape[1]}")
        _find_bins(own, readings, rows, window, self._cuts, self._offsets, out)


@dataclass(eq=False)
class Centres(Quantiser, kind="centres"):
    """One symbol for all the readings: the nearest of `centres`, once they are times `scale`."""

    centres: Floats
    scale: Floats

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.centres),)

    @property
    def n_readings(self) -> int:
        return len(self.scale)

    def symbols(self, readings: Floats) -> Ints:
        nearest = nearness(readings * self.scale, self.centres).argmax(axis=1)
        return nearest[:, None].astype(np.int32)


@dataclass(eq=False, repr=False)
class Quantised(Recoded, kind="quantised"):
    """An indicator basis over the source's own columns, followed by those of a quantiser."""

    quantiser: Quantiser
    inner: Indicators

    def __post_init__(self) -> None:
        sizes = self.quantiser.sizes
        self._added = len(sizes)
        if self.inner.column_sizes[len(self.inner.column_sizes) - len(sizes) :] != sizes:
            raise InputError("a quantiser and its indicators do not fit together")

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        own, width = steps.symbols.shape[1], len(self.inner.column_sizes)
        if own + self._added != width:
            raise InputError("the policy's features were built for other observations")
        # An acting policy reads a few windows of a long batch, so only their rows are filled in.
        symbols, reach = np.empty((len(steps), width), np.int32), self.window
        if len(rows) * (reach + 1) >= len(steps):
            self.quantiser.fill(steps, np.arange(len(steps)), 0, symbols)
        else:
            self.quantiser.fill(steps, rows, reach, symbols)
        quantised = Steps(
            symbols, steps.readings, steps.actions, steps.rewards, steps.ages, steps.kinds
        )
        return self.inner.encode(quantised, rows, grow)

    def fits(self, interface: Interface) -> bool:
        sizes = interface.column_sizes + self.quantiser.sizes
        alike = (sizes, interface.n_actions) == (self.inner.column_sizes, self.inner.n_actions)
        return alike and self.quantiser.n_readings == len(interface.readings)


def quantised(layout: Layout, quantiser: Quantiser, over: str = "tabular") -> Quantised:
    """The indicator basis named by `over`, on a quantiser's symbols."""
    bins = [Column(f"bin_{k}", tuple(map(str, range(n)))) for k, n in enumerate(quantiser.sizes)]
    interface = Interface(layout.interface.actions, (*layout.interface.columns, *bins))
    inner = specs.look_up("basis over bins", over, OVER)(replace(layout, interface=interface))
    assert isinstance(inner, Indicators)
    return Quantised(quantiser, inner)


def uniform(layout: Layout, bins: int = 8, over: str = "tabular") -> Quantised:
    """Bins of equal width across each reading's range in the sample."""
    seen = _sampled_readings(layout, bins)
    return quantised(layout, _grid(np.linspace(seen.min(0), seen.max(0), bins + 1)[1:-1]), over)


def quantile(layout: Layout, bins: int = 8, over: str = "tabular") -> Quantised:
    """Bins that hold equal shares of each reading's sample."""
    seen = _sampled_readings(layout, bins)
    edges = np.quantile(seen, np.arange(1, bins) / bins, axis=0)
    # An edge on a repeated value would part it from nothing below, so it moves halfway up.
    for k, values in enumerate(map(np.unique, seen.T)):
        above = np.minimum(np.searchsorted(values, edges[:, k], "right"), len(values) - 1)
        edges[:, k] = (values[np.maximum(above - 1, 0)] + values[above]) / 2
    return quantised(layout, _grid(edges), over)


def kmeans(layout: Layout, bins: int = 32, over: str = "tabular") -> Quantised:
    """One symbol for all the readings together, by k-means on the sample."""
    seen = _sampled_readings(layout, bins)
    scale = standardiser(seen)[1]
    return quantised(layout, Centres(cluster_centres(seen * scale, bins, layout.rng), scale), over)


def cluster_centres(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The centres that k-means finds: `count`, or fewer if so few points differ."""
    from sklearn.cluster import KMeans

    distinct = np.unique(points, axis=0)
    if len(distinct) <= count:
        return distinct
    with warnings.catch_warnings(action="ignore"):  # It warns of points that nearly coincide.
        means = KMeans(count, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
        return np.unique(means.fit(points).cluster_centers_, axis=0)


def nearness(points: Floats, centres: Floats) -> Floats:
    """(points, centres): −‖point − centre‖² / 2, plus a term that depends on the point alone."""
    return points @ centres.T - np.einsum("ij,ij->i", centres, centres) / 2


def _sampled_readings(layout: Layout, bins: int) -> Floats:
    if not layout.interface.readings:
        raise InputError("a quantiser needs continuous readings, and this source has none")
    if bins < 1:
        raise InputError(f"a quantiser needs 1 or more bins, not {bins}")
    if bins > MAX_BINS:
        raise TooLargeError(f"{bins:,} bins are past the limit of {MAX_BINS:,}")
    sample = sample_of(layout)
    rows = window_rows(sample, min(FITTED_NUMBERS // len(layout.interface.readings), 100_000))
    return sample.readings[rows].astype(float)


def _grid(edges: Floats) -> Grid:
    return Grid(tuple(map(np.unique, edges.T)))


@kernel
def _find_bins(
    own: Ints, readings: Floats, rows: Ints, window: int, cuts: Floats, offsets: Ints, out: Ints
) -> None:
    for newest in rows:
        for row in range(max(newest - window, 0), newest + 1):
            for k in range(own.shape[1]):
                out[row, k] = own[row, k]
            for k in range(readings.shape[1]):
                low, high = offsets[k], offsets[k + 1]
                while low < high:
                    middle = (low + high) // 2
                    below = readings[row, k] < cuts[middle]
                    low, high = (low, middle) if below else (middle + 1, high)
                out[row, own.shape[1] + k] = low - offsets[k]
