"""How far a policy may move from the logged behaviour μ.

    π(a | h) ∝ μ(a | h) · exp((Q(h, a) − error(h, a)) / (softness · error(h))),    π ≤ cap · μ

The errors are standard errors, so π stays near μ where data is thin and turns greedy where it is
plentiful. An action that was not logged stays out. The cap guards against a hazard of hidden
state: a change that looks good when made once may be ruinous when made again and again, and a log
shows that only if it holds such runs. The cap is set so that it holds about RUNS of them.

This is a heuristic. The held-out estimate is the check on it.
"""

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats

RUNS = 50
SHORTEST_RUN, LONGEST_RUN = 4, 6
LEAST_CAP = 1.2
NEGLIGIBLE = 1e-3  # an action that is logged less often counts as never taken


class Caution(NamedTuple):
    cap: float
    softness: float

    @classmethod
    def of(cls, steps: int, window: int) -> "Caution":
        """Both ease as the log grows: in a small one, most differences are noise."""
        run = min(max(window + 2, SHORTEST_RUN), LONGEST_RUN)
        softness = float(np.clip(np.sqrt(20_000 / steps), 0.3, 2))
        return cls(max((steps / RUNS) ** (1 / run), LEAST_CAP), softness)

    def tilts(self, worths: Floats, action_errors: Floats, window_errors: Floats) -> Floats:
        return (worths - action_errors) / (self.softness * window_errors)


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
