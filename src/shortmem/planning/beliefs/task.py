"""A model as the planner takes it: one stationary problem, with any horizon written into it.

With a horizon, a state is a pair of a step and a state that can be reached by then. The states of
the last step have no transitions, so every sum of rewards is finite even without a discount.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shortmem.arrays import expand, owners_of
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP

MAX_UNROLLED_ENTRIES = 60_000_000  # transitions and emissions, over all steps


@dataclass(frozen=True)
class Task:
    """The tables are laid out as in `POMDP`. `starts[symbol, state]` sums to 1 over both."""

    transitions: sparse.csr_array
    emissions: sparse.csr_array
    rewards: Floats
    starts: sparse.csr_array
    discount: float
    lookahead: float  # the discounted number of steps
    horizon: int | None

    @classmethod
    def of(cls, model: POMDP) -> Task:
        model.require_finite_value()
        starts = sparse.csr_array(model.opening.multiply(model.start[:, None]).T)
        starts.eliminate_zeros()
        discount, horizon = float(model.discount), model.horizon
        if horizon is None:
            tables = (model.transitions, model.emissions, model.rewards, starts)
            return cls(*tables, discount, 1 / (1 - discount), None)
        lookahead = float((discount ** np.arange(horizon)).sum())
        return cls(*_unrolled(model, horizon, starts), discount, lookahead, horizon)

    @property
    def n_actions(self) -> int:
        return len(self.rewards)

    @property
    def n_states(self) -> int:
        return self.rewards.shape[1]


def _layers(model: POMDP, horizon: int) -> Iterator[tuple[Ints, int, int]]:
    """Each step's reachable states, the steps for which they repeat, and their entries in all."""
    moves, shifts = model.transitions, np.arange(model.n_actions)[:, None] * model.n_states
    lengths = np.diff(moves.indptr) + np.diff(model.emissions.indptr)
    sizes = lengths.reshape(model.rewards.shape).sum(axis=0)
    states: Ints = np.flatnonzero(model.start)
    while horizon > 0:
        following = np.unique(moves.indices[expand(moves.indptr, (shifts + states).ravel())[1]])
        repeats = horizon if np.array_equal(following, states) else 1
        yield states, repeats, int(sizes[states].sum()) * repeats
        states, horizon = following, horizon - repeats


def reachable_entries(model: POMDP, horizon: int) -> int:
    """The transitions and emissions over all steps. The count stops once it is past the limit."""
    total = 0
    for _, _, entries in _layers(model, horizon):
        total += entries
        if total > MAX_UNROLLED_ENTRIES:
            break
    return total


def _unrolled(
    model: POMDP, horizon: int, starts: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array, Floats, sparse.csr_array]:
    if reachable_entries(model, horizon) > MAX_UNROLLED_ENTRIES:
        raise TooLargeError(
            f"over {horizon:,} steps, {model.name} has more than {MAX_UNROLLED_ENTRIES:,} "
            "table entries to plan with. Give a shorter --horizon, or a --discount instead."
        )
    layers = [layer for layer, repeats, _ in _layers(model, horizon) for _ in range(repeats)]
    states = np.concatenate(layers)
    steps = np.repeat(np.arange(horizon), [len(layer) for layer in layers])
    keys = steps * model.n_states + states  # ascending
    rows = (np.arange(model.n_actions)[:, None] * model.n_states + states).ravel()
    moves = model.transitions[rows]
    origins = owners_of(moves.indptr)
    arrivals = steps[origins % len(keys)] + 1
    going_on = arrivals < horizon
    targets = np.searchsorted(keys, (arrivals * model.n_states + moves.indices)[going_on])
    transitions = sparse.csr_array(
        (moves.data[going_on], (origins[going_on], targets)), shape=(len(rows), len(keys))
    )
    first = (starts.data, np.searchsorted(layers[0], starts.indices), starts.indptr)
    return (
        transitions,
        model.emissions[rows],
        np.ascontiguousarray(model.rewards[:, states]),
        sparse.csr_array(first, shape=(starts.shape[0], len(keys))),
    )
