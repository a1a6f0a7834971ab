"""Contexts: for each window of symbols, the longest suffix that a log can speak for.

They form a tree, in which a child knows one more symbol of the past than its parent. A pruned tree
needs a reason to split: the children differ in what is done, paid or seen next, by Pearson's test;
or the split carries a symbol along until a later context needs it. That is Rissanen's Context
algorithm, with the closure that makes contexts a Markov state.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shortmem.compiled import Bools, Floats, Ints
from shortmem.features import Indicators
from shortmem.features.trie import TOKEN_BITS
from shortmem.numbering import Numbering
from shortmem.sources.experience import Experience
from shortmem.steps import TERMINATED, Steps

MOST_LEAVES = 40_000  # in a long log, a context needs more steps, so that there are no more
DEVIATIONS = 3.0  # by which a split's statistic must exceed its mean under chance
REWARD_CLASSES = 8
POLICY_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Contexts:
    basis: Indicators
    mixed: Bools | None = None  # those known to pool windows that differ, if there is a clock

    @property
    def size(self) -> int:
        return self.basis.size

    @property
    def keys(self) -> Ints:
        return self.basis.stored_fields()["keys"]

    @cached_property
    def parents(self) -> Ints:
        return self.basis.parents()

    @cached_property
    def generations(self) -> list[Ints]:
        """The contexts at each depth."""
        members = self.parents < 0
        generations: list[Ints] = []
        while members.any():
            generations.append(np.flatnonzero(members))
            members = (self.parents >= 0) & members[self.parents]
        return generations

    @cached_property
    def depths(self) -> Ints:
        depths = np.zeros(self.size, np.int64)
        for depth, members in enumerate(self.generations):
            depths[members] = depth
        return depths

    @cached_property
    def pooling(self) -> sparse.csr_array:
        """Adds up, for each context, its own entries and those of all that are below it."""
        below = np.arange(self.size)
        above: Ints = below
        pairs = []
        while len(above):
            pairs.append((above, below))
            further = self.parents[above] >= 0
            above, below = self.parents[above][further], below[further]
        rows, columns = np.hstack(pairs)
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(self.size,) * 2)

    def at(self, steps: Steps, rows: Ints, grow: bool = False) -> Ints:
        indices = self.basis.encode(steps, rows, grow).indices
        assert indices is not None
        return indices[:, 0]


def grow_contexts(
    empty: Indicators, experience: Experience, prune: bool, decisions: Floats | None = None
) -> Contexts:
    """Grow a tabular basis on the log's steps.

    `decisions` has a number for each step, and pruning keeps steps with different numbers apart.
    """
    steps, rows, levels = experience.steps, experience.rows, empty.paths[0]
    full = Contexts(replace(empty, paths=(levels[:1],), keys=None))
    fewest = len(rows) // MOST_LEAVES + 1
    outcomes = _outcomes(steps, rows)
    active, nodes = np.arange(len(rows)), full.at(steps, rows)
    gains, needed, mixing = [], [], []
    reach = _reach_without_clock(empty, experience) if prune and empty.horizon else None
    for depth, level in enumerate(levels[1:], 2):
        # What is seen now always tells contexts apart, however seldom it was seen.
        going_on = np.bincount(nodes)[nodes] > (fewest if level.lag else 0)
        active, parents, known = active[going_on], nodes[going_on], full.size
        full = Contexts(replace(empty, paths=(levels[:depth],), keys=full.keys))
        nodes = full.at(steps, rows[active], grow=True)
        deeper = nodes >= known
        active, parents, nodes = active[deeper], parents[deeper], nodes[deeper]
        if not len(active):
            break
        if not level.lag:
            needed.append(np.unique(parents))
        elif prune:
            families, gain = _evidence(parents, nodes, outcomes[active])
            _, by_action = _evidence(parents, nodes, steps.actions[rows[active]])
            gains.append((families, np.maximum(gain, by_action)))
            if decisions is not None:
                needed.append(_undecided(parents, decisions[active]))
            if reach is not None:
                mixing.append(np.unique(parents[reach[active] >= depth - 1]))
                needed.append(mixing[-1])

    leaves = full.at(steps, rows)
    lags = np.zeros(full.size, np.int64)
    for level, members in zip(levels, full.generations, strict=False):
        lags[members] = level.lag
    kept = (lags == 0) | (full.pooling @ np.bincount(leaves, minlength=full.size) >= fewest)
    if prune:
        # A longer log tries more splits, so more would pass by luck.
        toll = max(1.0, 2 * np.log(len(rows) / 1000))
        split = _worth_splitting(full, gains, needed, kept, toll)
        _carry_along(full, split, rows, leaves)
        kept &= np.append(split, True)[full.parents]
    keys, numbers = full.keys[kept], np.cumsum(kept) - 1
    tokens = keys & ((1 << TOKEN_BITS) - 1)
    keys = np.where(keys < 0, keys, numbers[full.parents[kept]] << TOKEN_BITS | tokens)
    window = lags[kept].max() if prune else empty.window
    path = [level for level in levels if level.lag <= window]
    mixed = np.isin(np.flatnonzero(kept), np.concatenate(mixing)) if mixing else None
    return Contexts(replace(empty, paths=(path,), keys=keys), mixed)


def _reach_without_clock(empty: Indicators, experience: Experience) -> Ints:
    """The depth of each step's context in the tree that all step numbers share.

    Each step number alone has too small a part of the log to show how much of the past matters.
    """
    shared = grow_contexts(replace(empty, paths=(empty.paths[0][1:],), horizon=0), experience, True)
    return shared.depths[shared.at(experience.steps, experience.rows)] + 1


def _outcomes(steps: Steps, rows: Ints) -> Ints:
    """A number for what was done, paid and seen next at each step."""
    rewards = steps.rewards[rows]
    edges = np.unique(rewards)
    if len(edges) > REWARD_CLASSES:
        edges = np.quantile(rewards, [0.25, 0.5, 0.75])
    table = np.empty((len(rows), 2 + steps.symbols.shape[1]), np.int32)
    table[:, 0], table[:, 1] = steps.actions[rows], np.searchsorted(edges, rewards)
    table[:, 2:] = steps.symbols[rows + 1]
    ends = steps.kinds[rows] == TERMINATED
    table[ends, 0], table[ends, 2:] = ~table[ends, 0], 0
    return number_rows(table)


def number_rows(table: Ints) -> Ints:
    """A number for each distinct row. Pieces keep the hash table in proportion to those."""
    numbering = Numbering(table.shape[1])
    return np.concatenate(
        [numbering.number(table[k : k + 65536]) for k in range(0, max(len(table), 1), 65536)]
    )


def _evidence(parents: Ints, children: Ints, outcomes: Ints) -> tuple[Ints, Floats]:
    """Each parent, and by how much its children's χ² is more than chance would explain."""
    width = int(outcomes.max()) + 1
    parent_of = np.zeros(children.max() + 1, np.int64)
    parent_of[children] = parents
    cells, counts = np.unique(children.astype(np.int64) * width + outcomes, return_counts=True)
    child, outcome = np.divmod(cells, width)
    families, family = np.unique(parent_of[child], return_inverse=True)
    columns, column = np.unique(family * width + outcome, return_inverse=True)
    margins = np.bincount(child, counts)[child] * np.bincount(column, counts)[column]
    totals = np.bincount(family, counts)
    statistic = totals * (np.bincount(family, counts**2 / margins) - 1)
    siblings = np.bincount(family[np.diff(child, prepend=-1) != 0])
    freedom = (siblings - 1) * (np.bincount(columns // width) - 1)
    chance = freedom * totals / np.maximum(totals - 1, 1) + DEVIATIONS * np.sqrt(2 * freedom)
    return families, statistic - chance


def _undecided(parents: Ints, decisions: Floats) -> Ints:
    """The parents whose steps do not all have the same decision."""
    one = np.zeros(parents.max() + 1)
    one[parents] = decisions
    return np.unique(parents[np.abs(decisions - one[parents]) > POLICY_TOLERANCE])


def _worth_splitting(
    tree: Contexts,
    gains: list[tuple[Ints, Floats]],
    needed: list[Ints],
    frequent: Bools,
    toll: float,
) -> Bools:
    """A split is made if the evidence in it and below it is positive, so a flat start is no bar."""
    worth = np.full(tree.size, -toll)
    for nodes, gain in gains:
        worth[nodes] += gain
    for nodes in needed:
        worth[nodes] = np.inf
    for members in tree.generations[:0:-1]:
        members = members[frequent[members] & (worth[members] > 0)]
        np.add.at(worth, tree.parents[members], worth[members])
    split = worth > 0
    for members in tree.generations[1:]:
        split[members] &= split[tree.parents[members]] & frequent[members]
    return split


def _carry_along(tree: Contexts, split: Bools, rows: Ints, leaves: Ints) -> None:
    """Where a context is split, also split the one that it was a step earlier."""
    per_step = sum(level.lag == 1 for level in tree.basis.paths[0])
    depths, example = tree.depths, np.full(tree.size, -1)
    follows = np.flatnonzero(np.diff(rows) == 1) + 1
    example[leaves[follows]] = follows
    for depth in range(len(tree.generations) - 1, 0, -1):
        members = tree.generations[depth]
        np.maximum.at(example, tree.parents[members], example[members])
        earlier = leaves[example[members[split[members] & (example[members] > 0)]] - 1]
        while len(earlier):
            split[earlier[depths[earlier] <= depth - per_step]] = True
            earlier = np.unique(tree.parents[earlier])
            earlier = earlier[earlier >= 0]
