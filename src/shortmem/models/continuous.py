"""Models with a finite state and one continuous reading, and the built-in ones.

Before each action, the first included, the state s shows a Gaussian reading with mean `means[s]`
and standard deviation `deviations[s]`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.interface import Interface
from shortmem.models.pomdp import POMDP


@dataclass(frozen=True, eq=False)
class GaussianPOMDP:
    """`hidden` holds the transitions, rewards, start and objective, and shows nothing itself."""

    hidden: POMDP
    means: Floats
    deviations: Floats

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        means: ArrayLike,
        deviations: ArrayLike,
        rewards: ArrayLike | None = None,
        **settings: Any,
    ) -> GaussianPOMDP:
        """Build a model. The other arguments are as for `POMDP.from_arrays`."""
        centres, spreads = np.broadcast_arrays(np.asarray(means, float), np.asarray(deviations))
        if centres.ndim != 1 or not (np.isfinite(centres + spreads) & (spreads > 0)).all():
            raise InputError("each state needs a finite mean and a positive noise")
        blind = np.ones((len(centres), 1))
        hidden = POMDP.from_arrays(transitions, blind, rewards, first_observation=True, **settings)
        return cls(hidden, centres.copy(), spreads.astype(float))

    @property
    def interface(self) -> Interface:
        return Interface(self.hidden.actions, readings=("reading",))

    def density(self, readings: ArrayLike) -> Floats:
        """(states, readings): each state's probability density at each reading."""
        scale = np.sqrt(2 * np.pi) * self.deviations[:, None]
        return np.exp(-(self._standardised(readings) ** 2) / 2) / scale

    def distribution(self, readings: ArrayLike) -> Floats:
        """(states, readings): the chance that each state shows no more than each reading."""
        from scipy.special import ndtr

        return ndtr(self._standardised(readings))

    def with_objective(self, discount: float | None, horizon: int | None) -> GaussianPOMDP:
        return replace(self, hidden=self.hidden.with_objective(discount, horizon))

    def _standardised(self, readings: ArrayLike) -> Floats:
        return (np.ravel(readings) - self.means[:, None]) / self.deviations[:, None]


def noisy_tiger(*, noise: float = 1.0, discount: float = 0.95) -> GaussianPOMDP:
    """The tiger problem with a microphone: listening reads −1 or 1 for its door, plus noise.

    Listening costs 1, the safe door pays 10 and the tiger's costs 100. At the start, and after a
    door has been opened and the tiger placed anew, the microphone reads noise alone.
    """
    listen = np.tile([[0, 0, 1, 0], [0, 0, 0, 1]], (2, 1))
    anew = [0.5, 0.5, 0, 0]
    return GaussianPOMDP.from_arrays(
        [listen, [anew] * 4, [anew] * 4],
        [0, 0, -1, 1],
        noise,
        np.tile([[-1, -1], [-100, 10], [10, -100]], 2),
        discount=discount,
        start=anew,
        states=("left-unheard", "right-unheard", "left", "right"),
        actions=("listen", "open-left", "open-right"),
        name="noisy-tiger",
    )


def machine_wear(
    *,
    levels: int = 4,
    wear: float = 0.1,
    noise: float = 0.3,
    repair_cost: float = 2.0,
    discount: float = 0.95,
) -> GaussianPOMDP:
    """Decide from a noisy gauge when to repair a machine that wears out, at the least cost.

    Its wear rises from 0 to 1 through `levels` levels, by one with probability `wear` a step, and
    starts at any. The gauge reads the wear plus noise. A step costs the square of the wear, plus
    `repair_cost` for a repair, which takes the wear back to 0.
    """
    if not (2 <= levels <= 1000 and 0 <= wear <= 1):
        raise InputError("machine-wear needs from 2 to 1,000 levels, and a wear between 0 and 1")
    wait = (1 - wear) * np.eye(levels) + wear * np.eye(levels, k=1)
    wait[-1, -1] = 1
    worn = np.linspace(0, 1, levels)
    return GaussianPOMDP.from_arrays(
        [wait, np.eye(levels)[[0] * levels]],
        worn,
        noise,
        costs=np.add.outer([0, repair_cost], worn**2),
        discount=discount,
        actions=("wait", "repair"),
        name="machine-wear",
    )
