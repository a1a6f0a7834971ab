"""How far a policy may move from the logged behaviour μ.

    π(a | h) ∝ μ(a | h) · exp((Q(h, a) − error(h, a)) / (SOFTNESS · error(h))),    π ≤ cap · μ

The errors are standard errors, so π stays near μ where data is thin and turns greedy where it is
plentiful. An action that was not logged stays out. The cap guards against a hazard of hidden
state: a change that looks good when made once may be ruinous when made again and again, and a log
shows that only if it holds such runs. The cap is set so that it holds about RUNS of them.

This is a heuristic. The held-out estimate is the check on it.
"""

import numpy as np

from shortmem.compiled import Floats

SOFTNESS = 0.3
RUNS = 50
LONGEST_RUN = 6
LEAST_CAP = 1.2
NEGLIGIBLE = 1e-3  # an action that is logged less often counts as never taken


def ratio_cap(steps: int, window: int) -> float:
    """The most by which the chance of an action may be multiplied."""
    return max((steps / RUNS) ** (1 / min(window + 2, LONGEST_RUN)), LEAST_CAP)


def tilts_of(worths: Floats, action_errors: Floats, window_errors: Floats) -> Floats:
    return (worths - action_errors) / (SOFTNESS * window_errors)


def tilted(logged: Floats, tilts: Floats, cap: float) -> Floats:
    """Probabilities in proportion to logged · exp(tilts), but at most `cap` times the logged."""
    logits = np.where(logged < NEGLIGIBLE, -1e100, np.log(logged + 1e-300) + tilts)
    capped = np.zeros(logged.shape, bool)
    while True:
        free = np.where(capped, -1e200, logits)
        masses = np.exp(free - free.max(axis=1, keepdims=True))
        left = (1 - cap * (logged * capped).sum(axis=1, keepdims=True)).clip(0)
        shares = np.where(capped, cap * logged, left * masses / masses.sum(axis=1, keepdims=True))
        if not (over := ~capped & (shares > cap * logged)).any():
            return shares
        capped |= over
