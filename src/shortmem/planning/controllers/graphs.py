"""Controllers over a space, with their value vectors and occupancies.

A node belongs to one block. Its value vector α solves α = r + β·(the pull of its successors' α),
and its occupancy is the discounted time spent in it together with each state.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from shortmem.arrays import expand
from shortmem.compiled import Floats, Ints, kernel
from shortmem.planning.beliefs.motion import add_shown, branches_of, pull, push, successor
from shortmem.planning.beliefs.space import Scratch, Space, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.deadline import Deadline
from shortmem.planning.fixed_point import ROUNDING, repeats_for, settle

UNUSED = -1
HOPE = 0.1  # the share of its proven margin of error by which a value might really rise
STRAY_FLOW = 3e-3  # occupancies are settled once a sweep moves less than this in all


class Graph(NamedTuple):
    """Each node has the same number of choices: one, unless the controller is stochastic."""

    blocks: Ints  # (nodes,)
    actions: Ints  # (nodes, choices)
    chances: Floats  # (nodes, choices)
    links: Ints  # (nodes, choices, width): the next node by branch, then UNUSED
    starts: Ints  # by root

    @classmethod
    def deterministic(cls, blocks: Ints, actions: Ints, links: Ints, starts: Ints) -> Graph:
        count = len(blocks)
        columns = (actions.reshape(count, 1), np.ones((count, 1)), links.reshape(count, 1, -1))
        return cls(blocks, *columns, starts)

    @property
    def nodes(self) -> int:
        return len(self.blocks)

    def reachable(self) -> Ints:
        """The nodes that the links can reach, nearest the start first."""
        rows = self.links.reshape(self.nodes, -1)
        targets = np.append(np.where(rows == UNUSED, self.nodes, rows), self.starts)
        offsets = np.append(np.arange(self.nodes + 1) * rows.shape[1], len(targets))
        matrix = sparse.csr_array((np.ones(len(targets)), targets, offsets), (self.nodes + 1,) * 2)
        return breadth_first_order(matrix, self.nodes, return_predecessors=False)[1:].astype(
            np.int64
        )

    def joined(self, other: Graph) -> Graph:
        """Both graphs side by side, starting as this one does."""
        links = np.where(other.links == UNUSED, UNUSED, other.links + self.nodes)
        return Graph(
            np.append(self.blocks, other.blocks),
            np.vstack([self.actions, other.actions]),
            np.vstack([self.chances, other.chances]),
            np.vstack([self.links, links]),
            self.starts,
        )

    def take(self, nodes: Ints) -> Graph:
        """Only those nodes, renumbered. They must link to no others."""
        numbers = np.full(self.nodes + 1, UNUSED)
        numbers[nodes] = np.arange(len(nodes))
        links, starts = numbers[self.links[nodes]], numbers[self.starts]
        return Graph(self.blocks[nodes], self.actions[nodes], self.chances[nodes], links, starts)


@dataclass(frozen=True, eq=False)
class Valued:
    """A graph with its value vectors, within `error` of the truth and at most `excess` above it."""

    space: Space
    graph: Graph
    vectors: Stack
    error: float
    excess: float

    @classmethod
    def of(
        cls,
        space: Space,
        graph: Graph,
        guess: Stack | None,
        error: float,
        deadline: Deadline,
        rival: float = -np.inf,
    ) -> Valued:
        """Solve for the vectors, to within `error` if there is time. `guess` is overwritten.

        The work is given up once the value looks sure to fall short of `rival`.
        """
        vectors = space.zeros(graph.blocks) if guess is None else guess
        repeats, lookahead = repeats_for(sweep_entries(space, graph)), space.task.lookahead
        total = np.zeros(space.sizes.max())
        firsts = expand(vectors.offsets, graph.starts)[1]

        def sweep(data: Floats) -> tuple[float, float]:
            stack = Stack(vectors.blocks, vectors.offsets, data)
            return sweep_values(space.tables, graph, stack, stack, space.scratch, total, repeats)

        def hopeless(rise: float) -> bool:
            return float(space.roots.data @ vectors.data[firsts]) + HOPE * rise * lookahead < rival

        rise, fall = settle(sweep, vectors.data, error / lookahead, deadline, hopeless)
        rounding = ROUNDING * float(np.abs(vectors.data).max())
        return cls(
            space,
            graph,
            vectors,
            (max(rise, fall) + rounding) * lookahead,
            (fall + rounding) * lookahead,
        )

    @classmethod
    def trimmed(
        cls,
        space: Space,
        graph: Graph,
        guess: Stack,
        error: float,
        deadline: Deadline,
        rival: float = -np.inf,
    ) -> Valued:
        """As `of`, for the nodes that can be reached. `guess` is left alone."""
        nodes = graph.reachable()
        return cls.of(space, graph.take(nodes), guess.take(nodes), error, deadline, rival)

    @cached_property
    def value(self) -> float:
        return float(self.space.roots.data @ self.vectors.take(self.graph.starts).data)

    @property
    def proven(self) -> float:
        """A value that the controller is certain to reach."""
        return self.value - self.excess

    @property
    def proven_vectors(self) -> Stack:
        return self.vectors._replace(data=self.vectors.data - self.excess)

    def refined(self, error: float, deadline: Deadline) -> Valued:
        if self.error <= error:
            return self
        guess = self.vectors._replace(data=self.vectors.data.copy())
        return min(
            self,
            Valued.of(self.space, self.graph, guess, error, deadline),
            key=lambda own: own.error,
        )

    def occupancy(self, deadline: Deadline) -> tuple[Stack, Floats]:
        return occupancy(self.space, self.graph, deadline)


def occupancy(space: Space, graph: Graph, deadline: Deadline) -> tuple[Stack, Floats]:
    """Each node's occupancy, and the flow along each link. Both only guide the search."""
    visits, flows = space.zeros(graph.blocks), np.zeros(graph.links.shape)
    repeats, returning = repeats_for(sweep_entries(space, graph)), np.zeros(len(visits.data))

    def sweep(data: Floats, flows: Floats = flows[:0]) -> tuple[float, float]:
        before, waiting = data.copy(), visits._replace(data=data)
        sweep_occupancy(
            space.tables, graph, space.roots, waiting, visits, flows, space.scratch, repeats
        )
        return float(np.abs(data - before).sum()), 0.0

    settle(sweep, returning, STRAY_FLOW, deadline)
    sweep(np.maximum(returning, 0, out=returning), flows)
    return visits, flows


def sweep_entries(space: Space, graph: Graph) -> float:
    """Roughly how many numbers a sweep of the graph handles."""
    tables = space.tables
    entries = len(tables.move_cells) + len(tables.entry_cells) / 2
    return np.count_nonzero(graph.chances) * (20 + entries / (len(tables.branch_offsets) - 1))


def fixed_actions(space: Space) -> Graph:
    """A node for each block and action, which repeats that action. It starts with action 0."""
    tables, n_actions = space.tables, space.task.n_actions
    blocks, actions = np.divmod(np.arange(len(space.sizes) * n_actions), n_actions)
    branches = branch_table(space, blocks, actions)
    targets = np.append(tables.branch_blocks, 0)[branches] * n_actions + actions[:, None]
    links = np.where(branches == UNUSED, UNUSED, targets)
    return Graph.deterministic(blocks, actions, links, space.roots.blocks * n_actions)


def branch_table(space: Space, blocks: Ints, actions: Ints) -> Ints:
    """The branches of those pairs along a last axis, laid out as links are."""
    offsets, pairs = (
        space.tables.branch_offsets,
        (blocks * space.task.n_actions + actions)[..., None],
    )
    branches = offsets[pairs] + np.arange(space.width)
    return np.where(branches < offsets[pairs + 1], branches, UNUSED)


@kernel
def sweep_values(
    tables: Tables,
    graph: Graph,
    source: Stack,
    target: Stack,
    scratch: Scratch,
    total: Floats,
    repeats: int,
) -> tuple[float, float]:
    """Back up each node from `source` into `target`, which may be the same stack."""
    rise = fall = 0.0
    for _ in range(repeats):
        rise = fall = 0.0
        for node in range(len(graph.blocks) - 1, -1, -1):
            vector, block = row_of(target, node), graph.blocks[node]
            for choice in range(graph.actions.shape[1]):
                chance = graph.chances[node, choice]
                if chance > 0:
                    action, links = graph.actions[node, choice], graph.links[node, choice]
                    pull(tables, block, action, links, source, scratch)
                    for cell in range(len(vector)):
                        total[cell] += chance * scratch.vector[cell]
            for cell in range(len(vector)):
                change = total[cell] - vector[cell]
                rise, fall = max(rise, change), max(fall, -change)
                vector[cell], total[cell] = total[cell], 0.0
    return rise, fall


@kernel
def sweep_occupancy(
    tables: Tables,
    graph: Graph,
    roots: Stack,
    waiting: Stack,
    visits: Stack,
    flows: Floats,
    scratch: Scratch,
    repeats: int,
) -> None:
    """Each node in turn passes on what is `waiting` for it."""
    for _ in range(repeats):
        for root in range(len(graph.starts)):
            belief, inflow = row_of(roots, root), row_of(waiting, graph.starts[root])
            for cell in range(len(belief)):
                inflow[cell] += belief[cell]
        for node in range(len(graph.blocks)):
            belief, inflow, block = row_of(visits, node), row_of(waiting, node), graph.blocks[node]
            for cell in range(len(belief)):
                belief[cell], inflow[cell] = inflow[cell], 0.0
            for choice in range(graph.actions.shape[1]):
                action, share = graph.actions[node, choice], graph.chances[node, choice]
                if share == 0:
                    continue
                onward = scratch.vector[: len(belief)]
                for cell in range(len(belief)):
                    onward[cell] = share * tables.discount * belief[cell]
                push(tables, block, action, onward, scratch.arrived)
                first, count = branches_of(tables, block, action)
                for rank in range(count):
                    inflow, branch = row_of(waiting, graph.links[node, choice, rank]), first + rank
                    arrived = scratch.arrived[tables.cell_offsets[tables.branch_blocks[branch]] :]
                    add_shown(tables, branch, len(inflow), arrived, inflow)
                    if len(flows):
                        flows[node, choice, rank] = successor(tables, branch, scratch)[1]
