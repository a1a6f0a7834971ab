"""The steps that are kept with their raw observations, so that they can be decoded afresh.

A step is kept with a chance that depends only on how often its cell was taken, and never on what
came of it. So rare cells are kept whole, and each cell's sample is fair.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortmem.arrays import with_room
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features.decoded import MAX_CLUSTERS
from shortmem.steps import PAD, STEP, TERMINATED, Steps, Windows

QUOTA = 12  # the nth step of a cell is kept with probability QUOTA / n, or more
SCARCE = 1000  # steps of a level
MAX_BYTES = 400_000_000  # unless the fewest rows take more
MAX_BYTES_NEEDED = 8_000_000_000
FEWEST_ROWS, MOST_ROWS = 500, 6000  # that a level may hold, for each slot of a step


class Shelf:
    """Named columns of equal length, which can be added to and thinned."""

    def __init__(self, **blanks: NDArray[Any]) -> None:
        self._columns = blanks
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._count]

    def append(self, columns: dict[str, NDArray[Any]], part: slice) -> None:
        first, self._count = self._count, self._count + part.stop - part.start
        for name, values in columns.items():
            column = self._columns[name] = with_room(self._columns[name], self._count)
            column[first : self._count] = values[part]

    def keep(self, rows: Ints) -> None:
        for column in self._columns.values():
            column[: len(rows)] = column[rows]
        self._count = len(rows)


class Archive:
    """For each level, its observations and its steps.

    A step's `slots` are the places of its N + 2 observations in their own levels, oldest first and
    the outcome last. They hold PAD before the episode's start and after its end.
    """

    def __init__(self, width: int, n_actions: int, window: int, horizon: int) -> None:
        self.window, self.horizon = window, horizon
        seen: dict[str, NDArray[Any]] = {
            "vector": np.zeros((0, width), np.float32),
            "symbol": np.zeros(0, np.int32),
        }
        done: dict[str, NDArray[Any]] = {
            "slots": np.zeros((0, window + 2), np.int32),
            "actions": np.zeros((0, window + 1), np.int32),
            "reward": np.zeros(0),
            "rank": np.zeros(0),  # the steps of the highest rank are the first to go
            "allowed": np.zeros((0, 2, n_actions), bool),
        }
        self.observations = [Shelf(**seen) for _ in range(horizon)]
        self.steps = [Shelf(**done) for _ in range(horizon)]
        row_bytes = 4 * width + 8 * window + 2 * n_actions + 32
        affordable = min(MAX_BYTES // (row_bytes * horizon), MOST_ROWS * (window + 2))
        self._capacity = max(affordable, FEWEST_ROWS * (window + 2))
        if self._capacity * row_bytes * horizon > MAX_BYTES_NEEDED:
            raise TooLargeError(
                f"{horizon:,} levels of {width:,} numbers, with a window of {window}, would take "
                f"over {MAX_BYTES_NEEDED / 1e9:g} GB. Shrink the observations with an encoder."
            )
        self._limits = np.full(horizon, np.inf)  # the ranks that thinning has ruled out
        self._masked = False

    def add(self, decoded: Steps, vectors: Floats, rows: Ints, ranks: Floats, lull: int) -> None:
        """`ranks` are the visits of each step's cell, times a uniform draw.

        More is kept where there is little, and after a `lull` of many episodes with no find.
        """
        scarce = np.array([len(shelf) < SCARCE for shelf in self.steps])
        limits = np.minimum(self._limits, QUOTA + np.sqrt(lull) + SCARCE / 4 * scarce)
        kept = ranks < limits[decoded.ages[rows]]
        order = np.argsort(decoded.ages[rows[kept]], kind="stable")
        rows, ranks = rows[kept][order], ranks[kept][order]
        ages, lags = decoded.ages[rows], np.arange(-self.window, 2)
        reached = np.maximum(rows[:, None] + lags, 0)
        filled = ages[:, None] + lags >= 0
        filled[:, -1] = decoded.kinds[rows] == STEP

        needed = np.flatnonzero(np.bincount(reached[filled]))
        needed = needed[np.argsort(decoded.ages[needed], kind="stable")]
        places = np.full(len(decoded), PAD)
        seen = {"vector": vectors[needed], "symbol": decoded.symbols[needed, 0]}
        for level, part in _parts(decoded.ages[needed]):
            shelf = self.observations[level]
            places[needed[part]] = np.arange(len(shelf), len(shelf) + part.stop - part.start)
            shelf.append(seen, part)
        self._masked |= decoded.allowed is not None
        done = {
            "slots": np.where(filled, places[reached], PAD),
            "actions": np.where(filled[:, :-1], decoded.actions[reached[:, :-1]], PAD),
            "reward": decoded.rewards[rows],
            "rank": ranks,
        }
        if decoded.allowed is not None:
            done["allowed"] = decoded.allowed[reached[:, -2:]]
        else:
            done["allowed"] = np.ones((len(rows), 1, 1), bool)
        for level, part in _parts(ages):
            self.steps[level].append(done, part)
        for level, shelf in enumerate(self.observations):
            while len(shelf) > self._capacity:
                self._thin(level)

    def readers(self, level: int) -> list[tuple[int, int]]:
        """The levels whose steps hold observations of `level`, each with the slot that does."""
        others = range(max(level - 1, 0), min(level + self.window + 1, self.horizon))
        return [(other, self.window - (other - level)) for other in others]

    def symbols(self, level: int) -> Ints:
        """(steps, N + 2): the symbols in the slots of a level's steps."""
        slots = self.steps[level]["slots"]
        symbols = np.full(slots.shape, PAD, np.int32)
        for slot, other in enumerate(range(level - self.window, level + 2)):
            if 0 <= other < self.horizon and len(self.observations[other]):
                known = self.observations[other]["symbol"]
                symbols[:, slot] = np.append(known, np.int32(PAD)).take(slots[:, slot])
        return symbols

    def relabel(self, level: int, learned: Ints) -> None:
        symbols = self.observations[level]["symbol"]
        symbols += learned - symbols % MAX_CLUSTERS

    def replay(self, level: int) -> tuple[Steps, Ints]:
        """A level's steps as a decoded batch, and their rows."""
        shelf, symbols = self.steps[level], self.symbols(level)
        ages = np.full(len(shelf), level + 1)
        steps, ends = Windows.of_symbols(symbols, shelf["actions"], ages=ages).as_steps()
        steps.kinds[ends - 1] = np.where(symbols[:, -1] == PAD, TERMINATED, STEP)
        steps.rewards[ends - 1] = shelf["reward"]
        if self._masked:
            steps.allowed = np.ones((len(steps), shelf["allowed"].shape[2]), bool)
            steps.allowed[ends[:, None] + (-1, 0)] = shelf["allowed"]
        return steps, ends - 1

    def _thin(self, level: int) -> None:
        """Drop a third of the steps that hold observations of `level`, and what they alone held."""
        readers = self.readers(level)
        ranks = np.concatenate([self.steps[other]["rank"] for other, _ in readers])
        limit = np.quantile(ranks, 2 / 3) if len(ranks) else np.inf
        used = np.zeros(len(self.observations[level]) + 1, bool)
        for other, slot in readers:
            self._limits[other] = min(self._limits[other], limit)
            self.steps[other].keep(np.flatnonzero(self.steps[other]["rank"] < limit))
            used[self.steps[other]["slots"][:, slot]] = True
        self.observations[level].keep(np.flatnonzero(used[:-1]))
        places = np.append(np.cumsum(used[:-1]) - 1, PAD)
        for other, slot in readers:
            slots = self.steps[other]["slots"]
            slots[:, slot] = places[slots[:, slot]]


def _parts(levels: Ints) -> list[tuple[int, slice]]:
    """Each level of a sorted list, with its stretch."""
    present, firsts = np.unique(levels, return_index=True)
    ends = [*firsts[1:].tolist(), len(levels)]
    return list(zip(present.tolist(), map(slice, firsts.tolist(), ends), strict=False))
