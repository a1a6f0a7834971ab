"""Which states a model can be in, and when. Only the supports of its tables matter here."""

from functools import cached_property

import numpy as np
from scipy import sparse

from shortmem.arrays import expand, owners_of
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP

MAX_LISTED = 50_000_000  # states, over all the different sets that can be reached


class Reach:
    """Without a horizon a policy has no clock, so every step counts as any other."""

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.first = np.flatnonzero(model.start)
        self._sets: list[Ints] = [self.first]
        self._positions = {self.first.tobytes(): 0}
        self._cycle: int | None = None  # the level to which the last of `_sets` leads back
        self._listed = 0

    def rows(self, states: Ints) -> Ints:
        """The rows of the model's tables for each action in each of `states`."""
        return (np.arange(self.model.n_actions)[:, None] * self.model.n_states + states).ravel()

    def arrivals(self, states: Ints) -> Ints:
        """The rows of `emissions`, action · S + next state, that a step from `states` can use."""
        _, moves = expand(self.model.transitions.indptr, self.rows(states))
        used = np.zeros(self.model.rewards.size, bool)
        used[self.model.arrival_rows[moves]] = True
        return np.flatnonzero(used)

    def at(self, level: int) -> Ints:
        """The states that are possible at a level, in order. Equal sets are the same object."""
        if self.model.horizon is None:
            return self.ever
        while level >= len(self._sets) and self._cycle is None:
            states = np.unique(self.arrivals(self._sets[-1]) % self.model.n_states)
            self._cycle = self._positions.get(states.tobytes())
            if self._cycle is None:
                self._positions[states.tobytes()] = len(self._sets)
                self._sets.append(states)
                self._listed += len(states)
            if self._listed > MAX_LISTED:
                raise TooLargeError(f"{self.model.name} has too many states over too many steps")
        if self._cycle is not None and level >= len(self._sets):
            level = self._cycle + (level - self._cycle) % (len(self._sets) - self._cycle)
        return self._sets[level]

    @cached_property
    def distances(self) -> Floats:
        """The first level at which each state is possible, or ∞."""
        from scipy.sparse.csgraph import dijkstra

        moves, size = self.model.transitions, self.model.n_states
        origins = (owners_of(moves.indptr) % size).astype(np.int32)
        graph = sparse.csr_array((moves.data, (origins, moves.indices)), shape=(size, size))
        return dijkstra(graph, indices=self.first, unweighted=True, min_only=True)

    @cached_property
    def ever(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.distances))

    def first_sightings(self) -> tuple[Ints, Ints]:
        """Each (state, symbol) that an episode can begin with."""
        which, entries = expand(self.model.opening.indptr, self.first)
        return self.first[which], self.model.opening.indices[entries]

    def sightings(self, level: int) -> tuple[Ints, Ints]:
        """Each (state, symbol) that is possible at a level, once."""
        model, parts = self.model, []
        if level == 0 or model.horizon is None:
            parts.append(self.first_sightings())
        if level > 0 or model.horizon is None:
            arrivals = self.arrivals(self.at(level - 1))
            which, entries = expand(model.emissions.indptr, arrivals)
            parts.append((arrivals[which] % model.n_states, model.emissions.indices[entries]))
        states, symbols = np.hstack(parts)
        return np.divmod(np.unique(states * self.n_symbols + symbols), self.n_symbols)

    @property
    def n_symbols(self) -> int:
        return self.model.opening.shape[1]

    def first_fork(self) -> tuple[int, int, int] | None:
        """The earliest (state, action, symbol) that leaves two next states possible, if any.

        The state and action are −1 if the first symbol already does. With no fork, the whole
        history always decodes the state (Lemma C.1). With one, nothing does.
        """
        model = self.model
        counts = np.bincount(self.first_sightings()[1])
        if counts.max() > 1:
            return -1, -1, int(counts.argmax())
        states = np.flatnonzero(self.distances < (model.horizon or np.inf) - 1)
        rows = self.rows(states)
        parts = np.ones(model.transitions.nnz), model.arrival_rows, model.transitions.indptr
        moves = sparse.csr_array(parts, shape=(model.rewards.size,) * 2)[rows]
        ways = (moves @ model.emissions.sign()).tocoo()
        forks = np.flatnonzero(ways.data > 1)
        if len(forks) == 0:
            return None
        fork = forks[self.distances[rows[ways.row[forks]] % model.n_states].argmin()]
        action, state = divmod(int(rows[ways.row[fork]]), model.n_states)
        return state, action, int(ways.col[fork])
