"""The default learner on a log."""

from typing import Any

from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget
from shortmem.learning.offline.contexts import Contexts
from shortmem.learning.offline.linear_improvement import LinearImprovement
from shortmem.learning.offline.representation import represent
from shortmem.learning.offline.table_improvement import TableImprovement
from shortmem.policies import WindowPolicy
from shortmem.sources.log import LogSource


class OfflineLearner(Learner):
    """Starts from a clone of the logged behaviour, and improves it round by round."""

    def __init__(self, task: Task, *, window: int | None = None, features: Any = None) -> None:
        assert isinstance(task.source, LogSource)
        log, representation = represent(task.source, task.rng, window, features)
        self._improvement = (
            TableImprovement(log, representation)
            if isinstance(representation, Contexts)
            else LinearImprovement(log, representation)
        )
        self._used, self._rounds = log.size, 0

    def advance(self, budget: Budget) -> None:
        self._improvement.improve()
        self._rounds += 1
        self.finished = self._rounds == self._improvement.rounds
        # The whole log is used from the first round on, which must not end a budget in episodes.
        if self._rounds == (1 if budget.unit == "seconds" else self._improvement.rounds):
            budget.count(*self._used)

    def policy(self) -> WindowPolicy:
        return self._improvement.policy()
