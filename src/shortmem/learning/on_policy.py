"""What the learners that act on their own weights share."""

import math
from typing import Any

import numpy as np

from shortmem import blocks
from shortmem.compiled import Floats
from shortmem.features import Features, Indicators
from shortmem.learning.base import Learner, Task, batch_size
from shortmem.learning.budget import Budget
from shortmem.policies import WindowPolicy
from shortmem.steps import TRUNCATED, Steps

# Behaviour is refreshed after a batch, whose size is a share of the experience planned or had.
BATCH_SHARE = 1 / 500
BATCH_SIZES = (128, 8192)


class OnPolicyLearner(Learner):
    """Each pass through a budget goes from exploring to exploiting. A new budget starts again."""

    patience = 48  # about how many visits it takes to add a context

    def __init__(
        self,
        task: Task,
        features: Any,
        window: int | None,
        remember_rewards: bool,
        restart: int | None,
    ) -> None:
        self.source, self.rng = task.source, task.rng
        self.basis = task.basis(features, window, remember_rewards)
        self.stream = task.open(self.basis.window, restart=restart)
        budget = task.budget
        self.planned = int(
            min(
                budget.limit if budget.unit == "steps" else math.inf,
                self.source.training_steps / 10,
            )
        )
        self.steps = 0

    def act(self, budget: Budget, behaviour: WindowPolicy) -> tuple[Steps, Features]:
        """A batch by `behaviour`, and its features."""
        size = max(int(BATCH_SHARE * max(self.steps, self.planned)), BATCH_SIZES[0])
        size = max(size, min(self.steps // 16, self.source.efficient_batch))
        size = min(size, BATCH_SIZES[1], batch_size(self.basis))
        batch = budget.collect(self.stream, behaviour, size)
        self.steps += batch.n_steps
        self.watch(batch, self._unpaid(batch) if self.source.endless else 0.0)
        if batch.indicators is None:
            return batch, self.basis.encode_batch(batch)
        return batch, Features(batch.indicators, None)

    def _unpaid(self, batch: Steps) -> float:
        """What a restart cut off the returns, if the last step's pay had gone on."""
        last = np.flatnonzero(batch.kinds == TRUNCATED)
        if not len(last):
            return 0.0
        weight = self.source.discount ** (int(batch.ages[last[0]]) + 1) * self.source.lookahead
        return weight * float(batch.rewards[last].sum()) / len(last)

    def sprout(self, batch: Steps, *tables: Floats) -> list[Floats]:
        """Add the contexts that recur, and return `tables` with rows for them.

        A compiled source has so many steps that adding them all would mostly add noise. So only
        one step in `patience` extends its context.
        """
        known = self.basis.size
        if batch.indicators is not None and isinstance(self.basis, Indicators) and self.basis.grows:
            rows = self.rng.integers(len(batch), size=len(batch) // self.patience + 1)
            self.basis.sprout(batch, batch.anchors[rows])
        grown = [blocks.padded(table, self.basis.size) for table in tables]
        if isinstance(self.basis, Indicators) and self.basis.is_table:
            # A longer context replaces its parent, so it starts from the parent's weights.
            grown[0][known : self.basis.size] = grown[0][self.basis.parents(known)]
        return grown

    def acting(
        self, weights: Floats, temperature: float = 1.0, exploration: float = 0.0
    ) -> WindowPolicy:
        """A softmax policy that shares the live basis and `weights`."""
        interface = self.source.interface
        return WindowPolicy(interface, self.basis, weights, "softmax", temperature, exploration)

    def frozen(self, weights: Floats, rule: str = "greedy") -> WindowPolicy:
        return WindowPolicy(self.source.interface, self.basis.snapshot(), weights, rule)


def anneal(first: float, last: float, fraction: float) -> float:
    """From `first` to `last` geometrically."""
    return first * (last / first) ** fraction
