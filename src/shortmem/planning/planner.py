"""The entries to planning. Values here are rewards: a model of costs has them negated."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Event

import numpy as np

from shortmem.analysis import Value
from shortmem.compiled import clock
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.planning.bounds.search import Search
from shortmem.planning.compiling import one_thread
from shortmem.planning.controllers.graphs import Valued
from shortmem.planning.controllers.wiring import controller_of, graph_of
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.shrink import Shrinker
from shortmem.planning.fitting.window_race import WindowRace
from shortmem.planning.steady import can_unroll, endless, horizon_bound
from shortmem.planning.valuing import EXACT, horizon_value, proven_value
from shortmem.policies import Controller, Policy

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
        self._rival: Plan | None = None  # found another way, in case the search does no better
        model.require_finite_value()

    @cached_property
    def search(self) -> Search:
        with one_thread():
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

    def _relay(self, *_: float | None) -> None:
        """Report progress while another planner works for this one."""
        self._look_up()

    def bracket(self) -> tuple[float, float]:
        with one_thread():
            if steady := self._steady_alone():
                return steady.optimal
            self.search.run(self.deadline, self.gap)
            self.search.tighten(self.deadline, self.gap)
        return self._bracket()

    def controller(self, max_nodes: int | None = None) -> Plan:
        """The best controller of that size, or else the smallest that is nearly the best."""
        with one_thread():
            return self._steady_alone(max_nodes) or self._plan(*self._controller(max_nodes))

    def window_policy(self, window: int) -> Plan:
        """The best policy that can be found over windows of that length."""
        with one_thread():
            steady = self._steady_alone(window=window)
            return steady or self._plan(*self._window_policy(window, rivalled=True))

    def _controller(self, max_nodes: int | None) -> tuple[Policy, Valued]:
        best, error = self._searched(0.7 if max_nodes is None else 0.4)
        lower = self.search.lower
        enough = best - (GIVEN_UP * self.search.lead if max_nodes is None else 2 * error)
        if self._rival and self._rival.value.low >= enough:
            small = lower.fixed  # `_plan` will prefer the steady controller
        elif max_nodes is None:
            seconds = max(2 * (clock() - self._began), SHRINKING_SECONDS)
            small = Shrinker(lower, error).smallest(enough, self._fitting(0.85).within(seconds))
        else:
            small = Shrinker(lower, error).fitted(max_nodes, enough, self._finishing(0.85))
        return controller_of(small.space, small.graph, self.model.interface), small

    def _window_policy(self, window: int, rivalled: bool = False) -> tuple[Policy, Valued]:
        contexts = Contexts(self.model, self.search.space, window)
        _, error = self._searched(0.12)
        race = WindowRace(contexts, self.search, error, rivalled)
        contexts, (chances, valued) = race.run(self.gap, self._finishing(0.97))
        if race.rival and not (self._rival and self._rival.value.low > race.rival.value.low):
            self._rival = Plan(*race.rival, (-np.inf, np.inf))
        return contexts.policy(chances), valued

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

    def _fitting(self, share: float) -> Deadline:
        """As `_finishing`, keeping back what it takes to value the best controller exactly."""
        lower = self.search.lower
        return self._finishing(share).earlier(lower.valuing_seconds(lower.best))

    def _steady_alone(self, max_nodes: int | None = None, window: int | None = None) -> Plan | None:
        """Over a long horizon, or with few nodes, a policy for an endless run does well.

        It is returned as the whole plan if unrolling the horizon would take too much of the time.
        Otherwise it is kept, as the search's starting point and rival.
        """
        model, horizon = self.model, self.model.horizon
        if horizon is None:
            return None
        alone = not can_unroll(model, horizon, window is not None, self.deadline.left)
        if not alone and max_nodes is None and horizon < LONG_HORIZON:
            return None
        steady = self._steady_plan(horizon, 0.6 if alone else 0.4, max_nodes, window)
        if alone:
            return steady
        self._rival, space = steady, self.search.space
        self.search.upper.cap(steady.optimal[1])
        if isinstance(steady.policy, Controller):
            with suppress(TooLargeError):
                graph = graph_of(space, steady.policy)
                valued = Valued.of(space, graph, None, space.precision, self.deadline)
                self.search.lower.adopt(valued, self.deadline)
        return None

    def _steady_plan(
        self, horizon: int, share: float, max_nodes: int | None, window: int | None
    ) -> Plan:
        """Plan for an endless run in that share of the time, and follow it over the horizon."""
        model, discount, deadline = endless(self.model, horizon), self.model.discount, self.deadline
        planner = Planner(model, share * deadline.left, None, self.rng, self._stop, self._relay)
        if window is None:
            room = max(STEADY_ENTRIES // (horizon * model.n_states), FEWEST_STEADY_NODES)
            most = None if max_nodes is None and room > 1000 else min(max_nodes or room, room)
            policy, valued = planner._controller(most)
        else:
            policy, valued = planner._window_policy(window)
        search = planner.search
        search.tighten(planner.deadline)
        bounding = deadline.share(share / 2).within(clock() - self._began)
        bound = horizon_bound(search, discount, horizon, bounding)
        value = horizon_value(valued.space, valued.graph, discount, horizon, self._overtime)
        return Plan(policy, value, (value.low, max(bound, value.low)))

    @property
    def _overtime(self) -> Deadline:
        return self.deadline.extended(GRACE * (10 if self._stop.is_set() else 1))

    def _value(self, valued: Valued) -> Value:
        """Exact if a little overtime allows, and otherwise a proven range."""
        return proven_value(valued.refined(EXACT * valued.space.precision, self._overtime))

    def _plan(self, policy: Policy, valued: Valued) -> Plan:
        """Any time that is left goes to the upper bound."""
        value = self._value(valued.refined(valued.space.precision, self.deadline))
        if self._rival and self._rival.value.low > value.low + EXACT * valued.space.precision:
            policy, value = self._rival.policy, self._rival.value
        self.search.tighten(self.deadline, self.gap)
        return Plan(policy, value, self._bracket(value.low if value.exact else valued.proven))

    def _bracket(self, reached: float = -np.inf) -> tuple[float, float]:
        low, high = self.search.bracket
        if self._rival and self._rival.value.exact:  # An estimate proves nothing.
            reached = max(reached, self._rival.value.low)
        return max(low, reached), max(high, reached)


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
