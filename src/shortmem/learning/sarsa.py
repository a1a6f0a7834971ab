"""On-policy control with λ-returns."""

from typing import Any

from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import LinearValues
from shortmem.policies import WindowPolicy

BATCH = 2048


class Sarsa(Learner):
    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = "lags+suffixes",
        remember_rewards: bool = False,
        step_size: str | float | None = None,
        trace: float = 0.8,
    ) -> None:
        self.interface = task.source.interface
        self.basis = task.basis(features, window, remember_rewards)
        self.values = LinearValues(
            self.basis, task.source, self.interface.n_actions, step_size, trace
        )
        self.stream = task.open(self.basis.window)

    def advance(self, budget: Budget) -> None:
        exploration = 0.3 * (1 - budget.fraction)
        behaviour = WindowPolicy(
            self.interface, self.basis, self.values.weights, exploration=exploration
        )
        batch = budget.collect(self.stream, behaviour, BATCH)
        self.values.update(batch, self.basis.encode_batch(batch))
        self.watch(batch)

    def policy(self) -> WindowPolicy:
        return WindowPolicy(self.interface, self.basis.snapshot(), self.values.theta)
