"""The exact search for a good window policy. It is a heuristic, judged by exact values.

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
SETTLED = 3  # such rounds, after which a search with every context has little left to find
MOST_ENTRIES = 20_000_000  # of the value vectors


class Candidate(NamedTuple):
    chances: Floats  # (contexts, actions)
    valued: Valued


class ContextSearch:
    """A graph over contexts that grow, and the best policy that has been valued on it."""

    def __init__(self, contexts: Contexts, lower: LowerBound, error: float) -> None:
        self.contexts, self.lower, self.error = contexts, lower, error
        self._graph, self._owners = contexts.graph()
        chances = np.zeros((len(contexts), lower.space.task.n_actions))
        chances[:, lower.fixed_action] = 1
        self.best = Candidate(chances, lower.fixed)

    def _graph_with(self, chances: Floats) -> Graph:
        return self._graph._replace(chances=chances[self._owners])

    def _valued(self, chances: Floats, near: Stack | None, deadline: Deadline) -> Candidate:
        guess = None if near is None else near._replace(data=near.data.copy())
        valued = Valued.of(self.lower.space, self._graph_with(chances), guess, self.error, deadline)
        if valued.proven > self.best.valued.proven + self.error:
            self.best = Candidate(chances, valued)
        return Candidate(chances, valued)

    def _by_context(self, table: Floats) -> Floats:
        sums = np.zeros((len(self.contexts), *table.shape[1:]))
        np.add.at(sums, self._owners, table)
        return sums

    def _regrets(self, graph: Graph, vectors: Stack, visits: Stack) -> tuple[Floats, Floats]:
        """What each action loses at each context's occupancy, and that occupancy's mass."""
        space, worths = self.lower.space, np.empty(graph.chances.shape)
        _choice_values(space.tables, graph, vectors, visits, worths, space.scratch)
        totals = self._by_context(worths)
        return totals.max(axis=1, keepdims=True) - totals, self._by_context(visits.sums())

    def _advice(self, chances: Floats, visits: Stack, deadline: Deadline) -> Floats:
        """What the planner would do at each context's occupancy. With no time, it is `chances`."""
        seen = np.flatnonzero(visits.sums() > 1e-12)
        found = self.lower.lookahead.back_up(self.lower.space, visits.take(seen), deadline)
        if deadline.passed:
            return chances
        votes = np.zeros(self._graph.chances.shape)
        votes[seen, found.actions] = visits.sums()[seen]
        votes = self._by_context(votes) + 1e-15 * chances
        return votes / votes.sum(axis=1, keepdims=True)

    @property
    def _has_room(self) -> bool:
        return bool(2 * self.lower.space.sizes[self._graph.blocks].sum() <= MOST_ENTRIES)

    def _deepened(self, flows: Floats) -> bool:
        most = max(len(np.unique(self._owners)) // 2, 32)
        if not self.contexts.deepen(self._graph, self._owners, flows, most):
            return False
        self._graph, self._owners = self.contexts.graph()
        return True


class WindowSearch(ContextSearch):
    settled = False  # whether the last run had all its contexts, and had stopped gaining

    def run(self, enough: float, deadline: Deadline) -> Candidate:
        """Search until a policy is worth `enough`, nothing helps, or time is up."""
        contexts, rng, idle, turn = self.contexts, self.lower.rng, 0, 0
        self.settled = complete = False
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
            if (1 if idle else 2) * (clock() - began) < deadline.left and self._has_room:
                usual = (contexts.extended(self.best.chances) + contexts.extended(taught)) / 2
                _, flows = occupancy(self.lower.space, self._graph_with(usual), deadline)
                complete = not self._deepened(flows)
                idle *= complete
            self.settled |= complete and idle >= SETTLED and not climbing.passed
        return self.best._replace(chances=contexts.extended(self.best.chances))

    def _taught(self, chances: Floats, deadline: Deadline) -> Floats:
        """Lean each context toward what the planner would do at its occupancy."""
        space, n_actions = self.lower.space, chances.shape[1]
        for _ in range(LESSONS):
            visits, _ = occupancy(space, self._graph_with(chances), deadline)
            advice = self._advice(chances, visits, deadline)
            if deadline.passed:
                break
            chances = 0.5 * chances + 0.49 * advice + 0.01 / n_actions
        return chances

    def _climbed(self, current: Candidate, deadline: Deadline) -> Candidate:
        step = 1.0
        for _ in range(CLIMBS):
            if deadline.passed:
                break
            chances, valued = current
            visits, _ = valued.occupancy(deadline)
            regrets, masses = self._regrets(valued.graph, valued.vectors, visits)
            promise = (chances * regrets).sum()
            if promise < 10 * self.error:
                break
            # In these units, the policy's mean regret is 1.
            regrets *= (masses.sum() / promise / np.maximum(masses, 1e-200))[:, None]
            while step > 0.01 and current.valued is valued and not deadline.passed:
                weights = chances * np.exp(-np.minimum(step * regrets, 10)) + 1e-6
                weights /= weights.sum(axis=1, keepdims=True)
                tried = self._valued(weights, valued.vectors, deadline)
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
        for chances in (without_rare(soft.chances), likeliest):
            tried = self._valued(chances, soft.valued.vectors, deadline)
            if tried.valued.proven > self.best.valued.proven - self.error:
                self.best = tried


def without_rare(chances: Floats) -> Floats:
    likeliest = np.eye(chances.shape[1])[chances.argmax(axis=1)]
    common = np.where(chances > 0.02, chances, 0) + 1e-9 * likeliest
    return common / common.sum(axis=1, keepdims=True)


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
