"""Three tiny cost models, each with a window policy and features, whose values are known exactly.

Tables by window are in the order of `all_windows`.
"""

from typing import NamedTuple

import numpy as np

from shortmem import POMDP, WindowPolicy


class Golden(NamedTuple):
    model: POMDP
    policy: WindowPolicy
    features: np.ndarray
    window: int = 1


def _golden(transitions, emissions, costs, discount, start, policy, features):
    model = POMDP.from_arrays(
        transitions, emissions, costs=costs, discount=discount, start=start, first_observation=True
    )
    return Golden(model, WindowPolicy.from_table(model.interface, policy, 1), np.array(features))


def leak():
    """Nothing is observed, but the policy repeats its action, which thus tells of older ones."""
    return _golden(
        transitions=[[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.1, 0.9]]],
        emissions=[[1], [1]],
        costs=[[0, 1], [0, 1]],
        discount=0.25,
        start=[0.5, 0.5],
        policy=[[0.9, 0.1], [0.1, 0.9]],
        features=np.eye(2),
    )


def _repair(policy):
    return _golden(
        transitions=[[[0.8, 0.2], [0.1, 0.9]], [[0.9, 0.1], [0.7, 0.3]]],
        emissions=[[0.8, 0.2], [0.3, 0.7]],
        costs=[[0, 1], [0.6, 0.7]],
        discount=0.8,
        start=[0.6, 0.4],
        policy=policy,
        features=[[1, old - 0.5, new] for old in (0, 1) for _ in (0, 1) for new in (0, 1)],
    )


def repair_memoryless():
    """The policy reads only the newest observation."""
    return _repair([[0.9, 0.1], [0.3, 0.7]] * 4)


def repair_window():
    """The policy reads the older observation too."""
    return _repair([[0.9, 0.1]] * 4 + [[0.9, 0.1], [0.2, 0.8]] * 2)


GOLDEN = {make.__name__: make for make in (leak, repair_memoryless, repair_window)}
