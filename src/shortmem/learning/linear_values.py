"""A linear value function θᵀφ, and the temporal-difference update that Kara's learners share.

    θ ← θ + α φ(h, u) (G − θᵀφ(h, u)),    G = r + β ((1 − λ) θᵀφ(h′, u′) + λ G′)

On policy, u′ is the next action taken, which gives SARSA(λ). Off policy it is the greedy action,
and λ is 0 wherever another was taken: Watkins's Q(λ), which with λ = 0 is equation 13. With a
single action both are TD(λ), which with λ = 0 is equation 12.
"""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from shortmem import blocks
from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.errors import DivergenceError, InputError
from shortmem.features import Basis, Features
from shortmem.features.basis import (
    count_active,
    feature_index,
    feature_value,
    score,
    shares_weights,
    warm,
)
from shortmem.learning.step_sizes import Schedule, schedule_for, step_size
from shortmem.sources import Source
from shortmem.steps import IDLE, TERMINATED, Steps

LEEWAY = 10  # a fit may overshoot the range of true values, but not by this factor
REPLAYED_STEPS = 400_000
AHEAD = 6  # rows, by which tables are fetched early


class Settings(NamedTuple):
    n_actions: int
    discount: float
    trace: float
    schedule: Schedule
    on_policy: bool = False
    optimism: float = 0.0  # the value of what was never tried. Weights are stored less this.


class Totals(NamedTuple):
    steps: int = 0
    largest_norm: float = 1e-300  # of ‖φ‖²
    largest_reward: float = 0.0
    largest_value: float = 0.0  # in the last batch
    errors: float = 0.0  # the sum of G − θᵀφ


class LinearValues:
    """Values of (window, action) or, with `n_actions` 1, of windows."""

    def __init__(
        self,
        basis: Basis,
        source: Source,
        n_actions: int,
        step_size: str | float | None,
        trace: float = 0,
    ) -> None:
        check_trace(trace)
        self.basis = basis
        self.lookahead = source.lookahead
        schedule = schedule_for(step_size, basis, self.lookahead)
        self.settings = Settings(n_actions, float(source.discount), float(trace), schedule)
        self.columns = 1 if basis.reads_action else n_actions
        self.weights = blocks.zeros(basis.size, self.columns)
        self.visits = blocks.zeros(basis.size, self.columns)
        self.totals = Totals()
        self._last: tuple[Steps, Features] | None = None

    @property
    def theta(self) -> Floats:
        """(features, columns): a copy of the weights, backed off where nothing was visited."""
        self._make_room()
        part = np.s_[: self.basis.size, : self.columns]
        return self.basis.backed_off(self.weights[part].copy(), self.visits[part])

    def adjust(self, **settings: Any) -> None:
        self.settings = self.settings._replace(**settings)

    def update(self, batch: Steps, features: Features) -> None:
        """Learn from each step of the batch. Raises DivergenceError if the values run away."""
        self._make_room()
        by_action = self.settings.n_actions > 1
        actions = batch.actions if by_action else np.zeros_like(batch.actions)
        allowed = batch.allowed if by_action else None
        scores = blocks.zeros(1, self.settings.n_actions)
        (indices, values), power = features, self.settings.schedule.power
        if indices is not None and indices.shape[1] == 1:
            indices = indices[:, 0]
        self.totals = _sweep(
            indices, values, actions, batch.rewards, batch.kinds, allowed,
            self.weights, self.visits, self.settings, None if power == 1 else power, self.totals,
            scores,
        )  # fmt: skip
        if self._last is None or 2 * len(batch) > len(self._last[0]):
            self._last = batch, features
        limit = self.totals.largest_reward * self.lookahead + abs(self.settings.optimism)
        if not self.totals.largest_value <= LEEWAY * limit:
            raise self._diverged(
                f"its values reached {self.totals.largest_value:.3g}, though the rewards allow "
                f"at most {limit:.3g}"
            )

    def best_at(self, features: Features, rows: Ints) -> Floats:
        """The highest value of any action at each of the rows."""
        n_actions = self.settings.n_actions
        return features.take(rows).scores(self.weights, n_actions)[:, :n_actions].max(axis=1)

    def check_drift(self) -> None:
        """Catch a divergence that shrinking step sizes have only slowed down.

        This heuristic replays the last batch on a copy, with a step that is small but constant.
        It needs many steps for each weight, and a table cannot diverge.
        """
        if self._last is None or self.basis.one_hot:
            return
        batch, features = self._last
        if batch.n_steps < 100 * self.basis.size * self.columns:
            return
        trial = copy(self)
        trial.weights, trial.visits = self.weights.copy(), self.visits.copy()
        trial.adjust(schedule=Schedule(0.02, 0.0, 1.0, False, True))
        try:
            for _ in range(REPLAYED_STEPS // len(batch) + 1):
                trial.update(batch, features)
        except DivergenceError:
            raise self._diverged("its values are growing without limit, slowly") from None

    def _make_room(self) -> None:
        self.weights = blocks.padded(self.weights, self.basis.size)
        self.visits = blocks.padded(self.visits, self.basis.size)

    def _diverged(self, symptom: str) -> DivergenceError:
        if self.settings.n_actions == 1:
            return DivergenceError(
                f"TD diverged after {self.totals.steps:,} steps: {symptom}. The step size is too "
                "large for these features. Use the default, or --method lstd."
            )
        return DivergenceError(
            f"Q-learning diverged after {self.totals.steps:,} steps: {symptom}. With features "
            "that overlap, it is sure to converge only if exploration is close to greedy (Kara's "
            "Assumption 5) and the steps are small. Use --features tabular, which always "
            "converges, or an on-policy method such as --method auto."
        )


def check_trace(trace: float) -> None:
    if not 0 <= trace <= 1:
        raise InputError(f"--trace, the λ of λ-returns, must be between 0 and 1, not {trace}")


@kernel
def _sweep(
    indices: Ints | None,
    values: Floats | None,
    actions: Ints,
    rewards: Floats,
    kinds: Ints,
    allowed: Bools | None,
    weights: Floats,
    visits: Floats,
    settings: Settings,
    power: float | None,
    totals: Totals,
    scores: Floats,
) -> Totals:
    n_actions, discount, trace, schedule, on_policy, optimism = settings
    steps, largest_norm, largest_reward, _, errors = totals
    largest_value = target = value = 0.0
    for turn in range(len(kinds) - 1):
        # λ-returns build up from the end. Without them, steps are taken in time order.
        row: Any = np.int64(np.uint32(len(kinds) - 2 - turn if trace > 0 else turn))
        if kinds[row] == IDLE:
            continue
        soon = max(row - AHEAD, 0) if trace > 0 else min(row + AHEAD, len(kinds) - 1)
        warm(indices, soon, weights)
        warm(indices, soon, visits)
        going_on = kinds[row + 1] != IDLE
        if kinds[row] == TERMINATED:
            future = -optimism
        elif on_policy and trace > 0 and going_on:
            future = value + trace * (target - value)  # Both are still those of the next row.
        else:
            if values is None and count_active(indices, values, row + 1) == 1:
                table, line = weights, feature_index(indices, row + 1, 0)
            else:
                table, line = scores, 0
                score(indices, values, row + 1, weights, scores)
            future = -np.inf
            for action in range(n_actions):
                if allowed is None or allowed[row + 1, action]:
                    future = future if future > table[line, action] else table[line, action]
            if (on_policy or trace > 0) and going_on:
                taken = table[line, actions[row + 1]]
                if on_policy or taken == future:
                    future = taken + trace * (target - taken)
        target = rewards[row] + discount * future - (1 - discount) * optimism

        taken_now: Any = np.uint32(actions[row])
        column: Any = np.uint32(0) if shares_weights(values) else taken_now
        active = count_active(indices, values, row)
        value = norm = 0.0
        for k in range(active):
            feature = feature_value(values, row, taken_now, k)
            value += feature * weights[feature_index(indices, row, k), column]
            norm += feature * feature
        steps += 1
        largest_reward = max(largest_reward, abs(rewards[row]))
        largest_value = max(largest_value, abs(value)) if value == value else np.inf
        error = target - value
        errors += error
        largest_norm = max(largest_norm, norm)
        if schedule.normalised and largest_norm != 1:
            error /= largest_norm
        for k in range(active):
            index, feature = (
                feature_index(indices, row, k),
                feature_value(values, row, taken_now, k),
            )
            if feature != 0:
                visits[index, column] += 1
                count = visits[index, column] if schedule.by_visits else steps
                weights[index, column] += step_size(schedule, power, count) * error * feature
    return Totals(steps, largest_norm, largest_reward, largest_value, errors)
