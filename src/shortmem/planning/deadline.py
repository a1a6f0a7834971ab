"""When to stop. Time spent compiling kernels does not count."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from shortmem.compiled import clock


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
        return Deadline.after(self.left + seconds)
