"""The sum of bases: all their features side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.features.basis import END, Basis, Features
from shortmem.features.indicators import Indicators
from shortmem.interface import Interface
from shortmem.steps import Steps


@dataclass(eq=False, repr=False)
class Sum(Basis, kind="sum"):
    """The parts of fixed size come first. Those that grow take turns at the later positions."""

    parts: tuple[Basis, ...]

    def __post_init__(self) -> None:
        if len({part.reads_action for part in self.parts}) > 1:
            raise InputError(
                "features of a window and an action cannot be added to features of a window alone"
            )
        self._fixed = [part for part in self.parts if not part.grows]
        self._growing = [part for part in self.parts if part.grows]

    @property
    def window(self) -> int:
        return max(part.window for part in self.parts)

    @property
    def size(self) -> int:
        largest = max((part.size for part in self._growing), default=0)
        return sum(part.size for part in self._fixed) + largest * len(self._growing)

    @property
    def grows(self) -> bool:
        return bool(self._growing)

    @property
    def reads_action(self) -> bool:
        return self.parts[0].reads_action

    @property
    def remembered_rewards(self) -> Floats | None:
        remembered = (part.remembered_rewards for part in self.parts)
        return next((levels for levels in remembered if levels is not None), None)

    @property
    def oldest_age(self) -> int:
        return max(part.oldest_age for part in self.parts)

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        encoded = [part.encode(steps, rows, grow) for part in self._fixed + self._growing]
        if all(part.indices is None for part in encoded):
            dense = [part.values for part in encoded if part.values is not None]
            return Features(None, np.concatenate(dense, axis=2))
        *offsets, fixed_size = np.cumsum([0, *(part.size for part in self._fixed)]).tolist()
        placements = [(offset, 1) for offset in offsets]
        placements += [
            (fixed_size + turn, len(self._growing)) for turn in range(len(self._growing))
        ]
        own_indices, own_values = zip(*(part.spelled_out() for part in encoded), strict=True)
        indices = np.hstack(
            [
                np.where(own == END, END, own * stride + offset)
                for own, (offset, stride) in zip(own_indices, placements, strict=True)
            ]
        )
        values = np.concatenate(own_values, axis=2)
        if (indices[:, : -own_indices[-1].shape[1]] == END).any():
            order = np.argsort(indices == END, axis=1, kind="stable")
            indices = np.take_along_axis(indices, order, axis=1)
            values = np.take_along_axis(values, order[:, None], axis=2)
        return Features(indices, None if all(part.values is None for part in encoded) else values)

    def fits(self, interface: Interface) -> bool:
        return all(part.fits(interface) for part in self.parts)

    def snapshot(self) -> Sum:
        return Sum(tuple(part.snapshot() for part in self.parts))


def sum_of(bases: Sequence[Basis]) -> Basis:
    """The sum, with indicator bases merged into one trie."""
    parts = [basis for basis in bases if not isinstance(basis, Indicators)]
    if indicators := [basis for basis in bases if isinstance(basis, Indicators)]:
        parts.append(reduce(add, indicators))
    return parts[0] if len(parts) == 1 else Sum(tuple(parts))
