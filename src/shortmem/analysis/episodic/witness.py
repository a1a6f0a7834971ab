"""Two trajectories which prove that a window is too short to decode the state."""

from collections import deque
from typing import NamedTuple

import numpy as np

from shortmem.analysis.episodic.pairs import ALWAYS, Likeness, likenesses
from shortmem.analysis.episodic.reach import Reach
from shortmem.features.basis import check_window
from shortmem.models import POMDP


class Trajectory(NamedTuple):
    """From the start of an episode, by index. It has one action fewer than states and symbols."""

    states: list[int]
    observations: list[int]
    actions: list[int]

    def then(self, action: int, state: int, symbol: int) -> "Trajectory":
        return Trajectory(
            [*self.states, state], [*self.observations, symbol], [*self.actions, action]
        )


def find_witness(model: POMDP, window: int) -> tuple[Trajectory, Trajectory] | None:
    """Possible trajectories that end in the same window but different states, or None if none do.

    With a horizon they are equally long.
    """
    check_window(window)
    reach = Reach(model)
    if (fork := reach.first_fork()) is not None:
        return _at_fork(reach, *fork)
    recent: deque[Likeness] = deque(maxlen=window + 1)
    for level, likeness in enumerate(likenesses(reach)):
        recent.append(likeness)
        length, *pair = likeness.longest()
        if length > window and level >= window:
            return _traced(reach, list(recent), pair, level)
    if model.horizon is None and length == ALWAYS:  # Every further round would equal the last.
        return _traced(reach, [*recent, *[likeness] * (window - level)], pair, window)
    return None


def _at_fork(reach: Reach, state: int, action: int, symbol: int) -> tuple[Trajectory, Trajectory]:
    model = reach.model
    if state < 0:
        states, symbols = reach.first_sightings()
        one, other = states[symbols == symbol][:2].tolist()
        return Trajectory([one], [symbol], []), Trajectory([other], [symbol], [])
    shared = _route(reach, state, None, int(reach.distances[state]))
    each = model.outcomes(np.array([action * model.n_states + state]))
    one, other = each.next_states[each.observations == symbol][:2].tolist()
    return shared.then(action, one, symbol), shared.then(action, other, symbol)


def _traced(
    reach: Reach, recent: list[Likeness], pair: list[int], level: int
) -> tuple[Trajectory, Trajectory]:
    """Follow a pair back through the window, then find each of them a way from the start."""
    steps = []
    for needed in range(len(recent) - 1, 0, -1):
        action, symbol, origins = _step_back(reach, recent[needed - 1], pair, needed)
        steps.append((action, pair, symbol))
        pair = origins
    level -= len(steps)
    states, symbols = reach.sightings(level)
    oldest = int(np.intersect1d(symbols[states == pair[0]], symbols[states == pair[1]])[0])
    one, other = (_route(reach, state, oldest, level) for state in pair)
    for action, pair, symbol in reversed(steps):
        one, other = one.then(action, pair[0], symbol), other.then(action, pair[1], symbol)
    return one, other


def _step_back(
    reach: Reach, before: Likeness, pair: list[int], needed: int
) -> tuple[int, int, list[int]]:
    """A common action and observation, and predecessors that looked alike for long enough."""
    model = reach.model
    for action in range(model.n_actions):
        rows = action * model.n_states + np.array(pair)
        shared = np.intersect1d(*(model.emissions[[row]].indices for row in rows))
        into = model.transitions[action * model.n_states + before.states][:, pair].toarray()
        ones, others = (np.flatnonzero(column) for column in into.T)
        found = np.argwhere(before.lengths[np.ix_(ones, others)] >= needed)
        if len(shared) and len(found):
            origins = before.states[[ones[found[0, 0]], others[found[0, 1]]]]
            return action, int(shared[0]), origins.tolist()
    raise AssertionError("ℓ promised a step back")


def _route(reach: Reach, state: int, symbol: int | None, level: int) -> Trajectory:
    """A way to be in `state` and see `symbol`: at that level or, with no horizon, soonest."""
    model = reach.model
    states: list[int] = []
    symbols: list[int] = []
    actions: list[int] = []
    while True:
        opening = model.opening[[state]].indices
        can_start = model.start[state] > 0 and (symbol is None or symbol in opening)
        states.append(state)
        if can_start and (level == 0 or model.horizon is None):
            symbols.append(int(opening[0]) if symbol is None else symbol)
            return Trajectory(states[::-1], symbols[::-1], actions[::-1])
        level -= 1
        rows = reach.rows(reach.at(level))
        rows = rows[(model.transitions @ (np.arange(model.n_states) == state))[rows] > 0]
        each = model.outcomes(rows)
        fits = (each.next_states == state) & ((symbol is None) | (each.observations == symbol))
        origins = rows[each.origins[fits]]
        nearest = reach.distances[origins % model.n_states].argmin()
        action, state = divmod(int(origins[nearest]), model.n_states)
        symbols.append(int(each.observations[fits][nearest]))
        actions.append(action)
        symbol = None
