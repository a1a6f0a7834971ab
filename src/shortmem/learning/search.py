"""Direct search over the weights of a linear window policy.

Each generation plays one episode for each of a few dozen policies, and an evolution strategy moves
toward those that earned most. No values are learned, so it does not matter how much of the state
the window hides. It is a local heuristic, and suits features that number in the tens.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features import Basis
from shortmem.features.basis import END
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.evolution import Evolution
from shortmem.learning.trials import play
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources.environment import EnvironmentSource
from shortmem.steps import Steps

MAX_WEIGHTS = 20_000
IMITATED_NUMBERS = 2_000_000
FEWEST_PAIRS, MOST_PAIRS = 12, 32
GROUP = 16  # members that start from the same seed
SIMULATED = 4  # a compiled source is cheap and shares no seeds, so it gets this many times more


class Search(Learner):
    default_steps = 4_000_000

    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = None,
        remember_rewards: bool = False,
    ) -> None:
        self.source, self.rng = task.source, task.rng
        interface = task.source.interface
        if features is None:
            features = "readings:inputs=whitened" if interface.readings else "lags"
        self.basis = task.basis(features, window, remember_rewards)
        self.stream = task.open(self.basis.window)
        if self.basis.grows:  # The search needs a fixed size: take the windows that chance meets.
            self.basis.encode_batch(task.sample(self.basis.window))
        columns = 1 if self.basis.reads_action else interface.n_actions
        if self.basis.size * columns > MAX_WEIGHTS:
            raise TooLargeError(
                f"a search over {self.basis.size * columns:,} weights is past the limit of "
                f"{MAX_WEIGHTS:,}. Use fewer features, or --method fitted-q."
            )
        # With two actions only the difference of their scores counts, which halves the search.
        self._spread = np.array([1.0, -1.0] if columns == 2 else [1.0])
        self.evolution = Evolution(self.basis.size * columns // len(self._spread), self.rng)
        self.generations = 0

    def advance(self, budget: Budget) -> None:
        pairs = min(FEWEST_PAIRS + self.generations // 4, MOST_PAIRS)
        pairs *= 1 if isinstance(self.source, EnvironmentSource) else SIMULATED
        members = self.evolution.sample(pairs)
        population = Population(self.source.interface, self.basis, self._weights(members))
        seeds = self.rng.integers(2**31, size=len(members))[np.arange(len(members)) // GROUP]
        returns = play(self.stream, population, budget, len(members), seeds.tolist(), self.watch)
        if returns is None:
            return
        scores = returns.copy()
        if isinstance(self.source, EnvironmentSource):  # Take out the luck of each group's seed.
            for group in np.split(scores, range(GROUP, len(scores), GROUP)):
                group -= np.median(group)
        self.evolution.update(members, scores)
        self.generations += 1

    def imitate(self, sample: Steps) -> None:
        """Start again from the weights that best predict the sample's actions."""
        if self.basis.reads_action:
            return
        rows = np.flatnonzero(sample.kinds)[-IMITATED_NUMBERS // self.basis.size :]
        features = self.basis.encode(sample, rows).matrix(self.basis.size).toarray()
        n_actions = self.source.interface.n_actions
        taken = (sample.actions[rows, None] == np.arange(n_actions)) - 1 / n_actions
        weights = np.linalg.lstsq(features.T @ features, features.T @ taken, 1e-9)[0]
        self.evolution.start_at(weights[:, 0] if n_actions == 2 else weights.ravel())

    def policy(self) -> WindowPolicy:
        if not self.evolution.direction.any():
            return WindowPolicy.uniform(self.source.interface)
        weights = self._weights(self.evolution.direction[None])[0]
        return WindowPolicy(self.source.interface, self.basis, weights)

    def _weights(self, members: Floats) -> Floats:
        return (members[..., None] * self._spread).reshape(len(members), self.basis.size, -1)


@dataclass(eq=False, repr=False)
class Population(Policy):
    """Greedy linear policies that take turns: each new episode is played by the next."""

    basis: Basis
    weights: Floats  # (members, features, columns)
    started: int = 0

    @property
    def window(self) -> int:
        return self.basis.window

    @property
    def memory_size(self) -> int:
        return 1

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        ages = steps.ages[rows]
        if not ages.all():
            new = np.flatnonzero(ages == 0)
            memory[new, 0] = (self.started + np.arange(len(new))) % len(self.weights)
            self.started += len(new)
        features = self.basis.encode(steps, rows)
        if features.indices is None and features.values is not None:
            values, weights = features.values, self.weights.take(memory[:, 0], axis=0)
        else:
            indices, values = features.spelled_out()
            values, weights = values * (indices != END)[:, None], self.weights[memory, indices]
        scores = (values @ weights).reshape(len(rows), -1)
        if steps.allowed is not None:
            scores[~steps.allowed[rows]] = -np.inf
        return scores.argmax(axis=1).astype(np.int32)
