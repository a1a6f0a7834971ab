"""The loop of Algorithm 1, for any class that can keep a confidence set.

K_est episodes come first, and only their first observations are kept. Each epoch then takes the
greedy policy of the most optimistic function in the set, and plays one episode for each level h:
that policy up to level h − m, and uniform actions at the m levels that end with h. The step at
level h is that episode's one datum. The output is the uniform mixture of the epochs' policies.

Plain GOLF plays one episode an epoch, all by the greedy policy, and keeps all its steps.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import RewardScale, horizon_of, whole_episodes
from shortmem.policies import Mixture, Policy, WindowPolicy
from shortmem.steps import IDLE, Steps


class ConfidenceSet(ABC):
    """A class of Q-functions, and those of them that the data has not ruled out."""

    window: int  # m − 1
    optimism: float | None = None  # the start value that the last choice predicts

    def see_starts(self, steps: Steps, rows: Ints) -> None:  # noqa: B027
        """Take in first observations from the K_est episodes."""

    @abstractmethod
    def add(self, steps: Steps, rows: Ints) -> None:
        """Take in the steps at `rows`. Their ages are their levels."""

    @abstractmethod
    def choose(self) -> WindowPolicy:
        """The greedy policy of the most optimistic function. It must not change afterwards.

        Return the same object for the same policy, and the mixture will hold it once.
        """

    def holds(self, policy: WindowPolicy) -> bool:
        """Whether the function behind an earlier choice is still in the set."""
        return True

    def details(self) -> dict[str, Any]:
        return {}


@dataclass(eq=False, repr=False)
class RollIn(Policy):
    """`greedy`, except for `uniform` random actions that end at a level drawn for each episode."""

    greedy: WindowPolicy
    level_chances: Floats
    uniform: int

    def __post_init__(self) -> None:
        self._cumulative = np.cumsum(self.level_chances)[:-1]

    @property
    def window(self) -> int:
        return self.greedy.window

    @property
    def memory_size(self) -> int:
        return 1  # the level

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        ages = steps.ages[rows]
        if not ages.all():
            draws = rng.random(len(rows) - np.count_nonzero(ages))
            memory[ages == 0, 0] = np.searchsorted(self._cumulative, draws, "right")
        ahead = memory[:, 0] - ages
        random = (ahead >= 0) & (ahead < self.uniform)
        if not random.any():
            return self.greedy.act(steps, rows, memory[:, :0], rng)
        draws = rng.random((len(rows), self.interface.n_actions))
        actions = (draws if steps.allowed is None else draws + steps.allowed[rows]).argmax(axis=1)
        if not random.all():
            actions[~random] = self.greedy.act(steps, rows[~random], memory[~random, :0], rng)
        return actions


class GolfLoop(Learner):
    """Runs `epochs` epochs, or until the budget ends. `repeats` plays each choice that often."""

    def __init__(
        self,
        task: Task,
        candidates: ConfidenceSet,
        scale: RewardScale | None,
        *,
        start_episodes: int,
        epochs: int | None = None,
        repeats: int = 1,
        plain: bool = False,
        single_policy: bool = False,
    ) -> None:
        self.horizon = horizon_of(task.source, "golf")
        self.interface = task.source.interface
        self.sign = task.source.sign
        self.candidates = candidates
        self.scale = scale
        self.stream = task.open(candidates.window)
        self.start_episodes = start_episodes
        self.last_epoch = epochs
        self.repeats = repeats
        self.plain = plain
        self.single_policy = single_policy
        self.epochs = 0
        self.started = 0  # of the K_est episodes
        self.played: Counter[WindowPolicy] = Counter()

    def advance(self, budget: Budget) -> None:
        if self.started < self.start_episodes:
            uniform = WindowPolicy.uniform(self.interface)
            for batch in whole_episodes(self.stream, uniform, budget, self.start_episodes):
                rows: Ints = np.flatnonzero((batch.ages == 0) & (batch.kinds != IDLE))
                self.started += len(rows)
                self.candidates.see_starts(batch, rows)
            return
        for batch, rows in self.collect(self.choose(budget), budget):
            if self.scale is not None:
                self.scale.check(batch)
            self.candidates.add(batch, rows)
        self.epochs += 1
        self.finished |= self.epochs == self.last_epoch

    def choose(self, budget: Budget) -> WindowPolicy:
        """The next epoch's policy."""
        greedy = self.candidates.choose()
        self.value = self.candidates.optimism
        self.played[greedy] += 1
        return greedy

    def collect(self, greedy: WindowPolicy, budget: Budget) -> Iterator[tuple[Steps, Ints]]:
        """An epoch's batches, each with the rows that count as data."""
        if self.plain:
            for batch in whole_episodes(self.stream, greedy, budget, self.repeats):
                yield batch, np.flatnonzero(batch.kinds)
            return
        for level in range(self.horizon):
            chances = 1.0 * (np.arange(self.horizon) == level)
            roll_in = RollIn(self.interface, greedy, chances, self.candidates.window + 1)
            for batch in whole_episodes(self.stream, roll_in, budget, self.repeats):
                yield batch, np.flatnonzero((batch.ages == level) & (batch.kinds != IDLE))

    def policy(self) -> Policy:
        """The mixture. Its best member is, as a heuristic, the most played one not ruled out."""
        latest = self.candidates.choose()
        played = self.played or Counter([latest])
        members = tuple(played)
        ranks = [(self.candidates.holds(member), played[member]) for member in members]
        best = ranks.index(max(ranks))
        if self.single_policy:
            return members[best] if ranks[best][0] else latest
        counts = np.array([played[member] for member in members])
        return Mixture(self.interface, members, counts / counts.sum(), best)

    def details(self) -> dict[str, Any]:
        optimism = self.candidates.optimism
        return {
            "epochs": self.epochs,
            "start_episodes": self.started,
            "policies": len(self.played),
            "optimistic_value": None if optimism is None else self.sign * optimism,
        } | self.candidates.details()
