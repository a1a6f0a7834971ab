"""What the learners that act on their own weights share."""

from typing import Any

from shortmem import blocks
from shortmem.compiled import Floats
from shortmem.features import Features, Indicators
from shortmem.learning.base import Learner, Task, batch_size
from shortmem.learning.budget import Budget
from shortmem.policies import WindowPolicy
from shortmem.steps import Steps

FEWEST_STEPS, MOST_STEPS = 256, 8192  # between changes of behaviour
STALENESS = 1 / 256  # a batch is this share of the experience so far


class OnPolicyLearner(Learner):
    """Each pass through a budget goes from exploring to exploiting. A new budget starts again."""

    def __init__(
        self,
        task: Task,
        features: Any,
        window: int | None,
        remember_rewards: bool,
        restart: int | None,
        patience: int,
    ) -> None:
        self.source, self.rng = task.source, task.rng
        self.basis = task.basis(features, window, remember_rewards)
        self.stream = task.open(self.basis.window, restart=restart)
        self.patience = patience
        self.steps = 0

    def act(self, budget: Budget, behaviour: WindowPolicy) -> tuple[Steps, Features]:
        """A batch by `behaviour`, and its features."""
        size = min(
            max(int(self.steps * STALENESS), FEWEST_STEPS), MOST_STEPS, batch_size(self.basis)
        )
        batch = budget.collect(self.stream, behaviour, size)
        self.steps += batch.n_steps
        self.watch(batch)
        if batch.indicators is None:
            return batch, self.basis.encode_batch(batch)
        return batch, Features(batch.indicators, None)

    def sprout(self, batch: Steps, *tables: Floats) -> list[Floats]:
        """Add the contexts that recur, and return `tables` with rows for them.

        One step in `patience` extends its context, so that a context appears after about that many
        visits. A compiled source has so many steps that adding them all would mostly add noise.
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

    def frozen(self, weights: Floats, rule: str = "greedy") -> WindowPolicy:
        return WindowPolicy(self.source.interface, self.basis.snapshot(), weights, rule)


def anneal(first: float, last: float, fraction: float) -> float:
    """From `first` to `last` geometrically."""
    return first * (last / first) ** fraction
