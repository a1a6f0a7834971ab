"""The default method: it picks the window, the features and the learner."""

from typing import Any

from shortmem.learning.auto.candidates import discrete_candidates
from shortmem.learning.auto.portfolio import Portfolio
from shortmem.learning.auto.proposals import Proposals
from shortmem.learning.auto.race import Race
from shortmem.learning.base import Learner, Task
from shortmem.sources.environment import EnvironmentSource


def auto(
    task: Task, *, window: int | None = None, features: Any = None, remember_rewards: bool = False
) -> Learner:
    """Race learners against each other. A window or features that the user gives are kept."""
    source = task.source
    if isinstance(source, EnvironmentSource) or source.interface.readings:
        return Portfolio(task, Proposals(task, window, features, remember_rewards))
    return Race(task, discrete_candidates(task, window, features, remember_rewards))
