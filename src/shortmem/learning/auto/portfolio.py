"""`auto` for sources whose steps are costly or whose readings are continuous.

A short survey with random actions proposes windows and features. Learners then take turns, each a
small share of the experience so far, and after each turn the learner's policy duels the best one
yet. Those whose policies did well get more turns, and none is dropped. So a good policy arrives
early whatever the budget, and the result is the best that was seen, not the last. A second survey,
around the best policy, refits what the first had to guess.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shortmem.learning.auto.comparison import Entry
from shortmem.learning.auto.duels import Duels
from shortmem.learning.auto.proposals import Proposal, Proposals
from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import declared
from shortmem.learning.fitted_q import FittedQ
from shortmem.learning.search import FEWEST_PAIRS, Search
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources.batches import joined
from shortmem.steps import Steps

FIRST_SURVEY, SECOND_SURVEY = 4000, 30_000  # steps
SECOND_SURVEY_STEPS, SECOND_SURVEY_EPISODES = 50_000, 400  # it waits for both
FURTHER_STEPS = 60_000
SURVEY_NUMBERS = 30_000_000
SURVEY_EXPLORATION = 0.3
SHORTEST_TURN = 1500  # steps
TURN, DUEL = 0.1, 0.06  # their sizes, as shares of the experience so far
FAVOUR = 2.5  # how much more a learner gets than the one ranked next
LEAST_FAVOUR = 0.04
SEARCHING_FAVOUR = 3
SEARCHING_EPISODES = 3000  # with fewer, a search for rare reward is unlikely to end
TRUSTED_STEPS = 100_000


@dataclass(eq=False)
class Contender:
    candidate: Proposal
    used: float = 0.0  # in the budget's unit
    level: float | None = None  # what its recent policies were worth


class Turn(NamedTuple):
    contender: Contender
    left: float  # of the budget, when it began
    first_step: int
    steps: float  # that its learner gets


class Portfolio(Learner):
    def __init__(self, task: Task, propose: Proposals) -> None:
        self.task = task
        self.propose = propose
        self.contenders: list[Contender] = []
        self._chance = Entry(WindowPolicy.uniform(task.source.interface), None)
        self.duels = Duels(task, self._chance)
        self._sample = Steps.blank(task.source.interface, 0)
        self._surveys = 0
        self._turn: Turn | None = None
        self._interlude: Iterator[None] | None = self._survey(self._chance.policy, FIRST_SURVEY)

    @property
    def at_rest(self) -> bool:
        return self._interlude is None or self.task.budget.spent

    def __getstate__(self) -> dict[str, Any]:
        """An interlude that the budget's end cut off is never taken up again."""
        return vars(self) | {"_interlude": None}

    def advance(self, budget: Budget) -> None:
        """Let a learner take its turn, or go on with the duels and surveys between turns."""
        if self._interlude is not None:
            if next(self._interlude, "over"):
                self._interlude = None
        elif self._turn is None:
            self._turn = self._begin_turn(contender) if (contender := self._next()) else None
            self.finished = self._turn is None
            failure = self.contenders[0].candidate.failure
            if self.finished and self.duels.champion is self._chance and failure:
                raise failure
        elif not self._train(self._turn):
            self._interlude = self._review(self._turn)
            self._turn = None
        if len(self.duels.champion.returns):
            self.value = self.duels.champion.mean

    def policy(self) -> Policy:
        return self._best().policy

    def details(self) -> dict[str, Any]:
        owner = self._best().owner
        details: dict[str, Any] = {"chosen": owner.label if owner else {"method": "uniform"}}
        if self.duels.flawless:
            details["stopped"] = "early: every recent episode earned the most that was ever paid"
        return details

    def _best(self) -> Entry:
        """The champion or, if there was no time for a duel, the first learner's policy."""
        if len(self.duels.champion.returns):
            return self.duels.champion
        for contender in self.contenders:
            if (learner := contender.candidate.learner) and not contender.candidate.failure:
                return Entry(learner.policy(), contender.candidate)
        return self.duels.champion

    def _review(self, turn: Turn) -> Iterator[None]:
        budget, duels = self.task.budget, self.duels
        yield from self._judge(turn)
        yield from duels.confirm()
        if duels.flawless and not declared(self.task.source, "return_range"):
            yield from self._look_further()
        if duels.flawless:
            yield from self._shorten()
        # A learner finishes when it knows, from what the source declares, that it is optimal.
        owner = duels.champion.owner
        self.finished = bool(duels.flawless or budget.spent or (owner and owner.learner.finished))
        due = budget.steps >= SECOND_SURVEY_STEPS and budget.episodes >= SECOND_SURVEY_EPISODES
        if due and self._surveys == 1 and budget.fraction < 0.5 and not self.finished:
            yield from self._survey(Wavering.of(duels.champion.policy), SECOND_SURVEY)

    def _look_further(self) -> Iterator[None]:
        """The most ever paid may be a decoy, so let golf search for a while before stopping."""
        budget = self.task.budget
        until = budget.steps + FURTHER_STEPS
        for contender in [c for c in self.contenders if c.candidate.role == "golf"]:
            golf = contender.candidate
            while (
                self.duels.flawless and budget.steps < until and not (budget.spent or golf.failure)
            ):
                if not getattr(golf.learner, "exploring", True):
                    break
                yield from self._whole_turn(contender)
            golf.reserve &= self.duels.flawless

    def _shorten(self) -> Iterator[None]:
        """Before stopping, see if a shorter window can learn as much from the champion's steps."""
        budget, duels = self.task.budget, self.duels
        if budget.spent or not duels.champion.policy.window:
            return
        yield from self._survey(Wavering.of(duels.champion.policy), 2 * FIRST_SURVEY)
        for contender in sorted(self.contenders, key=lambda c: c.candidate.label["window"]):
            candidate = contender.candidate
            taught = candidate.label["method"] in ("fitted-q", "search") and not candidate.failure
            if (
                taught
                and candidate.label["window"] < duels.champion.policy.window
                and not budget.spent
            ):
                if isinstance(candidate.learner, Search):
                    candidate.learner.imitate(self._sample)
                yield from self._whole_turn(contender)

    def _survey(self, policy: Policy, steps: int) -> Iterator[None]:
        budget, source = self.task.budget, self.task.source
        width = len(source.interface.columns) + len(source.interface.readings)
        steps = min(steps, SURVEY_NUMBERS // width, budget.steps_left // 4 + 1)
        episodes, until = budget.episodes_left // 4 + 1, budget.fraction + 0.25
        stream = source.open(self.task.rng, max(self.propose.history, policy.window))
        batches: list[Steps] = []
        while not batches or (steps and episodes and budget.fraction < until):
            batches.append(batch := budget.collect(stream, policy, steps, episodes))
            self.duels.witness(batch)
            steps, episodes = steps - batch.n_steps, episodes - batch.n_episodes
            if not budget.spent:
                yield
        self._sample = joined(batches)
        self._surveys += 1
        for contender in self.contenders:
            self._teach(contender.candidate.learner, imitate=False)
        self._enrol(self.propose(self._sample))

    def _teach(self, learner: Learner | None, imitate: bool) -> None:
        """Pass on the last survey. All but the first show mostly what the champion does."""
        if isinstance(learner, FittedQ):
            learner.learn_from(self._sample)
        elif isinstance(learner, Search) and imitate:
            learner.imitate(self._sample)

    def _enrol(self, proposals: list[Proposal]) -> None:
        """Add what is new, ranked first. It replaces any loser that had the same role."""
        known = [contender.candidate.label for contender in self.contenders]
        new = [proposal for proposal in proposals if proposal.refit or proposal.label not in known]
        roles, owner = {proposal.role for proposal in new}, self.duels.champion.owner
        level = max((c.level for c in self.contenders if c.level is not None), default=None)
        self.contenders = [
            contender
            for contender in self.contenders
            if contender.candidate.role not in roles or contender.candidate is owner
        ] + [Contender(proposal, level=level) for proposal in new]

    def _next(self) -> Contender | None:
        """The contender that is furthest behind its due share."""
        able = [
            contender
            for contender in self.contenders
            if not (contender.candidate.failure or contender.candidate.reserve)
            and not (contender.candidate.learner and contender.candidate.learner.finished)
        ]
        # A search learns nothing from part of a generation.
        if 2 * FEWEST_PAIRS * self.duels.episode_length > self._steps_left() / 3:
            able = [c for c in able if c.candidate.label["method"] != "search"] or able
        if not able:
            return None
        able.sort(key=lambda contender: np.inf if contender.level is None else -contender.level)
        shares = np.maximum(FAVOUR ** -np.arange(len(able)), LEAST_FAVOUR)
        # One poor start says little, so early on the likeliest proposals keep a share regardless.
        budget = self.task.budget
        trust = 1 / (1 + budget.steps / TRUSTED_STEPS)
        shares += [trust * FAVOUR ** -max(self.contenders.index(c) - 1, 0) / 2 for c in able]
        shares += [SEARCHING_FAVOUR * self._searching(contender) for contender in able]
        turn = (budget.limit - budget.left) * SHORTEST_TURN / budget.steps
        return able[np.argmin([contender.used + turn for contender in able] / shares)]

    def _searching(self, contender: Contender) -> bool:
        """Whether it still finds new states and is not clearly behind. Its pay comes at the end."""
        learner, returns = contender.candidate.learner, self.duels.champion.returns
        if not getattr(
            learner, "exploring", learner is None and contender.candidate.role == "golf"
        ):
            return False
        affordable = max(
            self.task.budget.steps + self._steps_left(), self.task.source.training_steps
        )
        if SEARCHING_EPISODES * self.duels.episode_length > affordable:
            return False
        if contender.level is None or not len(returns):
            return True
        return bool(contender.level >= returns.mean() - 3 * returns.std() / np.sqrt(len(returns)))

    def _whole_turn(self, contender: Contender) -> Iterator[None]:
        turn = self._begin_turn(contender)
        while self._train(turn):
            yield
        yield from self._judge(turn)

    def _begin_turn(self, contender: Contender) -> Turn:
        budget = self.task.budget
        steps = min(max(SHORTEST_TURN, TURN * budget.steps), self._steps_left() / 2)
        return Turn(contender, budget.left, budget.steps, steps)

    def _train(self, turn: Turn) -> bool:
        """Learn a little, and say whether the turn goes on."""
        budget, candidate = self.task.budget, turn.contender.candidate
        with candidate.noting_failure():
            if candidate.learner is None:
                candidate.learner = candidate.make(self.task)
                self._teach(candidate.learner, imitate=self._surveys > 1)
            if not (budget.spent or candidate.learner.finished):
                candidate.learner.advance(budget)
                return budget.steps - turn.first_step < turn.steps
        return False

    def _judge(self, turn: Turn) -> Iterator[None]:
        budget, duels, contender = self.task.budget, self.duels, turn.contender
        candidate, challengers = contender.candidate, []
        if candidate.learner and not candidate.failure:
            with candidate.noting_failure():
                challengers = [Entry(policy, candidate) for policy in candidate.learner.variants()]
        levels = []
        for challenger in challengers:
            wanted = max(DUEL * budget.steps / duels.episode_length, len(duels.champion.returns), 8)
            most = int(min(wanted, self._steps_left() / 3 / duels.episode_length))
            if most >= 2:
                yield from duels.duel(challenger, most)
                levels.append(duels.champion.mean + duels.lead(challenger)[0])
        if duels.champion is not self._chance:  # It may have beaten chance only by luck.
            yield from duels.duel(self._chance, len(duels.champion.returns))
        if levels:
            level = max(levels)
            contender.level = level if contender.level is None else (contender.level + level) / 2
        contender.used += turn.left - budget.left

    def _steps_left(self) -> float:
        """At the pace so far."""
        budget = self.task.budget
        return budget.steps * (1 - budget.fraction) / max(budget.fraction, 1e-12)


@dataclass(eq=False, repr=False)
class Wavering(Policy):
    """Acts by `policy`, but now and then at random."""

    policy: Policy
    chance: Policy

    @classmethod
    def of(cls, policy: Policy) -> Wavering:
        return cls(policy.interface, policy, WindowPolicy.uniform(policy.interface))

    @property
    def window(self) -> int:
        return self.policy.window

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, steps: Steps, rows: Any, memory: Any, rng: np.random.Generator) -> Any:
        chosen, random = (each.act(steps, rows, memory, rng) for each in (self.policy, self.chance))
        return np.where(rng.random(len(rows)) < SURVEY_EXPLORATION, random, chosen)
