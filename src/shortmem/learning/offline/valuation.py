"""What a policy is worth, from a log alone."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from shortmem.analysis import Value
from shortmem.errors import InputError
from shortmem.features import Basis
from shortmem.learning.offline.contexts import Contexts
from shortmem.learning.offline.estimates import Estimate, Goal
from shortmem.learning.offline.linear_evaluation import evaluate_on_features
from shortmem.learning.offline.representation import represent
from shortmem.learning.offline.table_evaluation import evaluate_in_table
from shortmem.policies import Controller, Mixture, Policy, WindowPolicy
from shortmem.sources.log import LogSource

CLEAR = 1.2  # radii of its 95% interval, beyond which a misfit is believed
NOTEWORTHY = 0.005  # a smaller uncovered share still widens the interval, but earns no remark


class Appraisal(NamedTuple):
    value: Value
    remarks: tuple[str, ...] = ()  # what the user must know about it


@dataclass(frozen=True, eq=False)
class Valuation:
    """Estimates on one log, with one representation, so that they can be compared."""

    goal: Goal
    representation: Contexts | Basis
    policy: Policy | None

    @classmethod
    def of(
        cls,
        log: LogSource,
        policy: Policy | None,
        rng: np.random.Generator,
        window: int | None = None,
        features: Any = None,
        for_numbers: str | None = None,
    ) -> "Valuation":
        """Prepare to value a policy or, for None, the logged behaviour."""
        if policy is not None:
            log, policy = _meet(log, policy)
        log, representation = represent(log, rng, window, features, policy, for_numbers)
        history = max(_basis_of(representation).window, window or 0, policy.window if policy else 0)
        return cls(Goal(log, log.experience(history)), representation, policy)

    @property
    def basis(self) -> Basis:
        return _basis_of(self.representation)

    def estimate(self, policy: Policy | None, returns: bool = False) -> Estimate:
        if isinstance(policy, Mixture):
            pairs = zip(policy.members, policy.probabilities, strict=True)
            return reduce(add, (self.estimate(member) * chance for member, chance in pairs))
        if isinstance(self.representation, Contexts):
            if policy is None or isinstance(policy, WindowPolicy | Controller):
                return evaluate_in_table(self.goal, self.representation, policy, returns)
        elif policy is None or isinstance(policy, WindowPolicy):
            return evaluate_on_features(self.goal, self.representation, policy, returns)
        raise InputError(
            f"a {type(policy).__name__} cannot be valued on a log with these features. A "
            "controller needs --features tabular."
        )

    def appraise(self, rng: np.random.Generator) -> Appraisal:
        estimate, remarks = self.own, []
        if estimate.uncovered >= NOTEWORTHY:
            origin = "the log's own" if self.goal.log.reward_range is None else "the declared"
            remarks.append(
                f"{estimate.uncovered:.0%} of this value lies beyond actions that the log does not "
                f"cover. That part is a guess, and the interval spans {origin} range for it."
            )
        if estimate.bias >= NOTEWORTHY * (self.goal.most - self.goal.least) > 0:
            remarks.append(
                "Each step number has too few rows to tell apart windows that differ, so the "
                f"interval is {estimate.bias:.3g} wider at each end. If the step number does not "
                "matter, use --discount in place of --horizon."
            )
        appraisal = Appraisal(self.goal.value(estimate, rng), tuple(remarks))
        return appraisal if self.policy is None else self.checked(appraisal, rng)

    @cached_property
    def own(self) -> Estimate:
        """The policy's value. What followed each start values the logged behaviour directly."""
        return self.estimate(self.policy, self.policy is None and self.goal.log.by_episode)

    @cached_property
    def logged(self) -> Estimate:
        """The logged behaviour's value by the same fit as any other policy's."""
        return self.estimate(None)

    def checked(self, appraisal: Appraisal, rng: np.random.Generator) -> Appraisal:
        """Widen the interval if the windows clearly misjudge the one policy that can be checked."""
        if not self.goal.log.by_episode:
            return appraisal
        misfit = self.estimate(None, returns=True) + self.logged * -1
        low, high = self.goal.interval(
            replace(misfit, uncovered=0.0, unseen_variance=self.logged.unseen_variance), rng
        )
        value, error = appraisal.value, abs(misfit.mean)
        if error <= CLEAR * (high - low) / 2 + 1e-6 * (self.goal.most - self.goal.least):
            return appraisal
        low = min(value.low, max(value.low - error, self.goal.least))
        high = max(value.high, min(value.high + error, self.goal.most))
        remark = (
            f"These windows misjudge the logged behaviour's own returns by {error:.3g}, so the "
            "interval is that much wider. A longer window or more columns may help."
        )
        return Appraisal(replace(value, low=low, high=high), (*appraisal.remarks, remark))


def _basis_of(representation: Contexts | Basis) -> Basis:
    return representation.basis if isinstance(representation, Contexts) else representation


def _meet(log: LogSource, policy: Policy) -> tuple[LogSource, Policy]:
    """As `sources.meet`, except that an action which the log lacks is only not covered."""
    if isinstance(policy, Controller) and not log.interface.readings:
        actions = tuple(dict.fromkeys(log.interface.actions + policy.interface.actions))
        policy = policy.aligned(replace(log.interface, actions=actions))
    return log.aligned(policy.interface), policy
