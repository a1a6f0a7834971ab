"""Small controllers, cut down from a good large one. This is a heuristic, judged by exact values.

Local improvement from a cold start sticks at poor optima. So nodes are removed a batch at a time,
with a polish after each. At the wanted size, the search adds a few nodes, removes others, and
keeps what is better.
"""

from __future__ import annotations

import numpy as np

from shortmem.planning.bounds.lower import LowerBound
from shortmem.planning.controllers.graphs import Valued
from shortmem.planning.controllers.polish import MOST_NODES, polished
from shortmem.planning.controllers.wiring import unblocked
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.surgery import Surgery

# Nodes × states. Past the first, a controller stays in blocks if it may; past the second, it must.
EASY_WHOLE = 300_000
LARGEST_WHOLE = 30_000_000
USUAL_SWEEPS = 30
GENTLE_PROGRESS = 0.85  # a large controller keeps its busy nodes while each batch leaves this share
PATIENCE = 12  # failed exchanges before a fresh descent
DESCENTS = 6  # failed descents before giving up on one node fewer; ten times as many for a set size


class Shrinker:
    def __init__(self, lower: LowerBound, error: float) -> None:
        self.lower, self.error, self.rng = lower, error, lower.rng

    def smallest(self, least_value: float, deadline: Deadline) -> Valued:
        """As few nodes as can be found that are worth at least `least_value`."""
        if self.lower.fixed.proven >= least_value or self.lower.best is self.lower.fixed:
            return self.lower.fixed
        # A start that has used up most of the slack would leave little for removing nodes.
        halfway = (least_value + self.lower.best.value) / 2
        ample = [own for own in self.lower.smaller if own.proven >= halfway]
        start = [self.lower.best, *ample][-1].refined(self.error, deadline)
        best = self._pared(start, least_value, deadline)
        if self._whole_entries(best) > EASY_WHOLE or deadline.passed:
            return best
        whole = self._whole(best, deadline)
        if whole.proven < least_value:
            return best
        start = best = self._pared(whole, least_value, deadline)
        while best.graph.nodes > 1 and not deadline.passed:
            tried = self._searched(start, best.graph.nodes - 1, least_value, DESCENTS, deadline)
            if tried is None or tried.proven < least_value:
                break
            start = best = self._pared(tried, least_value, deadline)
        return best

    def fitted(self, nodes: int, enough: float, deadline: Deadline) -> Valued:
        """The best controller that can be found with at most that many nodes."""
        known = [self.lower.best, *self.lower.smaller]
        fitting = [own for own in known if own.graph.nodes <= nodes]
        fallback = max([self.lower.fixed, *fitting], key=lambda own: own.proven)
        start = [known[0], *(own for own in known if own.graph.nodes >= 10 * nodes)][-1]
        cells = int(self.lower.space.sizes.sum())
        start = self._cut(
            start, max(3 * nodes, min(EASY_WHOLE // cells, 10 * nodes)), deadline.share(0.5)
        )
        if self._whole_entries(start) > LARGEST_WHOLE:
            start = self._cut(start, nodes, deadline)
            return (
                start if start.graph.nodes <= nodes and start.proven > fallback.proven else fallback
            )
        start = self._whole(start, deadline)
        start = self._cut(start, 3 * nodes, deadline.share(0.5))
        best = self._searched(start, nodes, enough, 10 * DESCENTS, deadline)
        best = fallback if best is None or best.proven <= fallback.proven else best
        if best.proven >= enough:  # The time left can go to nodes that add nothing.
            return self._pared(best, best.proven - self.error, deadline)
        return best

    def _whole_entries(self, valued: Valued) -> int:
        """With a horizon, whole vectors take a sweep for each step to settle."""
        sweeps = 1 + (valued.space.task.horizon or 0) // USUAL_SWEEPS
        return valued.graph.nodes * int(valued.space.sizes.sum()) * sweeps

    def _whole(self, valued: Valued, deadline: Deadline) -> Valued:
        space = valued.space
        if space.whole is space:
            return valued
        return Valued.of(space.whole, unblocked(space, valued.graph), None, self.error, deadline)

    def _surgery(self, valued: Valued, deadline: Deadline) -> Surgery:
        return Surgery(valued, self.lower.bound, self.error, deadline)

    def _polished(self, valued: Valued, rounds: int, deadline: Deadline) -> Valued:
        return polished(valued, self.lower.bound, self.error, rounds, deadline)

    def _pared(self, valued: Valued, least_value: float, deadline: Deadline) -> Valued:
        """Remove nodes for as long as the value stays at `least_value`."""
        batch, gently = valued.graph.nodes, True
        while not deadline.passed:
            surgery, count = self._surgery(valued, deadline), valued.graph.nodes
            gently &= count > MOST_NODES
            order, losses = surgery.ranked(gently=gently)
            affordable = np.searchsorted(np.cumsum(losses), 0.7 * (valued.value - least_value))
            batch = min(max(int(affordable), 1), 2 * batch, len(order))
            while batch and not deadline.passed:
                tried = surgery.without(order[:batch])
                small = tried.graph.nodes <= MOST_NODES
                if tried.proven < ((valued.value + least_value) / 2 if small else least_value):
                    tried = self._polished(tried, 2, deadline)
                if tried.proven >= least_value:
                    valued = tried
                    break
                batch //= 2
            if gently and valued.graph.nodes > GENTLE_PROGRESS * count:
                batch, gently = count, False
            elif batch == 0:
                break
        return valued

    def _cut(self, valued: Valued, nodes: int, deadline: Deadline, noise: float = 0.0) -> Valued:
        """Remove nodes until that many are left or none can go. Past the deadline, it hurries."""
        grace = deadline.extended(0.3)
        while valued.graph.nodes > nodes and not grace.passed:
            count, hurried = valued.graph.nodes, deadline.passed
            surgery = self._surgery(valued, grace)
            order, _ = surgery.ranked(self.rng.lognormal(0, noise, count))
            if len(order) == 0:
                break
            batch = count if hurried else count // (2 if count > 6 * nodes else 6) + 1
            valued = surgery.without(order[: min(batch, count - nodes)])
            valued = self._polished(valued, 1 if valued.graph.nodes > nodes else 8, deadline)
        return valued

    def _searched(
        self, start: Valued, nodes: int, enough: float, descents: int, deadline: Deadline
    ) -> Valued | None:
        """Descend from `start` to that size again and again, exchanging nodes at the bottom."""
        best, failed = None, 0
        while failed < descents and (
            best is None or (best.proven < enough and not deadline.passed)
        ):
            current = self._cut(start, nodes, deadline, 0.0 if best is None else 1.5)
            if current.graph.nodes > nodes:
                break
            idle = 0
            while idle < PATIENCE and current.proven < enough and not deadline.passed:
                extra = nodes - current.graph.nodes + int(self.rng.integers(1, 3 + nodes // 5))
                tried = self._surgery(current, deadline).with_more(
                    min(extra, 8 + nodes // 2), self.rng
                )
                tried = self._cut(self._polished(tried, 2, deadline), nodes, deadline, 0.5)
                idle += 1
                if tried.graph.nodes <= nodes and tried.proven > current.value:
                    current, idle = tried, 0
            failed += 1
            if best is None or current.proven > best.value:
                best, failed = current, 0
        return best
