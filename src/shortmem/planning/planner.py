"""The entries to planning. Values here are rewards: a model of costs has them negated."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Event

import numpy as np
from threadpoolctl import ThreadpoolController

from shortmem.analysis import Value, exact_value
from shortmem.compiled import clock
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.planning.beliefs.space import Space
from shortmem.planning.beliefs.task import Task
from shortmem.planning.bounds.search import Search
from shortmem.planning.controllers.graphs import Valued
from shortmem.planning.controllers.wiring import controller_of, graph_of
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.shrink import Shrinker
from shortmem.planning.fitting.windows import WindowSearch
from shortmem.planning.steady import endless, horizon_bound, unrolling_seconds
from shortmem.policies import Controller, Policy

VALUING_SECONDS = 30.0
GIVEN_UP = 5e-4  # the share of its lead over a fixed action that a controller gives up to be small
SHRINKING_SECONDS = 2.0  # the least that shrinking may take after a search that ended early
STOPPING_SECONDS = 1.0
GRACE = 0.5  # seconds past the limit, if that is what an exact value takes; more after a stop
VALUATIONS = 4  # shrinking a controller takes at least as long as valuing it this many times
LONG_HORIZON = 40
FEWEST_STEADY_NODES = 8
STEADY_ENTRIES = 2_000_000  # of the value vectors of an endless run's controller, over the horizon
ACCURACY = 1e-5  # of values while a policy is chosen, as a share of that lead
REPORTS_A_SECOND = 10

_thread_pools = cache(ThreadpoolController)


def _one_thread() -> AbstractContextManager[object]:
    """The products here are small, so BLAS threads would only spin."""
    return _thread_pools().limit(limits=1)


@dataclass(frozen=True)
class Plan:
    policy: Policy
    value: Value
    optimal: tuple[float, float]


class Planner:
    """One search within one time limit, which ends in a bracket, a controller or a window policy.

    It also ends once the bracket is no wider than `gap`, or when `stop` is set. `progress` is told
    the share of the time that has gone and the best value so far.
    """

    def __init__(
        self,
        model: POMDP,
        seconds: float,
        gap: float | None = None,
        rng: np.random.Generator | None = None,
        stop: Event | None = None,
        progress: Callable[[float, float | None], None] | None = None,
    ) -> None:
        self.model, self.gap, self.rng = model, gap, rng or np.random.default_rng(0)
        self._seconds, self._stop, self._progress = seconds, stop or Event(), progress
        self._began = self._reported = clock()
        model.require_finite_value()

    @cached_property
    def search(self) -> Search:
        with _one_thread():
            return Search(
                self.model, self.rng, Deadline(self._began + self._seconds, self._stop.is_set)
            )

    @property
    def deadline(self) -> Deadline:
        # Keeping this would make a cycle, and the search's memory would wait for the collector.
        return Deadline(self._began + self._seconds, self._look_up)

    def _look_up(self) -> bool:
        if self._progress is not None and clock() > self._reported + 1 / REPORTS_A_SECOND:
            self._reported = clock()
            value = self.search.lower.best.value if "search" in vars(self) else None
            self._progress((clock() - self._began) / self._seconds, value)
        return self._stop.is_set()

    def bracket(self) -> tuple[float, float]:
        with _one_thread():
            steady = self._try_steady(None)
            if isinstance(steady, Plan):
                return steady.optimal
            self.search.run(self.deadline, self.gap)
            self.search.tighten(self.deadline, self.gap)
        return self.search.bracket

    def controller(self, max_nodes: int | None = None) -> Plan:
        """The best controller of that size, or else the smallest that is nearly the best."""
        with _one_thread():
            steady = self._try_steady(max_nodes)
            if isinstance(steady, Plan):
                return steady
            best, error = self._searched(0.7 if max_nodes is None else 0.4)
            enough = best - (GIVEN_UP * self.search.lead if max_nodes is None else 2 * error)
            if steady and steady[1].proven >= enough:
                return self._plan(*steady)
            shrinker = Shrinker(self.search.lower, error)
            if max_nodes is None:
                seconds = max(2 * (clock() - self._began), SHRINKING_SECONDS)
                small = shrinker.smallest(enough, self._finishing(0.75).within(seconds))
            else:
                small = shrinker.fitted(max_nodes, enough, self._finishing(0.85))
            if steady and steady[1].proven >= small.value:
                return self._plan(*steady)
            return self._plan(controller_of(small.space, small.graph, self.model.interface), small)

    def window_policy(self, window: int) -> Plan:
        """The best policy that can be found over windows of that length."""
        with _one_thread():
            contexts = Contexts(self.model, self.search.space, window)
            best, error = self._searched(0.25)
            windows = WindowSearch(contexts, self.search.lower, error)
            chances, valued = windows.run(best - 2 * error, self._finishing(0.85))
            return self._plan(contexts.policy(chances), valued)

    def _searched(self, share: float) -> tuple[float, float]:
        """Search for that share of the time. Returns the best value, and its allowed error."""
        search, lower = self.search, self.search.lower
        search.run(self.deadline.share(share), self.gap)
        lower.settle_for(self._finishing(1 / VALUATIONS).left)
        error = max(ACCURACY * search.lead, search.space.precision)
        lower.best = lower.best.refined(error, self._finishing(0.3))
        return lower.best.value, error

    def _finishing(self, share: float) -> Deadline:
        """That share of the time left. After a stop, a moment in which to make the policy."""
        if self._stop.is_set():
            return Deadline.after(min(self.deadline.end - clock(), STOPPING_SECONDS)).share(share)
        return self.deadline.share(share)

    def _try_steady(self, max_nodes: int | None) -> Plan | tuple[Policy, Valued] | None:
        """Over a long horizon, or with few nodes, a controller for an endless run does well.

        It is the whole plan if unrolling the horizon would take too much of the time.
        """
        model, horizon = self.model, self.model.horizon
        if horizon is None or (max_nodes is None and horizon < LONG_HORIZON):
            return None
        alone = (
            horizon >= LONG_HORIZON and unrolling_seconds(model, horizon) > self.deadline.left / 4
        )
        room = max(STEADY_ENTRIES // (horizon * model.n_states), FEWEST_STEADY_NODES)
        most = None if max_nodes is None and room > 1000 else min(max_nodes or room, room)
        seconds = (0.6 if alone else 0.4) * self.deadline.left
        planner = Planner(endless(model, horizon), seconds, None, self.rng, self._stop)
        controller = planner.controller(most).policy
        assert isinstance(controller, Controller)
        bounding = self.deadline.share(0.1).within(clock() - self._began)
        bound = horizon_bound(planner.search, model.discount, horizon, bounding)
        if alone:
            value = exact_value(model, controller)
            return Plan(controller, Value.exactly(value), (value, max(bound, value)))
        space = self.search.space
        self.search.upper.cap(bound)
        try:
            graph = graph_of(space, controller)
        except TooLargeError:
            return None
        valued = Valued.of(space, graph, None, space.precision, self.deadline.extended(GRACE))
        self.search.lower.adopt(valued, self.deadline)
        return controller, valued

    def _plan(self, policy: Policy, valued: Valued) -> Plan:
        """Any time that is left goes to the upper bound."""
        grace = GRACE * (10 if self._stop.is_set() else 1)
        valued = valued.refined(valued.space.precision, self.deadline.extended(grace))
        self.search.tighten(self.deadline, self.gap)
        error = 0.0 if _is_exact(valued) else valued.error
        value = Value(valued.value, valued.value - error, valued.value + error)
        low, high = self.search.bracket
        return Plan(policy, value, (max(low, value.low), max(high, value.low)))


def optimal_bracket(
    model: POMDP,
    seconds: float = 1.0,
    gap: float | None = None,
    rng: np.random.Generator | None = None,
) -> tuple[float, float]:
    """A value that some policy reaches, and one that none exceeds.

    It covers policies that see observations and their own actions. For those that see rewards
    too, pass `showing_rewards(model)`.
    """
    return Planner(model, seconds, gap, rng).bracket()


def controller_value(model: POMDP, controller: Controller) -> float:
    """The exact value, found without building the joint chain, so that far larger ones fit."""
    controller = controller.aligned(model.interface)
    space = Space.of(Task.of(model.aligned(controller.interface)))
    with _one_thread():
        deadline = Deadline.after(VALUING_SECONDS)
        valued = Valued.of(space, graph_of(space, controller), None, space.precision, deadline)
    if not _is_exact(valued):
        raise TooLargeError("the controller's equations are too large to solve")
    return valued.value


def _is_exact(valued: Valued) -> bool:
    return valued.error <= 100 * valued.space.precision
