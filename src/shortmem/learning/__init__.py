"""One algorithm a file, and the default that chooses among them."""

from collections.abc import Callable

from shortmem.learning.base import Learner, Task
from shortmem.learning.budget import Budget

# A method is called with a Task and its own options, and returns a Learner.
METHODS: dict[str, str | Callable[..., Learner]] = {
    "auto": "shortmem.learning.auto:auto",
    "actor-critic": "shortmem.learning.actor_critic:ActorCritic",
    "q-learning": "shortmem.learning.q_learning:QLearning",
    "sarsa": "shortmem.learning.sarsa:Sarsa",
    "watkins": "shortmem.learning.sarsa:Watkins",
    "fitted-q": "shortmem.learning.fitted_q:FittedQ",
    "search": "shortmem.learning.search:Search",
    "ucbvi": "shortmem.learning.ucbvi:UCBVI",
    "golf": "shortmem.learning.golf:golf",
    "olive": "shortmem.learning.olive:Olive",
    "is-rl": "shortmem.learning.is_rl:ImportanceSampling",
}

__all__ = ["METHODS", "Budget", "Learner", "Task"]
