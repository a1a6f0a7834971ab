"""Ridge regression of targets on the features of a window and an action, as the data grows.

A fit has two stages. The first ignores the action, and the second fits what is left for each
action. So an action that was seldom tried in some window is valued like the others there, and not
at zero, whose meaning would depend on the rewards' offset.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg, sparse

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features import Basis, Features

MAX_GRAM_NUMBERS = 60_000_000
SHARED_RIDGE = 1e-3  # in units of one row's ‖φ‖²
ACTION_RIDGE = 3e-2
DENSE_ACTION_RIDGE = 0.3  # smooth features extrapolate, and need a firmer hand
NARROW = 12  # features in a row
SWEEPS, WIDE_SWEEPS = 12, 4  # of conjugate gradients in a fit; repeated fits carry on from the last


class Regression(ABC):
    """Rows come in blocks. One whose action is negative is predicted, but not fitted."""

    def __init__(self, n_actions: int) -> None:
        self.n_actions = n_actions
        self.weights = np.zeros((0, n_actions))

    @property
    @abstractmethod
    def visits(self) -> Floats:
        """Σ φ² over the fitted rows, for each weight. For an indicator, that is a count."""

    @abstractmethod
    def add(self, features: Features, actions: Ints, size: int) -> None:
        """Append a block, whose features come from a basis that now has `size` of them."""

    @abstractmethod
    def drop(self, block: int) -> None:
        """Forget one block."""

    @abstractmethod
    def predictions(self) -> Floats:
        """(rows, actions)"""

    @abstractmethod
    def fit(self, targets: Floats) -> None:
        """Set `weights` from a target for each row."""


def as_dense(features: Features, size: int) -> Floats:
    """(rows, size), for features of the window alone."""
    if features.indices is None and features.values is not None:
        return features.values[:, 0]
    return features.matrix(size).toarray()


def regression_for(basis: Basis, features: Features, n_actions: int) -> Regression:
    """The regression that suits features like these."""
    indices = features.indices
    crowded = indices is None or (indices.shape[1] > 64 and indices.shape[1] * 20 > basis.size)
    if basis.reads_action or basis.grows or not crowded:
        narrow = indices is None or indices.shape[1] <= NARROW
        return Sparse(n_actions, basis.reads_action, narrow)
    if basis.size**2 * n_actions > MAX_GRAM_NUMBERS:
        raise TooLargeError(
            f"least squares on {basis.size:,} dense features and {n_actions:,} actions is past the "
            f"limit of {MAX_GRAM_NUMBERS:,} numbers. Use fewer features, or --method sarsa."
        )
    return Dense(basis.size, n_actions)


class Dense(Regression):
    """Solves the normal equations. Features are kept in single precision, to halve the traffic."""

    def __init__(self, size: int, n_actions: int) -> None:
        super().__init__(n_actions)
        self.weights = np.zeros((size, n_actions))
        self._blocks: list[tuple[Floats, Ints]] = []
        self._grams = np.zeros((n_actions, size, size))
        self._factors: list[tuple[Floats, bool]] = []

    @property
    def visits(self) -> Floats:
        return np.einsum("aii->ia", self._grams)

    def add(self, features: Features, actions: Ints, size: int) -> None:
        self._blocks.append((as_dense(features, size).astype(np.float32), actions))
        self._count(*self._blocks[-1], 1)

    def drop(self, block: int) -> None:
        self._count(*self._blocks.pop(block), -1)

    def _count(self, values: Floats, actions: Ints, sign: int) -> None:
        for action in np.unique(actions[actions >= 0]):
            own = values[actions == action].astype(float)
            self._grams[action] += sign * (own.T @ own)
        self._factors = []

    def predictions(self) -> Floats:
        weights = self.weights.astype(np.float32)
        return np.vstack([values @ weights for values, _ in self._blocks])

    def fit(self, targets: Floats) -> None:
        if not self._factors:
            whole = self._grams.sum(axis=0)
            count = sum(np.count_nonzero(actions >= 0) for _, actions in self._blocks)
            unit = np.eye(len(whole)) * max(np.trace(whole) / count, 1e-30)
            ridged = [whole + SHARED_RIDGE * unit, *(self._grams + DENSE_ACTION_RIDGE * unit)]
            self._factors = [linalg.cho_factor(gram, check_finite=False) for gram in ridged]
        sums, first = np.zeros(self.weights.shape), 0
        for values, actions in self._blocks:
            spread = np.zeros((self.n_actions + 1, len(values)), np.float32)
            spread[actions, np.arange(len(values))] = targets[first : first + len(values)]
            sums += (spread[:-1] @ values).T
            first += len(values)
        shared = linalg.cho_solve(self._factors[0], sums.sum(axis=1), check_finite=False)
        for action, left in enumerate(sums.T - self._grams @ shared):
            own = linalg.cho_solve(self._factors[1 + action], left, check_finite=False)
            self.weights[:, action] = shared + own


class Sparse(Regression):
    """Solves the normal equations by conjugate gradients, which for a table takes one sweep.

    Features of a window and an action have one column of weights, and so only the first stage.
    """

    def __init__(self, n_actions: int, reads_action: bool, narrow: bool) -> None:
        super().__init__(n_actions)
        self._columns = 1 if reads_action else n_actions
        self._views = range(n_actions if reads_action else 1)
        # For each block: its features as each action sees them, and as they bear on each weight.
        self._blocks: list[tuple[list[sparse.csr_array], sparse.csr_array]] = []
        # With many features in a row, the Gram matrix would be larger than the data.
        self._gram = sparse.csr_array((0, 0)) if narrow else None
        self._count = 0
        self._shared, self._own, self._squares = np.zeros(0), np.zeros(0), np.zeros(0)

    @property
    def visits(self) -> Floats:
        return self._squares.reshape(-1, self._columns).clip(0)

    def add(self, features: Features, actions: Ints, size: int) -> None:
        views = [features.matrix(size, action) for action in self._views]
        if len(views) > 1:
            rows = np.maximum(actions, 0) * len(actions) + np.arange(len(actions))
            taken = sparse.vstack(views, format="csr")[rows]
        else:
            taken = views[0]
        acted = np.repeat(actions, np.diff(taken.indptr))
        places = taken.indices * np.int64(self._columns) + np.maximum(acted, 0) % self._columns
        width = size * self._columns
        design = sparse.csr_array(
            (taken.data * (acted >= 0), places, taken.indptr.copy()), (len(actions), width)
        )
        design.eliminate_zeros()
        self._blocks.append((views, design))
        self._shared = np.pad(self._shared, (0, size - len(self._shared)))
        self._own, self._squares = (
            np.pad(each, (0, width - len(each))) for each in (self._own, self._squares)
        )
        self._settle()
        self._tally(design, 1)

    def drop(self, block: int) -> None:
        self._tally(self._blocks.pop(block)[1], -1)

    def _tally(self, design: sparse.csr_array, sign: int) -> None:
        width = len(self._own)
        self._squares += sign * np.bincount(design.indices, design.data**2, width)
        self._count += sign * int(np.count_nonzero(np.diff(design.indptr)))
        if self._gram is not None:
            gram = (design.T @ design).tocsr()
            for each in (gram, self._gram):
                each.resize((width, width))
            self._gram = self._gram + sign * gram

    def predictions(self) -> Floats:
        parts = [
            [view @ self.weights[: view.shape[1]] for view in views] for views, _ in self._blocks
        ]
        return np.vstack([np.hstack(part) for part in parts])

    def fit(self, targets: Floats) -> None:
        sums, first = np.zeros(len(self._own)), 0
        for _, design in self._blocks:
            sums[: design.shape[1]] += design.T @ targets[first : first + design.shape[0]]
            first += design.shape[0]
        self._improve(self._shared, self._columns, sums, SHARED_RIDGE)
        if self._columns > 1:
            left = sums - self._times_gram(np.repeat(self._shared, self._columns))
            self._improve(self._own, 1, left, ACTION_RIDGE)
        self._settle()

    def _improve(self, solution: Floats, tied: int, sums: Floats, ridge: float) -> None:
        """Move toward the solution, in which each number stands for `tied` weights in a row."""
        from scipy.sparse.linalg import LinearOperator, cg

        def fold(numbers: Floats) -> Floats:
            return numbers.reshape(-1, tied).sum(axis=1)

        def product(numbers: Floats) -> Floats:
            return fold(self._times_gram(np.repeat(numbers, tied))) + ridge * numbers

        ridge *= max(self._squares.sum() / max(self._count, 1), 1e-30)
        system = LinearOperator((len(solution),) * 2, product, dtype=float)
        scaling = sparse.diags_array(1 / (fold(self._squares) + ridge))
        sweeps = WIDE_SWEEPS if self._gram is None else SWEEPS
        solution += cg(
            system, fold(sums) - product(solution), rtol=1e-3, maxiter=sweeps, M=scaling
        )[0]

    def _times_gram(self, weights: Floats) -> Floats:
        if self._gram is not None:
            return self._gram @ weights
        total = np.zeros(len(weights))
        for _, design in self._blocks:
            total[: design.shape[1]] += design.T @ (design @ weights[: design.shape[1]])
        return total

    def _settle(self) -> None:
        self.weights = self._shared[:, None] + self._own.reshape(-1, self._columns)
