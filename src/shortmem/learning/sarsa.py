"""Control by λ-returns, acting on the values as they are learned.

`sarsa` is on-policy SARSA(λ). Its returns reach past the window's blind spots, so it copes with
hidden state better than one-step learning. `watkins` cuts them where it explored, which suits
problems where one random action is ruinous.

Both explore by a softmax that cools as the budget runs out, with a few uniform actions. If the
first rewards are all alike, they also start from optimistic values, which draw them to whatever
they have not tried.
"""

from typing import Any

import numpy as np

from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import LinearValues
from shortmem.learning.on_policy import OnPolicyLearner
from shortmem.policies import WindowPolicy
from shortmem.steps import IDLE, Steps

P = dict(T=0.05, Tend=0.1, eps=0.1, epsend=0.1, floor=1e-3, floorend=0.1, patience=8, decay=0.1)


class Sarsa(OnPolicyLearner):
    on_policy = True

    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = "lags+suffixes",
        remember_rewards: bool = False,
        step_size: str | float | None = None,
        trace: float = 0.9,
        restart: int | None = None,
    ) -> None:
        super().__init__(task, features, window, remember_rewards, restart, P["patience"])
        n_actions = self.source.interface.n_actions
        self.values = LinearValues(self.basis, self.source, n_actions, step_size, trace)
        self.values.settings = self.values.settings._replace(on_policy=self.on_policy)
        self.tracking = step_size is None
        self.scale = 0.0  # of the values, which sets the temperature

    def advance(self, budget: Budget) -> None:
        values, done = self.values, budget.fraction
        if self.tracking:
            floor = P["floor"] * P["floorend"] ** done
            schedule = values.settings.schedule._replace(power=1.0, floor=floor, decay=P["decay"])
            values.settings = values.settings._replace(schedule=schedule)
        temperature = max(self.scale * P["T"] * P["Tend"] ** done, 1e-12)
        exploration = P["eps"] * P["epsend"] ** done
        behaviour = WindowPolicy(
            self.source.interface, self.basis, values.weights, "softmax", temperature, exploration
        )
        first = self.steps == 0
        batch, features = self.act(budget, behaviour)
        if first:
            values.settings = values.settings._replace(optimism=self._optimism(batch))
        values.update(batch, features)
        self._measure_scale(batch, behaviour)
        values.weights, values.visits = self.sprout(batch, values.weights, values.visits)

    def _optimism(self, first_batch: Steps) -> float:
        rewards = first_batch.rewards[first_batch.kinds != IDLE]
        if np.ptp(rewards) > 0:
            return 0.0
        return (
            (rewards[0] + max(abs(rewards[0]), 1.0) * (rewards[0] >= 0)) * (rewards[0] >= 0) * 1.0
        )

    def _measure_scale(self, batch: Steps, behaviour: WindowPolicy) -> None:
        rows = batch.anchors[self.rng.integers(len(batch), size=64)]
        behaviour.weights = self.values.weights
        spread = float(behaviour.scores(batch, rows).max(axis=1).std())
        self.scale += 0.05 * (spread - self.scale)

    def policy(self) -> WindowPolicy:
        return self.frozen(self.values.theta)


class Watkins(Sarsa):
    on_policy = False
