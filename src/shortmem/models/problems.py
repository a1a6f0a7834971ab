"""The built-in problems."""

from math import inf
from numbers import Integral, Real

import numpy as np
from scipy import sparse

from shortmem.compiled import Ints
from shortmem.errors import InputError
from shortmem.models.limits import check_entries, check_sizes
from shortmem.models.pomdp import POMDP


def tiger(*, accuracy: float = 0.85, discount: float = 0.95) -> POMDP:
    """A tiger is behind one of two doors: listen for it, then open the other.

    Listening costs 1, and names the tiger's door with probability `accuracy`. The safe door pays
    10 and the tiger's costs 100. After either, the tiger is placed anew.
    """
    check_probabilities(accuracy=accuracy, discount=discount)
    sides = ("tiger-left", "tiger-right")
    even = np.full((2, 2), 0.5)
    return POMDP.from_arrays(
        [np.eye(2), even, even],
        [_two_states(1 - accuracy, 1 - accuracy), even, even],
        [[-1, -1], [-100, 10], [10, -100]],
        discount=discount,
        states=sides,
        actions=("listen", "open-left", "open-right"),
        observations=sides,
        name="tiger",
    )


def t_maze(*, length: int = 4, discount: float = 0.98) -> POMDP:
    """Remember a sign along a corridor, and turn the way that it pointed.

    The sign is seen in the first cell only, and the junction lies `length` moves east of it. The
    right turn pays 4 and the wrong one costs 0.1; both end the run. Walking into a wall costs
    0.1. The best value is 4 · discount^length, and takes a window of `length`, or one bit.
    """
    check_whole(1, length=length)
    check_probabilities(discount=discount)
    done = 2 * (length + 1)
    check_sizes(done + 1, 4, 5)
    states = np.arange(done)
    cells, goals = np.divmod(states, 2)
    at_junction = cells == length
    turn = np.where(at_junction, done, states)
    east, west = np.where(at_junction, states, states + 2), np.where(cells, states - 2, states)
    targets = np.array([turn, turn, east, west])
    rewards = np.where(targets == states, -0.1, 0.0)
    rewards[:2, at_junction] = np.where(np.eye(2), 4.0, -0.1)
    sights = np.select([cells == 0, at_junction], [goals, 3], 2)
    return POMDP.from_arrays(
        _certain(np.column_stack([targets, np.full(4, done)]).ravel(), done + 1),
        _certain(np.append(sights, 4), 5),
        np.column_stack([rewards, np.zeros(4)]),
        discount=discount,
        start=np.append(cells == 0, 0) / 2,
        first_observation=True,
        states=[f"{goal}-{cell}" for cell in range(length + 1) for goal in ("north", "south")]
        + ["done"],
        actions=("north", "south", "east", "west"),
        observations=("sign-north", "sign-south", "corridor", "junction", "done"),
        name="t-maze",
    )


def machine_repair(
    *,
    failure: float = 0.1,
    success: float = 0.8,
    accuracy: float = 0.8,
    broken_cost: float = 1.0,
    repair_cost: float = 1.5,
    discount: float = 0.95,
) -> POMDP:
    """Decide from a noisy gauge when to repair a machine, at the least cost.

    Left alone, a working machine breaks with probability `failure`, and a broken one stays so. A
    repair keeps a working machine working, and mends a broken one with probability `success`.
    The gauge is read before each action, the first included, and is right with probability
    `accuracy`. A step costs `broken_cost` if the machine is broken, plus `repair_cost` for a
    repair. The machine starts out working or broken with equal chances.
    """
    check_probabilities(failure=failure, success=success, accuracy=accuracy, discount=discount)
    for name, cost in [("broken_cost", broken_cost), ("repair_cost", repair_cost)]:
        if not (isinstance(cost, Real) and 0 <= cost < inf):
            raise InputError(f"{name} must be a number of at least 0, not {cost!r}")
    return POMDP.from_arrays(
        [_two_states(failure, 0), _two_states(0, success)],
        _two_states(1 - accuracy, 1 - accuracy),
        costs=np.add.outer([0, repair_cost], [0, broken_cost]),
        discount=discount,
        first_observation=True,
        states=("working", "broken"),
        actions=("wait", "repair"),
        observations=("looks-fine", "looks-broken"),
        name="machine-repair",
    )


def random_model(
    states: int = 10,
    actions: int = 3,
    observations: int = 4,
    seed: int = 0,
    branching: int = 3,
    *,
    signals: int = 2,
    discount: float = 0.95,
) -> POMDP:
    """A sparse model drawn from a seed.

    An action leads from each state to `branching` states, and each state shows `signals` of the
    observations, or all of them if there are fewer. Their probabilities are uniform on the
    simplex, rewards are uniform on [0, 1], and the start is uniform.
    """
    check_whole(1, states=states, actions=actions, observations=observations)
    check_whole(1, branching=branching, signals=signals)
    check_whole(0, seed=seed)
    check_probabilities(discount=discount)
    check_sizes(states, actions, observations)
    check_entries(states * actions * max(min(branching, states), min(signals, observations)))
    rng = np.random.default_rng(seed)
    return POMDP.from_arrays(
        _random_rows(rng, actions * states, states, branching),
        _random_rows(rng, states, observations, signals),
        rng.random((actions, states)),
        discount=discount,
        name="random",
    )


def _two_states(leave_first: float, leave_second: float) -> list[list[float]]:
    return [[1 - leave_first, leave_first], [leave_second, 1 - leave_second]]


def _certain(columns: Ints, width: int) -> sparse.csr_array:
    height = len(columns)
    return sparse.csr_array((np.ones(height), columns, np.arange(height + 1)), (height, width))


def _random_rows(rng: np.random.Generator, height: int, width: int, most: int) -> sparse.csr_array:
    """Distributions on `most` different columns each, with every column equally likely."""
    size = min(most, width)
    distinct = np.sort(rng.integers(width - size + 1, size=(height, size))) + np.arange(size)
    columns = (distinct + rng.integers(width, size=(height, 1))) % width
    chances = rng.dirichlet(np.ones(size), height)
    parts = (chances.ravel(), columns.ravel(), np.arange(height + 1) * size)
    return sparse.csr_array(parts, (height, width))


def check_probabilities(**values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 <= value <= 1):
            raise InputError(f"{name} must be a number between 0 and 1, not {value!r}")


def check_whole(least: int, **values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
