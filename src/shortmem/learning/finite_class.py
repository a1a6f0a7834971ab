"""What m-GOLF and OLIVE share: finding a finite class, and reading it at the rows of a batch."""

import math

import numpy as np

from shortmem.analysis.episodic import classes
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.policies.function_class import FiniteClass, check_actions
from shortmem.sources import ModelSource, Source
from shortmem.steps import TERMINATED, Steps

MAX_PAIRS = 250_000_000  # of functions at neighbouring levels: 2 GB of losses
CHUNK_VALUES = 4_000_000


def brings_class(source: Source) -> bool:
    return isinstance(source, ModelSource) and classes.brings_class(source.model)


def class_for(source: Source, functions: FiniteClass | None, window: int | None) -> FiniteClass:
    """The user's class or else the problem's own, checked against the source and `--window`."""
    if functions is None:
        if not (isinstance(source, ModelSource) and brings_class(source)):
            raise InputError(
                f"this needs a finite class of Q-functions, and {source.name} brings none. Pass "
                "functions=FiniteClass.from_tables(...) in Python, or use lock, hadamard, "
                "decodable or linear-mdp without --horizon or --discount."
            )
        functions = classes.own_class(source.model)
    if not isinstance(functions, FiniteClass):
        raise InputError("build `functions` with FiniteClass.from_tables or from_callables")
    functions.check_fits(source.name, source.interface, source.horizon)
    if window not in (None, functions.window):
        raise InputError(
            f"the class reads a window of {functions.window}, not {window}. Leave out --window."
        )
    return functions


def pair_shapes(functions: FiniteClass) -> list[tuple[int, int]]:
    """For each level, (|F_{h+1}|, |G_h|). After the last level there is only the zero function."""
    shapes = list(zip((*functions.sizes[1:], 1), functions.totals, strict=True))
    if (count := sum(map(math.prod, shapes))) > MAX_PAIRS:
        raise TooLargeError(
            f"the class has {count:,} pairs of functions at neighbouring levels, and the limit is "
            f"{MAX_PAIRS:,}"
        )
    return shapes


def allowed_values(functions: FiniteClass, level: int, steps: Steps, rows: Ints) -> Floats:
    """(rows, actions, functions): F's values, with −∞ for the actions that a mask forbids."""
    windows = steps.windows(rows, functions.window)
    values = functions.values(level, windows, slice(functions.sizes[level]))
    if steps.allowed is None:
        return values
    check_actions(values, steps.allowed.shape[1])
    return np.where(steps.allowed[rows][..., None], values, -np.inf)


def backups(
    functions: FiniteClass, level: int, steps: Steps, rows: Ints, discount: float
) -> Floats:
    """(rows, functions): r + max f′(z′, ·) for each f′ of the next level, or r after the last."""
    if level + 1 == functions.horizon:
        return steps.rewards[rows, None]
    targets = np.repeat(steps.rewards[rows, None], functions.sizes[level + 1], axis=1)
    going_on = steps.kinds[rows] != TERMINATED
    if going_on.any():
        future = allowed_values(functions, level + 1, steps, rows[going_on] + 1)
        targets[going_on] += discount * future.max(axis=1)
    return targets


def in_chunks(rows: Ints, functions: FiniteClass, n_actions: int) -> list[Ints]:
    """`rows` in pieces small enough to hold every function's values at once."""
    size = max(CHUNK_VALUES // (max(functions.totals) * n_actions), 1)
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def sum_start_values(functions: FiniteClass, steps: Steps, rows: Ints, n_actions: int) -> Floats:
    """The sum over `rows` of max f_0(o_0, ·), for each function of the first level."""
    sums = np.zeros(functions.sizes[0])
    for chunk in in_chunks(rows, functions, n_actions):
        sums += allowed_values(functions, 0, steps, chunk).max(axis=1).sum(axis=0)
    return sums
