"""Moving the boundaries between symbols whose looks overlap.

Nearest means go by looks alone. But what came before and after an observation also says which
symbol it was, as when the action that suits one state fails. So the linear scores are tuned to
maximise Σ log Σ_s p(s | observation) · P(its classes in the views | s), and those class
probabilities are re-estimated in turn.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.learning.golf.evidence import View

CLOSE = 12.0  # a lead in log odds under which an observation is a close call
FEWEST_CLOSE = 10
WELL_SEEN = 400  # observations of a symbol
USUAL_LEAD = 6.0  # scores are softened to this, so that a confident mistake can still be undone
ROUNDS, STEPS = 3, 15
PULL = 20.0  # toward the scores that the means gave


def sharpen(
    white: Floats, weights: Floats, biases: Floats, groups: Ints, views: Callable[[], list[View]]
) -> tuple[Floats, Floats] | None:
    """Better weights and biases for the clusters, or None if few observations are close calls."""
    members = (groups == np.unique(groups)[:, None]).astype(np.float32)  # (symbols, clusters)
    if len(members) < 2:
        return None
    scores = weights @ white.T + biases[:, None]
    best = np.array([scores[own > 0].max(axis=0) for own in members])
    leads, chosen = np.diff(np.sort(best, axis=0)[-2:], axis=0)[0], best.argmax(axis=0)
    sizes = np.bincount(chosen, minlength=len(members))
    second = np.sort(sizes)[-2]
    if np.count_nonzero(leads < CLOSE) < FEWEST_CLOSE or second < WELL_SEEN:
        return None
    # The commonest symbol counts for no more than the next, or it would crowd out the others.
    counted = np.minimum(second / sizes[chosen], 1).astype(np.float32)
    from scipy.optimize import minimize

    points = np.column_stack([white, np.full(len(white), 3, np.float32)])
    start = np.column_stack([weights, biases / 3]) * min(USUAL_LEAD / np.median(leads), 1)

    def chances(table: Floats) -> Floats:
        scores = table.astype(np.float32) @ points.T
        masses = np.exp(np.maximum(scores - scores.max(axis=0), -30))
        return masses / masses.sum(axis=0)

    def loss(flat: Floats, likelihoods: Floats) -> tuple[float, Floats]:
        table = flat.reshape(start.shape)
        prior = chances(table)
        joint = prior * likelihoods
        totals = joint.sum(axis=0)
        slope = (prior - joint / totals) * counted @ points + PULL * (table - start)
        return PULL * np.sum((table - start) ** 2) / 2 - counted @ np.log(totals), slope.ravel()

    table, likelihoods = start, np.ones(scores.shape, np.float32)
    for _ in range(ROUNDS):
        posterior = members @ (chances(table) * likelihoods)
        likelihoods = members.T @ _likelihoods(posterior / posterior.sum(axis=0), views())
        options = {"maxiter": STEPS}
        found = minimize(loss, table.ravel(), (likelihoods,), "L-BFGS-B", True, options=options)
        table = found.x.reshape(start.shape)
    return table[:, :-1].astype(np.float32), 3 * table[:, -1]


def _likelihoods(posterior: Floats, views: list[View]) -> Floats:
    """(symbols, observations): how well each symbol explains the classes, up to a factor."""
    logs = np.zeros(posterior.shape)
    for view in views:
        overall = np.bincount(view.classes).astype(float)
        overall /= np.bincount(view.strata, overall)[view.strata]
        for symbol, shares in enumerate(posterior):
            within = np.bincount(view.classes, shares[view.rows]) + overall
            within /= np.bincount(view.strata, within)[view.strata]
            logs[symbol, view.rows] += np.log(within)[view.classes]
    return np.exp(np.maximum(logs - logs.max(axis=0), -20)).astype(np.float32)
