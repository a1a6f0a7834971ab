"""A cheap climb over many contexts, which values nothing exactly until it ends.

Each step sweeps the value vectors and the occupancies once, and moves the policy a little along
the natural gradient that they suggest. The three settle together. So a step costs three sweeps,
where one with exact gradients costs dozens, and far more contexts fit in the time.
"""

from __future__ import annotations

import numpy as np

from shortmem.compiled import Floats, clock
from shortmem.planning.beliefs.stacks import Stack
from shortmem.planning.bounds.lower import LowerBound
from shortmem.planning.controllers.graphs import sweep_occupancy, sweep_values
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.windows import Candidate, ContextSearch, without_rare

RATE, LARGEST_MOVE = 4.0, 3.0  # of a chance's logarithm: for each unit of regret, and in all
FLOOR, LAST_FLOOR = 0.03, 0.004  # spread over the actions, so that a dropped action can return
STEPS_A_DEPTH = 2
LEANING = 0.7
PAYBACK = 6  # the steps that new contexts need to be of use
VALUING = 8  # a valuation is expected to take as long as this many steps, until one has been timed
LAST_STEPS = 300  # with every context


class Drift(ContextSearch):
    """It starts from the uniform policy, and each `run` goes on from where the last one ended."""

    def __init__(self, contexts: Contexts, lower: LowerBound, error: float, taught: bool) -> None:
        super().__init__(contexts, lower, error)
        self._taught = taught  # whether it leans toward the planner's advice while contexts grow
        self.complete = False  # whether it has every context that it meets
        self._chances: Floats = np.ones_like(self.best.chances) / self.best.chances.shape[1]
        self._vectors, self._waiting = (lower.space.zeros(self._graph.blocks) for _ in range(2))
        self._vectors.data[:] = lower.fixed.value
        self._seconds, self._valuing = 0.0, float(VALUING)  # a step's, and a valuation's steps

    def run(self, deadline: Deadline, valuing: Deadline) -> Candidate:
        """The policy is valued by `deadline` if all goes well, and by `valuing` at the latest."""
        steps = last_steps = 0
        while deadline.left > self._valuing * self._seconds and last_steps < LAST_STEPS:
            began, steps, last_steps = clock(), steps + 1, last_steps + self.complete
            affordable = deadline.left > 1.5 * (self._valuing + PAYBACK) * self._seconds
            growing = affordable and not self.complete and self._has_room
            deepening = growing and steps % STEPS_A_DEPTH == 0
            flows = np.zeros(self._graph.links.shape if deepening else (0, 0, 0))
            visits = self._step(FLOOR if growing else LAST_FLOOR, flows)
            self._seconds = clock() - began
            if deepening and self._taught:
                advice = self._advice(self._chances, visits, deadline)
                self._chances += LEANING * (advice - self._chances)
            if deepening:
                self._grow(flows)
        if steps:
            began = clock()
            self._valued(without_rare(self._chances), self._vectors, valuing)
            self._valuing = (clock() - began) / max(self._seconds, 1e-6)
        return self.best._replace(chances=self.contexts.extended(self.best.chances))

    def _step(self, floor: float, flows: Floats) -> Stack:
        """Returns the occupancies, and fills in `flows` unless it is empty."""
        space, graph, vectors = self.lower.space, self._graph_with(self._chances), self._vectors
        tables, scratch, visits = space.tables, space.scratch, space.zeros(graph.blocks)
        sweep_values(tables, graph, vectors, vectors, scratch, np.zeros(space.sizes.max()), 1)
        sweep_occupancy(tables, graph, space.roots, self._waiting, visits, flows, scratch, 1)
        regrets, masses = self._regrets(graph, vectors, visits)
        # In these units, a random action's mean regret is 1.
        regrets /= np.maximum(masses, 1e-200)[:, None]
        regrets /= max(np.average(regrets.mean(axis=1), weights=masses), 1e-100)
        weights = self._chances * np.exp(-np.minimum(RATE * regrets, LARGEST_MOVE))
        weights += floor / weights.shape[1]
        self._chances = weights / weights.sum(axis=1, keepdims=True)
        return visits

    def _grow(self, flows: Floats) -> None:
        """A new node starts with the vector of the node that it splits from."""
        known, blocks = len(self.contexts), len(self.lower.space.sizes)
        keys = self._owners * blocks + self._graph.blocks
        self.complete = not self._deepened(flows)
        suffixes = self.contexts.suffixes_among(known)[self._owners]
        order = np.argsort(keys)
        sources = order[np.searchsorted(keys, suffixes * blocks + self._graph.blocks, sorter=order)]
        self._chances = self.contexts.extended(self._chances)
        self._seconds *= len(sources) / len(keys)
        self._vectors, self._waiting = self._vectors.take(sources), self._waiting.take(sources)
        self._waiting.data[np.repeat(self._owners >= known, np.diff(self._waiting.offsets))] = 0
