"""Fitted Q evaluation by ridge regression on any features, solved at its fixed point (LSTD-Q).

Each action has its own weights. A window's leverage φᵀ(ΦᵀΦ + λI)⁻¹φ for an action is 1/n if n
steps like it took that action, so it plays the part of a table's counts: where it is high, the
action is not covered.
"""

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features import Basis
from shortmem.learning.offline.estimates import Estimate, Goal
from shortmem.learning.regression import as_dense
from shortmem.policies import WindowPolicy
from shortmem.sources.experience import Experience
from shortmem.steps import TERMINATED

RIDGE = 0.02
HIGHEST_LEVERAGE = 0.8
NUMBERS = 10_000_000  # features × steps. A longer log is thinned.
MAX_WEIGHTS = 6000


class LinearFit:
    """With `n_actions` 1, actions are not told apart, which values the logged behaviour."""

    def __init__(
        self, basis: Basis, experience: Experience, discount: float, n_actions: int
    ) -> None:
        if basis.reads_action:
            raise InputError("on a log, features must be of the window alone, not of the action")
        if basis.size * n_actions > MAX_WEIGHTS:
            raise TooLargeError(
                f"{basis.size:,} features for each of {n_actions} actions are past a log's limit "
                f"of {MAX_WEIGHTS:,} weights. Choose fewer with --features."
            )
        steps, rows = experience.steps, experience.rows
        self.basis, self.steps, self.n_actions = basis, steps, n_actions
        taken = steps.actions[rows] * (n_actions > 1)
        self.order = np.argsort(taken, kind="stable")  # The steps are grouped by action.
        self.rows = rows[self.order]
        ends = np.cumsum(np.bincount(taken, minlength=n_actions))
        self.groups = [slice(*pair) for pair in zip([0, *ends[:-1]], ends, strict=True)]
        self.now, self.after = (self.features(self.rows + k) for k in (0, 1))
        self.rewards = steps.rewards[self.rows]
        self.discounts = discount * (steps.kinds[self.rows] != TERMINATED)
        ridge = RIDGE * np.eye(basis.size)
        self._grams = [self.now[group].T @ self.now[group] + ridge for group in self.groups]
        self._roots = [np.linalg.inv(np.linalg.cholesky(gram)).T for gram in self._grams]

    def features(self, rows: Ints) -> Floats:
        return as_dense(self.basis.encode(self.steps, rows), self.basis.size)

    def leverages(self, features: Floats) -> Floats:
        """(windows, actions)"""
        if self.n_actions == 1:
            return np.zeros((len(features), 1))  # The logged behaviour covers itself.
        return np.column_stack([np.square(features @ root).sum(axis=1) for root in self._roots])

    def system(self, onward: Floats) -> Floats:
        """The matrix of the equations for the weights, given the chances of the next actions."""
        size = self.basis.size
        matrix = np.zeros((self.n_actions, size, self.n_actions, size))
        for action, group in enumerate(self.groups):
            matrix[action, :, action] = self._grams[action]
            for following, chances in enumerate(onward[group].T * self.discounts[group]):
                if chances.any():
                    weighted = self.after[group] * chances[:, None]
                    matrix[action, :, following] -= self.now[group].T @ weighted
        return matrix.reshape(self.n_actions * size, -1)

    def moments(self, targets: Floats) -> Floats:
        return np.concatenate([targets[group] @ self.now[group] for group in self.groups])

    def fitted(self, weights: Floats) -> Floats:
        """Each step's own value, under (actions, features) weights."""
        return np.concatenate(
            [self.now[group] @ own for group, own in zip(self.groups, weights, strict=True)]
        )

    def solve(self, matrix: Floats, right: Floats) -> Floats:
        return np.linalg.solve(matrix, right).reshape(self.n_actions, -1)


def evaluate_on_features(
    goal: Goal, basis: Basis, policy: WindowPolicy | None, returns: bool = False
) -> Estimate:
    """The value of a policy or, for None, of the logged behaviour.

    With `returns`, starts are valued by the rewards that followed, and the fit values the rest.
    """
    steps, discount = goal.experience.steps, goal.log.discount
    n_actions = 1 if policy is None else policy.interface.n_actions
    fit = LinearFit(basis, goal.experience, discount, n_actions)

    def covered_chances(rows: Ints, features: Floats) -> tuple[Floats, Floats]:
        """The chance of each covered action, and of all the others."""
        chances = np.ones((len(rows), 1)) if policy is None else policy.probabilities(steps, rows)
        covered = fit.leverages(features) <= HIGHEST_LEVERAGE
        return chances * covered, (chances * ~covered).sum(axis=1) * goal.share_left(rows)

    known, ends, weights = goal.handover(returns)
    first = fit.features(ends)
    opening, astray_at_once = covered_chances(ends, first)
    onward, astray = covered_chances(fit.rows + 1, fit.after)

    matrix = fit.system(onward)
    paid = fit.rewards + fit.discounts * astray * goal.usual
    theta = fit.solve(matrix, fit.moments(paid))
    demand = ((opening * weights[:, None]).T @ first).ravel() / len(ends)
    influence = fit.fitted(fit.solve(matrix.T, demand))
    surprises = paid + fit.discounts * (onward * (fit.after @ theta.T)).sum(axis=1)
    surprises -= fit.fitted(theta)

    step_errors = np.empty(len(fit.rows))
    step_errors[fit.order] = influence * surprises
    # A step of high leverage pulls the fit to itself, and so hides its own error.
    shares = [fit.leverages(fit.now[group])[:, k] for k, group in enumerate(fit.groups)]
    unseen = float(influence**2 @ np.concatenate(shares) * np.mean(surprises**2))
    uncovered = np.mean(weights * astray_at_once) + np.abs(influence) @ (fit.discounts * astray)
    values = (opening * (first @ theta.T)).sum(axis=1) + astray_at_once * goal.usual
    estimate = goal.estimate(known + weights * values, step_errors, unseen, float(uncovered))
    return goal.with_rare_events(estimate, float(np.mean(surprises**2))) if returns else estimate
