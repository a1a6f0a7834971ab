"""The default method: it picks the window, the features and the learner."""

from typing import Any

from shortmem.learning.auto.candidates import discrete_candidates
from shortmem.learning.auto.race import Race
from shortmem.learning.base import Learner, Task


def auto(
    task: Task, *, window: int | None = None, features: Any = None, remember_rewards: bool = False
) -> Learner:
    """Race learners against each other. A window or features that the user gives are kept."""
    return Race(task, discrete_candidates(task, window, features, remember_rewards))
