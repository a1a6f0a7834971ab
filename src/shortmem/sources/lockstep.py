"""A stream for simulators whose episodes all have the same length.

Its lanes start and end together, so a batch is a rectangle: each lane has its rows of history,
then its steps, then a row for what was seen last.
"""

from abc import abstractmethod
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.policies import Policy
from shortmem.sources.base import UNLIMITED, Source, Stream
from shortmem.steps import MAX_AGE, STEP, TERMINATED, TRUNCATED, Steps

LOOKAHEADS = 3  # an endless system restarts once all but e⁻³ of the value has been paid
LONGEST_RESTART = 3000
INTERLEAVED = 8  # lanes that a processor can usefully overlap


class Rectangle(NamedTuple):
    lanes: int
    history: int
    length: int

    @property
    def stride(self) -> int:
        return self.history + self.length + 1

    def rows(self, step: int) -> Ints:
        """Each lane's row at one step of the batch."""
        return np.arange(self.history + step, self.lanes * self.stride, self.stride)


class LockstepStream(Stream):
    def __init__(
        self, source: Source, rng: np.random.Generator, window: int, length: int | None
    ) -> None:
        if source.horizon and length == UNLIMITED:
            raise InputError("a problem with a horizon cannot be run as one trajectory")
        self.source = source
        self.rng = rng
        self.window = window
        self.length = (
            source.horizon or length or min(round(LOOKAHEADS * source.lookahead), LONGEST_RESTART)
        )
        self._age = 0
        self._returns = np.zeros(0)
        self._memory = np.zeros((0, 0), np.int32)
        self._recent = Steps.blank(source.interface, 0)  # each lane's last window, end to end

    @abstractmethod
    def begin(self, steps: Steps, rows: Ints) -> None:
        """Start an episode in each of len(rows) lanes, and write what is seen to `rows`."""

    @abstractmethod
    def advance(self, steps: Steps, rows: Ints) -> None:
        """Take the actions at `rows` in the first len(rows) lanes.

        Write their rewards to `rows`, and what is then seen to `rows + 1`.
        """

    def run(self, policy: Policy, steps: Steps, shape: Rectangle, memory: Ints) -> None:
        """Fill in the rectangle. A subclass may know a faster way for some policies."""
        for step in range(shape.length):
            rows = shape.rows(step)
            steps.actions[rows] = policy.act(steps, rows, memory, self.rng)
            self.advance(steps, rows)

    def collect(self, policy: Policy, steps: int, episodes: int = UNLIMITED) -> Steps:
        if policy.window > self.window:
            raise ValueError(f"the stream keeps {self.window} steps, and the policy reads more")
        if policy.memory_size != self._memory.shape[1]:
            self._age = 0  # Another kind of policy cannot take over the episodes under way.
        if self._age == 0:
            wanted = max(steps // self.length, min(INTERLEAVED, steps // 512), 1)
            self._returns = np.zeros(1 if self.length == UNLIMITED else min(wanted, episodes))
            self._memory = np.zeros((len(self._returns), policy.memory_size), np.int32)
        lanes = min(len(self._returns), steps)  # the last few steps of a budget may drop lanes
        shape = Rectangle(
            lanes, min(self.window, self._age), min(steps // lanes, self.length - self._age)
        )
        ending = self._age + shape.length == self.length
        last_kind = STEP if not ending else TERMINATED if self.source.horizon else TRUNCATED

        batch = Steps.blank(self.source.interface, lanes * shape.stride)
        if self._age == 0:
            self.begin(batch, shape.rows(0))
        else:
            kept = self._last_windows(shape, 0, shape.history)
            batch.copy_rows(kept, self._recent, slice(len(kept)))
        batch.ages, batch.kinds, batch.anchors = _frame(shape, min(self._age, MAX_AGE), last_kind)
        self.run(policy, batch, shape, self._memory[:lanes])

        self._returns = self._returns[:lanes]
        if self.length != UNLIMITED:
            discounts = _discounts(shape, self._age, self.source.discount)
            self._returns += batch.rewards.reshape(lanes, -1) @ discounts
        self._age = 0 if ending else self._age + shape.length
        if ending:
            batch.returns = self._returns
        else:
            kept = self._last_windows(shape, shape.length, min(self.window, self._age))
            self._recent = Steps.blank(self.source.interface, len(kept))
            self._recent.copy_rows(slice(None), batch, kept)
        return batch

    @staticmethod
    def _last_windows(shape: Rectangle, step: int, history: int) -> Ints:
        return (shape.rows(step)[:, None] + np.arange(-history, 1)).ravel()


@lru_cache(maxsize=16)
def _frame(shape: Rectangle, age: int, last_kind: int) -> tuple[Ints, Ints, Ints]:
    """The ages, kinds and anchors of a batch. Most batches share them, so nobody writes to them."""
    ages = np.arange(age - shape.history, age + shape.length + 1, dtype=np.int32)
    kinds = np.zeros(shape.stride, np.uint8)
    kinds[shape.history : -1] = STEP
    kinds[-2] = last_kind
    anchors = shape.rows(0)[:, None] + np.maximum(np.arange(shape.stride) - shape.history, 0)
    return np.tile(ages, shape.lanes), np.tile(kinds, shape.lanes), anchors.ravel()


@lru_cache(maxsize=16)
def _discounts(shape: Rectangle, age: int, discount: float) -> Floats:
    """The weight of each of a lane's rows in its return."""
    return np.pad(discount ** np.arange(age, age + shape.length), (shape.history, 1))
