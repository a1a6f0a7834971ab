"""Algorithm 1 as printed, over a finite class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shortmem.analysis.episodic.sample_sizes import start_episodes_for, theorem_radius
from shortmem.compiled import Ints
from shortmem.errors import InputError
from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import (
    RewardScale,
    check_counts,
    check_fractions,
    has_default_budget,
    horizon_of,
    whole_episodes,
)
from shortmem.learning.finite_class import brings_class, class_for
from shortmem.learning.golf.finite import FiniteSet, practical_radius
from shortmem.learning.golf.loop import GolfLoop
from shortmem.policies import Policy, WindowPolicy
from shortmem.policies.function_class import FiniteClass
from shortmem.sources.model import ModelStream
from shortmem.specs import Range
from shortmem.steps import Steps

__all__ = ["as_radius", "brings_class", "exact_golf"]

DEFAULT_EPOCHS = 2000  # unless the user sets the epochs or a budget


@dataclass(eq=False, repr=False)
class _LevelsInTurn(Policy):
    """The roll-in for level h in the h-th episode that starts, for lanes that move in lockstep."""

    greedy: WindowPolicy
    started: int = 0

    @property
    def window(self) -> int:
        return self.greedy.window

    @property
    def memory_size(self) -> int:
        return 1  # the level

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        age = steps.ages[rows[0]]
        if age == 0:
            memory[:, 0] = self.started + np.arange(len(rows))
            self.started += len(rows)
        actions = self.greedy.act(steps, rows, memory[:, :0], rng)
        random = (memory[:, 0] >= age) & (memory[:, 0] <= age + self.window)
        actions[random] = rng.integers(self.interface.n_actions, size=np.count_nonzero(random))
        return actions


class ExactLoop(GolfLoop):
    """On a model, an epoch's H episodes run side by side, which takes one batch and not H."""

    def collect(self, greedy: WindowPolicy, budget: Budget) -> Iterator[tuple[Steps, Ints]]:
        if self.plain or not isinstance(self.stream, ModelStream):
            yield from super().collect(greedy, budget)
            return
        passed = np.zeros(self.horizon, int)  # the episodes that have reached each level
        roll_in = _LevelsInTurn(self.interface, greedy)
        for batch in whole_episodes(self.stream, roll_in, budget, self.horizon):
            rows = np.flatnonzero(batch.kinds)
            levels = np.unique(batch.ages[rows])
            by_lane = rows.reshape(-1, len(levels))
            yield batch, by_lane[passed[levels] + np.arange(len(by_lane))[:, None] == levels]
            passed[levels] += len(by_lane)


def exact_golf(
    task: Task,
    *,
    functions: FiniteClass | None = None,
    window: int | None = None,
    radius: str | float = "practical",
    epsilon: float = 0.1,
    delta: float = 0.05,
    epochs: int | None = None,
    start_episodes: int | None = None,
    plain: bool = False,
    single_policy: bool = False,
    reward_range: Range | None = None,
    return_range: Range | None = None,
) -> GolfLoop:
    """`epsilon` sets K_est, as a share of the returns' span. It takes at most half the budget."""
    source, budget = task.source, task.budget
    horizon = horizon_of(source, "golf")
    functions = class_for(source, functions, window)
    check_fractions(epsilon=epsilon, delta=delta)
    check_counts(epochs=epochs, start_episodes=start_episodes)
    scale = RewardScale(source, reward_range, return_range)
    if epochs is None and has_default_budget(task):
        epochs = DEFAULT_EPOCHS
    affordable = min(budget.episodes_left, budget.steps_left // horizon)
    if start_episodes is None:
        needed = start_episodes_for(math.log(functions.sizes[0]), epsilon, delta)
        start_episodes = max(min(needed, affordable // 2), 1)

    if radius == "practical":
        radius = practical_radius(functions, delta)
    elif radius == "theorem":
        if epochs is None and budget.unit == "seconds":
            raise InputError("the theorem's radius depends on the number of epochs: give --epochs")
        planned = epochs or max(affordable // (1 if plain else horizon), 1)
        radius = theorem_radius(functions.log_size(extra=True), planned, horizon, delta)
    return ExactLoop(
        task,
        FiniteSet(functions, source, as_radius(radius), scale.span),
        scale,
        start_episodes=start_episodes,
        epochs=epochs,
        plain=plain,
        single_policy=single_policy,
    )


def as_radius(given: str | float) -> float:
    try:
        radius = float(given)
    except ValueError:
        radius = math.nan
    if not 0 <= radius < math.inf:
        raise InputError(
            f"--radius must be practical, theorem or a number from 0 up, not {given!r}"
        )
    return radius
