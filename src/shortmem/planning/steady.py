"""What planning for an endless run says about a horizon.

Over a long horizon, each step has its own beliefs to learn about, so the search is slow. But the
problem without a horizon, at a discount β near 1, is nearly the same, and far quicker.

Its policy can be run over the horizon. Its optimal value V also gives a bound. Any policy has
E rₜ ≤ E[V(bₜ) − βV(bₜ₊₁)], so over H steps at a discount d ≥ β it earns at most

    V(b₀) + (d − β)(1 + d + … + d^(H−2)) max V − β d^(H−1) min V.
"""

from dataclasses import replace

import numpy as np

from shortmem.analysis.chain import discounted_steps
from shortmem.models import POMDP
from shortmem.planning.beliefs.task import MAX_UNROLLED_ENTRIES, Task, reachable_entries
from shortmem.planning.bounds.search import Search
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import MAX_LINKS
from shortmem.planning.fixed_point import ROUNDING

LONGEST_LOOKAHEAD = 1000
QUICK_UNROLLING = 0.05  # seconds, which any limit allows
STEP_SECONDS, ENTRY_SECONDS = 2e-4, 3e-7


def can_unroll(model: POMDP, horizon: int, windows: bool, seconds: float) -> bool:
    """Whether a search of that length, for a controller or over windows, can cover every step."""
    return _unrolling_seconds(model, horizon, windows) <= max(seconds / 4, QUICK_UNROLLING)


def _unrolling_seconds(model: POMDP, horizon: int, windows: bool) -> float:
    """A rough guess at how long it takes to set up a search over every step."""
    entries, symbols = reachable_entries(model, horizon), model.interface.column_sizes[0]
    links = horizon * model.n_actions * symbols**2 if windows else 0
    if entries > MAX_UNROLLED_ENTRIES or links > MAX_LINKS:
        return np.inf
    if windows:  # Each step has a context for each observation, which follows every action.
        return 2 * horizon * STEP_SECONDS + ENTRY_SECONDS * (links + entries * (1 + symbols / 10))
    return horizon * STEP_SECONDS + ENTRY_SECONDS * entries


def endless(model: POMDP, horizon: int) -> POMDP:
    discount = min(model.discount, 1 - 1 / min(horizon + 1, LONGEST_LOOKAHEAD))
    return replace(model, horizon=None, discount=discount)


def horizon_bound(search: Search, discount: float, horizon: int, deadline: Deadline) -> float:
    """The bound above, from a search on the endless model, or the MDP's if that is lower."""
    told = _told_bound(search.space.task, discount, horizon, deadline)
    return min(told, _telescoped_bound(search, discount, horizon, deadline))


def _told_bound(task: Task, discount: float, horizon: int, deadline: Deadline) -> float:
    """Value iteration for an agent that sees the state. No later step adds more than the last."""
    values, done, sweeping = np.zeros(task.n_states), 0, deadline.share(0.7)
    while done == 0 or (done < min(horizon, LONGEST_LOOKAHEAD) and not sweeping.passed):
        following = (task.transitions @ values).reshape(task.rewards.shape)
        before, values, done = values, (task.rewards + discount * following).max(axis=0), done + 1
    steps = discounted_steps(discount, horizon - done + 1)
    rounding = ROUNDING * horizon * (np.abs(values).max() + np.abs(task.rewards).max())
    return float((task.starts @ values).sum() + (steps - 1) * (values - before).max() + rounding)


def _telescoped_bound(search: Search, discount: float, horizon: int, deadline: Deadline) -> float:
    space, vectors = search.space, search.lower.library.vectors
    assured = np.full(len(space.sizes), -np.inf)
    np.maximum.at(assured, vectors.blocks, np.minimum.reduceat(vectors.data, vectors.offsets[:-1]))
    own, weights = space.task.discount, discount ** np.arange(horizon)
    highest = (discount - own) * weights[:-1].sum() * search.upper.highest(deadline)
    rounding = space.precision * (1 + (discount - own) * horizon)
    return float(search.upper.value + highest - own * weights[-1] * assured.min() + rounding)
