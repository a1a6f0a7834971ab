"""The empirical MDP over the megastates that have been seen, and planning in it with a bonus."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shortmem import blocks
from shortmem.arrays import with_room
from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.features import Layout, tabular
from shortmem.interface import Interface
from shortmem.learning.episodes import RewardScale
from shortmem.numbering import Numbering
from shortmem.steps import TERMINATED, Steps

# In place of the next megastate. A step that the horizon cuts off tells only its reward.
ENDED, CUT = -1, -2


class Bonus(NamedTuple):
    """(by_range · span + by_deviation · deviation) / √n + by_count · span / n, after n visits."""

    by_range: float = 0.0
    by_deviation: float = 0.0
    by_count: float = 0.0


class _Counts(NamedTuple):
    visits: Floats  # for each pair, megastate · actions + action
    cuts: Floats  # how many of those were at the last level
    offered: Bools  # (megastates, actions): which actions a mask has ever allowed
    links: Ints  # (links, 2): a pair and the next megastate
    totals: Floats  # (links, 3): the count, and the sums of the rewards and of their squares


class MegastateCounts:
    """A context is a window at a level. It is a megastate, unless `stationary` pools the levels."""

    def __init__(self, interface: Interface, window: int, horizon: int, stationary: bool) -> None:
        self.basis = tabular(Layout(interface, window, horizon))
        self.horizon = horizon
        self.n_actions = interface.n_actions
        self._timeless = tabular(Layout(interface, window)) if stationary else None
        self._megastates = Numbering(1)
        self._contexts = Numbering(3)  # (level, node of `basis`, megastate)
        self._links = Numbering(2)
        self._link_levels = np.zeros(0, np.int32)
        self._visits = np.zeros(0)
        self._cuts = np.zeros(0)
        self._offered = np.zeros((0, self.n_actions), bool)
        self._totals = np.zeros((0, 3))

    def __len__(self) -> int:
        return len(self._megastates)

    @property
    def planning_work(self) -> int:
        """About how many numbers `plan` handles."""
        sweeps = 1 if self._timeless is None else self.horizon
        return sweeps * len(self._links) + self.n_actions * len(self._contexts)

    def add(self, batch: Steps) -> int:
        """Count a batch. Returns how many steps came after their pair's count had doubled."""
        rows = np.flatnonzero(batch.kinds)
        going_on = (batch.kinds[rows] != TERMINATED) & (batch.ages[rows] + 1 < self.horizon)
        wanted = batch.kinds > 0
        wanted[rows[going_on] + 1] = True
        megastates = np.where(batch.ages == self.horizon, CUT, ENDED)
        megastates[wanted] = self._number(batch, np.flatnonzero(wanted))
        self._visits = with_room(self._visits, len(self) * self.n_actions)
        self._cuts = with_room(self._cuts, len(self) * self.n_actions)
        self._offered = with_room(self._offered, len(self))
        if batch.allowed is None:
            self._offered[megastates[wanted]] = True
        else:
            np.logical_or.at(self._offered, megastates[wanted], batch.allowed[wanted])
        pairs = megastates[rows] * self.n_actions + batch.actions[rows]
        links = self._links.number(np.column_stack([pairs, megastates[rows + 1]]))
        self._totals = with_room(self._totals, len(self._links))
        self._link_levels = with_room(self._link_levels, len(self._links))
        self._link_levels[links] = batch.ages[rows]
        np.add.at(self._cuts, pairs[megastates[rows + 1] == CUT], 1)
        before = self._visits[pairs]
        return _count(self._visits, self._totals, pairs, links, batch.rewards[rows], before)

    def _number(self, batch: Steps, rows: Ints) -> Ints:
        known = len(self)
        basis = self._timeless or self.basis
        nodes = basis.encode(batch, rows, grow=True).spelled_out()[0]
        megastates = self._megastates.number(nodes)
        if len(self) == known:
            return megastates
        numbers, firsts = np.unique(megastates, return_index=True)
        numbers, firsts = numbers[numbers >= known], firsts[numbers >= known]
        levels, nodes = batch.ages[rows[firsts]], nodes[firsts]
        if self._timeless is not None:  # A full window can recur at any later level.
            window, every = self.basis.window, np.arange(self.horizon)
            fits = np.minimum(levels, window)[:, None] == np.minimum(every, window)
            which, levels = np.nonzero(fits)
            copies = replace(batch.windows(rows[firsts[which]], window), ages=levels)
            nodes = self.basis.encode(*copies.as_steps(), grow=True).spelled_out()[0]
            numbers = numbers[which]
        self._contexts.number(np.column_stack([levels, nodes, numbers]))
        return megastates

    def plan(self, scale: RewardScale, discount: float, bonus: Bonus | None) -> Floats:
        """Q-values, as weights for `basis`.

        With a bonus, an action that was never tried comes first. With none, it comes last.
        """
        contexts = self._contexts.rows[self._contexts.rows[:, 0].argsort(kind="stable")]
        every = np.arange(self.horizon + 1)
        context_ends = np.searchsorted(contexts[:, 0], every)
        link_levels = self._link_levels[: len(self._links)]
        order, link_ends = (
            np.empty(len(link_levels), np.int32),
            np.zeros(self.horizon + 1, np.int64),
        )
        if self._timeless is None:
            _sort_by_level(link_levels, link_ends, order)
        weights, visits = blocks.zeros(self.basis.size, self.n_actions), self._visits
        _plan(
            _Counts(visits, self._cuts, self._offered, self._links.rows, self._totals),
            contexts,
            context_ends,
            order,
            link_ends,
            self._timeless is not None,
            scale.lows,
            scale.highs,
            float(discount),
            bonus or Bonus(),
            bonus is not None,
            np.zeros(len(self) + 2),
            np.zeros((len(visits), 2)),
            weights,
        )
        return weights

    def visits_by_context(self) -> Floats:
        """(nodes of `basis`, actions): how often each was tried."""
        table, (_, nodes, megastates) = (
            np.zeros((self.basis.size, self.n_actions)),
            self._contexts.rows.T,
        )
        table[nodes] = self._visits[: len(self) * self.n_actions].reshape(-1, self.n_actions)[
            megastates
        ]
        return table


@kernel
def _count(
    visits: Floats, totals: Floats, pairs: Ints, links: Ints, rewards: Floats, before: Floats
) -> int:
    stale = 0
    for step, pair in enumerate(pairs):
        stale += visits[pair] >= max(2 * before[step], 1)
        visits[pair] += 1
        totals[links[step], 0] += 1
        totals[links[step], 1] += rewards[step]
        totals[links[step], 2] += rewards[step] ** 2
    return stale


@kernel
def _sort_by_level(levels: Ints, ends: Ints, order: Ints) -> None:
    """Afterwards `order[ends[h] : ends[h + 1]]` lists the positions of level h."""
    for level in levels:
        ends[level] += 1
    for level in range(1, len(ends)):
        ends[level] += ends[level - 1]
    for position in range(len(levels) - 1, -1, -1):
        ends[levels[position]] -= 1
        order[ends[levels[position]]] = position


@kernel
def _plan(
    counts: _Counts,
    contexts: Ints,
    context_ends: Ints,
    order: Ints,
    link_ends: Ints,
    stationary: bool,
    lows: Floats,
    highs: Floats,
    discount: float,
    bonus: Bonus,
    optimistic: bool,
    values: Floats,
    sums: Floats,
    weights: Floats,
) -> None:
    """`values` ends in zeros for ENDED and CUT. `sums` gathers targets and their squares."""
    visits, cuts, offered, links, totals = counts
    n_actions = offered.shape[1]
    for level in range(len(lows) - 2, -1, -1):
        final = level == len(lows) - 2
        for used in range(len(sums) if stationary else 0):
            sums[used, 0] = sums[used, 1] = 0
        first, last = (0, len(links)) if stationary else (link_ends[level], link_ends[level + 1])
        for position in range(first, last):
            link = np.uint64(position if stationary else order[position])
            if links[link, 1] == CUT and not final:
                continue
            pair, later = np.uint64(links[link, 0]), discount * values[links[link, 1]]
            count, paid = totals[link, 0], totals[link, 1]
            sums[pair, 0] += paid + count * later
            sums[pair, 1] += totals[link, 2] + later * (2 * paid + count * later)
        low, high = lows[level], highs[level]
        span, untried = high - low, np.inf if optimistic else low
        for context in range(context_ends[level], context_ends[level + 1]):
            node, megastate, best = contexts[context, 1], contexts[context, 2], low
            for action in range(n_actions):
                pair, value = np.uint64(megastate * n_actions + action), untried
                count = visits[pair] if final else visits[pair] - cuts[pair]
                if count > 0:
                    share = 1 / count
                    mean = sums[pair, 0] * share
                    deviation = math.sqrt(max(sums[pair, 1] * share - mean**2, 0))
                    spread = bonus.by_range * span + bonus.by_deviation * deviation
                    value = mean + spread * math.sqrt(share) + bonus.by_count * span * share
                weights[node, action] = value
                if offered[megastate, action]:
                    best = max(best, value)
            values[megastate] = min(best, high)
