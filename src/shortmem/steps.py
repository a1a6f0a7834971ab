"""Batches of steps, which every source yields and every learner reads.

A batch is a flat list of rows in time order, one stretch of an episode after another. A row holds
what was seen, then the action taken and the reward paid for it. If its `kind` is not IDLE, it is a
step, and the next row holds what was seen after it.

The row at an episode's end is IDLE, since no action follows it. So are the rows of history that
open a stretch which continues an earlier batch. That history makes a batch self-contained: the
window of N steps at row i is rows i − min(N, ages[i]) to i, and never crosses an episode's start.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.interface import Interface

IDLE = 0
STEP = 1
TRUNCATED = 2  # an episode's last step, after which the future still counts
TERMINATED = 3  # an episode's last step, after which nothing is paid

MAX_AGE = 2**30  # ages stop here, short of overflow and far beyond any window or horizon
PAD = -1  # fills the slots of a window that lie before the episode's start


@dataclass(eq=False)
class Steps:
    symbols: Ints  # int32 (rows, columns)
    readings: Floats  # float32 (rows, readings)
    actions: Ints  # int32 (rows,)
    rewards: Floats  # float64 (rows,), to be maximised
    ages: Ints  # int32 (rows,): the number of steps since the episode's start
    kinds: Ints  # uint8 (rows,)
    allowed: Bools | None = None  # (rows, actions), if the source masks actions
    # The returns of the episodes that ended in this batch, as the source measures them.
    returns: Floats = field(default_factory=lambda: np.zeros(0))
    # The indicators that the acting policy found at each row, if the source kept them.
    indicators: Ints | None = None

    @classmethod
    def blank(cls, interface: Interface, rows: int) -> Steps:
        return cls(
            symbols=np.zeros((rows, len(interface.columns)), np.int32),
            readings=np.zeros((rows, len(interface.readings)), np.float32),
            actions=np.zeros(rows, np.int32),
            rewards=np.zeros(rows),
            ages=np.zeros(rows, np.int32),
            kinds=np.zeros(rows, np.uint8),
        )

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def n_steps(self) -> int:
        return int(np.count_nonzero(self.kinds))

    @property
    def n_episodes(self) -> int:
        return int(np.count_nonzero(self.kinds >= TRUNCATED))

    @cached_property
    def anchors(self) -> Ints:
        """Each row's number, except that a row of history, having no window, borrows another's."""
        stepping = self.kinds != IDLE
        has_window = stepping | np.roll(stepping, 1)
        rows = np.where(has_window, np.arange(len(self)), stepping.argmax())
        return np.maximum.accumulate(rows)

    def copy_rows(self, target: Any, origin: Steps, rows: Any) -> None:
        """Copy what windows read from `rows` of `origin` to the rows `target`."""
        self.symbols[target] = origin.symbols[rows]
        self.readings[target] = origin.readings[rows]
        self.actions[target] = origin.actions[rows]
        self.rewards[target] = origin.rewards[rows]
        self.ages[target] = origin.ages[rows]

    def windows(self, rows: Ints, length: int) -> Windows:
        """The windows that end at `rows`, as arrays."""
        lags = np.arange(length, -1, -1)
        ages = self.ages[rows]
        filled = lags <= ages[:, None]
        origins = np.maximum(rows[:, None] - lags, 0)
        return Windows(
            symbols=np.where(filled[..., None], self.symbols[origins], np.int32(PAD)),
            readings=np.where(filled[..., None], self.readings[origins], np.float32(0)),
            actions=np.where(filled, self.actions[origins], np.int32(PAD))[:, :-1],
            rewards=np.where(filled, self.rewards[origins], 0.0)[:, :-1],
            ages=ages,
        )


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of N steps, oldest slot first. Empty slots hold PAD, or 0 where they are numbers.

    `actions[:, k]` was taken after `symbols[:, k]`, and was paid `rewards[:, k]`.
    """

    symbols: Ints  # (windows, N + 1, columns)
    readings: Floats  # (windows, N + 1, readings)
    actions: Ints  # (windows, N)
    rewards: Floats  # (windows, N)
    ages: Ints  # (windows,)

    @classmethod
    def of_symbols(
        cls, observations: Ints, actions: Ints, rewards: Floats | None = None, ages: Any = None
    ) -> Windows:
        """Windows over a single discrete observation. `ages` defaults to the filled slots."""
        return cls(
            symbols=observations[..., None],
            readings=np.zeros((*observations.shape, 0), np.float32),
            actions=actions,
            rewards=np.zeros(actions.shape) if rewards is None else rewards,
            ages=(actions != PAD).sum(axis=1) if ages is None else ages,
        )

    def __len__(self) -> int:
        return len(self.ages)

    @property
    def length(self) -> int:
        return self.actions.shape[1]

    @property
    def observations(self) -> Ints:
        """(windows, N + 1): the symbols of the first column, which for a model is the only one."""
        return self.symbols[..., 0]

    @property
    def filled(self) -> Bools:
        """(windows, N + 1): which slots lie inside the episode."""
        return np.arange(self.length, -1, -1) <= self.ages[:, None]

    def as_steps(self) -> tuple[Steps, Ints]:
        """A batch that holds these windows, and the rows at which they end."""
        slots = self.length + 1
        rows = len(self) * slots
        newest = ((0, 0), (0, 1))
        ages = self.ages[:, None] - np.arange(self.length, -1, -1)
        steps = Steps(
            symbols=np.maximum(self.symbols, 0)
            .astype(np.int32)
            .reshape(rows, self.symbols.shape[2]),
            readings=self.readings.astype(np.float32).reshape(rows, self.readings.shape[2]),
            actions=np.pad(np.maximum(self.actions, 0), newest).astype(np.int32).ravel(),
            rewards=np.pad(self.rewards, newest).astype(np.float64).ravel(),
            ages=np.maximum(ages, 0).astype(np.int32).ravel(),
            kinds=np.zeros(rows, np.uint8),
        )
        return steps, np.arange(self.length, rows, slots)
