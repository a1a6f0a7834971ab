"""What the bases that turn observations into symbols of their own share."""

from dataclasses import replace
from typing import Self

from shortmem.compiled import Floats
from shortmem.features.basis import Basis
from shortmem.features.indicators import Indicators


class Recoded(Basis):
    """An indicator basis, `inner`, over symbols that a subclass's `encode` derives."""

    inner: Indicators

    def snapshot(self) -> Self:
        return replace(self, inner=self.inner.snapshot())  # type: ignore[type-var]

    def backed_off(self, weights: Floats, visits: Floats) -> Floats:
        return self.inner.backed_off(weights, visits)

    @property
    def window(self) -> int:
        return self.inner.window

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def grows(self) -> bool:
        return self.inner.grows

    @property
    def one_hot(self) -> bool:
        return self.inner.one_hot

    @property
    def remembered_rewards(self) -> Floats | None:
        return self.inner.remembered_rewards

    @property
    def oldest_age(self) -> int:
        return self.inner.oldest_age
