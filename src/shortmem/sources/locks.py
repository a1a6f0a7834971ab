"""Combination locks with rich observations, which random actions open once in 10^H episodes.

Each level has two good states and an absorbing bad one. One secret action keeps a good state good,
and finishing good pays 1. With `decoy`, falling pays 0.1 half the time. An observation is the
one-hot state, the one-hot level and any distractor bits, padded with zeros, plus Gaussian noise in
every coordinate, and rotated by a Hadamard matrix. A rotation leaves such noise as it is, so the
simulator adds it last.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import Interface
from shortmem.models.limits import check_objective
from shortmem.sources.base import Source
from shortmem.sources.lockstep import LockstepStream
from shortmem.steps import Steps

BAD = 2  # the good states are 0 and 1
DECOY = 0.1
PIXELS = 64
MAX_DIMENSION = 4096
MAX_ACTIONS = 1000


@dataclass(eq=False)
class Lock(Source):
    """Levels 0, `memory`, 2·`memory`, … show the state, and redraw a good one by a fair coin.

    If `aliased`, odd levels do not show the second good state or the bad one. `dimension` 0 is the
    least power of 2 that fits. Distractor bits are drawn once an episode. With `digits`, each
    level gives each state a digit, and a random image of it takes the place of the one-hot state.
    `seed` fixes the secrets and the digits.
    """

    name: str
    horizon: int
    memory: int = 1
    aliased: bool = False
    actions: int = 10
    decoy: bool = False
    noise: float = 0.1
    dimension: int = 0
    distractors: int = 0
    digits: bool = False
    seed: int = 0
    discount: float = 1.0

    reward_range = return_range = (0.0, 1.0)

    def __post_init__(self) -> None:
        check_objective(self.discount, self.horizon)
        least = {"memory": 1, "actions": 2, "noise": 0, "distractors": 0, "seed": 0}
        for setting, bound in least.items():
            if not bound <= getattr(self, setting) < 1e18:
                raise InputError(f"{self.name}: {setting} must be {bound} or more, and finite")
        self._state_size = PIXELS if self.digits else 3
        needed = self._state_size + self.horizon + 1 + self.distractors
        self.size = self.dimension or 1 << (needed - 1).bit_length()
        if max(self.size, needed) > MAX_DIMENSION or self.actions > MAX_ACTIONS:
            raise TooLargeError(
                f"a lock has at most {MAX_DIMENSION:,} dimensions and {MAX_ACTIONS:,} actions"
            )
        if self.size < needed or self.size.bit_count() != 1:
            raise InputError(
                f"{self.name}: dimension must be a power of 2 from {needed} up, not {self.size}"
            )
        self.interface = Interface(
            tuple(map(str, range(self.actions))),
            readings=tuple(f"observation_{k}" for k in range(self.size)),
        )
        self.training_steps = (
            min(10 * self.horizon**2 * self.actions ** min(self.memory + 1, 4), 20_000_000)
            + 1_000_000
        )
        self.evaluation_steps = 1000 * self.horizon

    @cached_property
    def secrets(self) -> Ints:
        """(levels, 2): the action that keeps each good state good."""
        rng, levels = np.random.default_rng([self.seed, 0]), np.arange(self.horizon)
        first = rng.integers(self.actions, size=self.horizon)
        ends_block = ((levels + 1) % self.memory == 0) | (levels == self.horizon - 1)
        shift = rng.integers(1, self.actions, size=self.horizon) * ends_block
        return np.column_stack([first, (first + shift) % self.actions])

    @cached_property
    def shown(self) -> Bools:
        """(levels + 1, 3): whether each state shows."""
        shown = np.zeros((self.horizon + 1, 3), bool)
        shown[:: self.memory] = True
        if self.aliased:
            shown[1::2, 1:] = False
        return shown

    @cached_property
    def rotation(self) -> tuple[Floats, Floats, Floats]:
        """The rows of the Hadamard matrix for the state, for the level and for the distractors."""
        ends = np.cumsum([self._state_size, self.horizon + 1, self.distractors])
        shared_bits = np.bitwise_count(np.arange(ends[-1])[:, None] & np.arange(self.size))
        rows = ((-1.0) ** shared_bits / np.sqrt(self.size)).astype(np.float32)
        return rows[: ends[0]], rows[ends[0] : ends[1]], rows[ends[1] :]

    @cached_property
    def looks(self) -> tuple[Floats, Ints, Ints]:
        """Rotated looks, and the first and the number of them for each level and state."""
        kinds = np.tile(np.arange(3), (self.horizon + 1, 1))
        images, classes = np.eye(3), np.arange(3)
        if self.digits:
            from sklearn.datasets import load_digits

            images, classes = load_digits(return_X_y=True)
            images, classes = images[np.argsort(classes, kind="stable")] / 16, np.sort(classes)
            rng = np.random.default_rng([self.seed, 1])
            kinds = np.array([rng.permutation(10)[:3] for _ in kinds])
        looks = np.pad(images, ((0, 1), (0, 0))).astype(np.float32) @ self.rotation[0]
        firsts = np.where(self.shown, np.searchsorted(classes, kinds), len(images))
        return looks, firsts, np.where(self.shown, np.bincount(classes)[kinds], 1)

    def open(self, rng: np.random.Generator, window: int, length: int | None = None) -> LockStream:
        return LockStream(self, rng, window, length)

    def with_objective(self, discount: float | None, horizon: int | None) -> Lock:
        return replace(
            self,
            discount=self.discount if discount is None else discount,
            horizon=self.horizon if horizon is None else horizon,
        )

    def possible_rewards(self) -> Floats:
        return np.array([0, DECOY, 1] if self.decoy else [0.0, 1.0])

    def describe(self) -> dict[str, Any]:
        window = min(self.memory, self.horizon) - 1 + (self.aliased and self.horizon > 1)
        return super().describe() | {"states": 3, "readings": self.size, "decodable_window": window}


class LockStream(LockstepStream):
    source: Lock
    _space: Floats = np.zeros((3, 0))  # in which noise is made

    def begin(self, steps: Steps, rows: Ints) -> None:
        lock = self.source
        self._level = 0
        self._states = self.rng.integers(2, size=len(rows))
        bits = self.rng.integers(2, size=(len(rows), lock.distractors))
        self._backgrounds = bits.astype(np.float32) @ lock.rotation[2]
        self._show(steps, rows, self.rng.random(len(rows)))

    def advance(self, steps: Steps, rows: Ints) -> None:
        lock, draws = self.source, self.rng.random((2, len(rows)))
        secrets = lock.secrets[self._level]
        self._level += 1
        redraw, prize = self._level % lock.memory == 0, float(self._level == lock.horizon)
        _turn(
            self._states, secrets, redraw, prize, DECOY * lock.decoy, draws[0], rows,
            steps.actions, steps.rewards,
        )  # fmt: skip
        self._show(steps, rows + 1, draws[1])

    def _show(self, steps: Steps, rows: Ints, draws: Floats) -> None:
        lock, level = self.source, self._level
        looks, firsts, counts = lock.looks
        if self._space.shape[1] * 2 != len(rows) * lock.size:
            self._space = np.empty((3, len(rows) * lock.size // 2), np.float32)
        noise = _gaussians(self.rng, self._space).reshape(len(rows), lock.size)
        _emit(
            self._states, looks, firsts[level], counts[level], draws, lock.rotation[1][level],
            self._backgrounds, noise, float(lock.noise), rows, steps.readings,
        )  # fmt: skip


def _gaussians(rng: np.random.Generator, space: Floats) -> Floats:
    """Two rows of `space`, by Box and Muller's method, which NumPy vectorises, unlike its own."""
    cosines, angles, lengths = space
    rng.random(dtype=np.float32, out=space[1:])
    np.log(np.subtract(1, lengths, out=lengths), out=lengths)
    np.sqrt(np.multiply(lengths, -2, out=lengths), out=lengths)
    angles *= 2 * np.pi
    np.cos(angles, out=cosines)
    np.sin(angles, out=angles)
    space[:2] *= lengths
    return space[:2]


@kernel
def _turn(
    states: Ints,
    secrets: Ints,
    redraw: bool,
    prize: float,
    decoy: float,
    coins: Floats,
    rows: Ints,
    actions: Ints,
    rewards: Floats,
) -> None:
    for lane, row in enumerate(rows):
        state, heads = states[lane], coins[lane] < 0.5
        if state == BAD:
            rewards[row] = 0.0
        elif actions[row] == secrets[state]:
            states[lane], rewards[row] = (int(heads) if redraw else state), prize
        else:
            states[lane], rewards[row] = BAD, decoy * heads


@kernel
def _emit(
    states: Ints,
    looks: Floats,
    firsts: Ints,
    counts: Ints,
    draws: Floats,
    level: Floats,
    backgrounds: Floats,
    noise: Floats,
    deviation: float,
    rows: Ints,
    readings: Floats,
) -> None:
    scale = np.float32(deviation)
    for lane, row in enumerate(rows):
        look = firsts[states[lane]] + int(draws[lane] * counts[states[lane]])
        for k in range(len(level)):
            signal = looks[look, k] + level[k] + backgrounds[lane, k]
            readings[row, k] = signal + scale * noise[lane, k]


def _family(name: str, aliased: bool) -> Callable[..., Lock]:
    def lock(
        horizon: int = 10,
        actions: int = 10,
        decoy: bool = False,
        noise: float = 0.1,
        dimension: int = 0,
        distractors: int = 0,
        digits: bool = False,
        seed: int = 0,
    ) -> Lock:
        return Lock(
            name, horizon, 1, aliased, actions, decoy, noise, dimension, distractors, digits, seed
        )

    return lock


standard_lock = _family("standard-lock", aliased=False)
aliased_lock = _family("aliased-lock", aliased=True)


def fog_lock(
    horizon: int = 10,
    memory: int = 2,
    actions: int = 10,
    decoy: bool = False,
    noise: float = 0.1,
    dimension: int = 0,
    distractors: int = 0,
    digits: bool = False,
    seed: int = 0,
) -> Lock:
    """The two secrets differ only at a block's last level, so it takes a window of memory − 1."""
    settings = actions, decoy, noise, dimension, distractors, digits, seed
    return Lock("fog-lock", horizon, memory, False, *settings)
