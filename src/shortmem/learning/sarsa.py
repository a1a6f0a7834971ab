"""Control by λ-returns, acting on the values as they are learned.

`sarsa` is on-policy SARSA(λ). Its returns reach past the window's blind spots, so it copes with
hidden state better than one-step learning does. `watkins` cuts them wherever it explored, so it
can explore harder, even where one random action is ruinous.

Both act by a softmax with some uniform actions, and explore less as the budget runs out. If the
first batch pays nothing at all, they also start from optimistic values, which draw them on to
whatever they have not tried.
"""

from typing import Any

import numpy as np

from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import LinearValues
from shortmem.learning.on_policy import OnPolicyLearner, anneal
from shortmem.policies import WindowPolicy

DECAY = 0.1  # the default step is 1/(1 + DECAY · (visits − 1)),
SMALLEST_STEP = 1e-3  # but no less than this, since the targets move with the policy
COOLING = 0.1  # what is left of exploration, and of the smallest step, at the end
SEARCH_UNTIL_PAID = 1000  # steps with a reward
SCALE_SAMPLE = 64


class Sarsa(OnPolicyLearner):
    on_policy = True
    temperature = 0.05  # at the start, in standard deviations of the windows' values
    exploration = 0.1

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
        super().__init__(task, features, window, remember_rewards, restart)
        n_actions = self.source.interface.n_actions
        self.values = LinearValues(self.basis, self.source, n_actions, step_size, trace)
        self.paid_steps = 0
        self.own_step_size = step_size is None
        self.scale = 0.0

    def advance(self, budget: Budget) -> None:
        values, cooling, first = self.values, anneal(1, COOLING, budget.fraction), self.steps == 0
        temperature = max(self.scale * self.temperature * cooling, 1e-12)
        behaviour = self.acting(values.weights, temperature, self.exploration * cooling)
        batch, features = self.act(budget, behaviour)
        if first and not batch.rewards.any():
            values.adjust(optimism=1.0)
        if values.settings.optimism and not self.paid_steps and batch.rewards.any():
            # So far all was in proportion to the optimism, which can now take the rewards' units.
            unit = float(np.abs(batch.rewards).max())
            values.weights *= unit
            self.scale *= unit
            values.adjust(optimism=unit)
        self.paid_steps += int(np.count_nonzero(batch.rewards))
        # Returns that include exploring moves would drown the optimism that leads the search.
        searching = values.settings.optimism > 0 and self.paid_steps < SEARCH_UNTIL_PAID
        values.adjust(on_policy=self.on_policy and not searching)
        if self.own_step_size:
            schedule = values.settings.schedule
            values.adjust(
                schedule=schedule._replace(decay=DECAY, power=1.0, floor=SMALLEST_STEP * cooling)
            )
        values.update(batch, features)
        values.weights, values.visits = self.sprout(batch, values.weights, values.visits)
        rows = batch.anchors[self.rng.integers(len(batch), size=SCALE_SAMPLE)]
        self.scale += 0.05 * (float(values.best_at(features, rows).std()) - self.scale)

    def policy(self) -> WindowPolicy:
        return self.frozen(self.values.theta)


class Watkins(Sarsa):
    on_policy = False
    temperature = 0.2
    exploration = 0.3
    patience = 8  # It is for searching, which must look where it has seldom been.
