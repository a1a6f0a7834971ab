"""Action values that are linear in a basis, with weights of their own at each level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.features.basis import Basis, Features
from shortmem.interface import Interface
from shortmem.steps import Steps
from shortmem.storage import Storable

Design = Any  # a dense or a sparse matrix, with a row for each window


def designs_of(features: Features, size: int) -> list[Design]:
    """One matrix for all the actions or, if the features read the action, one for each."""
    if features.indices is None:
        assert features.values is not None
        return list(features.values.swapaxes(0, 1).astype(np.float32))
    count = 1 if features.values is None else features.values.shape[1]
    return [features.matrix(size, action) for action in range(count)]


@dataclass(eq=False, repr=False)
class Ellipsoids(Storable, kind="ellipsoids"):
    """One level's weights for the features in `columns`, for each action or for all at once.

    `inverses` are those of the Gram matrices, or of their diagonals, and may be left out.
    """

    columns: Ints
    weights: Floats  # (columns, actions or 1)
    inverses: Floats | None = None  # (actions or 1, columns[, columns])

    def narrowed(self, design: Design) -> Design:
        if not sparse.issparse(design):
            return design if len(self.columns) else design[:, :0]
        return design[:, self.columns]

    def means(self, designs: list[Design]) -> Floats:
        """(windows, actions)"""
        return np.hstack([self.narrowed(design) @ self.weights for design in designs])

    def doubts(self, designs: list[Design]) -> Floats:
        """(windows, actions): φᵀΛ⁻¹φ, up to 1, which is also the doubt of a new feature."""
        assert self.inverses is not None
        doubts = []
        for design in designs:
            known = self.narrowed(design)
            if self.inverses.ndim == 2:
                own = (known * known) @ self.inverses.T
            else:
                own = np.column_stack(
                    [(known * (known @ inverse)).sum(axis=1) for inverse in self.inverses]
                )
            if known is not design:
                own += ((design != 0).sum(axis=1) > (known != 0).sum(axis=1))[:, None]
            doubts.append(own)
        return np.hstack(doubts).clip(0, 1)

    def values(self, designs: list[Design], bonus: float) -> Floats:
        """The most that each action is worth over the ellipsoid of radius `bonus`."""
        means = self.means(designs)
        return means + bonus * np.sqrt(self.doubts(designs)) if bonus else means


@dataclass(eq=False, repr=False)
class ByLevel(Basis, kind="by-level"):
    """A single feature of the window and action: its value. Later steps count as the last level."""

    inner: Basis
    n_actions: int
    levels: tuple[Ellipsoids, ...]
    bonus: float = 0.0

    def __post_init__(self) -> None:
        width = 1 if self.inner.reads_action else self.n_actions
        if not self.levels or not all(
            within(level.columns, 0, self.inner.size)
            and level.weights.shape == (len(level.columns), width)
            and (level.inverses is not None or not self.bonus)
            for level in self.levels
        ):
            raise InputError("the weights of the levels do not fit their features")

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        features = self.inner.encode(steps, rows)
        levels = np.minimum(steps.ages[rows], len(self.levels) - 1)
        values = np.empty((len(rows), self.n_actions, 1))
        for level in np.unique(levels).tolist():
            own = np.flatnonzero(levels == level)
            designs = designs_of(features.take(own), self.inner.size)
            values[own, :, 0] = self.levels[level].values(designs, self.bonus)
        return Features(None, values)

    def fits(self, interface: Interface) -> bool:
        return self.n_actions == interface.n_actions and self.inner.fits(interface)

    @property
    def window(self) -> int:
        return self.inner.window

    @property
    def size(self) -> int:
        return 1

    @property
    def reads_action(self) -> bool:
        return True

    @property
    def remembered_rewards(self) -> Floats | None:
        return self.inner.remembered_rewards

    @property
    def oldest_age(self) -> int:
        return max(self.inner.oldest_age, len(self.levels) - 1)
