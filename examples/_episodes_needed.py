"""How many episodes a learner takes, measured with the exact value of what it would play."""

from functools import cache, partial

from shortmem.analysis import exact_value
from shortmem.learning import Budget, Task
from shortmem.learning.golf.exact import exact_golf
from shortmem.sources import ModelSource, new_generator

MOST_EPISODES = 50_000


def task_for(model, seed):
    return Task(ModelSource(model), new_generator(seed), Budget(episodes=MOST_EPISODES))


def golf_episodes(model, seed, epsilon=0.1, **settings):
    """The episodes, after the K_est, until the optimistic policy is within ε of what it promises.

    It promises at least the optimum, so it is then ε-optimal.
    """
    task, value = task_for(model, seed), cache(partial(exact_value, model))
    learner = exact_golf(task, epsilon=epsilon, **settings)
    while not task.budget.spent:
        learner.advance(task.budget)
        if value(learner.candidates.choose()) >= learner.candidates.optimism - epsilon:
            return (learner.epochs + 1) * model.horizon
    raise RuntimeError(f"m-GOLF needs more than {MOST_EPISODES:,} episodes")
