"""Algorithm 1 as printed, over a finite class."""

import math

from shortmem.analysis.episodic.sample_sizes import start_episodes_for, theorem_radius
from shortmem.errors import InputError
from shortmem.learning.base import Task
from shortmem.learning.episodes import (
    Range,
    RewardScale,
    check_counts,
    check_fractions,
    has_default_budget,
    horizon_of,
)
from shortmem.learning.finite_class import brings_class, class_for
from shortmem.learning.golf.finite import FiniteSet, practical_radius
from shortmem.learning.golf.loop import GolfLoop
from shortmem.policies.function_class import FiniteClass

__all__ = ["brings_class", "exact_golf"]

DEFAULT_EPOCHS = 2000  # unless the user sets the epochs or a budget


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
    return GolfLoop(
        task,
        FiniteSet(functions, source, _as_radius(radius), scale.span),
        scale,
        start_episodes=start_episodes,
        epochs=epochs,
        plain=plain,
        single_policy=single_policy,
    )


def _as_radius(given: str | float) -> float:
    try:
        radius = float(given)
    except ValueError:
        radius = math.nan
    if not 0 <= radius < math.inf:
        raise InputError(
            f"--radius must be practical, theorem or a number from 0 up, not {given!r}"
        )
    return radius
