"""Turning a stream's batches into the rows of a log."""

from collections import defaultdict, deque

import numpy as np

from shortmem.sources.records import Records
from shortmem.steps import STEP, TERMINATED, Steps


class Recorder:
    """Numbers episodes, and follows each one from batch to batch.

    Batches do not name their episodes. But a stretch takes up at the very row where an earlier one
    left off, and streams keep their lanes in order, so the oldest stretch that fits is the one.
    """

    def __init__(self) -> None:
        self._count = 0
        self._waiting: defaultdict[tuple[int, bytes], deque[int]] = defaultdict(deque)

    def record(self, batch: Steps) -> Records:
        def key(row: int) -> tuple[int, bytes]:
            seen = batch.symbols[row].tobytes() + batch.readings[row].tobytes()
            return int(batch.ages[row]), seen

        rows = np.flatnonzero(batch.kinds)
        bounds = np.flatnonzero(np.diff(rows, prepend=-2, append=-2) != 1)
        episodes = []
        for first, last in zip(rows[bounds[:-1]], rows[bounds[1:] - 1], strict=True):
            if batch.ages[first] == 0:
                episodes.append(self._count)
                self._count += 1
            else:
                episodes.append(self._waiting[key(first)].popleft())
                if not self._waiting[key(first)]:
                    del self._waiting[key(first)]
            if batch.kinds[last] == STEP:
                self._waiting[key(last + 1)].append(episodes[-1])
        return Records(
            symbols=batch.symbols[rows],
            readings=batch.readings[rows],
            actions=batch.actions[rows],
            rewards=batch.rewards[rows],
            ages=batch.ages[rows],
            episodes=np.repeat(np.array(episodes, np.int32), np.diff(bounds)),
            terminated=batch.kinds[rows] == TERMINATED,
        )
