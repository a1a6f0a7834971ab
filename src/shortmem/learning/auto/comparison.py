"""Comparing policies on fresh episodes.

All the policies play the same seeds, so that their luck largely cancels. Those that fall clearly
behind stop playing, and the rest share what they leave.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.learning.budget import Budget
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import Source, new_generator

LOOKAHEADS = 5  # an episode of an endless system stops once all but e⁻⁵ of its value is paid
LONGEST_EPISODE = 5000
FIRST_EPISODES = 8
CLEARLY_BEHIND = 3.5  # standard errors
TIE = 0.7  # standard errors,
SLIGHT = 0.01  # and standard deviations of the leader's returns: a tie is within both

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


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


def compare(
    source: Source,
    entries: Sequence[Entry],
    budget: Budget,
    rng: np.random.Generator,
    run: Map = map,
) -> Iterator[None]:
    """Fill in the entries' returns within `budget`, pausing after each pass.

    `run` may play the policies side by side.
    """
    length = min(round(LOOKAHEADS * source.lookahead), LONGEST_EPISODE) if source.endless else None
    playing, episodes = list(entries), FIRST_EPISODES
    while len(playing) > 1 and not budget.spent:
        seed, left = int(rng.integers(2**63)), budget.left
        # A clock is shared by all, and steps or episodes are divided.
        allowance = left if budget.unit == "seconds" else left // len(playing)
        if allowance == 0:
            return
        shares = [budget.portion(allowance) for _ in playing]

        def play(turn: tuple[Entry, Budget], seed: int = seed, episodes: int = episodes) -> Floats:
            policy, share = turn[0].policy, turn[1]
            stream = source.open(new_generator(seed), policy.window, length)
            returns: list[Floats] = [np.zeros(0)]
            while share.episodes < episodes and not share.spent:
                wanted = episodes - share.episodes
                returns.append(
                    share.collect(stream, policy, episodes=wanted, paced=not length).returns
                )
            return np.concatenate(returns)

        results = list(run(play, zip(playing, shares, strict=True)))
        for share in shares:
            budget.count(share.steps, share.episodes)
        if any(len(returns) < episodes for returns in results):
            return  # A pass that was cut short would favour short episodes.
        for entry, returns in zip(playing, results, strict=True):
            entry.returns = np.append(entry.returns, returns)
        cost = max(left - budget.left, 1e-6) / (episodes * len(playing))
        leader = max(playing, key=lambda entry: entry.mean)
        if len(leader.returns) > 4 * FIRST_EPISODES:
            playing = [entry for entry in playing if not entry.trails(leader, CLEARLY_BEHIND)]
        episodes = min(3 * episodes, int(0.9 * budget.left / (cost * len(playing))))
        if episodes < 2:
            return
        yield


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
