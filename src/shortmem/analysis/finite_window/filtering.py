"""The Bayes filter, run on many beliefs at once along every action and observation.

Both timings of a model are one here: a history is a first symbol, which is `<start>` if the model
has no first observation, and then pairs of an action and an observation. So a prior is a joint
law of a symbol and the state that showed it, with the shape (symbols, states).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.analysis.chain import solve_discounted
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP

MAX_ENTRIES = 40_000_000  # of a dense table, such as a belief for each window
DENSE_STATES = 128  # up to here, BLAS beats a sparse product
IMPOSSIBLE = 1e-280  # a smaller chance counts as 0, so that no division loses digits
LEAST_OCCUPANCY = 1e-12


class Branches(NamedTuple):
    """All that can follow some beliefs, sorted by (parent, action, observation)."""

    shape: tuple[int, int, int]  # (parents, actions, observations)
    parents: Ints
    moves: Ints  # action · observations + observation
    chances: Floats  # of the observation, given the parent and the action

    def expect(self, values: Floats) -> Floats:
        """(parents, actions): the expectation of a value for each branch."""
        count, n_actions, n_observations = self.shape
        rows = self.parents * n_actions + self.moves // n_observations
        sums = np.bincount(rows, self.chances * values, count * n_actions)
        return np.asarray(sums, float).reshape(count, n_actions)


class Filter:
    """A model's tables in the form that the filter needs. No result passes `max_entries`."""

    def __init__(self, model: POMDP, max_entries: int = MAX_ENTRIES) -> None:
        require_discounted(model)
        self.model, self.max_entries = model, max_entries
        self.n_moves = model.n_actions * model.n_observations
        self.require_room((self.n_moves + 1) * model.n_states)
        actions = range(model.n_actions)
        transitions = [model.transition_matrix(action) for action in actions]
        emissions = [model.emission_matrix(action) for action in actions]
        # Both are (moves, states): O(y | u, x′), and P(y | u, x) from the state before the action.
        self.likelihoods = np.vstack([table.T.toarray() for table in emissions])
        self.sights = np.vstack([(transitions[u] @ emissions[u]).T.toarray() for u in actions])
        onward = sparse.hstack(transitions, format="csc")
        self._onward = onward.toarray() if model.n_states <= DENSE_STATES else onward

    def require_room(self, entries: int) -> None:
        if entries > self.max_entries:
            raise TooLargeError(
                f"the windows of {self.model.name} need tables of over {self.max_entries:,} "
                "numbers. Use a shorter window."
            )

    @property
    def opening(self) -> Floats:
        """The joint law of the first symbol and the first state."""
        return self.model.opening.T.toarray() * self.model.start

    def branch(self, beliefs: Floats) -> Branches:
        self.require_room(len(beliefs) * self.n_moves)
        chances = (beliefs @ self.sights.T).ravel()
        possible = np.flatnonzero(chances > IMPOSSIBLE)
        shape = (len(beliefs), self.model.n_actions, self.model.n_observations)
        return Branches(shape, *np.divmod(possible, self.n_moves), chances[possible])

    def update(self, beliefs: Floats, branches: Branches) -> Floats:
        """The belief at the end of each branch."""
        model = self.model
        self.require_room(len(branches.parents) * model.n_states)
        predicted = (beliefs @ self._onward).reshape(-1, model.n_states)
        rows = branches.parents * model.n_actions + branches.moves // model.n_observations
        updated = predicted.take(rows, axis=0)
        updated *= self.likelihoods.take(branches.moves, axis=0)
        updated /= branches.chances[:, None]
        return updated

    def default_prior(self) -> Floats:
        """The discounted occupancy under uniform actions, raised to be positive wherever it can.

        A symbol that only ever comes first keeps the exact belief of the start.
        """
        from scipy.sparse.csgraph import dijkstra

        model, prior = self.model, self.opening
        total: sparse.csr_array = sum(map(model.transition_matrix, range(model.n_actions)))
        wander = total / model.n_actions
        starts = np.flatnonzero(model.start)
        reachable = np.isfinite(dijkstra(wander, indices=starts, unweighted=True, min_only=True))
        visits = solve_discounted(wander.T.tocsr(), model.start, model.discount)
        visits = np.maximum(model.discount * visits, LEAST_OCCUPANCY) * reachable
        arrivals = (visits @ self._onward).reshape(model.n_actions, 1, -1) / model.n_actions
        shown = self.likelihoods.reshape(model.n_actions, model.n_observations, -1)
        prior[: model.n_observations] += (arrivals * shown).sum(axis=0)
        return prior / prior.sum()

    def joint_prior(self, prior: ArrayLike) -> Floats:
        """A law of the state, or a joint law, as a joint law on the pairs that can occur."""
        given, default = np.asarray(prior, float), self.default_prior()
        if (
            given.shape not in (default.shape, default.shape[1:])
            or not (given >= 0).all()
            or not np.isclose(given.sum(), 1)
        ):
            raise InputError(
                f"a prior needs probabilities that sum to 1, in the shape {default.shape[1:]} for "
                f"states or {default.shape} for symbols and states"
            )
        if given.ndim == 2:
            return given * (default > 0)
        default[self.model.n_observations :] = 0  # `<start>` never follows a state of the prior
        return given * default / np.maximum(default.sum(axis=0), IMPOSSIBLE)


def require_discounted(model: POMDP) -> None:
    if model.horizon is not None or model.discount == 1:
        raise InputError(
            f"the theory of windows needs a discount below 1 and no horizon, unlike {model.name}. "
            "Give --discount, and leave out --horizon."
        )


def steered(steps: list[Branches], values: Floats) -> Floats:
    """For each root of a tree, the largest expectation of its leaves' values under any policy."""
    for branches in reversed(steps):
        values = branches.expect(values).max(axis=1)
    return values


def distinct(rows: Floats) -> tuple[Ints, Ints]:
    """Where each distinct row first stands, and which of those each row is."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    _, kept, copies = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return kept, copies


def conditioned(joint: Floats) -> tuple[Ints, Floats, Floats]:
    """The rows of a joint law that can occur, their chances, and the belief given each."""
    chances = joint.sum(axis=1)
    rows = np.flatnonzero(chances > IMPOSSIBLE)
    return rows, chances[rows], joint[rows] / chances[rows, None]
