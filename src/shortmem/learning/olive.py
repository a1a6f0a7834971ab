"""OLIVE (Jiang et al., 2017) over a finite class: the baseline of Efroni et al.

Each round plays the greedy policy of the most optimistic surviving function. If its average Bellman
errors sum to at most ε, that policy is the output. Otherwise OLIVE takes the level with the largest
error, plays up to it and then one uniform action, and drops every function whose average error is
large on that roll-in. The number of rounds follows the Bellman rank, which can be the number of
observations (Proposition 5.1).

The original's sample sizes are far too large to run. These are Hoeffding's, with δ shared among the
most rounds that can occur, and a function is dropped if its error is over half that of the round's
own. They keep Q* with probability about 1 − δ, and carry no bound on the number of rounds.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shortmem.analysis.episodic.sample_sizes import start_episodes_for
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import (
    RewardScale,
    check_fractions,
    horizon_of,
    whole_episodes,
)
from shortmem.learning.finite_class import (
    allowed_values,
    backups,
    class_for,
    in_chunks,
    pair_shapes,
    sum_start_values,
)
from shortmem.learning.golf.loop import RollIn
from shortmem.policies import Policy, WindowPolicy
from shortmem.policies.function_class import FiniteClass, Member
from shortmem.specs import Range
from shortmem.steps import IDLE, TERMINATED, Steps


class Olive(Learner):
    def __init__(
        self,
        task: Task,
        *,
        functions: FiniteClass | None = None,
        window: int | None = None,
        epsilon: float = 0.1,
        delta: float = 0.05,
        reward_range: Range | None = None,
        return_range: Range | None = None,
    ) -> None:
        self.source = task.source
        self.horizon = horizon_of(task.source, "olive")
        self.functions = functions = class_for(task.source, functions, window)
        check_fractions(epsilon=epsilon, delta=delta)
        self.epsilon, self.delta = epsilon, delta
        self.scale = RewardScale(task.source, reward_range, return_range)
        self.stream = task.open(functions.window)
        # alive[h][f′, f] says whether f at level h may be followed by f′.
        shapes = zip(pair_shapes(functions), functions.sizes, strict=True)
        self.alive = [np.ones((after, own), bool) for (after, _), own in shapes]
        if not functions.product:
            self.alive[:-1] = [np.eye(len(table), dtype=bool) for table in self.alive[:-1]]
        pairs = sum(table.size for table in self.alive)
        self.log_rounds = math.log(pairs if functions.product else functions.sizes[0])
        self.start_values = np.zeros(functions.sizes[0])
        self.start_episodes = self.rounds = 0
        self.best: tuple[float, WindowPolicy] | None = None  # by the measured value

    def advance(self, budget: Budget) -> None:
        if self.start_episodes == 0:
            self._estimate_starts(budget)
            return
        member = self.most_optimistic()
        greedy = self.functions.policy(self.source.interface, member)
        errors = self._own_errors(member, greedy, budget)
        if errors is None:
            return
        self.rounds += 1
        self.value = float(self.start_values[member[0]] - errors.sum())
        self.finished = errors.sum() <= self.epsilon * self.scale.span
        if self.finished or self.best is None or self.value > self.best[0]:
            self.best = self.value, greedy
        if not self.finished:
            level = int(errors.argmax())
            self._eliminate(level, greedy, errors[level] / 2, budget)
            self.alive[level][(*member, 0)[level + 1], member[level]] = False

    def _episodes_for(self, accuracy: float) -> int:
        return start_episodes_for(self.log_rounds, accuracy, self.delta)

    def _play(self, policy: Policy, budget: Budget, episodes: int) -> Iterator[Steps]:
        for batch in whole_episodes(self.stream, policy, budget, episodes):
            self.scale.check(batch)
            yield batch

    def _chunks(self, batch: Steps, level: int) -> list[Ints]:
        rows = np.flatnonzero((batch.ages == level) & (batch.kinds != IDLE))
        return in_chunks(rows, self.functions, self.source.interface.n_actions)

    def _estimate_starts(self, budget: Budget) -> None:
        interface = self.source.interface
        wanted = start_episodes_for(math.log(self.functions.sizes[0]), self.epsilon, self.delta)
        for batch in self._play(WindowPolicy.uniform(interface), budget, wanted):
            for rows in self._chunks(batch, 0):
                self.start_values += sum_start_values(
                    self.functions, batch, rows, interface.n_actions
                )
                self.start_episodes += len(rows)
        self.start_values /= max(self.start_episodes, 1)

    def most_optimistic(self) -> Member:
        survivors: list[Any] = [np.ones(1, bool)]
        for table in reversed(self.alive):
            survivors.insert(0, table[survivors[0]].any(axis=0))
        if not survivors[0].any():
            raise InputError(
                "OLIVE has ruled out every function in the class. So the class is not realisable: "
                "it lacks Q*, or its window is too short to decode the state."
            )
        member = [int(np.where(survivors[0], self.start_values, -np.inf).argmax())]
        for table, later in zip(self.alive, survivors[1:-1], strict=False):
            member.append(int((table[:, member[-1]] & later).argmax()))
        return tuple(member)

    def _own_errors(self, member: Member, greedy: WindowPolicy, budget: Budget) -> Floats | None:
        """Each level's share of the gap between promise and return. None if the budget ended."""
        sums, played, wanted = np.zeros(self.horizon), 0, self._episodes_for(self.epsilon)
        for batch in self._play(greedy, budget, wanted):
            rows = np.flatnonzero(batch.kinds)
            promised = greedy.scores(batch, rows)[np.arange(len(rows)), batch.actions[rows]]
            later = greedy.scores(batch, rows + 1)
            if batch.allowed is not None:
                later[~batch.allowed[rows + 1]] = -np.inf
            ended = (batch.kinds[rows] == TERMINATED) | (batch.ages[rows] + 1 == self.horizon)
            targets = batch.rewards[rows] + self.source.discount * np.where(ended, 0, later.max(1))
            sums += np.bincount(batch.ages[rows], promised - targets, self.horizon)
            played += batch.n_episodes
        return (
            sums / played * self.source.discount ** np.arange(self.horizon)
            if played == wanted
            else None
        )

    def _eliminate(
        self, level: int, greedy: WindowPolicy, threshold: float, budget: Budget
    ) -> None:
        interface, functions = self.source.interface, self.functions
        threshold /= self.source.discount**level
        wanted = interface.n_actions * self._episodes_for(threshold / self.scale.span)
        roll_in = RollIn(interface, greedy, 1.0 * (np.arange(self.horizon) == level), 1)
        sums = np.zeros(self.alive[level].shape)
        for batch in self._play(roll_in, budget, wanted):
            for rows in self._chunks(batch, level):
                values = allowed_values(functions, level, batch, rows)
                offered = np.isfinite(values[..., 0]).sum(axis=1, keepdims=True)
                weights = offered * (values.argmax(axis=1) == batch.actions[rows, None])
                sums += (weights * values.max(axis=1)).sum(axis=0)
                sums -= backups(functions, level, batch, rows, self.source.discount).T @ weights
        if not budget.spent:
            self.alive[level] &= np.abs(sums) <= threshold * wanted

    def policy(self) -> WindowPolicy:
        """The accepted policy or, if the budget ended first, the one that measured best."""
        if self.best is None:
            return self.functions.policy(self.source.interface, self.most_optimistic())
        return self.best[1]

    def details(self) -> dict[str, Any]:
        return {
            "rounds": self.rounds,
            "start_episodes": self.start_episodes,
            "accepted": bool(self.finished),
        }
