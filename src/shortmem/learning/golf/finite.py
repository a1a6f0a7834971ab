"""The exact confidence set of a finite class.

L_h[f′, g] is the running sum of (g(z, a) − r − max f′(z′, ·))² over the data of level h. A pair
(f_h, f_{h+1}) passes if its loss is within the radius of the least over G_h, and a member is in the
set if all its pairs pass. In a product class that is a path through the levels, so one backward
sweep finds every f_0 that begins a path, at the cost Σ_h |G_h| |F_{h+1}|. Among equally optimistic
members it picks the one with the least total excess loss.

The practical radius is ½ ln(Σ_h |G_h| / δ), times the square of the returns' span. It keeps Q* in
the set at all times with probability 1 − δ, if the problem is decodable and Q* is in the class:
for each g, Hoeffding's lemma makes exp(2 (L(Q*) − L(g))) a supermartingale.
"""

import math
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.learning.finite_class import (
    backups,
    in_chunks,
    pair_shapes,
    sum_start_values,
)
from shortmem.learning.golf.loop import ConfidenceSet
from shortmem.policies import WindowPolicy
from shortmem.policies.function_class import FiniteClass, Member, check_actions
from shortmem.sources import Source
from shortmem.steps import Steps

MAX_WEIGHTS = 250_000_000
TIE = 1e-9  # start values this close, as a share of the span, are equal


def practical_radius(functions: FiniteClass, delta: float) -> float:
    return math.log(sum(functions.totals) / delta) / 2


class FiniteSet(ConfidenceSet):
    """`radius` is for returns that span 1, and `span` is what they really span."""

    def __init__(self, functions: FiniteClass, source: Source, radius: float, span: float) -> None:
        self.functions = functions
        self.window = functions.window
        self.interface = source.interface
        self.discount = source.discount
        self.radius = radius
        self.span = span
        self.losses = [np.zeros(shape) for shape in pair_shapes(functions)]
        self.least = [np.zeros(len(table)) for table in self.losses]  # over G, for each f′
        self._start_sums = np.zeros(functions.sizes[0])
        self._starts = 0
        self._waiting: dict[int, tuple[Floats, Floats]] = {}  # guesses and targets, by level
        self._policies: dict[Member, WindowPolicy] = {}
        self._members: dict[WindowPolicy, Member] = {}

    @property
    def start_values(self) -> Floats:
        """The estimate of E max f_0(o_0, ·) for each function of the first level."""
        return self._start_sums / max(self._starts, 1)

    def see_starts(self, steps: Steps, rows: Ints) -> None:
        self._start_sums += sum_start_values(self.functions, steps, rows, self.interface.n_actions)
        self._starts += len(rows)

    def add(self, steps: Steps, rows: Ints) -> None:
        ages = steps.ages[rows]
        for level in set(ages.tolist()):
            for own in in_chunks(rows[ages == level], self.functions, self.interface.n_actions):
                values = self.functions.values(level, steps.windows(own, self.window))
                check_actions(values, self.interface.n_actions)
                guesses = np.ascontiguousarray(values[np.arange(len(own)), steps.actions[own]])
                targets = backups(self.functions, level, steps, own, self.discount)
                self._settle(level)
                self._waiting[level] = guesses, targets

    def _settle(self, level: int, later: Floats | None = None) -> Floats:
        """Add the waiting data to a level's losses.

        Given the next level's costs, the same pass over the table returns this level's: for each
        function, the least total excess from there on, or ∞ if it is out of the set.
        """
        losses, least = self.losses[level], self.least[level]
        costs = np.full(self.functions.sizes[level], np.inf)
        if later is not None or level in self._waiting:
            data = self._waiting.pop(level, (np.zeros((0, 0)),) * 2)
            later = np.full(len(least), np.inf) if later is None else later
            bits = losses.view(np.int64), least.view(np.int64)
            _sweep(losses, least, *bits, *data, self.radius * self.span**2, later, costs)
        return costs

    def excess(self, member: Member) -> Floats:
        """At each level, how far the member's loss is above the least, for returns that span 1."""
        for level in list(self._waiting):
            self._settle(level)
        pairs = zip(self.losses, self.least, member, (*member[1:], 0), strict=True)
        gaps = [losses[after, own] - least[after] for losses, least, own, after in pairs]
        return np.array(gaps) / self.span**2

    def __contains__(self, member: Member) -> bool:
        return bool(self.excess(member).max() <= self.radius)

    def holds(self, policy: WindowPolicy) -> bool:
        return self._members[policy] in self

    def choose(self) -> WindowPolicy:
        member = self.most_optimistic()
        self.optimism = float(self.start_values[member[0]])
        if member not in self._policies:
            if sum(policy.weights.size for policy in self._members) > MAX_WEIGHTS:
                raise TooLargeError(
                    f"the {len(self._members):,} policies played so far fill the 2 GB allowed for "
                    "them. Give fewer --epochs, or the class as callables."
                )
            self._policies[member] = self.functions.policy(self.interface, member)
            self._members[self._policies[member]] = member
        return self._policies[member]

    def most_optimistic(self) -> Member:
        radius = self.radius * self.span**2
        costs = self._path_costs() if self.functions.product else [self._list_costs(radius)]
        if not np.isfinite(costs[0]).any():
            raise InputError(
                "the data has ruled out every function in the class. So the class is not "
                "realisable: it lacks Q*, or its window is too short to decode the state. Widen "
                "the class or its window, or raise --radius."
            )
        values = np.where(np.isfinite(costs[0]), self.start_values, -np.inf)
        member = [
            int(np.where(values >= values.max() - TIE * self.span, costs[0], np.inf).argmin())
        ]
        if not self.functions.product:
            return tuple(member * self.functions.horizon)
        for losses, least, later in zip(self.losses, self.least, costs[1:], strict=False):
            excess = losses[:, member[-1]] - least
            member.append(int(np.where(excess <= radius, excess + later, np.inf).argmin()))
        return tuple(member)

    def _path_costs(self) -> list[Floats]:
        costs: list[Floats] = [np.zeros(1)]
        for level in reversed(range(self.functions.horizon)):
            costs.append(self._settle(level, costs[-1]))
        return costs[:0:-1]

    def _list_costs(self, radius: float) -> Floats:
        for level in list(self._waiting):
            self._settle(level)
        count = self.functions.sizes[0]
        own = [table.diagonal() for table in self.losses[:-1]] + [self.losses[-1][0, :count]]
        excess = np.array([losses - least for losses, least in zip(own, self.least, strict=True)])
        return np.where(excess.max(axis=0) <= radius, excess.sum(axis=0), np.inf)

    def details(self) -> dict[str, Any]:
        return {"radius": self.radius}


@kernel
def _sweep(
    losses: Floats,
    least: Floats,
    bits: Ints,
    least_bits: Ints,
    guesses: Floats,
    targets: Floats,
    radius: float,
    later: Floats,
    costs: Floats,
) -> None:
    for after in range(len(losses)):
        row, row_bits = losses[after], bits[after]
        for datum in range(len(guesses)):
            target, guess = targets[datum, after], guesses[datum]
            for own in range(len(row)):
                row[own] += (guess[own] - target) ** 2
        # The bits of non-negative floats sort as they do, and a minimum of integers vectorises.
        lowest = row_bits[0]
        for own in range(len(row)):
            lowest = min(lowest, row_bits[own])
        least_bits[after] = lowest
        floor, rest = least[after], later[after]
        if rest < np.inf:
            for own in range(len(costs)):
                excess = row[own] - floor
                cost = excess + rest if excess <= radius else np.inf
                costs[own] = cost if cost < costs[own] else costs[own]
