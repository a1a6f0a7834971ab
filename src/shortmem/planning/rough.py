"""A quick upper bound for small models, in plain NumPy.

The planner's kernels take longer to compile than a first `learn` takes to run, so `learn` shows its
gap from this. It is value iteration from above, on the corners and on some beliefs that the bound's
own greedy policy meets, with sawtooth interpolation between them. Every iterate is a true bound.
"""

import numpy as np

from shortmem.compiled import Floats, clock
from shortmem.errors import TooLargeError
from shortmem.models import POMDP

MAX_ENTRIES = 1_000_000  # actions × observations × states², and likewise for each working table
MAX_STEPS = 3000  # of value iteration, in a round
ROUNDS = 30


def rough_upper_bound(model: POMDP, seconds: float = 0.3) -> float:
    """A reward that no policy exceeds. Raises TooLargeError if finding one would not be quick."""
    model.require_finite_value()
    n_states, branches = model.n_states, model.n_actions * model.n_observations
    if branches * n_states**2 > MAX_ENTRIES or (model.horizon or 0) > MAX_STEPS:
        raise TooLargeError(f"{model.name} is too large for a quick bound")
    end, shape = clock() + seconds, (model.n_actions, n_states, -1)
    moves, signals = (t.toarray().reshape(shape) for t in (model.transitions, model.emissions))
    firsts = (model.opening.toarray() * model.start[:, None]).T
    firsts = firsts[firsts.sum(axis=1) > 0]
    points = np.vstack([np.eye(n_states), firsts / firsts.sum(axis=1, keepdims=True)])
    roots = slice(n_states, len(points))
    reach = np.append(np.full(n_states, 0.1 / n_states), firsts.sum(axis=1))
    corners = np.full(
        n_states, model.rewards.max() / (1 - model.discount) if model.horizon is None else 0.0
    )
    for _ in range(model.horizon or MAX_STEPS):
        before, corners = corners, (model.rewards + model.discount * moves @ corners).max(axis=0)
        if model.horizon is None and np.allclose(before, corners, rtol=1e-9, atol=0):
            break
    values, bound = points @ corners, float(model.start @ corners)

    for _ in range(ROUNDS):
        # successors[point, action, observation, state], of which only the possible ones are kept
        successors = np.einsum("ps,ast,ato->paot", points, moves, signals, optimize=True)
        owners, actions, _ = possible = np.nonzero(successors.sum(axis=3))
        beliefs, inner = successors[possible], points[n_states:]
        if clock() > end or len(beliefs) * len(inner) * n_states > 20 * MAX_ENTRIES:
            break
        fits, rewards = _fits(beliefs, inner), points @ model.rewards.T
        values = values if model.horizon is None else np.zeros(len(points))
        for _ in range(model.horizon or MAX_STEPS):
            gains = np.maximum(inner @ values[:n_states] - values[n_states:], 0)
            following = beliefs @ values[:n_states] - (fits * gains[:, None]).max(axis=0)
            sums = np.bincount(owners * model.n_actions + actions, following, rewards.size)
            worths = rewards + model.discount * sums.reshape(rewards.shape)
            before, values = values, worths.max(axis=1)
            if model.horizon is None and (
                clock() > end or np.allclose(before, values, rtol=1e-6, atol=0)
            ):
                break
            if clock() > end and model.horizon:
                return bound  # Values for a shorter horizon bound nothing.
        bound = min(bound, float(firsts.sum(axis=1) @ values[roots]))

        masses = beliefs.sum(axis=1)
        flows = reach[owners] * masses * (actions == worths.argmax(axis=1)[owners])
        novelty = 1 - np.maximum(fits.max(axis=0), beliefs.max(axis=1)) / masses
        chosen = np.argsort(-flows * novelty)[: len(inner) // 2 + 8]
        chosen = chosen[(flows * novelty)[chosen] > 1e-6]
        chosen = chosen[
            np.unique((beliefs / masses[:, None])[chosen].round(6), axis=0, return_index=True)[1]
        ]
        if len(chosen) == 0:
            break
        points = np.vstack([points, beliefs[chosen] / masses[chosen, None]])
        values = np.append(values, following[chosen] / masses[chosen])
        reach = np.append(reach, model.discount * flows[chosen])
    return bound


def _fits(beliefs: Floats, points: Floats) -> Floats:
    """(points, beliefs): the greatest multiple of the point that fits inside the belief."""
    return np.array([(beliefs[:, point > 0] / point[point > 0]).min(axis=1) for point in points])
