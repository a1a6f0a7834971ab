"""The search for a good controller, whose exact value is the lower bound.

Backups along simulated runs grow a library of value vectors. Each has an action, the belief that
it was made for (its witness), and links to the vectors that it was made from (its lineage).

A harvest makes two controllers of them. The lineage is worth at least what the vectors promise.
Linking each vector to the best one at its witness's successor is often better and smaller, but can
close loops that go nowhere. The better one's exact vectors rejoin the library. That makes this
policy iteration, which high discounts need.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shortmem.compiled import Bools, Floats, clock
from shortmem.planning.beliefs.space import Space
from shortmem.planning.beliefs.stacks import Stack, reserved
from shortmem.planning.bounds.walks import simulate
from shortmem.planning.controllers.backups import Backups, Lookahead, back_up
from shortmem.planning.controllers.graphs import UNUSED, Graph, Valued, fixed_actions
from shortmem.planning.controllers.library import Library
from shortmem.planning.controllers.polish import polished
from shortmem.planning.deadline import Deadline, Pace

SMALLER = 0.8
CLOSE = 0.01  # a share of the lead over a fixed action
SHORTFALL = 0.1  # a rewiring that misses the promise by this share of its lead is given up
SPARE_ENTRIES = 12_000_000  # of the vectors that are added between harvests
SPARE_VECTORS = 100_000
POLISHED_NODES = 100  # a lineage much larger than the library is not worth polishing
LINEAGE_ENTRIES = 2_000_000  # of the vectors that are kept only because others link to them


class LowerBound:
    """`best` is the best controller so far, and `fixed` the best that repeats one action."""

    def __init__(
        self, space: Space, bound: Floats, rng: np.random.Generator, deadline: Deadline
    ) -> None:
        self.space, self.bound, self.rng = space, bound, rng
        graph = fixed_actions(space)
        each = Valued.of(space, graph, None, space.precision, deadline)
        graphs = [
            graph._replace(starts=graph.starts + action) for action in range(space.task.n_actions)
        ]
        values = [replace(each, graph=own).value for own in graphs]
        self.fixed_action = int(np.argmax(values))
        self.best = self.fixed = Valued.trimmed(
            space, graphs[self.fixed_action], each.vectors, np.inf, deadline
        )
        self.smaller: list[Valued] = []  # each is worse than the last, and markedly smaller
        self._seconds_a_node = 0.0  # to value a controller
        self.margin = 0.0  # a backup that gains no more than this is dropped
        self.pace = Pace(1e6 * len(space.sizes) / (space.entries + 200 * graph.nodes))
        self._permanent = np.arange(graph.nodes)
        witnesses = each.vectors._replace(data=np.ones(len(each.vectors.data)))
        self._stock(each.proven_vectors, witnesses, graph, np.ones(graph.nodes, bool))

    def _stock(self, vectors: Stack, witnesses: Stack, lineage: Graph, shelved: Bools) -> None:
        spare = min(SPARE_ENTRIES, SPARE_VECTORS * int(self.space.sizes.max()))
        self.library = Library.of(self.space, vectors, shelved, spare)
        self.lookahead = Lookahead.of(self.space, self.library, self.bound)
        self._full = len(vectors.data) + 0.9 * spare
        self._witnesses, self._links = [witnesses], [lineage.links[:, 0]]
        self._actions = reserved(len(self.library.scores), np.int64)
        self._actions[: lineage.nodes] = lineage.actions[:, 0]
        self._useful = np.zeros(len(self._actions) + 1, bool)  # the last is for UNUSED

    @property
    def crowded(self) -> bool:
        return len(self.library.vectors.data) > self._full

    @property
    def promised(self) -> float:
        """What the vectors say that the next harvest will be worth, at least."""
        return float(self.library.best_at(self.space.roots, self.space.scratch)[1].sum())

    def explore(self, closed: float, deadline: Deadline) -> None:
        """Back up along a few runs, which end where the bounds are within `closed`."""
        runs = simulate(
            self.space, self.lookahead, self._actions, self.pace.batch, closed, self.rng
        )
        self.improve(runs, deadline)

    def improve(self, beliefs: Stack, deadline: Deadline) -> None:
        """Back up at `beliefs`, the last first, for as long as there is time."""
        space, library, count = self.space, self.library, len(beliefs.blocks)
        found, known, start = Backups.blank(space, count), library.size, count
        while start > 0 and not deadline.passed:
            began, stop, start = clock(), start, max(start - self.pace.batch, 0)
            back_up(
                space.tables,
                self.lookahead,
                beliefs,
                start,
                stop,
                self.margin,
                found,
                space.scratch,
            )
            self.pace.record(stop - start, began)
        holders = found.holders[start:]
        self._useful[holders] = self._useful[found.links[start:]] = True
        # A new vector's witness is the belief that held it first.
        numbers, firsts = np.unique(holders[::-1], return_index=True)
        makers = count - 1 - firsts[numbers >= known]
        self._actions[known : library.size] = found.actions[makers]
        self._witnesses.append(beliefs.take(makers))
        self._links.append(found.links[makers])

    def harvest(self, error: float, deadline: Deadline) -> None:
        """Make controllers of the library, keep the best yet, and drop what has lost its use."""
        space, library = self.space, self.library
        vectors, witnesses = library.vectors, Stack.joined(self._witnesses)
        starts, values = library.best_at(space.roots, space.scratch)
        promised, links = values.sum(), np.concatenate(self._links)
        lineage = Graph.deterministic(vectors.blocks, self._actions[: library.size], links, starts)
        if promised > self.best.value + error:
            self._offer(Valued.trimmed(space, lineage, vectors, np.inf, deadline))
        rewired = self._rewired(lineage, witnesses, deadline)
        if deadline.passed:
            return
        began, least = clock(), promised - SHORTFALL * (promised - self.fixed.value)
        valued = Valued.trimmed(space, rewired, vectors, error, deadline, least)
        self._offer(valued)
        if valued.error <= 2 * error:
            self._seconds_a_node = (clock() - began) / valued.graph.nodes
            valued = polished(valued, self.bound, error, 1, deadline)
            self._offer(valued)

        useful = witnesses.take(np.flatnonzero(self._useful[: library.size]))
        keep = np.zeros(library.size, bool)
        keep[self._permanent] = keep[rewired.reachable()] = True
        keep[library.best_at(useful, space.scratch, deadline=deadline)[0]] = True
        lineage = self._shortened(lineage, keep, error, deadline)
        if valued.value < promised - error and not deadline.passed:
            valued = Valued.trimmed(space, lineage, vectors, error, deadline)
            self._offer(valued)
            if valued.graph.nodes <= 2 * keep.sum() + POLISHED_NODES:
                valued = polished(valued, self.bound, error, 1, deadline)
                self._offer(valued)
        if not deadline.passed:
            self._restock(lineage, witnesses, keep, valued, deadline)

    def valuing_seconds(self, valued: Valued) -> float:
        """About how long a controller of that size has lately taken to value."""
        return valued.graph.nodes * self._seconds_a_node

    def settle_for(self, seconds: float) -> None:
        """Give up a best controller that would take longer to value, if a smaller one is close."""
        least = self.best.value - CLOSE * (self.best.value - self.fixed.value)
        while self.smaller and self.smaller[0].value > least:
            if self.valuing_seconds(self.best) <= seconds:
                break
            self.best = self.smaller.pop(0)

    def adopt(self, valued: Valued, deadline: Deadline) -> None:
        """Take in a controller that was found elsewhere, before any backups."""
        self._offer(valued)
        keep = np.ones(self.library.size, bool)
        self._restock(fixed_actions(self.space), self._witnesses[0], keep, valued, deadline)

    def _offer(self, valued: Valued) -> None:
        if valued.proven > self.best.proven:
            valued, self.best = self.best, valued
        ranked = sorted([valued, *self.smaller], key=lambda own: -own.proven)
        self.smaller = []
        for own in ranked:
            if own.graph.nodes < SMALLER * [self.best, *self.smaller][-1].graph.nodes:
                self.smaller.append(own)

    def _rewired(self, lineage: Graph, witnesses: Stack, deadline: Deadline) -> Graph:
        """Link each vector that the start can reach to the best at its witness's successors."""
        actions, links = lineage.actions[:, 0], lineage.links[:, 0].copy()
        waiting, frontier = np.arange(lineage.nodes + 1) < lineage.nodes, np.unique(lineage.starts)
        while len(frontier) and not deadline.passed:
            waiting[frontier] = False
            found = self.lookahead.back_up(
                self.space, witnesses.take(frontier), deadline, actions[frontier]
            )
            if deadline.passed:
                break
            links[frontier] = found.links
            following = np.unique(found.links)
            frontier = following[waiting[following]]
        return Graph.deterministic(lineage.blocks, actions, links, lineage.starts)

    def _shortened(self, lineage: Graph, keep: Bools, error: float, deadline: Deadline) -> Graph:
        """Link past each vector that is not kept, if a kept one is as good in every state."""
        vectors, others = self.library.vectors, np.flatnonzero(~keep)
        covers, leads = Library.of(self.space, vectors, keep).covers(others, deadline)
        passed = leads >= -error / self.space.task.lookahead
        if np.diff(vectors.offsets)[others[~passed]].sum() > LINEAGE_ENTRIES:
            passed |= leads > np.median(leads[~passed])
        targets = np.append(np.arange(lineage.nodes), UNUSED)
        targets[others[passed]] = covers[passed]
        return lineage._replace(links=targets[lineage.links])

    def _restock(
        self, lineage: Graph, witnesses: Stack, keep: Bools, valued: Valued, deadline: Deadline
    ) -> None:
        """Start anew with the vectors that are best at some witness, the controller's included."""
        space, (visits, _) = self.space, valued.occupancy(deadline)
        vectors = Stack.joined([self.library.vectors, valued.proven_vectors])
        witnesses = Stack.joined([witnesses, visits.normalised()])
        rivals = np.flatnonzero(np.append(keep, visits.sums() > 1e-200))
        library = Library.of(space, vectors.take(rivals))
        winners = rivals[
            library.best_at(witnesses.take(rivals), space.scratch, deadline=deadline)[0]
        ]
        if deadline.passed:
            return
        shelved, graph = np.union1d(self._permanent, winners), lineage.joined(valued.graph)
        kept = np.sort(graph._replace(starts=shelved).reachable())
        self._stock(
            vectors.take(kept), witnesses.take(kept), graph.take(kept), np.isin(kept, shelved)
        )
