"""Filter stability: how far a table of beliefs can be from the truth (Kara's equation 9).

L_t is the supremum over all policies of E Σₓ |P(x | whole history) − b(h)(x)| at time t + N. It is
the value of a game tree that maximises over actions and averages over observations, and so is exact
for small t. The distance is convex in the belief, so telling the policy the hidden state at time
t − k can only raise it. That gives a *ceiling* for each k, which bounds every L_t with t ≥ k.

For the filter from a fixed prior, L_t ≤ 2α^N as well, with α = max_u (1 − δ(T_u))(2 − δ(O_u)) and
δ Dobrushin's coefficient. A prediction shrinks the distance between two beliefs by 1 − δ(T), and an
observation stretches its expectation by at most 2 − δ(O), whatever the filter falls back on.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.analysis.finite_window.filtering import (
    MAX_ENTRIES,
    Branches,
    conditioned,
    distinct,
    steered,
)
from shortmem.analysis.finite_window.mdp import WindowMDP
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP

FARTHEST = 2.0  # the largest distance between two beliefs
WORK = 20_000_000  # entries of beliefs that are computed for the terms, and again for the ceilings
MAX_DEPTH = 60
NEGLIGIBLE = 1e-4  # terms with a smaller discount are left to the ceiling
CHUNK = 1_000_000  # entries of beliefs that are folded at once
MAX_COMPARED = 200_000_000  # rows² × columns, for a Dobrushin coefficient


@dataclass(frozen=True, eq=False)
class Stability:
    """What is known of the distances, which run from 0 to 2.

    - `padded[s]`: the exact distance at each time s < N, before the window is full.
    - `terms[t]`: the exact L_t, as far as it was computed.
    - `ceilings[k]`: a bound on every L_t with t ≥ k.
    - `cap`: a bound on every L_t.
    """

    discount: float
    padded: Floats
    terms: Floats
    ceilings: Floats
    cap: float = FARTHEST

    def total(self, warm_up: bool = False) -> tuple[float, float]:
        """A bracket on the discounted sum of the distances, from that start."""
        known, discount = len(self.terms), self.discount
        ceilings = np.minimum(self.ceilings if len(self.ceilings) else [self.cap], self.cap)
        later = np.append(ceilings[known:-1], ceilings[-1] / (1 - discount))
        low = _discounted(self.terms, discount)
        high = low + discount**known * _discounted(later, discount)
        if warm_up:
            return low, high
        early, delay = _discounted(self.padded, discount), discount ** len(self.padded)
        return early + delay * low, early + delay * high


def filter_stability(mdp: WindowMDP, depth: int | None = None, work: int = WORK) -> Stability:
    """L_t and the ceilings for the MDP's table, up to t = `depth` or as far as `work` goes."""
    space, discount = mdp.space, mdp.model.discount
    if depth is None:
        depth = sum(discount**time > NEGLIGIBLE for time in range(1, MAX_DEPTH))
    elif depth < 0:
        raise InputError(f"the depth must be 0 or more, not {depth}")
    symbols, chances, beliefs = conditioned(space.filter.opening)
    terms = (float(chances @ values) for values in _Game(mdp, work).values(symbols, beliefs))
    return Stability(
        discount,
        _padded_distances(mdp),
        _affordable(terms, depth + 1),
        _affordable(_ceilings(_Game(mdp, work)), depth + 1),
    )


def dobrushin_stability(model: POMDP, window: int) -> Stability:
    """What holds for every fixed-prior table, with no need to list the windows."""
    cap = FARTHEST
    with suppress(TooLargeError):
        cap *= min(contraction_rate(model), 1.0) ** window
    return Stability(model.discount, np.zeros(window), np.zeros(0), np.zeros(0), cap)


def contraction_rate(model: POMDP) -> float:
    """α. Below 1, the filter forgets its prior at that rate."""
    return max(
        max(1 - dobrushin(model.transition_matrix(action)), 0)
        * (2 - dobrushin(model.emission_matrix(action)))
        for action in range(model.n_actions)
    )


def dobrushin(kernel: ArrayLike) -> float:
    """Dobrushin's coefficient: the least overlap Σ min(p, q) of two rows, from 0 to 1."""
    table = sparse.csr_array(kernel)
    if (table @ table[[0]].toarray().ravel()).min() == 0:
        return 0.0
    if table.shape[0] * table.shape[1] <= MAX_ENTRIES:
        rows = table.toarray()
        rows = rows[distinct(rows)[0]]
        if len(rows) * rows.size <= MAX_COMPARED:
            return min(float(np.minimum(row, rows).sum(axis=1).min()) for row in rows)
    raise TooLargeError(f"{table.shape[0]:,} rows are too many to compare in pairs")


class _Game:
    """The trees in which a policy steers the true belief away from the table's."""

    def __init__(self, mdp: WindowMDP, work: int) -> None:
        self.space, self.table, self.left = mdp.space, mdp.beliefs, work
        # The most full windows that begin with one symbol, times the entries of a belief.
        oldest = self.space.count_by_oldest_symbol().max()
        self.cost = 2 * int(oldest) * mdp.model.n_states

    def spend(self, entries: int) -> None:
        self.left -= entries
        if self.left < 0:
            raise TooLargeError("the tree of beliefs is too large")

    def values(self, symbols: Ints, beliefs: Floats) -> Iterator[Floats]:
        """For k = 0, 1, …, the largest expected distance k + N steps after each belief."""
        model, bayes = self.space.model, self.space.filter
        steps: list[tuple[Branches, Ints]] = []
        while True:
            values = self._folded(symbols, beliefs)
            for branches, copies in reversed(steps):
                values = branches.expect(values[copies]).max(axis=1)
            yield values
            branches = bayes.branch(beliefs)
            self.spend(len(branches.parents) * (model.n_states + 20))  # Sorting costs about 20.
            symbols, beliefs = (
                branches.moves % model.n_observations,
                bayes.update(beliefs, branches),
            )
            kept, copies = distinct(np.column_stack([symbols, beliefs.round(14)]))
            symbols, beliefs = symbols[kept], beliefs[kept]
            steps.append((branches, copies))

    def _folded(self, symbols: Ints, beliefs: Floats) -> Floats:
        """The largest expected distance at the end of the windows that begin with each belief."""
        self.spend(len(symbols) * self.cost)
        size, parts = max(CHUNK // self.cost, 1), []
        for begin in range(0, len(symbols), size):
            oldest, reached = symbols[begin : begin + size], beliefs[begin : begin + size]
            windows, steps = self.space.roots[oldest], []
            for level in self.space.descend(oldest, reached, self.space.length):
                steps.append(level.branches)
                windows, reached = level.nodes, level.beliefs
            parts.append(steered(steps, np.abs(reached - self.table[windows]).sum(axis=1)))
        return np.concatenate(parts)


def _ceilings(game: _Game) -> Iterator[float]:
    """The most over the ways in which a known state can be entered, and show its symbol."""
    model, bayes = game.space.model, game.space.filter
    possible = bayes.default_prior() > 0
    symbols, states = np.nonzero(possible)
    game.spend(len(states) * model.n_states)
    beliefs = np.zeros((len(states), model.n_states))
    beliefs[np.arange(len(states)), states] = 1
    entered = np.flatnonzero(possible.any(axis=0))
    rows = np.arange(model.n_actions)[:, None] * model.n_states + entered
    arrivals = model.outcomes(rows.ravel())
    later = np.unique(arrivals.origins // len(entered) * model.n_states + arrivals.next_states)
    starts = np.flatnonzero(model.start)
    for values in game.values(symbols, beliefs):
        worth = np.zeros(possible.shape)
        worth[symbols, states] = values
        shown = worth[: model.n_observations].T[later % model.n_states]
        first = (model.opening[starts] * worth.T[starts]).sum(axis=1)
        yield max(first.max(), (model.emissions[later] * shown).sum(axis=1).max())


def _padded_distances(mdp: WindowMDP) -> Floats:
    space = mdp.space
    distances = np.zeros(space.length)
    if np.array_equal(mdp.beliefs[space.n_full :], space.filtered()[space.n_full :]):
        return distances
    symbols, chances, beliefs = conditioned(space.filter.opening)
    windows, steps = space.first[symbols], list[Branches]()
    for age in range(space.length):
        distances[age] = chances @ steered(
            steps, np.abs(beliefs - mdp.beliefs[windows]).sum(axis=1)
        )
        steps.append(branches := space.filter.branch(beliefs))
        windows = space.successors[space.stems[windows[branches.parents]], branches.moves]
        beliefs = space.filter.update(beliefs, branches)
    return distances


def _affordable(values: Iterator[float], most: int) -> Floats:
    found: list[float] = []
    with suppress(TooLargeError):
        for value in islice(values, most):
            found.append(value)
    return np.array(found)


def _discounted(values: Floats, discount: float) -> float:
    return float(discount ** np.arange(len(values)) @ values)
