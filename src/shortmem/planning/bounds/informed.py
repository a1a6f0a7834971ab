"""The first upper bound: an action's value in each state, for an agent that is told too much.

Told the state at every step, it earns the MDP's values. Told the state one step late, it earns
Hauskrecht's fast informed bound, which is lower. Either way the optimal value of a belief b is at
most max_a Σ_s b(s) Q(s, a).
"""

import numpy as np

from shortmem.arrays import owners_of
from shortmem.compiled import Floats, Ints, kernel
from shortmem.planning.beliefs.space import Space, Tables
from shortmem.planning.beliefs.task import Task
from shortmem.planning.deadline import Deadline
from shortmem.planning.fixed_point import descend, repeats_for

ACCURACY = 1e-9  # relative to the scale of values
PRODUCTS_A_SECOND = 3e8  # a cautious figure, to tell whether a sweep can be afforded


def stays_certain(task: Task) -> bool:
    """Whether an agent that knows the state always will."""
    return bool(np.diff(task.transitions.indptr).max() <= 1)


def informed_bound(space: Space, deadline: Deadline) -> Floats:
    """Q(state, action). It is an upper bound however early the deadline."""
    task, tables, signals = space.task, space.tables, space.task.emissions
    order = tables.cell_states[::-1].copy()
    error, repeats = ACCURACY * space.scale, repeats_for(task.transitions.nnz)
    ceiling = max(task.rewards.max() * task.lookahead, task.rewards.max())
    values = np.full(task.n_states, ceiling)
    descend(
        lambda x: _sweep_states(tables, order, x, repeats), values, task.lookahead, error, deadline
    )
    following = (task.transitions @ values).reshape(task.rewards.shape)
    bound = np.ascontiguousarray((task.rewards + task.discount * following).T)
    if stays_certain(task):
        return bound

    actions = owners_of(task.transitions.indptr) // task.n_states
    outcomes = np.diff(signals.indptr)[actions * task.n_states + task.transitions.indices].sum()
    if outcomes * task.n_actions > PRODUCTS_A_SECOND * max(deadline.left, 1e-3):
        return bound
    shown = (signals.indptr.astype(np.uint32), signals.indices.astype(np.uint32), signals.data)
    sums, seen = (
        np.zeros((signals.shape[1], task.n_actions)),
        np.zeros((2, signals.shape[1]), np.int64),
    )

    def sweep(flat: Floats) -> tuple[float, float]:
        table, count = flat.reshape(bound.shape), repeats_for(outcomes * task.n_actions)
        return _sweep_informed(tables, *shown, order, table, sums, seen, count)

    descend(sweep, bound.ravel(), task.lookahead, 100 * error, deadline)
    return bound


@kernel
def _sweep_states(tables: Tables, order: Ints, values: Floats, repeats: int) -> tuple[float, float]:
    """A move from a state to itself is summed in closed form."""
    rise = fall = 0.0
    for _ in range(repeats):
        rise = fall = 0.0
        for state in order:
            best = -np.inf
            for action in range(len(tables.rewards)):
                row, leaving, staying = action * len(values) + state, 0.0, 0.0
                for move in range(tables.move_offsets[row], tables.move_offsets[row + 1]):
                    target = tables.cell_states[tables.move_cells[move]]
                    if target == state:
                        staying += tables.move_chances[move]
                    else:
                        leaving += tables.move_chances[move] * values[target]
                worth = tables.rewards[action, state] + tables.discount * leaving
                best = max(best, worth / (1 - tables.discount * staying))
            rise, fall = max(rise, best - values[state]), max(fall, values[state] - best)
            values[state] = best
    return rise, fall


@kernel
def _sweep_informed(
    tables: Tables,
    signal_offsets: Ints,
    signal_symbols: Ints,
    signal_chances: Floats,
    order: Ints,
    bound: Floats,
    sums: Floats,
    seen: Ints,
    repeats: int,
) -> tuple[float, float]:
    n_states, n_actions = bound.shape
    listed, symbols = seen[0], seen[1]
    rise = fall = 0.0
    for _ in range(repeats):
        rise = fall = 0.0
        for state in order:
            for action in range(n_actions):
                row, count, total = action * n_states + state, 0, 0.0
                for move in range(tables.move_offsets[row], tables.move_offsets[row + 1]):
                    target = tables.cell_states[tables.move_cells[move]]
                    arrival = action * n_states + target
                    for signal in range(signal_offsets[arrival], signal_offsets[arrival + 1]):
                        symbol = signal_symbols[signal]
                        if not listed[symbol]:
                            listed[symbol], symbols[count] = 1, symbol
                            count += 1
                        chance = tables.move_chances[move] * signal_chances[signal]
                        for following in range(n_actions):
                            sums[symbol, following] += chance * bound[target, following]
                for shown in symbols[:count]:
                    best = -np.inf
                    for following in range(n_actions):
                        best = max(best, sums[shown, following])
                        sums[shown, following] = 0.0
                    total += best
                    listed[shown] = 0
                worth = tables.rewards[action, state] + tables.discount * total
                change = worth - bound[state, action]
                rise, fall, bound[state, action] = max(rise, change), max(fall, -change), worth
    return rise, fall
