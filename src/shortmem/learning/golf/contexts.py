"""Sparse counts of what followed each window of symbols.

Contexts form a tree for each level: the root, then the newest symbol (depth 0), then each older
symbol with its action. A cell is a context and an action, and an edge is a cell and the context
that came next. Only those that were seen take memory.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.arrays import with_room
from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.features.indicators import Indicators
from shortmem.features.trie import CLOCK, Level
from shortmem.numbering import Numbering
from shortmem.steps import STEP, Steps

END = -1  # the context after an episode's last step
MAX_CELLS = 8_000_000  # past this, new windows count toward their longest known suffix


class Counts(NamedTuple):
    """The tables as kernels take them. Nodes and edges are listed by level, parents first."""

    parents: Ints
    depths: Ints  # -1 at a root
    marks: Ints  # a number for the level and symbol that the node adds, or -1
    allowed: Bools  # (nodes, actions)
    visits: Floats  # (nodes, actions), at the node where each window ends
    nodes: Ints
    node_offsets: Ints
    links: Ints  # (edges, 3): context, action, next context
    sums: Floats  # (edges, 3): of 1, the reward and its square
    edges: Ints
    edge_offsets: Ints


class Contexts:
    def __init__(self, n_symbols: int, n_actions: int, window: int, horizon: int) -> None:
        path = [Level(CLOCK), *(Level(0, lag, lag) for lag in range(window + 1))]
        self.tree = Indicators((path,), (n_symbols,), n_actions, horizon, np.zeros(0))
        self.horizon = horizon
        self._marks, self._edges = Numbering(2), Numbering(3)
        self._facts = np.full((horizon + 1, 3), -1)  # each node's level, depth and mark
        self._facts[:, 0] = np.arange(horizon + 1)
        self._visits = np.zeros((horizon + 1, n_actions))
        self._allowed = np.zeros((horizon + 1, n_actions), bool)
        self._sums = np.zeros((0, 3))

    @property
    def size(self) -> int:
        """The number of entries that a plan goes through."""
        return len(self._edges) + self.tree.size * self.tree.n_actions

    @property
    def n_marks(self) -> int:
        return len(self._marks)

    def add(self, decoded: Steps, rows: Ints) -> Floats:
        """Count the steps at `rows`, and return how often each one's cell has then been taken."""
        going = decoded.kinds[rows] == STEP
        nodes = np.full(len(decoded) + 1, END)
        wanted = np.zeros(len(decoded), bool)
        wanted[rows] = wanted[rows[going] + 1] = True
        reached = np.flatnonzero(wanted)
        nodes[reached] = self._find(decoded, reached)
        contexts, actions = nodes[rows], decoded.actions[rows]
        following = np.where(going, nodes[rows + 1], END)
        edges = self._edges.number(np.column_stack([contexts, actions, following]))
        self._sums = with_room(self._sums, len(self._edges))
        _tally(contexts, actions, edges, decoded.rewards[rows], self._visits, self._sums)
        if decoded.allowed is None:
            self._allowed[nodes[reached]] = True
        else:
            np.logical_or.at(self._allowed, nodes[reached], decoded.allowed[reached])
        return self._visits[contexts, actions]

    def _find(self, decoded: Steps, rows: Ints) -> Ints:
        known = self.tree.size
        indices = self.tree.encode(decoded, rows, known * self.tree.n_actions < MAX_CELLS).indices
        assert indices is not None
        leaves, size = indices[:, 0], self.tree.size
        if size == known:
            return leaves
        self._facts, self._visits, self._allowed = (
            with_room(table, size) for table in (self._facts, self._visits, self._allowed)
        )
        parents, facts = self.tree.parents(), self._facts
        for _ in range(self.tree.window + 1):
            facts[known:size] = facts[parents[known:]] + (0, 1, 0)
        nodes = leaves
        while (new := nodes >= known).any():
            nodes, rows = nodes[new], rows[new]
            levels, depths = facts[nodes, 0], facts[nodes, 1]
            symbols = decoded.symbols[rows - np.minimum(depths, levels), 0]
            marks = self._marks.number(np.column_stack([np.maximum(levels - depths, 0), symbols]))
            facts[nodes, 2], nodes = marks, parents[nodes]
        return leaves

    def forget(self, levels: Ints) -> None:
        """Clear the counts of the steps at those levels."""
        nodes = np.isin(self._facts[: self.tree.size, 0], levels)
        self._visits[: len(nodes)][nodes] = 0
        self._sums[: len(self._edges)][nodes[self._edges.rows[:, 0]]] = 0

    def counts(self) -> Counts:
        size, links = self.tree.size, self._edges.rows
        levels, depths, marks = np.ascontiguousarray(self._facts[:size].T)
        return Counts(
            self.tree.parents(), depths, marks, self._allowed[:size], self._visits[:size],
            *self._by_level(levels), links, self._sums, *self._by_level(levels[links[:, 0]]),
        )  # fmt: skip

    def _by_level(self, levels: Ints) -> tuple[Ints, Ints]:
        offsets = np.cumsum(np.bincount(levels + 1, minlength=self.horizon + 2))
        return np.argsort(levels.astype(np.uint16), kind="stable"), offsets


@kernel
def _tally(
    contexts: Ints, actions: Ints, edges: Ints, rewards: Floats, visits: Floats, sums: Floats
) -> None:
    for step, edge in enumerate(edges):
        visits[contexts[step], actions[step]] += 1
        sums[edge, 0] += 1
        sums[edge, 1] += rewards[step]
        sums[edge, 2] += rewards[step] ** 2
