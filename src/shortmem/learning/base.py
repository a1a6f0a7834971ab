"""What a learner is, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.features import Basis, Layout, build_basis
from shortmem.features.catalog import named_window
from shortmem.learning.budget import Budget
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import BATCH, UNLIMITED, Source, Stream
from shortmem.steps import IDLE, Steps

DEFAULT_WINDOW = 1
SAMPLE_STEPS = 4000  # of random behaviour, from which a basis may fit its ranges
MAX_REWARD_LEVELS = 32
BATCH_NUMBERS = 8_000_000


class Learner(ABC):
    """Learns a batch at a time, so that its caller can show progress and stop at any point."""

    default_steps = UNLIMITED  # a learner whose steps are costly lowers the source's default budget
    finished = False  # set by a learner that has no use for the rest of its budget
    value: float | None = None  # a rough figure for the progress bar, in rewards

    @abstractmethod
    def advance(self, budget: Budget) -> None:
        """Do a fraction of a second's work, and count its experience in `budget`."""

    @abstractmethod
    def policy(self) -> Policy:
        """The best policy so far. Further learning does not change it."""

    @property
    def at_rest(self) -> bool:
        """Whether its attributes hold all that it needs to carry on, as a checkpoint requires."""
        return True

    def variants(self) -> list[Policy]:
        """Policies that are worth comparing on fresh episodes, if there is more than one."""
        return [self.policy()]

    def details(self) -> dict[str, Any]:
        """What the result should say about the run, as plain JSON values."""
        return {}

    def watch(self, batch: Steps, unpaid: float = 0.0) -> None:
        """Take the batch's returns into the figure on the progress bar."""
        if len(batch.returns):
            latest = float(batch.returns.sum()) / len(batch.returns) + unpaid
            self.value = latest if self.value is None else self.value + 0.05 * (latest - self.value)


@dataclass
class Task:
    """The first argument of every method. The method's own options follow it, by keyword."""

    source: Source
    rng: np.random.Generator
    budget: Budget
    jobs: int = 1

    def basis(self, features: Any, window: int | None, remember_rewards: bool = False) -> Basis:
        """Build the user's features. Any steps that this takes count toward the budget."""
        if window is None:
            window = named_window(features)
        length = DEFAULT_WINDOW if window is None else window
        sample = cache(partial(self.sample, length))
        return build_basis(features, self.layout(length, sample, remember_rewards))

    def layout(self, window: int, sample: Callable[[], Steps], remember_rewards: bool) -> Layout:
        source, levels = self.source, None
        if remember_rewards:
            declared = source.possible_rewards()
            levels = reward_levels(
                sample().rewards[sample().kinds != IDLE] if declared is None else declared
            )
        return Layout(source.interface, window, source.horizon, levels, sample, self.rng)

    def sample(self, window: int, steps: int = SAMPLE_STEPS) -> Steps:
        """A batch of random behaviour, for at most a quarter of what is left of the budget."""
        budget, uniform = self.budget, WindowPolicy.uniform(self.source.interface)
        limits = min(steps, budget.steps_left // 4 + 1), budget.episodes_left // 4 + 1
        return budget.collect(self.source.open(self.rng, window), uniform, *limits)

    def open(self, window: int, one_trajectory: bool = False, restart: int | None = None) -> Stream:
        """A stream that restarts as the user asked."""
        if (one_trajectory or restart is not None) and not self.source.endless:
            raise InputError(
                f"the episodes of {self.source.name} end by themselves, so --one-trajectory and "
                "--restart do not apply"
            )
        if one_trajectory and (restart is not None or self.budget.unit == "episodes"):
            raise InputError("one trajectory has no episodes: leave out --restart and --episodes")
        if restart is not None and restart < 1:
            raise InputError(f"--restart must be a positive number of steps, not {restart}")
        return self.source.open(self.rng, window, UNLIMITED if one_trajectory else restart)


def batch_size(basis: Basis) -> int:
    """Steps in a batch: fewer if each has so many features that they would crowd memory."""
    return BATCH if basis.sparse else min(max(BATCH_NUMBERS // basis.size, 64), BATCH)


def reward_levels(rewards: Floats) -> Floats:
    levels = np.unique(rewards)
    return levels[np.linspace(0, len(levels) - 1, min(len(levels), MAX_REWARD_LEVELS)).astype(int)]
