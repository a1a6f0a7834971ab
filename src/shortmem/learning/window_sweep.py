"""What the default learner achieves with each window, on a system that can be run.

Every window on a ladder is tried, so a flat start ends nothing early. The lag of any symbol that
clearly explains the rewards joins the ladder, however far back it lies. What is left of the budget
then goes just below the best short window: to the rungs between, or to a longer second try, since
a window may have fallen short only for want of steps.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from math import hypot

from shortmem.analysis import Value, rollout_value
from shortmem.features import Layout
from shortmem.learning.auto import auto
from shortmem.learning.auto.survey import reward_cues
from shortmem.learning.base import Task
from shortmem.policies import Policy, WindowPolicy

LONGEST_WINDOW = 6  # by default, unless there is a cue beyond it
LONGEST_CUE = 64
SURVEY_STEPS = 6000
FIRST_ROUND = 0.6  # its share of the budget
SECOND_TRY = 0.6  # its share of what is left
VALUING = 0.25  # steps that value a policy, for each that learned it
TOLERANCE = 0.02  # of the best window's lead over random actions


def ladder(longest: int) -> list[int]:
    """Every window up to 6, then steps of about half as much again."""
    windows = list(range(min(longest, LONGEST_WINDOW) + 1))
    while windows[-1] < longest:
        windows.append(min(windows[-1] * 3 // 2, longest))
    return windows


class WindowSweep:
    """`values` are in rewards, from episodes that no learner saw."""

    def __init__(self, task: Task, longest: int | None, on_batch: Callable[[], None]) -> None:
        self.task = task
        self.values: dict[int, Value] = {}
        self.policies: dict[int, Policy] = {}
        self._on_batch = on_batch
        self._uniform = WindowPolicy.uniform(task.source.interface)
        self.random = self.value_of(self._uniform, SURVEY_STEPS)
        cues = self._cues = self._find_cues(longest)
        # One window past the last cue shows whether the curve levels off there.
        last = max(LONGEST_WINDOW - 1, *cues, 0) + 1 if longest is None else longest
        self._windows = sorted({*ladder(LONGEST_WINDOW if longest is None else last), *cues, last})

    def run(self) -> None:
        budget, cues, windows = self.task.budget, self._cues, self._windows
        share = FIRST_ROUND * budget.left / len(windows)
        for window in windows:
            if not (self.values and budget.spent):
                self._try(window, share)
        retried = set()
        while (window := self.window) > 0 and budget.left > share and not budget.spent:
            below = max(tried for tried in self.values if tried < window)
            if below < window - 1:  # A rung may be too long, but a cue's lag is likely just right.
                self._try(window - 1 if window in cues else (below + window) // 2, share)
            elif below not in retried:
                retried.add(below)
                self._try(below, max(SECOND_TRY * budget.left, share))
            else:
                break

    @property
    def window(self) -> int:
        """The shortest window that is within noise of the best."""
        best = max(self.values.values(), key=lambda value: value.mean)
        return min(window for window, value in self.values.items() if self.rivals(value, best))

    def rivals(self, value: Value, best: Value) -> bool:
        noise = hypot(value.high - value.mean, best.mean - best.low)
        return best.mean - value.mean <= noise + TOLERANCE * abs(best.mean - self.random.mean)

    def value_of(self, policy: Policy, steps: int) -> Value:
        source = copy(self.task.source)
        source.evaluation_steps = min(steps, source.evaluation_steps)
        return rollout_value(source, policy, self.task.rng)

    def _find_cues(self, longest: int | None) -> list[int]:
        source, budget, rng = self.task.source, self.task.budget, self.task.rng
        reach = LONGEST_CUE if longest is None else min(longest, LONGEST_CUE)
        steps = min(SURVEY_STEPS, budget.steps_left // 10 + 1)
        sample = budget.collect(source.open(rng, reach), self._uniform, steps, paced=False)
        layout = Layout(source.interface, reach, source.horizon, None, lambda: sample, rng)
        return [cue.lag for cue in reward_cues(layout)]

    def _try(self, window: int, amount: float) -> None:
        budget = self.task.budget.portion(
            amount / (1 + VALUING * (self.task.budget.unit == "seconds"))
        )
        learner = auto(replace(self.task, budget=budget), window=window)
        counted = 0, 0
        while not (budget.spent or learner.finished):
            learner.advance(budget)
            self.task.budget.count(budget.steps - counted[0], budget.episodes - counted[1])
            counted = budget.steps, budget.episodes
            self._on_batch()
        policy = learner.policy()
        value = self.value_of(policy, int(VALUING * budget.steps))
        if window not in self.values or value.mean > self.values[window].mean:
            self.values[window], self.policies[window] = value, policy
