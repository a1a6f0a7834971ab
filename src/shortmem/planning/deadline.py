"""When to stop. Time spent compiling kernels does not count."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from shortmem.compiled import clock

SLICE = 0.002
FIRST_BATCH = 64


@dataclass(frozen=True)
class Deadline:
    """`stopped` is asked at every look at the clock, and can end the work early."""

    end: float
    stopped: Callable[[], bool] = bool

    @classmethod
    def after(cls, seconds: float, stopped: Callable[[], bool] = bool) -> Deadline:
        return cls(clock() + seconds, stopped)

    @property
    def left(self) -> float:
        return 0.0 if self.stopped() else max(self.end - clock(), 0.0)

    @property
    def passed(self) -> bool:
        return self.left == 0

    def within(self, seconds: float) -> Deadline:
        return replace(self, end=min(self.end, clock() + seconds))

    def share(self, fraction: float) -> Deadline:
        """The deadline for that part of the time that is left."""
        return self.within(fraction * self.left)

    def extended(self, seconds: float) -> Deadline:
        """A little more time, even after a stop, for work without which there is no answer."""
        return Deadline.after(seconds) if self.stopped() else Deadline(self.end + seconds)

    def earlier(self, seconds: float) -> Deadline:
        return replace(self, end=self.end - seconds)


class Pace:
    """How many jobs to give a kernel at once, so that it returns in about SLICE seconds."""

    def __init__(self, guess: float) -> None:
        self.batch = max(int(guess), 1)

    def record(self, jobs: int, began: float) -> None:
        fitting = jobs * SLICE / (clock() - began + 1e-6)
        if jobs >= self.batch or fitting < jobs:
            self.batch = int(min(max(fitting, 1), 4 * self.batch))


def batches(count: int, deadline: Deadline | None) -> Iterator[slice]:
    """Cut `count` jobs into slices, which stop when the deadline passes."""
    pace, start = Pace(FIRST_BATCH if deadline else count), 0
    while start < count and not (start and deadline and deadline.passed):
        began, stop = clock(), min(start + pace.batch, count)
        yield slice(start, stop)
        pace.record(stop - start, began)
        start = stop
