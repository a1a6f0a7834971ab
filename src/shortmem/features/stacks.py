"""A window as one vector of numbers: its stack.

The stack holds the share of the horizon that has passed, if there is one, and then a block for each
lag, newest first, so a shorter window's stack is a prefix of a longer one's. A symbol or action
with n values takes n − 1 numbers: a unit vector or, for the last value, all −1. Padding is all 0,
which no real value is. A padded reading is the best linear guess from the episode's first one,
so a smooth signal shows no jump at the start, and a noisy one is not counted many times over.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Layout, check_window
from shortmem.steps import IDLE, Steps
from shortmem.storage import Storable

MAX_NUMBERS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Storable, kind="stack"):
    window: int
    column_sizes: Ints
    n_actions: int  # 1 if past actions are left out
    reward_levels: Floats | None  # None if past rewards are left out
    horizon: int
    padding: Floats  # (2, readings): a padded reading is padding[0] + padding[1] · the first one

    def __post_init__(self) -> None:
        check_window(self.window)
        sizes = np.append(self.column_sizes, self.n_actions)
        if not within(sizes, 1, 2**31) or self.padding.ndim != 2 or len(self.padding) != 2:
            raise InputError("the tables of a stack of readings do not fit together")
        if self.width() > MAX_NUMBERS:
            raise TooLargeError(
                f"a window of {self.window} holds {self.width():,} numbers, which is past the "
                f"limit of {MAX_NUMBERS:,}. Shorten the window, or shrink the observations."
            )

    @classmethod
    def fit(cls, layout: Layout, actions: bool) -> Stack:
        sample, interface = sample_of(layout), layout.interface
        firsts = np.flatnonzero((sample.ages == 0) & (sample.kinds != IDLE))
        padding = np.zeros((2, len(interface.readings)))
        padding[1] = 1
        if len(firsts) >= 10:
            first, second = (sample.readings[firsts + lag].astype(float) for lag in (0, 1))
            spread = first.var(axis=0)
            joint = ((first - first.mean(axis=0)) * second).mean(axis=0)
            padding[1] = np.divide(joint, spread, out=padding[1], where=spread > 0).clip(0, 1)
            # A smooth signal that one step can push far is still best guessed by itself.
            padding[1, padding[1] > 0.9] = 1
            padding[0] = (1 - padding[1]) * first.mean(axis=0)
        return cls(
            layout.window,
            np.array(interface.column_sizes, np.int64),
            interface.n_actions if actions else 1,
            layout.reward_levels,
            layout.horizon or 0,
            padding,
        )

    def width(self, window: int | None = None) -> int:
        """The length of the stack, or of its prefix for a shorter window."""
        seen = self.padding.shape[1] + int((self.column_sizes - 1).sum())
        done = self.n_actions - 1 + (self.reward_levels is not None)
        return (
            (self.horizon > 0) + seen + (self.window if window is None else window) * (seen + done)
        )

    @cached_property
    def _width(self) -> int:
        return self.width()

    def numbers(self, steps: Steps, rows: Ints) -> Floats:
        """(rows, width)"""
        if (steps.symbols.shape[1], steps.readings.shape[1]) != (
            len(self.column_sizes),
            self.padding.shape[1],
        ):
            raise InputError("the policy's features were built for other observations")
        stacks = np.zeros((len(rows), self._width))
        _fill(
            steps.symbols, steps.readings, steps.actions, steps.rewards, steps.ages, rows,
            self.window, self.column_sizes, self.n_actions, self.reward_levels is not None,
            self.horizon, self.padding, stacks,
        )  # fmt: skip
        return stacks


def sample_of(layout: Layout) -> Steps:
    if layout.sample is None:
        raise InputError("this basis is fitted to data, so its layout needs a sample of steps")
    return layout.sample()


def window_rows(sample: Steps, most: int) -> Ints:
    """Rows of the sample that have a whole window: all, or else that many, evenly spaced."""
    rows = np.unique(sample.anchors)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


@inline
def _put_symbol(stacks: Floats, line: int, place: int, symbol: int, size: int) -> None:
    if symbol >= size - 1:
        for k in range(size - 1):
            stacks[line, place + k] = -1.0
    elif symbol >= 0:
        stacks[line, place + symbol] = 1.0


@kernel
def _fill(
    symbols: Ints,
    readings: Floats,
    actions: Ints,
    rewards: Floats,
    ages: Ints,
    rows: Ints,
    window: int,
    column_sizes: Ints,
    n_actions: int,
    with_rewards: bool,
    horizon: int,
    padding: Floats,
    stacks: Floats,
) -> None:
    for line in range(len(rows)):
        age, place = ages[rows[line]], 0
        if horizon:
            stacks[line, 0], place = min(age / horizon, 1.0), 1
        for lag in range(window + 1):
            row, filled = np.uint64(rows[line] - min(lag, age)), lag <= age
            if lag:
                _put_symbol(stacks, line, place, actions[row] if filled else -1, n_actions)
                place += n_actions - 1
                if with_rewards:
                    stacks[line, place] = rewards[row] if filled else 0.0
                    place += 1
            for k in range(readings.shape[1]):
                guess = padding[0, k] + padding[1, k] * readings[row, k]
                stacks[line, np.uint64(place + k)] = readings[row, k] if filled else guess
            place += readings.shape[1]
            for k in range(len(column_sizes)):
                _put_symbol(stacks, line, place, symbols[row, k] if filled else -1, column_sizes[k])
                place += column_sizes[k] - 1
