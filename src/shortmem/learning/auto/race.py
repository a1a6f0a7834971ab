"""A race between learners, by successive halving.

In each round the candidates that are left learn for an equal share, and their policies then meet
the best one so far on fresh episodes. The weaker half drop out. Every step of all this counts
toward the budget. Each candidate has its own random generator and its own allowance, so with a
budget in steps or episodes the result does not depend on the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from shortmem.compiled import clock
from shortmem.learning.auto.candidates import Candidate
from shortmem.learning.auto.comparison import Comparison, Entry, ranked
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.policies import Policy, WindowPolicy

LATER_ROUNDS = 1.3  # each round's share of the budget, over that of the one before
COMPARING = 0.2  # the share of a round that goes to comparing
FINALISTS = 2
STAGES = 8
SLICE_SECONDS = 0.25  # after which the threads hand control back


class Race(Learner):
    """List the likeliest candidates first: a small budget races only those."""

    def __init__(self, task: Task, candidates: Sequence[Candidate]) -> None:
        self.task = task
        self.field = list(candidates)
        self.champion: Entry | None = None
        self._rngs = dict(zip(self.field, task.rng.spawn(len(candidates)), strict=True))
        self._sizes = [len(self.field)]  # of the rounds to come, this one first
        while self._sizes[-1] > FINALISTS:
            self._sizes.append(max(self._sizes[-1] // 2, FINALISTS))
        self._begin_round()

    def advance(self, budget: Budget) -> None:
        if self._comparison is None:
            self._train(budget)
        elif self._comparison.undecided:
            budget.count(*self._comparison.play_pass(self._side_by_side))
        else:
            self._end_round(self._comparison.entries)

    def policy(self) -> Policy:
        budget = self.task.budget
        while budget.spent and not self.finished:  # The round under way may yet hold the best.
            self.advance(budget)
        if self.champion is None:
            return WindowPolicy.uniform(self.task.source.interface)
        return self.champion.policy

    def details(self) -> dict[str, Any]:
        return {"chosen": self.champion.owner.label} if self.champion else {}

    @property
    def _jobs(self) -> int:
        return self.task.jobs if self.task.source.thread_safe else 1

    def _side_by_side(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(work, items))

    def _begin_round(self) -> None:
        self.field = self.field[: self._sizes[0]]
        for beaten in self._rngs.keys() - self.field:
            beaten.learner = None  # Its tables may be large.
        weights = sum(LATER_ROUNDS**later for later in range(len(self._sizes)))
        self._allowance = self.task.budget.left / weights
        self._shares: dict[Candidate, Budget] = {}
        self._comparison: Comparison | None = None

    def _train(self, budget: Budget) -> None:
        field, deadline = self.field, clock() + SLICE_SECONDS
        turns = math.ceil(len(field) / self._jobs) if budget.unit == "seconds" else len(field)
        # Shares of time must be used in one go. Others go in stages, which the curve then shows.
        behind = min(self._progress(candidate) for candidate in field)
        goal = 1 if budget.unit == "seconds" else (int(behind * STAGES) + 1) / STAGES

        def going(candidate: Candidate) -> bool:
            return self._progress(candidate) < min(goal, 1) and clock() <= deadline

        def train(candidate: Candidate) -> tuple[int, int]:
            if not going(candidate):
                return 0, 0
            if candidate not in self._shares:
                self._shares[candidate] = budget.portion(self._allowance * (1 - COMPARING) / turns)
            share = self._shares[candidate]
            steps, episodes = share.steps, share.episodes
            with candidate.noting_failure():
                if candidate.learner is None:
                    own = replace(self.task, rng=self._rngs[candidate], budget=share, jobs=1)
                    candidate.learner = candidate.make(own)
                while going(candidate):
                    candidate.learner.advance(share)
            return share.steps - steps, share.episodes - episodes

        for used in self._side_by_side(train, field):
            budget.count(*used)
        if self.champion is None:
            values = [c.learner.value for c in field if c.learner and c.learner.value is not None]
            self.value = max(values, default=None)
        if all(self._progress(candidate) == 1 for candidate in field):
            share = budget.portion(min(self._allowance * COMPARING, budget.left))
            self._comparison = Comparison(self.task, self._entries(), share)

    def _progress(self, candidate: Candidate) -> float:
        """How far it is through this round, from 0 to 1."""
        share, learner = self._shares.get(candidate), candidate.learner
        if share is None or learner is None:
            return 1 if candidate.failure else 0
        return 1 if candidate.failure or share.spent or learner.finished else share.fraction

    def _entries(self) -> list[Entry]:
        """With no fresh episodes, their order decides: by training returns, unless cut short."""
        trained = [(c, c.learner) for c in self.field if c.learner and not c.failure]
        trained.sort(key=lambda pair: math.inf if pair[1].value is None else -pair[1].value)
        entries = [Entry(policy, c) for c, learner in trained for policy in learner.variants()]
        if self.champion:
            place = 0 if self.task.budget.stop.is_set() else len(entries)
            entries.insert(place, Entry(self.champion.policy, self.champion.owner))
        if not entries:
            raise next(c.failure for c in self.field if c.failure)
        return entries

    def _end_round(self, entries: list[Entry]) -> None:
        order = ranked(entries)
        self.champion = order[0]
        if len(self.champion.returns):
            self.value = self.champion.mean
        self.field = _survivors([e for e in order if e.owner in self.field and not e.owner.failure])
        del self._sizes[0]
        self.finished = self.task.budget.spent or not (self.field and self._sizes)
        if not self.finished:
            self._begin_round()


def _survivors(order: list[Entry]) -> list[Candidate]:
    """Best first. But those that a method has led to one result go last, except for the first,
    so that a crowd in one local optimum does not push out the other methods."""
    best = {entry.owner: entry for entry in reversed(order)}
    firsts: dict[Any, Candidate] = {}
    owners = list(dict.fromkeys(entry.owner for entry in order))
    for owner in owners:
        result = f"{best[owner].mean:.6g}" if len(best[owner].returns) else owner
        firsts.setdefault((owner.label["method"], result), owner)
    return sorted(owners, key=lambda owner: owner not in firsts.values())
