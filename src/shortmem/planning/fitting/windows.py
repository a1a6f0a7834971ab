"""The search for a good window policy. It is a heuristic, judged by exact values.

A window forgets, so the best policy may be stochastic and may act to remember. Each round starts
from a soft policy, taught by the planner's value vectors or shaken at random, and climbs by natural
policy gradient with exact gradients. Between rounds the busiest contexts grow a step longer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, clock, kernel
from shortmem.planning.beliefs.motion import pull
from shortmem.planning.beliefs.space import Scratch, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.bounds.lower import LowerBound
from shortmem.planning.controllers.graphs import Graph, Valued, occupancy
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts

LESSONS = 5
CLIMBS = 25
PATIENCE = 60  # rounds with no gain and no new contexts
MOST_ENTRIES = 20_000_000  # of the value vectors


class Candidate(NamedTuple):
    chances: Floats  # (contexts, actions)
    valued: Valued


class WindowSearch:
    def __init__(self, contexts: Contexts, lower: LowerBound, error: float) -> None:
        self.contexts, self.lower, self.error = contexts, lower, error
        self._graph, self._owners = contexts.graph()
        chances = np.zeros((len(contexts), lower.space.task.n_actions))
        chances[:, lower.fixed_action] = 1
        self.best = Candidate(chances, lower.fixed)

    def run(self, enough: float, deadline: Deadline) -> Candidate:
        """Search until a policy is worth `enough`, nothing helps, or time is up."""
        contexts, rng, idle, turn = self.contexts, self.lower.rng, 0, 0
        taught: Floats = np.ones_like(self.best.chances) / self.best.chances.shape[1]
        while idle < PATIENCE and self.best.valued.proven < enough and not deadline.passed:
            began, before, climbing = clock(), self.best.valued.value, deadline.share(0.3)
            if turn % 2 == 0 and idle < 4:
                chances = taught = self._taught(contexts.extended(taught), climbing.share(0.4))
            else:
                noise = rng.dirichlet(np.full(taught.shape[1], 0.5), len(contexts))
                chances = contexts.extended(self.best.chances)
                chances += rng.choice([0.05, 0.3, 0.7, 1.0] if idle else [0.1]) * (noise - chances)
            self._round(self._climbed(self._valued(chances, None, climbing), climbing), deadline)
            idle, turn = (
                0 if self.best.valued.value > before + 10 * self.error else idle + 1,
                turn + 1,
            )
            affordable = (1 if idle else 2) * (clock() - began) < deadline.left
            if affordable and self._deepened(
                (contexts.extended(self.best.chances) + contexts.extended(taught)) / 2, deadline
            ):
                idle = 0
        return self.best._replace(chances=contexts.extended(self.best.chances))

    def _graph_with(self, chances: Floats) -> Graph:
        return self._graph._replace(chances=chances[self._owners])

    def _valued(self, chances: Floats, near: Valued | None, deadline: Deadline) -> Candidate:
        guess = None if near is None else near.vectors._replace(data=near.vectors.data.copy())
        valued = Valued.of(self.lower.space, self._graph_with(chances), guess, self.error, deadline)
        if valued.proven > self.best.valued.proven + self.error:
            self.best = Candidate(chances, valued)
        return Candidate(chances, valued)

    def _by_context(self, table: Floats) -> Floats:
        sums = np.zeros((len(self.contexts), *table.shape[1:]))
        np.add.at(sums, self._owners, table)
        return sums

    def _taught(self, chances: Floats, deadline: Deadline) -> Floats:
        """Lean each context toward what the planner would do at its occupancy."""
        space, n_actions = self.lower.space, chances.shape[1]
        for _ in range(LESSONS):
            visits, _ = occupancy(space, self._graph_with(chances), deadline)
            seen = np.flatnonzero(visits.sums() > 1e-12)
            votes = np.zeros((self._graph.nodes, n_actions))
            found = self.lower.lookahead.back_up(space, visits.take(seen), deadline)
            if deadline.passed:
                break
            votes[seen, found.actions] = visits.sums()[seen]
            votes = self._by_context(votes) + 1e-15 * chances
            chances = (
                0.5 * chances + 0.49 * votes / votes.sum(axis=1, keepdims=True) + 0.01 / n_actions
            )
        return chances

    def _climbed(self, current: Candidate, deadline: Deadline) -> Candidate:
        space, step = self.lower.space, 1.0
        for _ in range(CLIMBS):
            if deadline.passed:
                break
            chances, valued = current
            visits, _ = valued.occupancy(deadline)
            worths: Floats = np.empty(valued.graph.chances.shape)
            _choice_values(
                space.tables, valued.graph, valued.vectors, visits, worths, space.scratch
            )
            worths, masses = self._by_context(worths), self._by_context(visits.sums())
            regrets = worths.max(axis=1, keepdims=True) - worths
            promise = (chances * regrets).sum()
            if promise < 10 * self.error:
                break
            # In these units, the policy's mean regret is 1.
            regrets *= (masses.sum() / promise / np.maximum(masses, 1e-200))[:, None]
            while step > 0.01 and current.valued is valued and not deadline.passed:
                weights = chances * np.exp(-np.minimum(step * regrets, 10)) + 1e-6
                tried = self._valued(weights / weights.sum(axis=1, keepdims=True), valued, deadline)
                current, step = (
                    (tried, 1.5 * step)
                    if tried.valued.value > valued.value
                    else (current, step / 4)
                )
            if current.valued.value < valued.value + self.error:
                break
        return current

    def _round(self, soft: Candidate, deadline: Deadline) -> None:
        """Try the policy without its rare actions, then with only its likeliest. They win ties."""
        likeliest = np.eye(soft.chances.shape[1])[soft.chances.argmax(axis=1)]
        common = np.where(soft.chances > 0.02, soft.chances, 0) + 1e-9 * likeliest
        for chances in (common / common.sum(axis=1, keepdims=True), likeliest):
            tried = self._valued(chances, soft.valued, deadline)
            if tried.valued.proven > self.best.valued.proven - self.error:
                self.best = tried

    def _deepened(self, chances: Floats, deadline: Deadline) -> bool:
        space = self.lower.space
        if 2 * space.sizes[self._graph.blocks].sum() > MOST_ENTRIES:
            return False
        _, flows = occupancy(space, self._graph_with(chances), deadline)
        most = max(len(np.unique(self._owners)) // 2, 32)
        if not self.contexts.deepen(self._graph, self._owners, flows, most):
            return False
        self._graph, self._owners = self.contexts.graph()
        return True


@kernel
def _choice_values(
    tables: Tables, graph: Graph, vectors: Stack, visits: Stack, worths: Floats, scratch: Scratch
) -> None:
    """The value of each choice of each node, at the node's occupancy."""
    for node in range(len(graph.blocks)):
        belief = row_of(visits, node)
        for choice in range(worths.shape[1]):
            action, links = graph.actions[node, choice], graph.links[node, choice]
            pull(tables, graph.blocks[node], action, links, vectors, scratch)
            total = 0.0
            for cell in range(len(belief)):
                total += belief[cell] * scratch.vector[cell]
            worths[node, choice] = total
