"""Features of the listed windows, and the projection onto their span (Kara's equation 10).

Features may be linearly dependent, or be 0 wherever the weights are positive. The coefficients
are then the ones of least norm, which are also where equations 12 and 13 lead from θ = 0.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.analysis.finite_window.filtering import MAX_ENTRIES
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features import Layout, build_basis
from shortmem.policies import WindowPolicy

PAIR_ENTRIES = 50  # what a pair of features counts for against the limit, as their cost is cubic
DEPENDENT = 1e-11  # a singular value this far below the largest counts as 0
FIRST_CONSTRAINTS = 500


def window_features(space: WindowSpace, features: Any) -> sparse.csr_array:
    """(windows, features), for anything that `learn` takes as features, or for a policy's.

    If a policy's features read the action, they are averaged over the actions that it takes.
    """
    matrices = _matrices(space, features)
    if len(matrices) == 1:
        return matrices[0]
    if not isinstance(features, WindowPolicy):
        raise InputError("a policy's value needs features of the window alone, not of the action")
    chances = map(sparse.diags_array, space.probabilities(features).T)
    return sum(chance @ matrix for chance, matrix in zip(chances, matrices, strict=True))


def pair_features(space: WindowSpace, features: Any) -> sparse.csr_array:
    """Features with a row for each window · actions + action.

    Features of the window alone are repeated for each action, as feature · actions + action.
    """
    matrices, n_actions = _matrices(space, features), space.model.n_actions
    if len(matrices) == 1:
        return sparse.kron(matrices[0], sparse.eye_array(n_actions), format="csr")
    order = np.arange(len(space) * n_actions).reshape(n_actions, -1).T.ravel()
    return sparse.vstack(matrices, format="csr")[order]


def _matrices(space: WindowSpace, features: Any) -> list[sparse.csr_array]:
    """One matrix or, if the features read the action, one for each action."""
    interface = space.model.interface
    if isinstance(features, WindowPolicy):
        interface, basis, windows = features.interface, features.basis, space.windows_for(features)
    else:
        basis, windows = build_basis(features, Layout(interface, space.length)), space.windows()
    if not basis.one_hot and not basis.grows:
        space.filter.require_room(len(space) * basis.size)
    encoded = basis.encode(*windows.as_steps(), grow=not isinstance(features, WindowPolicy))
    actions = map(interface.actions.index, space.model.actions) if basis.reads_action else [0]
    return [encoded.matrix(basis.size, action) for action in actions]


class Projection:
    """The least-squares fit by the columns of `features`, with a weight for each row.

    - `fit`: (features, rows), which turns values into coefficients.
    - `whitening`: (features, rank), a matrix W with WᵀΣW = I, where Σ = E[φφᵀ].
    - `indicators`: whether each row is a single 1. Both matrices are then sparse.
    """

    def __init__(self, features: Any, weights: Floats, max_entries: int = MAX_ENTRIES) -> None:
        self.features = sparse.csr_array(features, dtype=float, copy=True)
        self.features.eliminate_zeros()
        self.weights = np.ravel(weights)
        if self.features.shape[0] != len(self.weights):
            raise InputError(f"the features need {len(self.weights)} rows, one for each weight")
        self.support = np.flatnonzero(self.weights)
        single = np.diff(self.features.indptr) == 1
        self.indicators = bool(single.all() and (self.features.data == 1).all())
        if self.indicators:
            masses = self.features.T @ self.weights
            used = np.flatnonzero(masses)
            parts = (masses[used] ** -0.5, (used, np.arange(len(used))))
            self.whitening = sparse.csr_array(parts, shape=(len(masses), len(used)))
            weighted = self.features.T @ sparse.diags_array(self.weights)
            self.fit = self.whitening @ (self.whitening.T @ weighted)
        else:
            self._factorise(max_entries)

    def _factorise(self, max_entries: int) -> None:
        """Factorise so that a rare window can keep a feature of its own.

        The rank is found without the weights. The given columns, whose zeros are exact, are then
        made orthonormal in two passes, since one leaves errors that would swamp a light row.
        """
        from scipy.linalg import qr, solve_triangular

        rows, size = self.support, self.features.shape[1]
        used = np.union1d(self.features[rows].indices, [0])
        dense = max(len(self.weights) * size, PAIR_ENTRIES * len(used) ** 2)
        if dense > max_entries:
            raise TooLargeError(f"{len(used):,} features of {len(rows):,} rows are too many to fit")
        matrix, roots = self.features[rows][:, used].toarray(), np.sqrt(self.weights[rows])
        _, values, right = np.linalg.svd(np.linalg.qr(matrix, mode="r"), full_matrices=False)
        row_space = right[values > DEPENDENT * values[0]]
        matrix *= roots[:, None]
        norms, kept = np.linalg.norm(matrix, axis=0), np.arange(len(used))
        if dependent := len(row_space) < len(used):
            units = matrix / np.where(norms > 0, norms, 1)
            kept = qr(units, mode="r", pivoting=True)[1][: len(row_space)]
        kept = kept[np.argsort(-norms[kept], kind="stable")]
        inverse = solve_triangular(np.linalg.qr(matrix[:, kept], mode="r"), np.eye(len(kept)))
        basis = matrix[:, kept] @ inverse
        # For each kept feature, the shortest θ that gives it.
        shortest = self._shortest = np.zeros((size, len(kept)))
        shortest[used] = (row_space.T @ row_space if dependent else np.eye(len(used)))[:, kept]
        self.whitening = shortest @ inverse
        self.fit = np.zeros((size, len(self.weights)))
        self.fit[:, rows] = shortest @ (inverse @ np.linalg.solve(basis.T @ basis, basis.T * roots))

    def __call__(self, values: Floats) -> Floats:
        """The nearest function in the span, in the shape of `values`."""
        return (self.features @ (self.fit @ values.ravel())).reshape(values.shape)

    def norm(self, values: Floats) -> float:
        """The root of the weighted mean square."""
        return float(np.sqrt(self.weights @ values.ravel() ** 2))

    @property
    def rank(self) -> int:
        return int(self.whitening.shape[1])

    @cached_property
    def whitened(self) -> Any:
        """(rows, rank): an orthonormal basis of the span."""
        return self.features @ self.whitening

    @property
    def leverages(self) -> Floats:
        """√(φᵀΣ⁻¹φ) for each row: the most that a function of norm 1 in the span can be there."""
        return np.sqrt((self.whitened * self.whitened).sum(axis=1))

    @property
    def least_eigenvalue(self) -> float:
        """Of Σ, leaving out the zeros that dependent features cause."""
        if self.indicators:
            return float(self.whitening.max() ** -2)
        return float(np.linalg.norm(self.whitening, 2) ** -2) if self.rank else np.inf

    def uniform_error(self, values: Floats, rows: Ints | None = None) -> float:
        """Assumption 4's λ: the least max |values − θᵀφ| over `rows`, by default the support."""
        rows = self.support if rows is None else rows
        targets = values.ravel()[rows]
        if not self.indicators:
            independent = self.features[rows] @ self._shortest
            return _chebyshev_error(np.linalg.qr(independent)[0], targets)
        # The best constant for a class is its midrange. A class with no weight stays at 0.
        basis = self.whitened[rows]
        fitted = np.diff(basis.indptr) > 0
        low, high = np.full(self.rank, np.inf), np.full(self.rank, -np.inf)
        np.minimum.at(low, basis.indices, targets[fitted])
        np.maximum.at(high, basis.indices, targets[fitted])
        return float(max((high - low).max() / 2, np.abs(targets[~fitted]).max(initial=0)))


def _chebyshev_error(orthonormal: Floats, targets: Floats) -> float:
    """min over θ of max |targets − orthonormal θ|, by a linear program on the rows that bind.

    The result is the error of an actual θ, so the solver's tolerances cannot make it too small.
    """
    from scipy.optimize import linprog

    residual = targets - orthonormal @ (orthonormal.T @ targets)
    if (scale := np.abs(residual).max()) <= 1e-12 * np.abs(targets).max():
        return float(scale)
    residual, basis = residual / scale, orthonormal * np.sqrt(len(targets))
    cost = np.append(np.zeros(basis.shape[1]), 1)
    errors, rows = np.abs(residual), np.zeros(0, int)
    while True:
        known, rows = len(rows), np.union1d(rows, np.argsort(errors)[-FIRST_CONSTRAINTS:])
        sides = np.column_stack([np.vstack([basis[rows], -basis[rows]]), -np.ones(2 * len(rows))])
        limits = np.concatenate([residual[rows], -residual[rows]])
        program = linprog(cost, sides, limits, bounds=(None, None))
        if not program.success:
            return float(scale)
        errors = np.abs(residual - basis @ program.x[:-1])
        if errors.max() <= program.fun + 1e-9 or len(rows) == known:
            return float(scale * min(errors.max(), 1))
