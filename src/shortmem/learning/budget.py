"""How much experience or time a run may use, and how much it has used."""

from __future__ import annotations

import math
from threading import Event
from typing import Any

from shortmem.compiled import clock
from shortmem.errors import InputError
from shortmem.policies import Policy
from shortmem.sources import BATCH, UNLIMITED, Stream
from shortmem.steps import Steps

LONGEST_BATCH_SECONDS = 0.5


class Budget:
    """A limit in steps, episodes or seconds. Its clock starts when it is made."""

    def __init__(
        self, steps: int | None = None, episodes: int | None = None, seconds: float | None = None
    ) -> None:
        limits = {"steps": steps, "episodes": episodes, "seconds": seconds}
        chosen = [(unit, limit) for unit, limit in limits.items() if limit is not None]
        if len(chosen) != 1:
            raise InputError("give one budget: --steps, --episodes or --seconds")
        self.unit, limit = chosen[0]
        if not 0 < limit < math.inf or (self.unit != "seconds" and limit != int(limit)):
            kind = "number" if self.unit == "seconds" else "whole number"
            raise InputError(f"--{self.unit} must be a positive {kind}, not {limit}")
        self.limit: float = limit
        self.steps = 0
        self.episodes = 0
        self.stop = Event()  # set to end the run at the next batch
        self._started = clock()

    def __getstate__(self) -> dict[str, Any]:
        """A checkpoint keeps the time used, so the clock stands still until the run resumes."""
        return vars(self) | {"_started": -self.seconds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _started=clock() + state["_started"])

    @property
    def seconds(self) -> float:
        return clock() - self._started

    @property
    def left(self) -> float:
        return max(self.limit - getattr(self, self.unit), 0)

    @property
    def fraction(self) -> float:
        """The share that has been used, from 0 to 1."""
        return 1 - self.left / self.limit

    @property
    def spent(self) -> bool:
        return self.left == 0 or self.stop.is_set()

    @property
    def steps_left(self) -> int:
        return int(self.left) if self.unit == "steps" else UNLIMITED

    @property
    def episodes_left(self) -> int:
        return int(self.left) if self.unit == "episodes" else UNLIMITED

    def count(self, steps: int, episodes: int) -> None:
        self.steps += steps
        self.episodes += episodes

    def collect(
        self,
        stream: Stream,
        policy: Policy,
        steps: int = BATCH,
        episodes: int = UNLIMITED,
        paced: bool = True,
    ) -> Steps:
        """A batch that stays within the budget, and is counted."""
        if paced and self.unit == "seconds":
            # A slow source must not overrun, so go by the pace so far.
            pace = self.steps / max(self.seconds, 1e-4)
            steps = min(steps, max(int(pace * min(self.left, LONGEST_BATCH_SECONDS)), 16))
        batch = stream.collect(
            policy, min(steps, self.steps_left), min(episodes, self.episodes_left)
        )
        self.count(batch.n_steps, batch.n_episodes)
        return batch

    def portion(self, amount: float) -> Budget:
        """A budget in the same unit, for a part of the job. Its use must be added with `count`."""
        limit: Any = max(amount, 1e-6) if self.unit == "seconds" else max(int(amount), 1)
        part = Budget(**{self.unit: limit})
        part.stop = self.stop
        return part
