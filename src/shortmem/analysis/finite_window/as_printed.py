"""Kara's bounds as the paper prints them, for comparison. `certify` never uses them.

Propositions 1, 4 and 5 are true but loose, the last two only on the stationary table. Theorem 2
with a fixed-prior table is false, and so is Theorem 4's discretisation term.
"""

import numpy as np

from shortmem.analysis.finite_window.projection import Projection
from shortmem.analysis.finite_window.stability import Stability
from shortmem.compiled import Floats
from shortmem.models import POMDP


def proposition_1(model: POMDP, stability: Stability) -> float:
    return _largest_value(model) * stability.total(warm_up=True)[1]


def proposition_4(model: POMDP, projection: Projection, values: Floats) -> float:
    return projection.norm(values - projection(values)) / (1 - model.discount)


def proposition_5(model: POMDP, projection: Projection, values: Floats) -> float:
    """This needs features between −1 and 1 (Assumption 1)."""
    spread = np.sqrt(projection.features.shape[1] / projection.least_eigenvalue)
    factor = (2 - model.discount) / (1 - model.discount)
    return float(projection.uniform_error(values) * (1 + factor * spread))


def theorem_2(model: POMDP, stability: Stability, projection: Projection, values: Floats) -> float:
    return proposition_1(model, stability) + proposition_5(model, projection, values)


def theorem_4(model: POMDP, stability: Stability, lipschitz: float, bin_width: float) -> float:
    reach = model.discount / (1 - model.discount)
    return (
        2 * proposition_1(model, stability) + reach * _largest_value(model) * lipschitz * bin_width
    )


def _largest_value(model: POMDP) -> float:
    return float(np.abs(model.rewards).max()) / (1 - model.discount)
