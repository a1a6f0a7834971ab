"""Kara's error bounds, in forms that are true.

**Memory (Proposition 1).** Let V be a value function of the window MDP of any table b. Along any
true history, c + βV(h′) − V(h) has the expectation (p − b(h)) · G, where p is the true belief and
G(x) is the worth of the action in state x. G spans at most span(c)/(1 − β), and p − b(h) sums to 0.
Summing over time, the expected error of V is at most

    B = span(c) / (2(1 − β)) · Σ β^t L_t.

This holds for a policy's value and for the optimal value, so the greedy policy loses at most 2B.

**Projection (Propositions 4 and 5).** On the stationary table, T^γ contracts by β in the mean
square, and V − ΠV is orthogonal to the span. So TD's limit is within ‖V − ΠV‖/√(1 − β²) of V. Any
θ with a uniform error λ is likewise within λ/√(1 − β²) of the limit in the mean square, which the
leverage √(φᵀΣ⁻¹φ) turns into a bound for each window.

**Discretisation (Theorem 4).** A channel that is averaged over bins tells no more than the bin. It
can be coupled with the real one so that each observation differs with probability ε/2, and a step
is only affected if an observation up to then did.
"""

import numpy as np

from shortmem.analysis.finite_window.projection import Projection
from shortmem.analysis.finite_window.stability import Stability
from shortmem.compiled import Floats, Ints
from shortmem.models import POMDP


def value_span(model: POMDP) -> float:
    """span(c)/(1 − β). No two values differ by more, so a bound this large is vacuous."""
    return float(np.ptp(model.rewards)) / (1 - model.discount)


def memory_bound(model: POMDP, stability: Stability, warm_up: bool = False) -> float:
    """Proposition 1's B, from the padded start or after a warm-up."""
    return value_span(model) / 2 * stability.total(warm_up)[1]


def mean_square_bound(projection: Projection, values: Floats, discount: float) -> float:
    """Proposition 4: how far TD's limit is from the policy's `values` on the stationary table."""
    return float(projection.norm(values - projection(values)) / np.sqrt(1 - discount**2))


def uniform_bound(
    projection: Projection, values: Floats, discount: float, also: Ints | None = None
) -> float:
    """Proposition 5: the same in the worst of the windows that recur, and of those in `also`."""
    rows = projection.support if also is None else np.union1d(projection.support, also)
    spread = projection.leverages[rows].max() / np.sqrt(1 - discount**2)
    return float(projection.uniform_error(values, rows) * (1 + spread))


def discretisation_bound(model: POMDP, channel_error: float, unpaid_steps: int = 0) -> float:
    """Theorem 4: the most that the best policy loses by seeing only bins."""
    before = unpaid_steps - (model.first_emissions is None)
    return value_span(model) * channel_error / 2 * (1 / (1 - model.discount) + before)
