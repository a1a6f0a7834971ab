"""Least-squares fitted Q iteration, on all the experience so far.

Each iteration regresses the features of (window, action) on the targets

    G = r + β (max_v Q(h′, v) + λ c′ (G′ − Q(h′, u′))),

where c′ is 1 if the next action u′ is greedy and 0 if not. With λ = 0 and a table, it is value
iteration on the empirical window MDP, which converges. With other features that is not sure, so
values are clipped to the range that the rewards allow.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.features import Basis
from shortmem.learning.base import Learner, Task, batch_size
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import check_trace
from shortmem.learning.regression import Regression, regression_for
from shortmem.policies import WindowPolicy
from shortmem.sources import Source
from shortmem.sources.batches import joined
from shortmem.steps import IDLE, TERMINATED, Steps

KEPT_NUMBERS = 30_000_000
FEWEST_STEPS = 2000  # between fits
GROWTH = 0.25  # each fit waits for this share more data, so that all cost a few times the last
ITERATIONS = 10
EXPLORATION = (0.3, 0.1, 0.03)  # taken in turn: wide data teaches, and narrow data reaches far


class FittedQ(Learner):
    """Alternates between acting ε-greedily and fitting."""

    default_steps = 1_000_000

    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = None,
        remember_rewards: bool = False,
        trace: float = 0.9,
    ) -> None:
        check_trace(trace)
        if features is None:
            features = "fourier" if task.source.interface.readings else "tabular"
        self.basis = task.basis(features, window, remember_rewards)
        self.values = FittedValues(self.basis, task.source, trace, task.rng)
        self.stream = task.open(self.basis.window)
        self.behaviour = WindowPolicy.uniform(task.source.interface)
        self._fits = 0
        self._steps = self._unfitted = 0
        self._paid = False

    def advance(self, budget: Budget) -> None:
        # Once the store is full, fits wait longer and longer, until each has mostly new data.
        fitted = max(self.values.rows, self._steps) - self._unfitted
        wanted = max(FEWEST_STEPS, min(int(GROWTH * fitted), self.values.rows))
        if self._unfitted < wanted:
            steps = min(wanted - self._unfitted, batch_size(self.basis))
            batch = budget.collect(self.stream, self.behaviour, steps)
            self.watch(batch)
            self.learn_from(batch)
        if self._unfitted >= wanted or not budget.steps_left or not budget.episodes_left:
            self._fit()

    def learn_from(self, batch: Steps) -> None:
        """Add experience, whichever policy it came from."""
        self.values.add(batch)
        self._steps += batch.n_steps
        self._unfitted += batch.n_steps
        self._paid |= bool(batch.rewards[batch.kinds != IDLE].any())

    def policy(self) -> WindowPolicy:
        if self._unfitted and not self._fits:
            self._fit()
        return self.values.policy()

    def _fit(self) -> None:
        # The first fits start from nothing, and are cheap.
        iterations = ITERATIONS * min(1 + 15_000 // self.values.rows, 4)
        self.values.iterate(iterations if self.values.discount else ITERATIONS)
        if self._paid:  # Until then all values tie, and a greedy policy would stand still.
            self.behaviour = self.values.policy(EXPLORATION[self._fits % len(EXPLORATION)])
        self._fits, self._unfitted = self._fits + 1, 0


class FittedValues:
    """Q on a store of batches. When that is full, random old batches make way."""

    def __init__(
        self, basis: Basis, source: Source, trace: float, rng: np.random.Generator
    ) -> None:
        self.basis = basis
        self.interface = source.interface
        self.horizon = source.horizon
        self.discount = source.discount
        self.trace = trace
        self.rng = rng
        self.regression: Regression | None = None
        self._batches: list[Steps] = []

    @property
    def rows(self) -> int:
        return sum(map(len, self._batches))

    def add(self, batch: Steps) -> None:
        features = self.basis.encode_batch(batch)
        if self.regression is None:
            self.regression = regression_for(self.basis, features, self.interface.n_actions)
        width = features.take(slice(1)).spelled_out()[1].size
        most = KEPT_NUMBERS // (width + 30 + self.interface.n_actions)
        while len(self._batches) > 1 and self.rows + len(batch) > most:
            block = int(self.rng.integers(len(self._batches) // 2 + 1))
            self.regression.drop(block)
            del self._batches[block]
        self.regression.add(features, np.where(batch.kinds, batch.actions, -1), self.basis.size)
        symbols, readings = batch.symbols[:, :0].copy(), batch.readings[:, :0].copy()
        self._batches.append(replace(batch, symbols=symbols, readings=readings, indicators=None))

    def iterate(self, count: int) -> None:
        assert self.regression is not None
        steps = joined(self._batches)
        paid = steps.rewards[steps.kinds != IDLE]
        reach = min(1 / max(1 - self.discount, 1e-9), self.horizon or np.inf)
        low, high = min(paid.min(), 0) * reach, max(paid.max(), 0) * reach
        targets = np.zeros(len(steps))
        for _ in range(count):
            _targets(
                self.regression.predictions(), steps.actions, steps.rewards, steps.kinds,
                steps.allowed, float(self.discount), float(self.trace), low, high, targets,
            )  # fmt: skip
            self.regression.fit(targets)

    def policy(self, exploration: float = 0.0) -> WindowPolicy:
        if self.regression is None:
            return WindowPolicy.uniform(self.interface)
        weights = self.basis.backed_off(self.regression.weights.copy(), self.regression.visits)
        return WindowPolicy(self.interface, self.basis.snapshot(), weights, exploration=exploration)


@kernel
def _targets(
    values: Floats,
    actions: Ints,
    rewards: Floats,
    kinds: Ints,
    allowed: Bools | None,
    discount: float,
    trace: float,
    low: float,
    high: float,
    targets: Floats,
) -> None:
    future = 0.0
    for row in range(len(kinds) - 1, -1, -1):
        best = -np.inf
        for action in range(values.shape[1]):
            if allowed is None or allowed[row, action]:
                best = max(best, values[row, action])
        if kinds[row] == IDLE:
            future = min(max(best, low), high)
            continue
        targets[row] = rewards[row] + (0.0 if kinds[row] == TERMINATED else discount * future)
        taken = values[row, actions[row]]
        future = best + (trace * (targets[row] - taken) if taken == best else 0.0)
        future = min(max(future, low), high)
