"""A log laid out as one batch, and a stream that replays it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortmem.compiled import Bools, Ints
from shortmem.policies import Policy
from shortmem.sources.base import UNLIMITED, Stream
from shortmem.sources.batches import take
from shortmem.steps import IDLE, TRUNCATED, Steps

PIECE = 16  # steps that stay together when the log is replayed


@dataclass(frozen=True, eq=False)
class Experience:
    """A log's rows, for windows of one length."""

    steps: Steps
    window: int
    usable: Bools  # the rows that have a whole window, and belong to this part of the log
    units: Ints  # each row's episode or block. These are taken to be independent.

    @cached_property
    def rows(self) -> Ints:
        """The rows that are steps."""
        return np.flatnonzero(self.steps.kinds)

    def excerpt(self, rows: Ints) -> Steps:
        """A batch whose steps are `rows`, which are sorted, with the other rows that they need."""
        firsts = np.maximum(rows - self.window, np.append(0, rows[:-1] + 2))
        lengths = rows + 2 - firsts
        ends = np.cumsum(lengths)
        batch = take(self.steps, np.arange(ends[-1]) + np.repeat(rows + 2 - ends, lengths))
        batch.kinds[:] = IDLE
        batch.kinds[ends - 2] = self.steps.kinds[rows]
        return batch


class Replay(Stream):
    """Shuffled pieces of the log, again and again, whatever the policy. For off-policy learners."""

    def __init__(self, experience: Experience, rng: np.random.Generator) -> None:
        self._experience = experience
        self._rng = rng
        self._waiting: Ints = np.zeros(0, np.int64)

    def collect(self, policy: Policy, steps: int, episodes: int = UNLIMITED) -> Steps:
        return self.sample(steps, episodes)

    def sample(self, steps: int, episodes: int = UNLIMITED) -> Steps:
        log, every = self._experience.steps, self._experience.rows
        if not len(self._waiting):
            pieces = self._rng.permutation(-(-len(every) // PIECE))
            order = (PIECE * pieces[:, None] + np.arange(PIECE)).ravel()
            self._waiting = every[order[order < len(every)]]
        rows = self._waiting[:steps]
        endings = np.flatnonzero(log.kinds[rows] >= TRUNCATED)
        if episodes <= len(endings):
            rows = rows[: endings[episodes - 1] + 1]
        self._waiting = self._waiting[len(rows) :]
        return self._experience.excerpt(np.sort(rows))
