"""The features for a log of numbers, when the user names none.

Random waves over a whole window thin out as it gains columns, and a fit on them alone is far off
once a few columns are mere noise. So some waves run only along the directions that predict the
future, and some along each reading by itself.
"""

from dataclasses import replace

import numpy as np

from shortmem.compiled import Ints
from shortmem.features import Basis, Layout, build_basis
from shortmem.features.continuous import Fourier
from shortmem.features.coordinates import Coordinates

LINEAR = "readings:inputs=whitened,dimensions=128"
FEW = "readings:inputs=whitened,dimensions=8"  # so that far more steps can be afforded
LOCAL = "rbf:count=64"  # On overlapping waves, TD would take too long.
RANDOM = ("fourier:count=48,actions=true", "fourier:count=16,window=0")
PREDICTIVE = {  # with their widths
    "fourier:count=24,inputs=predictive,dimensions=2": 1,
    "fourier:count=32,inputs=predictive,dimensions=6": 2,
}
FREQUENCIES = (0.6, 1.5)  # along one reading, in radians for each standard deviation
MOST_AXES = 32
AMPLE_STEPS, WIDEST = 20_000, 4  # With fewer steps for each action, random waves are longer.
RARE = 200  # With fewer of some action, predictive ones are too, or they would not cover it.


def default_basis(layout: Layout, taken: Ints) -> Basis:
    """`taken` holds the action of each step."""
    counts = np.bincount(taken, minlength=layout.interface.n_actions)
    width = np.clip(np.sqrt(AMPLE_STEPS / counts.mean()), 1, WIDEST)
    random = [f"{waves},width={width:.2f}" for waves in RANDOM]
    stretch = np.clip(np.sqrt(RARE / counts[counts > 0].min()), 1, WIDEST)
    predictive = [f"{waves},width={own * stretch:.2f}" for waves, own in PREDICTIVE.items()]
    axes = len(layout.interface.readings) + (layout.horizon is not None)
    by_axis = [_waves_by_axis(layout, axes)] if 1 < axes <= MOST_AXES else []
    return build_basis([LINEAR, *random, *predictive, *by_axis], layout)


def _waves_by_axis(layout: Layout, axes: int) -> Fourier:
    """A cosine and a sine of each frequency, along each of the newest stack's first numbers."""
    coordinates = Coordinates.fit(replace(layout, window=0), "scaled", False, axes)
    frequencies = np.kron(np.eye(coordinates.count, axes), np.repeat(FREQUENCIES, 2))
    phases = np.resize([0, np.pi / 2], frequencies.shape[1])
    return Fourier(coordinates, frequencies.astype(np.float32), phases.astype(np.float32))
