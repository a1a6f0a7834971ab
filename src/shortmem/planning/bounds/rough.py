"""A quick upper bound for small models, in plain NumPy.

The planner's kernels take longer to compile than a first `learn` takes to run, so `learn` shows its
gap from this. It is value iteration from above, on the corners and on some beliefs that the bound's
own greedy policy meets, with sawtooth interpolation between them. Every iterate is a true bound.
It stops by a count of work, so its answer repeats.
"""

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP

MAX_ENTRIES = 1_000_000  # actions × observations × states²
WORK = 200_000_000  # numbers handled: about 0.3 s
OVERHEAD = 25_000  # a step's calls into NumPy, as a count of numbers


def rough_upper_bound(model: POMDP) -> float:
    """A reward that no policy exceeds. Raises TooLargeError if finding one would not be quick."""
    model.require_finite_value()
    n_states, horizon = model.n_states, model.horizon
    entries = model.n_actions * model.n_observations * n_states**2
    affordable = WORK // 2 // (OVERHEAD + model.transitions.nnz)
    if entries > MAX_ENTRIES or (horizon or 0) > affordable:
        raise TooLargeError(f"{model.name} is too large for a quick bound")
    firsts = model.opening.toarray().T * model.start
    chances = firsts.sum(axis=1)
    firsts, chances = firsts[chances > 0] / chances[chances > 0, None], chances[chances > 0]
    points = np.vstack([np.eye(n_states), firsts])
    reach = np.append(np.full(n_states, 0.1 / n_states), chances)
    values, work = points @ _told_values(model, horizon or affordable), WORK
    bound = chances @ values[n_states:]

    while len(points) * entries * (1 + len(points) / n_states) < 20 * work:
        grid = _Grid(model, points)
        work -= grid.fits.size * n_states
        if work < grid.cost * (horizon or 1):
            break
        values = np.zeros(len(points)) if horizon else values
        for _ in range(horizon or min(work, WORK // 4) // grid.cost + 1):
            before, (worths, following) = values, grid.backed_up(values)
            values, work = worths.max(axis=1), work - grid.cost
            if not horizon and _settled(before, values):
                break
        bound = min(bound, chances @ values[n_states : n_states + len(chances)])

        flows = (
            reach[grid.owners] * grid.masses * (grid.actions == worths.argmax(axis=1)[grid.owners])
        )
        chosen = grid.novel(flows, (len(points) - n_states) // 2 + 8)
        if len(chosen) == 0:
            break
        points = np.vstack([points, grid.beliefs[chosen]])
        values = np.append(values, following[chosen])
        reach = np.append(reach, model.discount * flows[chosen])
    return float(bound)


def _settled(before: Floats, after: Floats) -> bool:
    return bool(np.abs(after - before).max() <= 1e-7 * np.abs(after).max())


def _told_values(model: POMDP, steps: int) -> Floats:
    """At least the value of each state to an agent that always sees the state."""
    values = np.full(
        model.n_states, 0.0 if model.horizon else model.rewards.max() / (1 - model.discount)
    )
    for _ in range(steps):
        following = (model.transitions @ values).reshape(model.rewards.shape)
        before, values = values, (model.rewards + model.discount * following).max(axis=0)
        if not model.horizon and _settled(before, values):
            break
    return values


class _Grid:
    """Points, of which the corners come first, and the beliefs that can follow them."""

    def __init__(self, model: POMDP, points: Floats) -> None:
        shape = (model.n_actions, model.n_states, -1)
        arrived = points @ model.transitions.toarray().reshape(shape)
        successors = np.einsum("aps,aso->paos", arrived, model.emissions.toarray().reshape(shape))
        self.owners, self.actions, _ = possible = np.nonzero(successors.sum(axis=3))
        self.masses = successors[possible].sum(axis=1)
        self.beliefs = successors[possible] / self.masses[:, None]
        self._inner, self._discount = points[model.n_states :], model.discount
        self._rewards = points @ model.rewards.T
        # (inner points, beliefs): the greatest multiple of the point that fits inside the belief
        self.fits = np.array([(self.beliefs[:, p > 0] / p[p > 0]).min(axis=1) for p in self._inner])
        self.cost = OVERHEAD + 2 * self.fits.size + self.beliefs.size

    def backed_up(self, values: Floats) -> tuple[Floats, Floats]:
        """The bounds by point and action, and the bound of each belief that they rest on."""
        corners, inner = np.split(values, [self._inner.shape[1]])
        gains = np.maximum(self._inner @ corners - inner, 0)
        following = self.beliefs @ corners - (self.fits * gains[:, None]).max(axis=0)
        pairs = self.owners * self._rewards.shape[1] + self.actions
        sums = np.bincount(pairs, self.masses * following).reshape(self._rewards.shape)
        return self._rewards + self._discount * sums, following

    def novel(self, flows: Floats, most: int) -> Ints:
        """Distinct beliefs that are often met and unlike any point."""
        needs = flows * (1 - np.maximum(self.fits.max(axis=0), self.beliefs.max(axis=1)))
        chosen = np.argsort(-needs, kind="stable")[: min(most, np.count_nonzero(needs > 1e-6))]
        return chosen[np.unique(self.beliefs[chosen].round(6), axis=0, return_index=True)[1]]
