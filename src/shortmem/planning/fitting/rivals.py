"""Window policies from elsewhere, for when there are too many contexts to value again and again.

The window MDP reads whole windows at once. An actor-critic runs on the model as a simulator: its
features share what they learn between windows, and its steps cost the same at any size.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shortmem.analysis import Value, rollout_value
from shortmem.analysis.conversion import as_controller
from shortmem.analysis.finite_window import plan_window_mdp
from shortmem.errors import DivergenceError, InputError, TooLargeError
from shortmem.learning import Budget, Task
from shortmem.learning.actor_critic import ActorCritic
from shortmem.models import POMDP
from shortmem.planning.deadline import Deadline
from shortmem.planning.valuing import LINKS_A_SECOND, controller_value
from shortmem.policies import Policy
from shortmem.sources import ModelSource

WINDOW_MDP_SECONDS, WINDOW_MDP_PACE = 5.0, 1e7  # the most time, and entries of its tables a second
TRIAL, GLANCE = 0.25, 0.02  # shares of the time: for a short run, and for an estimate that chooses
SUFFIXES, OPTIMISM = 1, 0.5  # the learner's


class Rival(NamedTuple):
    policy: Policy
    value: Value


class Rivals:
    def __init__(self, model: POMDP, rng: np.random.Generator) -> None:
        self.model, self.rng, self._source = model, rng, ModelSource(model)
        self._pace = 0.0  # the learner's steps a second

    def best(self, window: int, bar: float, deadline: Deadline) -> Rival | None:
        """The best that they find. They give up early unless a trial clearly beats `bar`."""
        glance = GLANCE * deadline.left

        def judged(policies: list[Policy]) -> list[Rival]:
            rivals = [Rival(policy, self._estimate(policy, glance)) for policy in policies]
            return [rival for rival in rivals if rival.value.mean > bar]

        rivals = judged(self._learned(window, deadline.share(TRIAL)))
        promising = any(rival.value.low > bar for rival in rivals)
        rivals += judged(self._solved(window, deadline.share(0.15).within(WINDOW_MDP_SECONDS)))
        if promising:
            rivals += judged(self._learned(window, deadline.share(0.78)))
        if not rivals:
            return None
        policy = max(rivals, key=lambda rival: rival.value.mean).policy
        return Rival(policy, self._value(policy, glance, deadline))

    def _solved(self, window: int, deadline: Deadline) -> list[Policy]:
        if self.model.horizon is None and not deadline.passed:
            with suppress(TooLargeError):
                entries = int(WINDOW_MDP_PACE * deadline.left)
                return [plan_window_mdp(self.model, window, deadline.left / 2, entries)[0]]
        return []

    def _learned(self, window: int, deadline: Deadline) -> list[Policy]:
        if seconds := deadline.left:
            budget, features = Budget(seconds=seconds), f"lags+suffixes:{min(SUFFIXES, window)}"
            task = Task(self._source, self.rng, budget)
            with suppress(DivergenceError, TooLargeError):
                learner = ActorCritic(task, window=window, features=features, optimism=OPTIMISM)
                while not deadline.passed:
                    learner.advance(budget)
                self._pace = budget.steps / budget.seconds
                return learner.variants()
        return []

    def _estimate(self, policy: Policy, seconds: float) -> Value:
        steps = min(int(self._pace * seconds), self._source.evaluation_steps)
        return rollout_value(self._source, policy, self.rng, steps=steps)

    def _value(self, policy: Policy, glance: float, deadline: Deadline) -> Value:
        """Exact if there is time, or else from episodes that had no part in choosing the policy."""
        exactly = deadline.share(0.55)
        if not exactly.passed:
            with suppress(InputError, TooLargeError):
                controller = as_controller(policy, int(exactly.left * LINKS_A_SECOND / 2))
                return Value.exactly(controller_value(self.model, controller, exactly.left))
        return self._estimate(policy, max(deadline.left, glance))
