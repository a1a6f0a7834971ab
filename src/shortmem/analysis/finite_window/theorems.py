"""Each of Kara's bounds for one policy and one start, beside the error that it bounds.

Work that several bounds share is done once, when first needed. A method raises TooLargeError or
NotErgodicError if its bound cannot be had. If only the error cannot, `note` says why.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from shortmem.analysis.chain import MAX_LINKS
from shortmem.analysis.finite_window import bounds
from shortmem.analysis.finite_window.ergodic import NotErgodicError, StationaryLaw, stationary_law
from shortmem.analysis.finite_window.filtering import MAX_ENTRIES
from shortmem.analysis.finite_window.limits import Limit, td_limit
from shortmem.analysis.finite_window.mdp import Solution, WindowMDP
from shortmem.analysis.finite_window.quantised import Binning
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.analysis.finite_window.stability import WORK, dobrushin_stability, filter_stability
from shortmem.analysis.finite_window.start import Bracket, Start
from shortmem.compiled import Floats
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Policy

Method = TypeVar("Method", bound=Callable[..., Any])

NOISE = 1e-9  # figures below this share of max|c|/(1 − β) are rounding, and are given as 0


@dataclass(frozen=True)
class Bound:
    """A bound as the sum of its parts, and a range for the error, which is a point if exact."""

    memory: float
    projection: float
    discretisation: float
    vacuous: bool
    error: tuple[float, float] | None
    note: str = ""

    @property
    def total(self) -> float:
        """The sum, rounded up, since an error can meet its bound exactly."""
        return (self.memory + self.projection + self.discretisation) * (1 + NOISE)


def _once(method: Method) -> Method:
    """Remember what a method returned for each of its arguments, or why it could not."""

    @wraps(method)
    def remembered(self: "Theorems", *arguments: Any) -> Any:
        key = (method.__name__, *arguments)
        if key not in self._known:
            try:
                self._known[key] = method(self, *arguments)
            except (TooLargeError, NotErgodicError) as error:
                self._known[key] = error
        if isinstance(self._known[key], Exception):
            raise self._known[key]
        return self._known[key]

    return cast(Method, remembered)


class Theorems:
    """The bounds for a window policy in a model, or in the `Binning` of a continuous one.

    `features` are TD's. `bracket`, such as `lambda model: shortmem.plan(model).optimal`, is needed
    for the errors that involve the optimal value. `stationary` chooses the table of beliefs: the
    policy's own, or the filter from the default prior.
    """

    def __init__(
        self,
        model: POMDP | Binning,
        policy: Policy,
        window: int | None = None,
        features: Any = "tabular",
        *,
        warm_up: bool = False,
        bracket: Bracket | None = None,
        work: int = WORK,
        max_entries: int = MAX_ENTRIES,
        max_links: int = MAX_LINKS,
    ) -> None:
        self.binning = model if isinstance(model, Binning) else None
        self.model = model.model if isinstance(model, Binning) else model
        self.policy, self.features, self.warm_up = policy, features, warm_up
        self.window = policy.window if window is None else window
        self.bracket, self.work = bracket, work
        self.max_entries, self.max_links = max_entries, max_links
        self._known: dict[tuple[Any, ...], Any] = {}

    def lines(self) -> dict[str, Callable[[], Bound]]:
        """The bounds that `certify` prints, by name."""
        return {
            "Prop. 1, fixed prior": self.policy_value,
            "Prop. 1, stationary": partial(self.policy_value, True),
            "Prop. 1, optimal": self.optimal_value,
            "Prop. 4": self.td_mean_square,
            "Prop. 5": self.td_uniform,
            "Theorem 2": self.td_value,
            "Theorem 4, greedy": self.greedy_loss,
            "Theorem 4, this policy": self.policy_loss,
        }

    def policy_value(self, stationary: bool = False) -> Bound:
        """Proposition 1: the policy's value in the window MDP, against its true value."""
        return self._bound(
            lambda: self.start().error(self._truth(), self._values(stationary)),
            memory=self._memory(stationary),
        )

    def optimal_value(self, stationary: bool = False) -> Bound:
        """Proposition 1: the window MDP's optimal value against the true one, both averaged."""

        def error() -> tuple[float, float]:
            return self._gap(self._solution(stationary).values[self.start().windows])

        return self._bound(error, self._memory(stationary), discretisation=self._discretisation())

    def td_mean_square(self) -> Bound:
        """Proposition 4: TD's limit against the policy's value in the window MDP."""
        limit, values = self.limit(), self._values(True)
        return self._bound(
            lambda: limit.projection.norm(limit.values - values),
            projection=bounds.mean_square_bound(limit.projection, values, self.model.discount),
        )

    def td_uniform(self) -> Bound:
        """Proposition 5: the same, in the worst of the windows that recur."""
        limit, values = self.limit(), self._values(True)
        return self._bound(
            lambda: np.abs(limit.values - values)[limit.projection.support].max(),
            projection=bounds.uniform_bound(limit.projection, values, self.model.discount),
        )

    def td_value(self) -> Bound:
        """Theorem 2: TD's limit against the policy's true value."""
        limit, values, first = self.limit(), self._values(True), self.start().windows
        bound = self._bound(
            lambda: self.start().error(self._truth(), limit.values),
            memory=self._memory(True),
            projection=bounds.uniform_bound(limit.projection, values, self.model.discount, first),
        )
        if limit.projection.indicators and not limit.projection.leverages[first].all():
            return replace(
                bound, note=bound.note or "a first window never recurs, so TD leaves it 0"
            )
        return bound

    def greedy_loss(self, stationary: bool = True) -> Bound:
        """Theorem 4: what the window MDP's greedy policy loses against the best of all policies."""

        def error() -> tuple[float, float]:
            greedy = self._solution(stationary).probabilities
            return self._gap(self.start().true_values(greedy, self.max_links))

        memory = 2 * self._memory(stationary)
        return self._bound(error, memory, discretisation=self._discretisation())

    def policy_loss(self, stationary: bool = False) -> Bound:
        """Theorem 4 for this policy, with what it gives up inside the window MDP as projection."""
        shortfall = self.start().error(
            self._solution(stationary).values[self.start().windows], self._values(stationary)
        )
        memory = 2 * self._memory(stationary)
        return self._bound(
            lambda: self._gap(self._truth()), memory, shortfall, self._discretisation()
        )

    def uniform_error(self) -> float:
        """Assumption 4's λ, over the windows that recur."""
        return self._denoised(self.limit().projection.uniform_error(self._values(True)))

    @_once
    def space(self) -> WindowSpace:
        return WindowSpace(self.model, self.window, self.max_entries)

    @_once
    def start(self) -> Start:
        return Start(self.space(), self.warm_up)

    @_once
    def probabilities(self) -> Floats:
        return self.space().probabilities(self.policy)

    @_once
    def law(self) -> StationaryLaw:
        return stationary_law(self.space(), self.probabilities(), self.warm_up, self.max_links)

    @_once
    def limit(self) -> Limit:
        return td_limit(self.law(), self.features)

    @_once
    def _mdp(self, stationary: bool) -> WindowMDP:
        return WindowMDP(self.space(), self.law().beliefs if stationary else None)

    @_once
    def _values(self, stationary: bool) -> Floats:
        return self._mdp(stationary).policy_values(self.probabilities())

    @_once
    def _solution(self, stationary: bool) -> Solution:
        return self._mdp(stationary).solve()

    @_once
    def _truth(self) -> Floats:
        return self.start().true_values(self.probabilities(), self.max_links)

    @_once
    def _memory(self, stationary: bool) -> float:
        """B by the game tree or, for a fixed prior, by Dobrushin's coefficients if that is less."""
        if stationary:
            stability = filter_stability(self._mdp(True), work=self.work)
            return bounds.memory_bound(self.model, stability, self.warm_up)
        stability = dobrushin_stability(self.model, self.window)
        with suppress(TooLargeError):
            exact = filter_stability(self._mdp(False), work=self.work)
            stability = replace(exact, cap=stability.cap)
        return bounds.memory_bound(self.model, stability, self.warm_up)

    def _discretisation(self) -> float:
        return self.binning.gain(self.window * self.warm_up) if self.binning else 0.0

    @_once
    def optimum(self) -> tuple[float, float]:
        """A range for the optimal value from the start."""
        if self.bracket is None:
            raise TooLargeError("no planner was given, so the optimal value is unknown")
        if self.binning is None:
            return self.bracket(self.start().model())
        return self.binning.optimal_range(self.bracket, self.window * self.warm_up)

    def _gap(self, values: Floats) -> tuple[float, float]:
        """A range for the distance from the mean of `values`, by first window, to the optimum."""
        low, high = np.subtract(self.optimum(), self.start().mean(values))
        return max(low, -high, 0), max(high, -low)

    def _bound(
        self,
        error: Callable[[], Any],
        memory: float = 0.0,
        projection: float = 0.0,
        discretisation: float = 0.0,
    ) -> Bound:
        memory, projection, discretisation = map(
            self._denoised, (memory, projection, discretisation)
        )
        total = memory + projection + discretisation
        vacuous = total > 0 and total * (1 + NOISE) >= bounds.value_span(self.model)
        try:
            low, high = map(self._denoised, np.broadcast_to(error(), 2))
        except TooLargeError as reason:
            return Bound(memory, projection, discretisation, vacuous, None, str(reason))
        return Bound(memory, projection, discretisation, vacuous, (low, high))

    def _denoised(self, figure: float) -> float:
        noise = NOISE * np.abs(self.model.rewards).max() / (1 - self.model.discount)
        return 0.0 if figure <= noise else float(figure)
