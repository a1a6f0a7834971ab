"""The search for a good controller, whose exact value is the lower bound.

Backups along simulated runs grow a library of value vectors, each with its action and the belief
that it was made for, its witness. `harvest` wires them into a controller: a node's successor is
the best vector at its witness's successor. The controller is evaluated exactly and its true
vectors rejoin the library, which makes this policy iteration, as high discounts need.
"""

from __future__ import annotations

import os
import numpy as np

from shortmem.compiled import Bools, Floats, Ints, clock
from shortmem.planning.deadline import Deadline
from shortmem.planning.backups import Backups, Lookahead, back_up
from shortmem.planning.graphs import UNUSED, Graph, Valued, fixed_actions
from shortmem.planning.library import Library
from shortmem.planning.polish import polished
from shortmem.planning.space import Space, Stack
from shortmem.planning.walks import GREEDY, HOPEFUL, INFORMED, RANDOM, walk


def P(n, d):
    return float(os.environ.get(n, d))


SPARE_ENTRIES = 16_000_000  # of the vectors that are added between harvests
LINEAGE_ENTRIES = 2_000_000
BATCH_ENTRIES = 4_000_000
LONGEST_RUN = 400
SLICE = 0.004  # seconds between looks at the clock


class LowerBound:
    def __init__(
        self, space: Space, bound: Floats, rng: np.random.Generator, deadline: Deadline
    ) -> None:
        self.space, self.bound, self.rng = space, bound, rng
        task, graph = space.task, fixed_actions(space)
        fixed = Valued.of(space, graph, None, 1e-10 * space.scale, deadline)
        options = [
            Valued(space, graph._replace(starts=graph.starts + action), fixed.vectors, fixed.error)
            for action in range(task.n_actions)
        ]
        chosen = max(options, key=lambda option: option.value)
        self.fixed_action = options.index(chosen)
        self.best = self.fixed = Valued.trimmed(
            space, chosen.graph, fixed.vectors, np.inf, deadline
        )
        self.margin = 0.0
        self.backups = 0
        self._length = task.horizon or int(min(P("LEN", 3) * task.lookahead + 2, LONGEST_RUN))
        self._pace = 4  # backups in a slice
        self._permanent = graph.nodes
        witnesses = fixed.vectors._replace(data=np.ones(len(fixed.vectors.data)))
        self._stock(fixed.vectors, witnesses, graph, np.ones(graph.nodes, bool))

    def _stock(self, vectors: Stack, witnesses: Stack, graph: Graph, shelved: Bools) -> None:
        """Start a new library with these vectors."""
        library = Library.of(self.space, vectors, shelved, SPARE_ENTRIES)
        self.lookahead = Lookahead.of(self.space, library, self.bound)
        self._witnesses = [witnesses]
        self._actions = np.zeros(len(library.stack.blocks), np.int64)
        self._actions[: graph.nodes] = graph.actions[:, 0]
        self._links = [graph.links[:, 0]]
        self._useful = np.zeros(len(self._actions) + 1, bool)  # the last is for UNUSED links

    @property
    def crowded(self) -> bool:
        library = self.lookahead.library
        return len(library.vectors.data) > len(library.stack.data) - SPARE_ENTRIES // 10

    def explore(self, closed: float, deadline: Deadline) -> None:
        """Simulate a few runs, and back up along them."""
        space, steps = self.space, max(self._pace, self._length)
        entries = min(
            steps * int(space.sizes.max()), max(BATCH_ENTRIES, len(space.tables.cell_states))
        )
        beliefs = Stack(np.empty(steps, np.int64), np.zeros(steps + 1, np.int64), np.empty(entries))
        habits, draws = (
            self._habits(steps // min(self._length, 8)),
            self.rng.random((steps + self._length, 4)),
        )
        beliefs = Stack(
            np.empty(len(draws), np.int64),
            np.zeros(len(draws) + 1, np.int64),
            np.empty(2 * entries),
        )
        arguments = (self._actions, space.roots, habits, draws, closed, beliefs, space.scratch)
        size = walk(space.tables, self.lookahead, *arguments)
        self.improve(
            Stack(beliefs.blocks[:size], beliefs.offsets[: size + 1], beliefs.data), deadline
        )

    def _habits(self, runs: int) -> Ints:
        """Runs are greedy, but for a stretch of another habit and some random actions."""
        rng, steps = self.rng, np.arange(self._length)
        starts, lengths = (self._length ** rng.random((2, runs, 1))).astype(int)
        others = rng.choice([GREEDY, HOPEFUL, INFORMED, INFORMED], (runs, 1))
        habits = np.where((steps >= starts - 1) & (steps < starts + 2 * lengths), others, GREEDY)
        habits[rng.random(habits.shape) < P("EPS", 0.3) * rng.random((runs, 1)) ** 2] = RANDOM
        return habits

    def improve(self, beliefs: Stack, deadline: Deadline) -> None:
        """Back up at `beliefs`, the last first, for as long as there is time."""
        space, library, stop = self.space, self.lookahead.library, len(beliefs.blocks)
        found, known = Backups.blank(space, stop), library.size
        start = stop
        while start > 0 and not deadline.passed:
            began = clock()
            end, start = start, max(start - self._pace, 0)
            back_up(
                space.tables, self.lookahead, beliefs, start, end, self.margin, found, space.scratch
            )
            rate = (end - start) / (clock() - began + 1e-6)
            self._pace = int(
                np.clip(
                    rate * SLICE, 1, 2 * self._pace if end - start == self._pace else self._pace
                )
            )
        self.backups += stop - start
        holders = found.holders[start:]
        self._useful[holders] = self._useful[found.links[start:]] = True
        # A new vector's witness is the belief that first held it, and beliefs came last first.
        numbers, firsts = np.unique(holders[::-1], return_index=True)
        makers = stop - 1 - firsts[numbers >= known]
        self._actions[known : library.size] = found.actions[makers]
        self._witnesses.append(beliefs.take(makers))
        self._links.append(found.links[makers])

    def harvest(self, error: float, deadline: Deadline) -> None:
        """Wire the library into a controller, keep it if it is the best yet, and prune."""
        space, library = self.space, self.lookahead.library
        t0 = clock()
        vectors, witnesses = library.vectors, Stack.joined(self._witnesses)
        starts, promised = library.best_at(space.roots, space.scratch)
        actions = self._actions[: library.size]
        lineage = Graph.deterministic(vectors.blocks, actions, np.concatenate(self._links), starts)
        graph = self._wired(witnesses, starts, deadline)
        if graph is None:
            return
        raw = valued = Valued.trimmed(space, graph, vectors, error, deadline)
        valued = pol = polished(valued, self.bound, error, int(P("POL", 1)), deadline)
        self._offer(valued)
        t1 = clock()
        if deadline.passed:
            return

        keep = np.zeros(library.size, bool)
        keep[: self._permanent] = keep[starts] = True
        useful = np.flatnonzero(self._useful[: library.size])
        if not P("LRU", 1):
            useful = np.arange(library.size)
        keep[library.best_at(witnesses.take(useful), space.scratch)[0]] = True
        keep[graph.reachable()] = True
        lineage = self._shortened(lineage, vectors, keep, error)
        t2 = clock()
        tn = 0
        if valued.value < promised.sum() - error:
            faithful = Valued.trimmed(space, lineage, vectors, error, deadline)
            tn = (faithful.value, faithful.graph.nodes)
            if faithful.graph.nodes <= 3 * keep.sum() + 300:
                faithful = polished(faithful, self.bound, error, int(P("POL", 1)), deadline)
            valued = max(valued, faithful, key=lambda option: option.proven)
            self._offer(valued)
        t3 = clock()
        if not deadline.passed:
            self._restock(lineage, witnesses, keep, valued, deadline)
        if P("V", 0):
            print(
                f"   lib {library.size}->{self.lookahead.library.shelves[:, 2].sum()}/{self.lookahead.library.size} promised {promised.sum():.5f} raw {raw.value:.5f} ({raw.graph.nodes}) pol {pol.value:.5f} true {tn} fin {valued.value:.5f} ({valued.graph.nodes}) err {valued.error:.1e} wire {t1 - t0:.3f} short {t2 - t1:.3f} true {t3 - t2:.3f} prune {clock() - t3:.3f} backups {self.backups}"
            )

    def _offer(self, valued: Valued) -> None:
        if valued.proven > self.best.proven:
            self.best = valued

    def _shortened(self, lineage: Graph, vectors: Stack, keep: Bools, error: float) -> Graph:
        """Link past each vector that is not kept, if a kept one is as good in every state."""
        library = Library.of(self.space, vectors, keep)
        others = np.flatnonzero(~keep)
        covers, leads = library.covers(others)
        harmless = leads >= -error / self.space.task.lookahead
        if np.diff(vectors.offsets)[others[~harmless]].sum() > LINEAGE_ENTRIES:
            harmless |= leads >= np.median(leads[~harmless])
        targets = np.append(np.arange(lineage.nodes), UNUSED)
        targets[others[harmless]] = covers[harmless]
        return lineage._replace(links=targets[lineage.links])

    def _restock(
        self, lineage: Graph, witnesses: Stack, keep: Bools, valued: Valued, deadline: Deadline
    ) -> None:
        """Start anew with the controller's vectors, the kept ones that they leave a use for, and their lineage."""
        space, (visits, _) = self.space, valued.occupancy(deadline)
        vectors = Stack.joined([self.lookahead.library.vectors, valued.vectors])
        witnesses = Stack.joined([witnesses, visits.normalised()])
        graph = lineage.joined(valued.graph)
        keep = np.append(keep, visits.sums() > 1e-200)
        rivals = np.flatnonzero(keep)
        library = Library.of(space, vectors.take(rivals))
        winners = rivals[library.best_at(witnesses.take(rivals), space.scratch)[0]]
        shelved = np.union1d(np.arange(self._permanent), winners)
        kept = np.sort(graph._replace(starts=shelved).reachable())
        self._stock(
            vectors.take(kept), witnesses.take(kept), graph.take(kept), np.isin(kept, shelved)
        )

    def _wired(self, witnesses: Stack, starts: Ints, deadline: Deadline) -> Graph | None:
        """Link the vectors that can be reached from `starts`. None if time runs out."""
        count = len(witnesses.blocks)
        actions, links = self._actions[:count], np.full((count, self.space.width), -1)
        waiting = np.ones(count + 1, bool)
        waiting[-1], frontier = False, np.unique(starts)
        while len(frontier):
            if deadline.passed:
                return None
            waiting[frontier] = False
            links[frontier] = self.lookahead.back_up(
                self.space, witnesses.take(frontier), actions[frontier]
            ).links
            following = np.unique(links[frontier])
            frontier = following[waiting[following]]
        return Graph.deterministic(witnesses.blocks, actions, links, starts)
