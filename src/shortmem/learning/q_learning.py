"""Q-learning under a fixed exploration policy: Kara's equation 13.

With indicator features it converges to the optimal values of a window MDP (Theorem 4), whose
beliefs are those of the exploration policy. The greedy policy meets other beliefs, so it can be
far from the best window policy. With other features it needs Assumption 5 (Theorem 3).
"""

from dataclasses import replace
from typing import Any

from shortmem.learning.base import Learner, Task, batch_size
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import LinearValues
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import meet

REPORT_EVERY = 8  # batches


class QLearning(Learner):
    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = "tabular",
        remember_rewards: bool = False,
        explore: Policy | None = None,
        step_size: str | float | None = None,
        one_trajectory: bool = False,
        restart: int | None = None,
    ) -> None:
        source, self.behaviour = meet(
            task.source, explore or WindowPolicy.uniform(task.source.interface)
        )
        task = replace(task, source=source)
        self.basis = task.basis(features, window, remember_rewards)
        self.values = LinearValues(self.basis, source, source.interface.n_actions, step_size)
        self.stream = task.open(
            max(self.basis.window, self.behaviour.window), one_trajectory, restart
        )
        self.batches = 0

    def advance(self, budget: Budget) -> None:
        batch = budget.collect(self.stream, self.behaviour, batch_size(self.basis))
        features = self.basis.encode_batch(batch)
        self.values.update(batch, features)
        if self.batches % REPORT_EVERY == 0:
            self.value = float(self.values.best_at(features, batch.anchors[:1])[0])
        self.batches += 1

    def policy(self) -> WindowPolicy:
        self.values.check_drift()
        return WindowPolicy(self.behaviour.interface, self.basis.snapshot(), self.values.theta)
