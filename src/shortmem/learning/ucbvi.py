"""UCB-VI (Azar et al., 2017) on megastates: the tabular learner of Corollary 3.2.

It plans in the empirical MDP over windows, adding a bonus to each action's value, and acts
greedily. With L = ln(2 · megastates · actions · episodes / δ), n visits, and `span` the range of
the returns still to come, the bonus is `bonus_scale` times

- hoeffding: span · √(L / 2n);
- bernstein: √(2 · variance · L / n) + 7 · span · L / 3n, with the sample variance of reward plus
  next value. Azar et al. add a term for the error of that value, which is left out here.

Scale 1 is what concentration asks for, and the default is a heuristic that explores less.

The analysis needs a new plan only when some count has doubled. So several episodes share a plan
for as long as few of their steps come after such a doubling. `replan` fixes that number instead.

The output is greedy in the empirical MDP with no bonus.
"""

import math
from typing import Any

import numpy as np

from shortmem.errors import InputError, unknown
from shortmem.learning.base import DEFAULT_WINDOW, Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import (
    RewardScale,
    check_counts,
    check_fractions,
    declared,
    horizon_of,
    whole_episodes,
)
from shortmem.learning.megastate_counts import Bonus, MegastateCounts
from shortmem.policies import WindowPolicy
from shortmem.sources import BATCH
from shortmem.specs import Range

BONUSES = ("bernstein", "hoeffding")
STALE_SHARE = 0.02  # of a plan's steps, above which the next plan gets fewer episodes
FRESHNESS = 50  # one plan serves at most this fraction of the episodes so far
WORK_PER_STEP = 1000  # but enough of them that planning handles no more numbers than this a step


class UCBVI(Learner):
    """`stationary` pools the levels' counts, which is sound if windows move alike at each level."""

    default_steps = 3_000_000

    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        bonus: str = "bernstein",
        bonus_scale: float = 0.1,
        delta: float = 0.05,
        stationary: bool = False,
        replan: int | None = None,
        reward_range: Range | None = None,
        return_range: Range | None = None,
    ) -> None:
        self.source = source = task.source
        self.horizon = horizon_of(source, "ucbvi")
        if bonus.lower() not in BONUSES:
            raise unknown("bonus", bonus, BONUSES)
        if not 0 <= bonus_scale < math.inf:
            raise InputError(f"--bonus-scale must be a number from 0 up, not {bonus_scale}")
        if source.interface.readings:
            raise InputError(
                f"--method ucbvi needs discrete observations, and {source.name} shows numbers. "
                "Try --method golf."
            )
        check_fractions(delta=delta)
        check_counts(replan=replan)
        if window is None:
            window = (declared(source, "memory") or DEFAULT_WINDOW + 1) - 1
        self.bonus, self.bonus_scale, self.delta = bonus.lower(), bonus_scale, delta
        self.replan = replan
        self.scale = RewardScale(source, reward_range, return_range)
        self.counts = MegastateCounts(source.interface, window, self.horizon, stationary)
        self.stream = task.open(window)
        self.episodes = self.plans = 0
        self.total_return = 0.0
        self._stride = 1.0  # episodes for the next plan

    def advance(self, budget: Budget) -> None:
        counts, stale, steps = self.counts, 0, 0
        weights = counts.plan(self.scale, self.source.discount, self.current_bonus())
        optimistic = WindowPolicy(self.source.interface, counts.basis, weights)
        self.plans += 1
        least = counts.planning_work // (WORK_PER_STEP * self.horizon)
        episodes = self.replan or max(int(self._stride), least)
        # Counting grows the basis past these weights, so it waits until they are done with.
        for batch in list(whole_episodes(self.stream, optimistic, budget, episodes)):
            self.scale.check(batch)
            self.watch(batch)
            stale += counts.add(batch)
            steps += batch.n_steps
            self.episodes += len(batch.returns)
            self.total_return += float(batch.returns.sum())
        stride = self._stride * (0.5 if stale > STALE_SHARE * steps else 1.1)
        self._stride = max(min(stride, self.episodes / FRESHNESS, 8 * BATCH / self.horizon), 1)

    def current_bonus(self) -> Bonus:
        pairs = max(len(self.counts), 1) * self.source.interface.n_actions
        log = math.log(2 * pairs * (self.episodes + 1) / self.delta)
        scale = self.bonus_scale
        if self.bonus == "hoeffding":
            return Bonus(by_range=scale * math.sqrt(log / 2))
        return Bonus(by_deviation=scale * math.sqrt(2 * log), by_count=scale * 7 * log / 3)

    def policy(self) -> WindowPolicy:
        basis, visits = self.counts.basis.snapshot(), self.counts.visits_by_context()
        weights = self.counts.plan(self.scale, self.source.discount, None)[:, : visits.shape[1]]
        # Only a window in which nothing was tried takes after its suffixes.
        tried = visits.any(axis=1, keepdims=True)
        weights = np.where(tried, weights, basis.backed_off(weights, visits))
        return WindowPolicy(self.source.interface, basis, weights)

    def details(self) -> dict[str, Any]:
        mean = self.source.sign * self.total_return / self.episodes if self.episodes else None
        return {"megastates": len(self.counts), "plans": self.plans, "training_return": mean}
