"""What the episodic learners share: whole episodes, and the range of what they pay.

Efroni et al. assume that an episode pays between 0 and 1 in all. The learners keep rewards in the
source's units and stretch their radii and bonuses by `RewardScale.span`, which comes to the same.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.policies import Policy
from shortmem.sources import BATCH, ModelSource, Source, Stream
from shortmem.specs import Range, as_flag, read_range
from shortmem.steps import IDLE, TRUNCATED, Steps

ROUNDING = 1e-6  # environments often pay in single precision


def horizon_of(source: Source, method: str) -> int:
    if source.horizon is None:
        raise InputError(f"--method {method} learns from episodes, so give --horizon")
    return source.horizon


def declared(source: Source, name: str) -> Any:
    """What a problem states about itself, such as its `return_range`, or None."""
    return getattr(source.model if isinstance(source, ModelSource) else source, name, None)


def whole_episodes(
    stream: Stream, policy: Policy, budget: Budget, episodes: int, steps: int = BATCH
) -> Iterator[Steps]:
    """Batches that hold that many episodes between them, unless the budget ends first."""
    while episodes > 0 and not budget.spent:
        batch = budget.collect(stream, policy, steps, episodes)
        episodes -= batch.n_episodes
        yield batch


def has_default_budget(task: Task) -> bool:
    """Whether the budget is the source's own, which suits learners that take whole batches."""
    return (task.budget.unit, task.budget.limit) == ("steps", task.source.training_steps)


def check_counts(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
            raise InputError(f"{as_flag(name)} must be a whole number, 1 or more, not {value!r}")


def check_fractions(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < 1:
            raise InputError(f"--{name} must lie between 0 and 1, not {value}")


class RewardScale:
    """`lows[h]` and `highs[h]` bound the sum of the rewards from level h on.

    `reward_range` bounds one step, and `return_range` the sum from any step to the episode's end.
    Both are in the source's own units, and default to what the source declares.
    """

    def __init__(
        self, source: Source, reward_range: Range | None = None, return_range: Range | None = None
    ) -> None:
        assert source.horizon is not None
        self._source = source
        step = read_range(reward_range, "--reward-range", source.sign) or source.reward_range
        total = read_range(return_range, "--return-range", source.sign)
        total = total or declared(source, "return_range")
        if step is None and total is None:
            raise InputError(
                f"{source.name} does not say what it can pay. Give --reward-range LOW,HIGH for one "
                "step, or --return-range LOW,HIGH for the sum from any step on."
            )
        self._step = step or (-np.inf, np.inf)
        self._total = total or (-np.inf, np.inf)
        steps_left = np.cumsum(source.discount ** np.arange(source.horizon))[::-1]
        lows, highs = np.multiply.outer(self._step, steps_left)
        if not isinstance(source, ModelSource):  # Its episodes may end at any step.
            lows, highs = np.minimum(lows, self._step[0]), np.maximum(highs, self._step[1])
        self.lows: Floats = np.append(np.maximum(lows, self._total[0]), 0)
        self.highs: Floats = np.append(np.minimum(highs, self._total[1]), 0)
        if (self.lows > self.highs).any():
            raise InputError("--return-range and the range of one step's reward do not overlap")
        self.span = float((self.highs - self.lows).max()) or 1.0

    def check(self, batch: Steps) -> None:
        """Refuse a batch that breaks either range."""
        rewards = batch.rewards[batch.kinds != IDLE]
        self._check(rewards, self._step, "a step", "--reward-range")
        if np.isfinite(self._total[0]) and self._source.discount == 1:
            # Sums up to the end of each stretch, for the stretches that end their episodes.
            idle = np.flatnonzero(batch.kinds == IDLE)
            stepping = np.flatnonzero(batch.kinds != IDLE)
            ends = idle[np.searchsorted(idle, stepping)]
            paid = np.concatenate([[0], np.cumsum(batch.rewards * (batch.kinds != IDLE))])
            sums = (paid[ends] - paid[stepping])[batch.kinds[ends - 1] >= TRUNCATED]
            self._check(sums, self._total, "the rest of an episode", "--return-range")
        elif np.isfinite(self._total[0]) and isinstance(self._source, ModelSource):
            self._check(batch.returns, self._total, "an episode", "--return-range")

    def _check(self, paid: Floats, bounds: tuple[float, float], what: str, flag: str) -> None:
        slack = ROUNDING * self.span
        if len(paid) and not bounds[0] - slack <= paid.min() <= paid.max() <= bounds[1] + slack:
            worst = paid.max() if paid.max() > bounds[1] + slack else paid.min()
            low, high = sorted(self._source.sign * bound + 0.0 for bound in bounds)
            raise InputError(
                f"{what} of {self._source.name} paid {self._source.sign * worst:g}, outside the "
                f"range from {low:g} to {high:g}. Widen {flag}."
            )
