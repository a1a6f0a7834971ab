"""A learner at work on its task. This is all that a checkpoint has to hold."""

from dataclasses import dataclass, field

from shortmem.learning.base import Learner, Task

CURVE_POINTS = 200


@dataclass(eq=False)
class Run:
    task: Task
    learner: Learner
    curve: list[tuple[int, float]] = field(default_factory=list)  # steps, and the value then
    next_point: float = 0.0  # the share of the budget at which the curve is next extended

    @property
    def over(self) -> bool:
        return self.task.budget.spent or self.learner.finished

    @property
    def value(self) -> float | None:
        """The learner's rough figure, in the source's own units."""
        return None if self.learner.value is None else self.task.source.sign * self.learner.value

    @property
    def resumable(self) -> bool:
        """After Ctrl-C it is not, since the last batch may have been cut short."""
        return self.learner.at_rest and not self.task.budget.stop.is_set()

    def advance(self) -> None:
        budget = self.task.budget
        self.learner.advance(budget)
        if self.value is not None and budget.fraction >= self.next_point:
            self.curve.append((budget.steps, self.value))
            self.next_point = budget.fraction + 1 / CURVE_POINTS
