"""m-GOLF's loop for classes that can say where their doubt lies.

As in Algorithm 1, an epoch follows an optimistic policy and interrupts it with uniform actions. But
the interruption is placed by doubt, the policy takes over again after it, and every step is kept.
Epochs take turns at four aims, so no scale of reward has to be known. They are short while the
class is finding new things, and grow in a lull.

The output is one policy: the latest cautious one, unless an earlier one clearly did better.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.learning.base import BATCH_NUMBERS, Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import RewardScale, whole_episodes
from shortmem.learning.golf.loop import ConfidenceSet, GolfLoop, RollIn
from shortmem.policies import Policy, WindowPolicy
from shortmem.steps import Steps

FEWEST_EPISODES = 64  # in an epoch, if the budget is not tiny
LULL_SHARE = 0.15  # an epoch's length, over the time since the last find
LARGEST_SHARE = 0.04  # of the budget; the last such share tries the final policy
INTERRUPTED = 0.7  # the share of episodes that take uniform actions
FLOOR = 0.1  # the share of those whose level is drawn evenly
PERFECT_EPISODES, PERFECT_SHORTFALL = 1000, 0.002


class Aim(Enum):
    FRONTIER = auto()  # doubt, near what is rarely seen
    NOVEL = auto()  # doubt, anywhere
    HOPEFUL = auto()  # reward, under optimism
    CAUTIOUS = auto()  # reward


FINDING = (*[Aim.FRONTIER] * 3, Aim.HOPEFUL, Aim.FRONTIER, Aim.NOVEL)
REFINING = (Aim.HOPEFUL, Aim.FRONTIER, Aim.HOPEFUL, Aim.NOVEL, Aim.HOPEFUL, Aim.CAUTIOUS)


class Suggestion(NamedTuple):
    policy: WindowPolicy
    doubts: Floats  # (levels, depths): how much the policy meets, in suffixes of each depth
    value: float


class Payoffs:
    """What the rewards so far suggest that an episode could pay."""

    def __init__(self, horizon: int) -> None:
        self._highest = np.full(horizon, -np.inf)
        self.least, self.most = np.inf, -np.inf

    def add(self, steps: Steps, rows: Ints) -> None:
        rewards = steps.rewards[rows]
        np.maximum.at(self._highest, steps.ages[rows], rewards)
        self.least, self.most = rewards.min(initial=self.least), rewards.max(initial=self.most)

    @property
    def vary(self) -> bool:
        return bool(self.least < self.most)

    @property
    def span(self) -> float:
        if self.least > self.most:
            return 1.0
        return float(max(self.most, 0) - min(self.least, 0)) or 1.0

    @property
    def tops(self) -> Floats:
        """From each level on: the best rewards seen, stopping where that pays, and a span more."""
        sums = np.cumsum([0, *np.where(np.isfinite(self._highest), self._highest, 0)])
        return np.maximum.accumulate(sums[::-1])[-2::-1] - sums[:-1] + self.span


class Estimates(ConfidenceSet):
    """A class whose confidence set is an estimate with a measure of doubt around it."""

    payoffs: Payoffs

    @property
    @abstractmethod
    def effort(self) -> float:
        """What a suggestion costs, in steps that would take as long to collect."""

    @abstractmethod
    def suggest(self, aim: Aim) -> Suggestion:
        """A policy for that aim. It must not change afterwards."""

    def revise(self) -> bool:
        """Refit the class after an epoch, and say whether it found something new."""
        return False

    def choose(self) -> WindowPolicy:
        policy, _, self.optimism = self.suggest(Aim.HOPEFUL)
        return policy


@dataclass
class Trial:
    policy: WindowPolicy
    returns: Floats

    def clearly_beats(self, other: Trial) -> bool:
        variance = sum(np.var(each.returns) / len(each.returns) for each in (self, other))
        return bool(self.returns.mean() - other.returns.mean() > 2 * math.sqrt(variance))


class GuidedGolf(GolfLoop):
    """With `as_printed`, every epoch is hopeful and collects as Algorithm 1 does."""

    candidates: Estimates

    def __init__(
        self,
        task: Task,
        candidates: Estimates,
        scale: RewardScale | None,
        *,
        epochs: int | None = None,
        plain: bool = False,
        as_printed: bool = False,
    ) -> None:
        super().__init__(task, candidates, scale, start_episodes=0, epochs=epochs, plain=plain)
        self.as_printed = as_printed
        self.episodes = 0
        self.perfect = False
        self.champion: Trial | None = None
        self._found = self._tried = 0  # when something new last appeared, and the last trial ended
        self._turn = 0
        self._record = self._tried_record = -np.inf  # the best return, now and at the last trial
        self._aim = Aim.NOVEL
        self._doubts: Floats = np.zeros((0, 0))
        self._batch = max(BATCH_NUMBERS // (len(self.interface.readings) + 32), 1)

    @property
    def exploring(self) -> bool:
        """Whether the second half of the experience so far has shown something new."""
        return self.episodes <= 2 * self._found + 2000

    def advance(self, budget: Budget) -> None:
        before = budget.episodes
        super().advance(budget)
        self.episodes += budget.episodes - before
        if self._aim is Aim.CAUTIOUS:
            self._tried, self._tried_record = self.episodes, self._record
        if not (self.finished or budget.stop.is_set()) and self.candidates.revise():
            self._found, self._turn = self.episodes, 0

    def choose(self, budget: Budget) -> WindowPolicy:
        self._aim = self._next_aim(budget)
        policy, self._doubts, value = self.candidates.suggest(self._aim)
        if self._aim is Aim.HOPEFUL:
            self.candidates.optimism = value
        lull = LULL_SHARE * (self.episodes - self._found)
        count = max(FEWEST_EPISODES, lull, self.candidates.effort / self.horizon)
        if budget.unit != "seconds":
            length = budget.steps / budget.episodes if budget.episodes else self.horizon
            count = min(
                count, LARGEST_SHARE * budget.limit / (length if budget.unit == "steps" else 1)
            )
        elif budget.episodes:
            count = min(count, LARGEST_SHARE * budget.episodes / budget.fraction)
        self.repeats = math.ceil(count)
        return policy

    def _next_aim(self, budget: Budget) -> Aim:
        if self.as_printed:
            return Aim.HOPEFUL
        promising = self._record > self._tried_record and self.episodes > 1.02 * self._tried
        paid = self.candidates.payoffs.vary or self._record > self._tried_record > -np.inf
        overdue = self.episodes > (1.2 if paid else 2) * self._tried + 8 * FEWEST_EPISODES
        if budget.fraction > 1 - LARGEST_SHARE or overdue or (paid and promising):
            return Aim.CAUTIOUS
        turns = REFINING if paid and self._turn >= len(FINDING) and self._stakes() else FINDING
        self._turn += 1
        return turns[(self._turn - 1) % len(turns)]

    def _stakes(self) -> bool:
        """Whether reward deserves more turns: finds have dried up, or far more was once paid."""
        if not self.exploring or self.champion is None:
            return True
        returns = self.champion.returns
        return bool(self._record > returns.mean() + 2 * returns.std())

    def collect(self, greedy: WindowPolicy, budget: Budget) -> Iterator[tuple[Steps, Ints]]:
        if self.as_printed:
            yield from super().collect(greedy, budget)
        elif self._aim is Aim.CAUTIOUS:
            yield from self._try(greedy, budget)
        else:
            yield from self._play(self._interrupted(greedy), budget, self.repeats)

    def _interrupted(self, greedy: WindowPolicy) -> Policy:
        if self.plain or not self._doubts.any():
            return greedy
        # The m uniform actions begin where the doubtful suffix does.
        window, (levels, depths) = self.candidates.window, np.indices(self._doubts.shape)
        weights = (self._doubts / self._doubts.max()) ** 2
        firsts = np.bincount(np.maximum(levels - depths, 0).ravel(), weights.ravel(), self.horizon)
        firsts = INTERRUPTED * ((1 - FLOOR) * firsts / firsts.sum() + FLOOR / self.horizon)
        # The other episodes draw a level so far past the horizon that they are never interrupted.
        lasts = np.concatenate([np.zeros(window), firsts, [1 - INTERRUPTED]])
        return RollIn(self.interface, greedy, lasts, window + 1)

    def _play(self, policy: Policy, budget: Budget, count: int) -> Iterator[tuple[Steps, Ints]]:
        for batch in whole_episodes(self.stream, policy, budget, count, self._batch):
            self._record = batch.returns.max(initial=self._record)
            yield batch, np.flatnonzero(batch.kinds)

    def _try(self, policy: WindowPolicy, budget: Budget) -> Iterator[tuple[Steps, Ints]]:
        """Play a cautious policy, for longer if it seems to earn all that can be earned."""
        trial, count = Trial(policy, np.zeros(0)), self.repeats
        while count > 0 and not budget.spent:
            for batch, rows in self._play(policy, budget, count):
                trial.returns = np.append(trial.returns, batch.returns)
                yield batch, rows
            flawless = self._flawless(trial.returns)
            count = min(3 * len(trial.returns), PERFECT_EPISODES - len(trial.returns)) * flawless
            self.finished = self.perfect = flawless and count <= 0
        if len(trial.returns):
            if self.perfect or self.champion is None or not self.champion.clearly_beats(trial):
                self.champion = trial
            self.value = float(self.champion.returns.mean())

    def _flawless(self, returns: Floats) -> bool:
        if self.scale is None or not len(returns):
            return False
        best, worst = self.scale.highs[0], self.scale.lows[0]
        return bool(
            returns.mean()
            >= best - PERFECT_SHORTFALL * min(best - worst, self.candidates.payoffs.span)
        )

    def policy(self) -> Policy:
        if self.champion is not None and self.episodes <= 1.1 * self._tried:
            return self.champion.policy
        return self.candidates.suggest(Aim.CAUTIOUS).policy

    def details(self) -> dict[str, Any]:
        details = {"epochs": self.epochs} | self.candidates.details()
        if self.perfect:
            details["stopped"] = "early: the policy earns the most that an episode can pay"
        return details
