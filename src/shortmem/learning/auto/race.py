"""A race between learners, by successive halving.

In each round the candidates that are left learn for an equal share, and their policies then meet
the best one so far on fresh episodes. The weaker half drop out. Every step of all this counts
toward the budget. Each candidate has its own random generator and its own allowance, so with a
budget in steps or episodes the result does not depend on the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from shortmem.errors import DivergenceError, ShortmemError, TooLargeError
from shortmem.learning.auto.comparison import Entry, compare, ranked
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.policies import Policy, WindowPolicy

LATER_ROUNDS = 1.3  # each round's share of the budget, over that of the one before
COMPARING = 0.2  # the share of a round that goes to comparing
FINALISTS = 2
POLL_SECONDS = 0.1


@dataclass(eq=False)
class Candidate:
    """`label` describes it in the result. `make` is called on its first turn."""

    label: dict[str, Any]
    make: Callable[[Task], Learner]
    learner: Learner | None = None
    failure: ShortmemError | None = None


class Race(Learner):
    """List the likeliest candidates first: a small budget races only those."""

    def __init__(self, task: Task, candidates: Sequence[Candidate]) -> None:
        self.task = task
        self.candidates = list(candidates)
        self.champion: Entry | None = None
        self._rngs = dict(zip(self.candidates, task.rng.spawn(len(candidates)), strict=True))
        self._turns = self._run()

    def advance(self, budget: Budget) -> None:
        self.finished = next(self._turns, True) is True

    def policy(self) -> Policy:
        if self.task.budget.spent:  # What is under way ends at once, and may yet be the best.
            for _ in self._turns:
                pass
        return (
            self.champion.policy
            if self.champion
            else WindowPolicy.uniform(self.task.source.interface)
        )

    def details(self) -> dict[str, Any]:
        return {"chosen": self.champion.owner.label} if self.champion else {}

    def _run(self) -> Iterator[None]:
        budget, field = self.task.budget, self.candidates
        sizes = [len(field)]
        while sizes[-1] > FINALISTS:
            sizes.append(max(sizes[-1] // 2, FINALISTS))
        weights = [LATER_ROUNDS**number for number in range(len(sizes))]
        jobs = self.task.jobs if self.task.source.thread_safe else 1
        with ThreadPoolExecutor(jobs) as pool:
            for number, size in enumerate(sizes):
                field = field[:size]
                allowance = budget.left * weights[number] / sum(weights[number:])
                yield from self._train(pool, jobs, field, allowance * (1 - COMPARING))
                field = yield from self._judge(pool, field, min(allowance * COMPARING, budget.left))
                if budget.spent or not field:
                    return

    def _train(
        self, pool: ThreadPoolExecutor, jobs: int, field: list[Candidate], allowance: float
    ) -> Iterator[None]:
        budget = self.task.budget
        turns = math.ceil(len(field) / jobs) if budget.unit == "seconds" else len(field)
        shares: list[Budget] = []

        def train(candidate: Candidate) -> None:
            share = budget.portion(allowance / turns)
            shares.append(share)
            try:
                if candidate.learner is None:
                    candidate.learner = candidate.make(
                        replace(self.task, rng=self._rngs[candidate], budget=share, jobs=1)
                    )
                while not (share.spent or candidate.learner.finished):
                    candidate.learner.advance(share)
            except (DivergenceError, TooLargeError) as error:
                candidate.failure = error

        steps, episodes = budget.steps, budget.episodes
        futures = [pool.submit(train, candidate) for candidate in field]
        running = True
        while running:
            running = bool(wait(futures, POLL_SECONDS).not_done)
            budget.steps = steps + sum(share.steps for share in shares)
            budget.episodes = episodes + sum(share.episodes for share in shares)
            if self.champion is None:
                values = [
                    c.learner.value for c in field if c.learner and c.learner.value is not None
                ]
                self.value = max(values, default=None)
            yield
        for future in futures:
            future.result()

    def _judge(
        self, pool: ThreadPoolExecutor, field: list[Candidate], allowance: float
    ) -> Generator[None, None, list[Candidate]]:
        """Update the champion, and return the field with the best first."""
        budget = self.task.budget
        trained = [(c, c.learner) for c in field if c.learner and not c.failure]
        trained.sort(key=lambda pair: math.inf if pair[1].value is None else -pair[1].value)
        # With no fresh episodes, the order decides: by training returns, unless cut short.
        entries = [Entry(policy, c) for c, learner in trained for policy in learner.variants()]
        if self.champion:
            place = 0 if budget.stop.is_set() else len(entries)
            entries.insert(place, Entry(self.champion.policy, self.champion.owner))
        if not entries:
            raise next(c.failure for c in field if c.failure)
        if allowance >= (0 if budget.unit == "seconds" else 1):
            share = budget.portion(allowance)
            yield from compare(self.task.source, entries, share, self.task.rng, pool.map)
            budget.count(share.steps, share.episodes)
        order = ranked(entries)
        self.champion = order[0]
        if len(self.champion.returns):
            self.value = self.champion.mean
        return [c for c in dict.fromkeys(entry.owner for entry in order) if c in dict(trained)]
