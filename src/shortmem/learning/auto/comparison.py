"""Comparing policies on fresh episodes.

All the policies play the same seeds, so that their luck largely cancels. Those that fall clearly
behind stop playing, and the rest share what they leave.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import new_generator

LOOKAHEADS = 5  # an episode of an endless system stops once all but e⁻⁵ of its value is paid
LONGEST_EPISODE = 5000
FIRST_EPISODES = 8
CLEARLY_BEHIND = 3.5  # standard errors
TIE = 0.7  # standard errors,
SLIGHT = 0.01  # and standard deviations of the leader's returns: a tie is within both

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


@dataclass(eq=False)
class Entry:
    policy: Policy
    owner: Any
    returns: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def mean(self) -> float:
        return float(self.returns.mean()) if len(self.returns) else -np.inf

    @property
    def size(self) -> tuple[int, ...]:
        """The order of preference in a tie: a short window, few weights, no randomness."""
        policy = self.policy
        if not isinstance(policy, WindowPolicy):
            return (policy.window,)
        return policy.window, policy.basis.size, policy.rule != "greedy"

    def trails(self, leader: Entry, errors: float) -> bool:
        """Whether it is behind by more than that many standard errors of the paired differences."""
        gaps = leader.returns[: len(self.returns)] - self.returns
        slack = 1e-9 * abs(leader.mean)
        return bool(gaps.mean() > errors * gaps.std(ddof=1) / np.sqrt(len(gaps)) + slack)


class Comparison:
    """Fills in the entries' returns within `budget`, in passes of more and more episodes."""

    def __init__(self, task: Task, entries: list[Entry], budget: Budget) -> None:
        self.source, self.rng = task.source, task.rng
        self.entries = self._playing = entries
        self.budget = budget
        self._episodes = FIRST_EPISODES  # in the next pass

    @property
    def undecided(self) -> bool:
        going = len(self._playing) > 1 and self._episodes >= 2 and not self.budget.spent
        return going and self._allowance > 0

    @property
    def _allowance(self) -> float:
        """A clock is shared by all, and steps or episodes are divided."""
        left = self.budget.left
        return left if self.budget.unit == "seconds" else left // len(self._playing)

    def play_pass(self, side_by_side: Map) -> tuple[int, int]:
        """Returns the steps and the episodes that it took."""
        budget, playing, left = self.budget, self._playing, self.budget.left
        shares = {entry: budget.portion(self._allowance) for entry in playing}
        seed = int(self.rng.integers(2**63))
        results = side_by_side(lambda entry: self._play(entry.policy, shares[entry], seed), playing)
        used = sum(s.steps for s in shares.values()), sum(s.episodes for s in shares.values())
        budget.count(*used)
        if any(len(returns) < self._episodes for returns in results):
            self._episodes = 0  # A pass that was cut short would favour short episodes.
            return used
        for entry, returns in zip(playing, results, strict=True):
            entry.returns = np.append(entry.returns, returns)
        cost = max(left - budget.left, 1e-6) / (self._episodes * len(playing))
        leader = max(playing, key=lambda entry: entry.mean)
        if len(leader.returns) > 4 * FIRST_EPISODES:
            self._playing = [entry for entry in playing if not entry.trails(leader, CLEARLY_BEHIND)]
        affordable = int(0.9 * budget.left / (cost * len(self._playing)))
        self._episodes = min(3 * self._episodes, affordable)
        return used

    def _play(self, policy: Policy, share: Budget, seed: int) -> Floats:
        source, length = self.source, None
        if source.endless:
            length = min(round(LOOKAHEADS * source.lookahead), LONGEST_EPISODE)
        stream = source.open(new_generator(seed), policy.window, length)
        returns: list[Floats] = [np.zeros(0)]
        while (wanted := self._episodes - share.episodes) > 0 and not share.spent:
            returns.append(share.collect(stream, policy, episodes=wanted, paced=not length).returns)
        return np.concatenate(returns)


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """Best first. The first is the smallest of those that tie with the highest mean."""
    order = sorted(entries, key=lambda entry: (-len(entry.returns), -entry.mean))
    leader = order[0]
    if len(leader.returns):
        finalists = [entry for entry in order if len(entry.returns) == len(leader.returns)]
        least = leader.mean - SLIGHT * leader.returns.std() - 1e-9 * abs(leader.mean)
        tied = [e for e in finalists if e.mean >= least and not e.trails(leader, TIE)]
        order.insert(0, order.pop(order.index(min(tied, key=lambda entry: entry.size))))
    return order
