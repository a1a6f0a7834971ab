"""The built-in problems."""

import numpy as np

from shortmem.models.pomdp import POMDP


def tiger(*, accuracy: float = 0.85, discount: float = 0.95) -> POMDP:
    """A tiger is behind one of two doors. Listen for it, then open the other."""
    sides = ("tiger-left", "tiger-right")
    heard = [[accuracy, 1 - accuracy], [1 - accuracy, accuracy]]
    even = np.full((2, 2), 0.5)
    return POMDP.from_arrays(
        [np.eye(2), even, even],
        [heard, even, even],
        [[-1, -1], [-100, 10], [10, -100]],
        discount=discount,
        states=sides,
        actions=("listen", "open-left", "open-right"),
        observations=sides,
        name="tiger",
    )
