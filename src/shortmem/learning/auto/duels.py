"""Keeping the best policy seen, by duels on episodes that no learner trains on.

Every policy meets the same list of seeds, so luck largely cancels. A challenger plays a few, then
twice as many, and stops as soon as it is clearly behind or ahead.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator

import numpy as np

from shortmem.learning.auto.comparison import Entry
from shortmem.learning.base import Task
from shortmem.learning.episodes import declared
from shortmem.learning.trials import play
from shortmem.sources.environment import EnvironmentSource
from shortmem.steps import IDLE, TERMINATED, TRUNCATED, Steps

FIRST_EPISODES = 4
TIED_EPISODES = 32  # after so many equal returns, a challenger plays on only if it may yet win
BEHIND, AHEAD = 1.5, 4.0  # standard errors that end a duel early
SIMPLER = 0.7  # standard errors by which a longer window must win
FLAWLESS_EPISODES = 300  # without a failure in so many, the chance of one is below 1%
OLDEST = 100_000


class Duels:
    def __init__(self, task: Task, first: Entry) -> None:
        self.task = task
        self.champion = first
        self._stream = task.source.open(task.rng, window := first.policy.window)
        self._window = window
        self._seeds: list[int] = []
        self._steps = self._episodes = 0.0
        self._best_rewards = np.zeros(0)  # the most that was ever paid at each age
        self._ends: set[int] = set()  # the ages at which episodes terminated
        self._worst = np.inf
        self._timed_out = False  # whether an episode has reached a time limit

    @property
    def episode_length(self) -> float:
        """Recently, and roughly."""
        if not self._episodes and isinstance(self.task.source, EnvironmentSource):
            return self.task.source.longest_episode
        return self._steps / max(self._episodes, 1)

    def duel(self, challenger: Entry, most: int) -> Iterator[None]:
        """Play at most `most` episodes each, and make the challenger the champion if it wins."""
        champion = self.champion
        count = min(max(FIRST_EPISODES, len(challenger.returns)), most)
        smaller = champion.owner is not None and challenger.size < champion.size
        while True:
            for entry in (challenger, champion):
                if not (yield from self._play(entry, count)):
                    return
            lead, error = self.lead(challenger)
            if lead < -BEHIND * error or (lead > AHEAD * error and count >= 2 * FIRST_EPISODES):
                break
            tied = lead == error == 0 and count >= TIED_EPISODES
            if (
                tied
                and not smaller
                and champion.returns[count:].min(initial=np.inf) >= champion.returns.max()
            ):
                break
            if count >= most:
                break
            count = min(2 * count, most)
        # A challenger must win clearly if it has less of a record, or needs more memory. Chance,
        # whose entry has no owner, has the benefit of any doubt.
        margin = SIMPLER * (challenger.policy.window > champion.policy.window)
        if champion.owner is None or count < len(champion.returns) / 2:
            margin = BEHIND
        elif challenger.owner is None:
            margin = -BEHIND
        if lead > margin * error or (lead == 0 and smaller and count >= len(champion.returns)):
            self.champion = challenger

    def lead(self, entry: Entry) -> tuple[float, float]:
        """Its mean lead over the champion on the seeds that both played, and its standard error."""
        count = min(len(entry.returns), len(self.champion.returns))
        if count < 2:
            return 0.0, 0.0
        gaps = entry.returns[:count] - self.champion.returns[:count]
        gaps[np.abs(gaps) <= 1e-9 * np.abs(entry.returns[:count])] = 0
        return float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(count))

    def confirm(self) -> Iterator[None]:
        """Let a champion that looks flawless play on, until it slips or there is no doubt."""
        while self._at_ceiling and len(self.champion.returns) < FLAWLESS_EPISODES:
            count = min(len(self.champion.returns) + 64, FLAWLESS_EPISODES)
            if not (yield from self._play(self.champion, count)):
                return

    @property
    def flawless(self) -> bool:
        return self._at_ceiling and len(self.champion.returns) >= FLAWLESS_EPISODES

    @property
    def _at_ceiling(self) -> bool:
        """Whether each of the champion's episodes earned the most ever paid at each of its steps.

        Most steps must pay, since a rare reward may hide a rarer one, and no episode may seem to
        have ended before it had to. A problem that states its best return is taken at its word.
        """
        returns, best = self.champion.returns, self._best_rewards
        if not len(returns) or returns.min() <= self._worst or self.task.source.endless:
            return False
        if stated := declared(self.task.source, "return_range"):
            return bool(returns.min() >= stated[1] - 1e-6 * abs(stated[1]))
        full_length = (len(best) - 1 in self._ends and len(self._ends) == 1) or self._timed_out
        dense = 2 * np.count_nonzero(best > 0) > len(best)
        return bool(dense and full_length and returns.min() >= best.sum() * (1 - 1e-6))

    def witness(self, batch: Steps) -> None:
        """Note what the source can pay."""
        stepping = batch.kinds != IDLE
        ages = np.minimum(batch.ages[stepping], OLDEST)
        missing = max(ages.max() + 1 - len(self._best_rewards), 0)
        self._best_rewards = np.append(self._best_rewards, np.full(missing, -np.inf))
        np.maximum.at(self._best_rewards, ages, batch.rewards[stepping])
        self._ends.update(batch.ages[batch.kinds == TERMINATED].tolist())
        self._timed_out |= bool((batch.kinds == TRUNCATED).any())
        if self.task.source.horizon:
            self._timed_out |= len(self._best_rewards) == self.task.source.horizon
        self._worst = min(self._worst, batch.returns.min(initial=np.inf))
        fading = 0.5 if self._episodes > 100 else 1
        self._steps = fading * self._steps + batch.n_steps
        self._episodes = fading * self._episodes + batch.n_episodes

    def _play(self, entry: Entry, count: int) -> Generator[None, None, bool]:
        """Bring an entry up to that many episodes. False if the budget ends first."""
        task, played = self.task, len(entry.returns)
        if played >= count:
            return True
        if entry.policy.window > self._window:
            self._window = entry.policy.window
            self._stream = task.source.open(task.rng, self._window)
        self._seeds += task.rng.integers(2**31, size=max(count - len(self._seeds), 0)).tolist()
        seeds = self._seeds[played:count]
        returns = play(self._stream, entry.policy, task.budget, len(seeds), seeds, self.witness)
        if returns is None:
            return False
        entry.returns = np.append(entry.returns, returns)
        yield
        return True
