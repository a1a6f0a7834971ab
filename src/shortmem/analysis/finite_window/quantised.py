"""The finite model that a quantiser makes of one continuous reading (Kara's Section IV-A).

A policy that reads only bins is worth the same in both models. The best policy may gain from the
reading itself, by an amount that the channel's error ε bounds:

    ε = maxₓ ‖O(· | x) − Ō(· | x)‖₁.

Ō gives each bin the chance that O does, and spreads it over the bin in a way that is the same for
every state. Any such way will do. This one follows the states' average density, and so suits
unbounded bins too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from shortmem.analysis.finite_window.bounds import discretisation_bound
from shortmem.analysis.finite_window.filtering import require_discounted
from shortmem.analysis.finite_window.space import WindowSpace, checked_window_policy
from shortmem.analysis.finite_window.start import Bracket, Start
from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.features import Indicators
from shortmem.features.quantisers import Centres, Grid, Quantised
from shortmem.models import POMDP
from shortmem.policies import Policy, WindowPolicy

CELL_MASS = 1e-4  # ε is integrated over cells that hold no more than this of any state's readings
FINE_MASS = 1 / 16
CELLS_A_BIN = 8
CROSSING_HALVINGS = 8
MARGIN = 1e-4  # for what the crossings still hide, which is about 1e-6 of ε
MAX_HALVINGS = 100
ROUNDING = 1e-15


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
        hidden, masses = self.continuous.hidden, self._masses(self.edges)
        chances = sparse.csr_array(masses * (masses > ROUNDING))  # Far tails would underflow.
        return replace(
            hidden,
            emissions=sparse.vstack([chances] * hidden.n_actions, format="csr"),
            first_emissions=None if hidden.first_emissions is None else chances,
            observations=tuple(map(str, range(chances.shape[1]))),
            payoffs=None,
        )

    @cached_property
    def channel_error(self) -> float:
        """ε, rounded up. A sum over cells is exact but for those in which O and Ō cross."""
        points = self._points
        for _ in range(CROSSING_HALVINGS):
            changes = np.diff(np.sign(self._gaps(points))).any(axis=0)
            between = np.pad(changes & (np.diff(self._bins(points)) == 0), 1)
            points = _halved(points, between[1:] | between[:-1])
        return min(float(np.abs(self._gaps(points)).sum(axis=1).max()) * (1 + MARGIN), 2.0)

    def gain(self, unpaid_steps: int = 0) -> float:
        """Theorem 4's discretisation term: the most that the readings are worth beyond the bins."""
        return discretisation_bound(self.model, self.channel_error, unpaid_steps)

    @cached_property
    def refined(self) -> Binning:
        """These bins, split so that each holds about FINE_MASS of any state's readings at most."""
        points = self._points
        passed = np.cumsum(self._masses(points).max(axis=0))[:-1] // FINE_MASS
        return Binning(self.continuous, np.union1d(self.edges, points[:-1][np.diff(passed) > 0]))

    def optimal_range(self, bracket: Bracket, unpaid_steps: int = 0) -> tuple[float, float]:
        """A proven range for the continuous model's optimal value, by way of the refined bins."""
        model, gain = self.refined.model, self.refined.gain(unpaid_steps)
        low, high = bracket(Start(WindowSpace(model, unpaid_steps), warm_up=True).model())
        return (low - gain, high) if model.costs else (low, high + gain)

    def _masses(self, points: Floats) -> Floats:
        """(states, cells): the chances of the cells that `points` cut the line into."""
        return np.diff(self.continuous.distribution(points), prepend=0, append=1).clip(0)

    def _bins(self, points: Floats) -> Ints:
        """The bin of each cell."""
        return np.append(0, np.searchsorted(self.edges, points, "right"))

    def _gaps(self, points: Floats) -> Floats:
        """(states, cells): O − Ō."""
        masses, by_bin = self._masses(points), self._masses(self.edges)
        shares = by_bin / np.maximum(by_bin.mean(axis=0), np.finfo(float).tiny)
        gaps = masses - shares[:, self._bins(points)] * masses.mean(axis=0)
        return gaps * (np.abs(gaps) > ROUNDING)

    @cached_property
    def _points(self) -> Floats:
        """Cuts into cells that are light, both outright and as a share of their bins."""
        points = np.union1d(self.edges, np.sinh(np.arange(-40.0, 41)))
        allowed = np.clip(self._masses(self.edges) / CELLS_A_BIN, 1000 * ROUNDING, CELL_MASS)
        for _ in range(MAX_HALVINGS):
            heavy = (self._masses(points) > allowed[:, self._bins(points)]).sum(axis=0) > 0
            if not heavy[1:-1].any():
                break
            points = _halved(points, heavy)
        return points


def _halved(points: Floats, cells: Bools) -> Floats:
    """The points, and the middle of each chosen cell that is bounded."""
    return np.union1d(points, (points[:-1] + points[1:])[cells[1:-1]] / 2)


def binned(continuous: ContinuousModel, policy: Policy) -> tuple[Binning, WindowPolicy]:
    """The bins of a policy that quantises the reading, and the same policy over those bins."""
    require_discounted(continuous.hidden)
    if isinstance(policy, WindowPolicy) and len(policy.interface.readings) == 1:
        checked_window_policy(policy, policy.window)
        edges: Floats = np.zeros(0)
        basis = policy.basis
        if isinstance(basis, Quantised):
            edges, basis = _edges(basis), basis.inner
        elif isinstance(basis, Indicators):  # It does not look at the reading.
            basis = replace(basis, column_sizes=(1,), keys=basis.stored_fields()["keys"])
        if isinstance(basis, Indicators):
            binning = Binning(continuous, edges)
            interface = replace(binning.model.interface, actions=policy.interface.actions)
            return binning, replace(policy, interface=interface, basis=basis)
    raise InputError(
        f"{continuous.hidden.name} shows a continuous reading, so this needs a policy over bins of "
        "it. Learn one with --features uniform, quantile or kmeans."
    )


def _edges(basis: Quantised) -> Floats:
    quantiser = basis.quantiser
    if isinstance(quantiser, Centres):
        centres = (quantiser.centres / quantiser.scale)[:, 0]
        if (np.diff(centres) > 0).all():
            return (centres[1:] + centres[:-1]) / 2
    if isinstance(quantiser, Grid):
        return quantiser.edges[0]
    raise InputError(f"the bins of a {type(quantiser).__name__} are not rising intervals")
