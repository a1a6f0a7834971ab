"""A simulator whose actions are numbered as a policy numbers them, such as one from a log."""

import numpy as np

from shortmem.compiled import Ints
from shortmem.errors import InputError
from shortmem.interface import Interface, positions
from shortmem.sources.base import Source
from shortmem.sources.lockstep import LockstepStream
from shortmem.steps import Steps


class Renamed(Source):
    def __init__(self, source: Source, interface: Interface) -> None:
        own = source.interface
        self.source, self.interface, self.name = source, interface, source.name
        if (own.columns, own.readings) != (interface.columns, interface.readings):
            raise self.mismatch()
        self.own_actions = positions(interface.actions, own.actions, f"{self.name} has no action")
        self.discount, self.horizon, self.sign = source.discount, source.horizon, source.sign
        self.reward_range, self.evaluation_steps = source.reward_range, source.evaluation_steps

    @property
    def endless(self) -> bool:
        return self.source.endless

    def open(
        self, rng: np.random.Generator, window: int, length: int | None = None
    ) -> LockstepStream:
        inner = self.source.open(rng, window, length)
        if not isinstance(inner, LockstepStream):
            raise self.mismatch()
        return RenamedStream(self, inner, length)

    def mismatch(self) -> InputError:
        return InputError(
            f"the policy was made for other observations or actions than {self.name} has"
        )


class RenamedStream(LockstepStream):
    source: Renamed

    def __init__(self, source: Renamed, inner: LockstepStream, length: int | None) -> None:
        super().__init__(source, inner.rng, inner.window, length)
        self._inner = inner

    def begin(self, steps: Steps, rows: Ints) -> None:
        self._inner.begin(steps, rows)

    def advance(self, steps: Steps, rows: Ints) -> None:
        chosen = steps.actions[rows]
        steps.actions[rows] = self.source.own_actions[chosen]
        self._inner.advance(steps, rows)
        steps.actions[rows] = chosen
