"""Policy iteration on any features, with each improvement held near the logged behaviour.

The behaviour is cloned by logistic regression. The iteration works on the log's own windows, and
the policy that it ends with is cloned in the same way.
"""

import numpy as np

from shortmem.compiled import Floats
from shortmem.features import Basis
from shortmem.learning.offline.estimates import Goal
from shortmem.learning.offline.linear_evaluation import HIGHEST_LEVERAGE, LinearFit
from shortmem.learning.offline.tilting import Caution, tilted
from shortmem.policies import WindowPolicy
from shortmem.sources.log import LogSource

DAMPING = 0.4  # the share of the way to its target that the policy moves in a round
CLONED_WINDOWS = 40_000
CLONING_RIDGES = (1e-3, 1e-1, 1e1, 1e3)
CLONING_ITERATIONS = 150


class LinearImprovement:
    rounds = 10

    def __init__(self, log: LogSource, basis: Basis) -> None:
        self.log, self.basis = log, basis
        experience, n_actions = log.experience(basis.window), log.interface.n_actions
        fit = self._fit = LinearFit(basis, experience, log.discount, n_actions)
        goal = Goal(log, experience)
        self._range = goal.least, goal.most
        self._caution = Caution.of(len(fit.rows), basis.window)
        self._sample = np.argsort(fit.order)[:: len(fit.rows) // CLONED_WINDOWS + 1]
        taken = np.eye(n_actions)[experience.steps.actions[fit.rows[self._sample]]]
        self._clone = _behaviour(fit.now[self._sample], taken)
        self._logged = self._probabilities = _softmax(fit.after @ self._clone)
        self._leverages = fit.leverages(fit.after)

    def improve(self) -> None:
        """Value the policy, and move it toward a better one."""
        fit, covered = self._fit, self._leverages <= HIGHEST_LEVERAGE
        onward = self._probabilities * covered
        paid = fit.rewards + fit.discounts * (1 - onward.sum(axis=1)) * self._range[0]
        theta = fit.solve(fit.system(onward), fit.moments(paid))
        worths = fit.after @ theta.T
        surprises = paid + fit.discounts * (onward * worths).sum(axis=1) - fit.fitted(theta)
        variance = np.mean(surprises**2) + (1e-6 * np.abs(worths).max()) ** 2 + 1e-200
        counts = 1 / self._leverages.clip(1e-12)
        errors = (np.sqrt(variance / each) for each in (counts, counts.sum(axis=1, keepdims=True)))
        tilts = self._caution.tilts(
            np.where(covered, worths.clip(*self._range), self._range[0]), *errors
        )
        target = tilted(self._logged, tilts, self._caution.cap)
        self._probabilities = self._probabilities + DAMPING * (target - self._probabilities)

    def policy(self) -> WindowPolicy:
        going_on = self._sample[self._fit.discounts[self._sample] > 0]
        rows = going_on if len(going_on) else self._sample
        weights = _logistic(self._fit.after[rows], self._probabilities[rows], CLONING_RIDGES[0])
        return WindowPolicy(self.log.interface, self.basis, weights, "softmax")


def _softmax(logits: Floats) -> Floats:
    masses = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    return masses / masses.sum(axis=1, keepdims=True)


def _behaviour(features: Floats, taken: Floats) -> Floats:
    """The logged behaviour's weights, with the ridge that best predicts the last quarter."""
    cut = 3 * len(features) // 4 + 1

    def likelihood(ridge: float) -> float:
        logits = features[cut:] @ _logistic(features[:cut], taken[:cut], ridge)
        return float((taken[cut:] * np.log(_softmax(logits))).sum())

    return _logistic(features, taken, max(CLONING_RIDGES, key=likelihood))


def _logistic(features: Floats, targets: Floats, ridge: float) -> Floats:
    """The weights whose softmax is nearest to the target probabilities."""
    from scipy.optimize import minimize

    # The search runs in coordinates in which the loss is about round.
    curvature = features.T @ features / 4 + ridge * np.eye(features.shape[1])
    rounding = np.linalg.inv(np.linalg.cholesky(curvature)).T
    design, penalty = (features @ rounding).astype(np.float32), ridge * rounding.T @ rounding

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, targets.shape[1])
        chances = _softmax((design @ weights.astype(np.float32)).astype(float))
        pull = penalty @ weights
        slope = design.T @ (chances - targets).astype(np.float32) + pull
        return np.vdot(weights, pull) / 2 - np.vdot(targets, np.log(chances)), slope.ravel()

    start = np.zeros(features.shape[1] * targets.shape[1])
    options = {"maxiter": CLONING_ITERATIONS, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return rounding @ found.x.reshape(-1, targets.shape[1])
