"""A value with its interval. It imports no kernels, so that `sweep` can start without them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Value:
    """A value with its 95% interval. `episodes` is 0 if it is exact."""

    mean: float
    low: float
    high: float
    episodes: int = 0
    cut: int = 0  # how many of them were cut short, for want of a time limit

    @classmethod
    def exactly(cls, value: float) -> Value:
        return cls(value, value, value)

    @classmethod
    def of_sample(cls, sample: NDArray[Any]) -> Value:
        """The mean of independent draws, with Student's interval."""
        from scipy.special import stdtrit

        mean, count = float(np.mean(sample)), len(sample)
        radius = float(stdtrit(count - 1, 0.975) * np.std(sample, ddof=1) / math.sqrt(count))
        return cls(mean, mean - radius, mean + radius, count)

    @property
    def exact(self) -> bool:
        return self.episodes == 0

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def caveats(self) -> dict[str, Any]:
        """The keys that a result gains if some episodes were cut short."""
        note = (
            "The environment has no time limit, so some episodes were cut short, and their returns "
            "with them. To allow longer ones, wrap it in gymnasium.wrappers.TimeLimit."
        )
        return {"cut_episodes": self.cut, "note": note} if self.cut else {}

    def signed(self, sign: float) -> Value:
        """The value in the units of a source with that sign."""
        low, high = sorted(sign * end + 0.0 for end in self.interval)
        return replace(self, mean=sign * self.mean + 0.0, low=low, high=high)
