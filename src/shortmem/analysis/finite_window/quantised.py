"""The finite model that a quantiser makes of one continuous reading (Kara's Section IV-A).

A policy that reads only bins is worth the same in both models. The best policy may gain from the
reading itself, by an amount that the channel's error ε bounds:

    ε = maxₓ ‖O(· | x) − Ō(· | x)‖₁.

Ō gives each bin the chance that O does, and spreads it over the bin in a way that is the same for
every state. Any such way will do. This one follows the states' average density, and so suits
unbounded bins too.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.models import POMDP

CELL_MASS = 1e-4  # ε is integrated over cells that hold no more than this of any state's readings
MAX_HALVINGS = 60
ROUNDING = 1e-14


class ContinuousModel(Protocol):
    """A finite state that shows one number, as a `GaussianPOMDP` does."""

    @property
    def hidden(self) -> POMDP:
        """The states, actions, payoffs and start. Its observations are ignored."""

    def distribution(self, readings: Floats, /) -> Floats:
        """(states, readings): the chance of a reading no greater than each."""


@dataclass(frozen=True, eq=False)
class Binning:
    """A continuous model, seen through the bins between `edges`. The outer two are unbounded."""

    continuous: ContinuousModel
    edges: Floats

    def __post_init__(self) -> None:
        edges = np.asarray(self.edges, float)
        if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) < 0).any():
            raise InputError("the edges of the bins must be a list of finite, rising numbers")
        object.__setattr__(self, "edges", edges)

    @cached_property
    def model(self) -> POMDP:
        """The induced model, whose observation is the bin."""
        hidden, chances = self.continuous.hidden, sparse.csr_array(self._masses(self.edges))
        return replace(
            hidden,
            emissions=sparse.vstack([chances] * hidden.n_actions, format="csr"),
            first_emissions=None if hidden.first_emissions is None else chances,
            observations=tuple(map(str, range(chances.shape[1]))),
            payoffs=None,
        )

    @cached_property
    def channel_error(self) -> float:
        """ε, rounded up: the cells where O and Ō cross are charged all of their mass."""
        points = self._points(CELL_MASS)
        masses = self._masses(points)
        bins = np.append(0, np.searchsorted(self.edges, points, "right"))
        by_bin, average = self._masses(self.edges), masses.mean(axis=0)
        shares = by_bin / np.maximum(by_bin.mean(axis=0), np.finfo(float).tiny)
        averaged = shares[:, bins] * average
        gaps = masses - averaged
        signs = np.sign(gaps) * (np.abs(gaps) > ROUNDING)
        crossed = np.pad(
            (signs[:, 1:] != signs[:, :-1]) & (bins[1:] == bins[:-1]), ((0, 0), (1, 1))
        )
        errors = np.where(crossed[:, 1:] | crossed[:, :-1], masses + averaged, np.abs(gaps))
        return min(float(errors.sum(axis=1).max()), 2.0)

    def refined(self, bin_mass: float) -> "Binning":
        """These bins, split until none holds over `bin_mass` of any state's readings."""
        points = self._points(CELL_MASS)
        passed = self.continuous.distribution(points).sum(axis=0) // bin_mass
        added = points[:-1][np.diff(passed) > 0]
        return Binning(self.continuous, np.union1d(self.edges, added))

    def _masses(self, points: Floats) -> Floats:
        """(states, cells): the chances of the cells that `points` cut the line into."""
        return np.diff(self.continuous.distribution(points), prepend=0, append=1).clip(0)

    def _points(self, cell_mass: float) -> Floats:
        points = np.union1d(self.edges, np.sinh(np.arange(-40.0, 41)))
        for _ in range(MAX_HALVINGS):
            heavy = self._masses(points)[:, 1:-1].max(axis=0) > cell_mass
            if not heavy.any():
                break
            points = np.union1d(points, (points[:-1] + points[1:])[heavy] / 2)
        return points
