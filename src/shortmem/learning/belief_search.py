"""Maximising an importance-sampling estimate over the belief-operator policies of Appendix C.

Such a policy has `width` nodes at each level. A node takes one action, and the next observation
leads to a node of the next level. Equal beginnings of trajectories are merged into a tree, in which
the estimate is the sum of the worth of the endings that the policy would reproduce.

Coordinate ascent with restarts finds a good policy. Branch and bound then tries to prove it the
best, or to find the best, which succeeds only on tiny problems.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.interface import Interface
from shortmem.policies import Controller

ASCENT_WORK = 30_000_000  # histories × nodes × actions, over all restarts
MOST_RESTARTS = 50
MOST_SWEEPS = 12
MOST_BRANCHES = 200_000
MOST_KEYS = 300  # pairs of a node and an observation, over all levels, for the exact search
TIE = 1e-12


class Level(NamedTuple):
    """The histories of one length."""

    parents: Ints
    actions: Ints  # taken after the parent
    symbols: Ints  # seen then
    endings: Floats  # (histories, actions): the worth of the trajectories that end with the action


class Plan(NamedTuple):
    """One level of a policy. The first level has a single node before it."""

    links: Ints  # (the nodes before, symbols)
    actions: Ints  # (nodes,)


class BeliefSearch:
    def __init__(self, tree: list[Level], interface: Interface, width: int) -> None:
        self.tree = tree
        self.interface = interface
        self.width = width
        self.n_symbols = interface.column_sizes[0]
        self.best_value = -np.inf
        self.best: list[Plan] = []
        # With unlimited memory, each history could take its own best action.
        self.ceilings = [level.endings.copy() for level in tree]
        for h in range(len(tree) - 1, 0, -1):
            into = (tree[h].parents, tree[h].actions)
            np.add.at(self.ceilings[h - 1], into, self.ceilings[h].max(axis=1))
        self.ceiling = float(self.ceilings[0].max(axis=1).sum())
        self._branches = 0

    def run(self, rng: np.random.Generator) -> bool:
        """Fill in `best`, and say whether it is proven to be the maximum."""
        size = sum(level.endings.size for level in self.tree) * self.width
        for _ in range(min(max(ASCENT_WORK // (4 * size + 1), 1), MOST_RESTARTS)):
            self._ascend(rng)
            if not self._beats(self.ceiling):
                return True
        keys = sum(self.width * len(np.unique(level.symbols)) for level in self.tree)
        if keys <= MOST_KEYS:
            first = np.arange(len(self.tree[0].symbols))
            self._branch(first, np.zeros(len(first), np.int64), 0.0, [])
        return keys <= MOST_KEYS and self._branches < MOST_BRANCHES

    def _beats(self, value: float) -> bool:
        return bool(value > self.best_value + TIE * abs(self.ceiling))

    def _ascend(self, rng: np.random.Generator) -> None:
        """Start from a random node for each observation, and sweep until nothing is gained."""
        nodes: list[Ints] = [
            rng.integers(self.width, size=self.n_symbols)[own.symbols] for own in self.tree
        ]
        weights: list[Floats] = [rng.exponential(size=len(own)) ** 2 for own in nodes]
        last = -np.inf
        for _ in range(MOST_SWEEPS):
            plans, value = self._sweep(nodes, weights)
            if self._beats(value):
                self.best, self.best_value = plans, value
            if value <= last:
                return
            last, (nodes, weights) = value, self._follow(plans, rng)

    def _sweep(self, nodes: list[Ints], weights: list[Floats]) -> tuple[list[Plan], float]:
        """Going backward, give each node the best action and links for the histories in it."""
        n_actions, own_nodes = self.interface.n_actions, np.arange(self.width)
        actions, links = [], []
        worth: Floats = np.zeros(0)  # of each history, if it were in each node
        for h in reversed(range(len(self.tree))):
            endings, gains = self.tree[h].endings, np.zeros((self.width, n_actions))
            np.add.at(gains, nodes[h], weights[h][:, None] * endings)
            if h + 1 == len(self.tree):
                actions.append(gains.argmax(axis=1))
                worth = endings[:, actions[-1]]
                continue
            parents, taken, symbols, _ = self.tree[h + 1]
            keys = (nodes[h][parents] * n_actions + taken) * self.n_symbols + symbols
            sums = _sums(keys, weights[h][parents, None] * worth, gains.size * self.n_symbols)
            sums = sums.reshape(*gains.shape, self.n_symbols, self.width)
            actions.append((gains + sums.max(axis=3).sum(axis=2)).argmax(axis=1))
            links.append(sums[own_nodes, actions[-1]].argmax(axis=2))
            reached = np.take_along_axis(worth, links[-1].T[symbols], axis=1)
            reached *= taken[:, None] == actions[-1]
            worth = endings[:, actions[-1]] + _sums(parents, reached, len(endings))
        sums = _sums(self.tree[0].symbols, worth, self.n_symbols)
        links.append(sums.argmax(axis=1)[None])
        return list(map(Plan, links[::-1], actions[::-1])), float(sums.max(axis=1).sum())

    def _follow(
        self, plans: list[Plan], rng: np.random.Generator
    ) -> tuple[list[Ints], list[Floats]]:
        """Each history's node. Those that the policy avoids keep a tiny weight, in any node."""
        nodes = [plans[0].links[0, self.tree[0].symbols]]
        alive = [np.ones(len(nodes[0]), bool)]
        for (parents, taken, symbols, _), before, plan in zip(
            self.tree[1:], plans, plans[1:], strict=False
        ):
            origins = nodes[-1][parents]
            alive.append(alive[-1][parents] & (before.actions[origins] == taken))
            anywhere = rng.integers(self.width, size=len(parents))
            nodes.append(np.where(alive[-1], plan.links[origins, symbols], anywhere))
        return nodes, [np.where(own, 1, 1e-9) for own in alive]

    def _branch(self, alive: Ints, origins: Ints, value: float, plans: list[Plan]) -> None:
        """Try every way to go on from `plans`, which reach `alive` from the nodes `origins`."""
        h = len(plans)
        if h == len(self.tree):
            if self._beats(value):
                self.best, self.best_value = plans, value
            return
        level = self.tree[h]
        keys, key_of = np.unique(
            origins * self.n_symbols + level.symbols[alive], return_inverse=True
        )
        ceilings = _sums(key_of, self.ceilings[h][alive], len(keys))
        bound = value + ceilings.max(axis=1).sum()
        losses = (ceilings.max(axis=1, keepdims=True) - ceilings).tolist()
        for nodes, actions in self._assignments(losses, bound, (), ()):
            self._branches += 20 + len(level.symbols) // 50
            plan = Plan(np.zeros((self.width, self.n_symbols), int), np.zeros(self.width, int))
            plan.links.flat[keys], plan.actions[: len(actions)] = nodes, actions
            node_of = np.full(len(level.symbols), -1)
            node_of[alive] = np.array(nodes, int)[key_of]
            gained = level.endings[alive, plan.actions[node_of[alive]]].sum()
            parents, taken, _, _ = self.tree[min(h + 1, len(self.tree) - 1)]
            before = node_of[parents] if h + 1 < len(self.tree) else np.full(len(parents), -1)
            reached = np.flatnonzero((before >= 0) & (plan.actions[before] == taken))
            self._branch(reached, before[reached], value + gained, [*plans, plan])

    def _assignments(
        self,
        losses: list[list[float]],
        bound: float,
        nodes: tuple[int, ...],
        actions: tuple[int, ...],
    ) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """A node for each key and an action for each node, up to renaming, that may still win."""
        self._branches += 1
        if self._branches >= MOST_BRANCHES or not self._beats(bound):
            return
        if len(nodes) == len(losses):
            yield nodes, actions
            return
        own = losses[len(nodes)]
        if len(actions) < self.width:
            for action, loss in enumerate(own):
                yield from self._assignments(
                    losses, bound - loss, (*nodes, len(actions)), (*actions, action)
                )
        for node, action in enumerate(actions):
            yield from self._assignments(losses, bound - own[action], (*nodes, node), actions)

    def controller(self) -> Controller:
        """The best policy found, with only the nodes that it can reach."""
        used = [np.unique(self.best[0].links[0])]
        for plan in self.best[1:]:
            used.append(np.unique(plan.links[used[-1]]))
        offsets = np.cumsum([0, *map(len, used)])
        links = [
            offsets[h] + np.searchsorted(used[h], self.best[h].links[used[h - 1]])
            for h in range(1, len(used))
        ]
        return Controller.deterministic(
            self.interface,
            np.concatenate([plan.actions[own] for plan, own in zip(self.best, used, strict=True)]),
            np.vstack([*links, np.zeros((len(used[-1]), self.n_symbols), int)]),
            np.searchsorted(used[0], self.best[0].links[0]),
        )


def _sums(groups: Ints, table: Floats, count: int) -> Floats:
    """(count, columns): the sum of the rows of `table` in each group."""
    return np.column_stack([np.bincount(groups, column, count) for column in table.T]).astype(float)
