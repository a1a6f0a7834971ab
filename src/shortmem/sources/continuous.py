"""Compiled simulators whose observations are continuous."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints, kernel
from shortmem.errors import InputError
from shortmem.interface import Interface
from shortmem.models.continuous import GaussianPOMDP
from shortmem.models.limits import check_objective
from shortmem.sources.base import Source
from shortmem.sources.lockstep import LockstepStream
from shortmem.sources.model import ModelSource, ModelStream
from shortmem.steps import Steps

TICK = 0.05  # seconds
GRAVITY = 15.0  # the angular acceleration of the pendulum when it is level
TOP_SPEED = 8.0


class GaussianSource(Source):
    """A finite state that shows one Gaussian reading."""

    evaluation_steps = 1_000_000
    training_steps = 500_000

    def __init__(self, model: GaussianPOMDP) -> None:
        self.model = model
        self.hidden = ModelSource(model.hidden)
        self.name = model.hidden.name
        self.interface = model.interface
        self.discount = self.hidden.discount
        self.horizon = self.hidden.horizon
        self.sign = self.hidden.sign
        self.reward_range = self.hidden.reward_range

    @property
    def endless(self) -> bool:
        return self.horizon is None

    def open(
        self, rng: np.random.Generator, window: int, length: int | None = None
    ) -> GaussianStream:
        return GaussianStream(self, self.hidden.open(rng, 0), window, length)

    def with_objective(self, discount: float | None, horizon: int | None) -> GaussianSource:
        return GaussianSource(self.model.with_objective(discount, horizon))

    def identity(self) -> list[Any]:
        return [*self.hidden.identity(), self.model.means, self.model.deviations]

    def possible_rewards(self) -> Floats:
        return self.hidden.possible_rewards()

    def describe(self) -> dict[str, Any]:
        return self.hidden.describe() | {"observations": None, "readings": 1}


class GaussianStream(LockstepStream):
    source: GaussianSource

    def __init__(
        self, source: GaussianSource, hidden: ModelStream, window: int, length: int | None
    ) -> None:
        super().__init__(source, hidden.rng, window, length)
        self._hidden = hidden
        self._symbols = np.zeros((0, 1), np.int32)  # takes the hidden model's blank observations

    def begin(self, steps: Steps, rows: Ints) -> None:
        self._hidden.begin(self._with_symbols(steps), rows)
        self._show(steps, rows)

    def advance(self, steps: Steps, rows: Ints) -> None:
        self._hidden.advance(self._with_symbols(steps), rows)
        self._show(steps, rows + 1)

    def _with_symbols(self, steps: Steps) -> Steps:
        if len(self._symbols) < len(steps):
            self._symbols = np.zeros((len(steps), 1), np.int32)
        return replace(steps, symbols=self._symbols)

    def _show(self, steps: Steps, rows: Ints) -> None:
        model, states = self.source.model, self._hidden.states[: len(rows)]
        noise = self.rng.standard_normal(len(rows))
        steps.readings[rows, 0] = model.means[states] + model.deviations[states] * noise


@dataclass(eq=False)
class Pendulum(Source):
    """Swing a pendulum up and hold it there, seeing where its tip is but not how fast it moves.

    The motor pushes with `strength` times the largest pull of gravity, so it must build up a
    swing. A step pays (1 + height) / 2, from 0 at the bottom to 1 at the top. The pendulum starts
    at any angle, turning slowly, and each reading has Gaussian `noise`.
    """

    noise: float = 0.01
    strength: float = 0.4
    discount: float = 0.98
    horizon: int | None = None

    name = "pendulum"
    interface = Interface(("left", "coast", "right"), readings=("height", "offset"))
    reward_range = (0.0, 1.0)
    evaluation_steps = 500_000
    training_steps = 500_000

    def __post_init__(self) -> None:
        check_objective(self.discount, self.horizon)
        if not (0 <= self.noise <= 1000 and 0 <= self.strength <= 1000):
            raise InputError("the pendulum's noise and strength must be between 0 and 1,000")

    @property
    def endless(self) -> bool:
        return self.horizon is None

    def open(
        self, rng: np.random.Generator, window: int, length: int | None = None
    ) -> PendulumStream:
        if self.endless and self.discount == 1:
            raise InputError("with no discount the pendulum needs a --horizon")
        return PendulumStream(self, rng, window, length)

    def with_objective(self, discount: float | None, horizon: int | None) -> Pendulum:
        if discount is None:
            discount = self.discount if horizon is None else 1.0
        return replace(
            self, discount=discount, horizon=self.horizon if horizon is None else horizon
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"readings": 2, "discount": self.discount}


class PendulumStream(LockstepStream):
    source: Pendulum

    def begin(self, steps: Steps, rows: Ints) -> None:
        self._states = self.rng.uniform([-np.pi, -1], [np.pi, 1], (len(rows), 2))
        angles = self._states[:, 0]
        steps.readings[rows] = np.column_stack([np.cos(angles), np.sin(angles)]) + self._noise(rows)

    def advance(self, steps: Steps, rows: Ints) -> None:
        arrays = steps.actions, steps.rewards, steps.readings
        _swing(self._states, float(self.source.strength), self._noise(rows), rows, *arrays)

    def _noise(self, rows: Ints) -> Floats:
        return self.source.noise * self.rng.standard_normal((len(rows), 2))


@kernel
def _swing(
    states: Floats,
    strength: float,
    noise: Floats,
    rows: Ints,
    actions: Ints,
    rewards: Floats,
    readings: Floats,
) -> None:
    for lane in range(len(rows)):
        row, angle = rows[lane], states[lane, 0]
        push = math.sin(angle) + strength * (actions[row] - 1)
        speed = min(max(states[lane, 1] + TICK * GRAVITY * push, -TOP_SPEED), TOP_SPEED)
        angle += TICK * speed
        states[lane, 0], states[lane, 1] = angle, speed
        rewards[row] = (1 + math.cos(angle)) / 2
        readings[row + 1, 0] = math.cos(angle) + noise[lane, 0]
        readings[row + 1, 1] = math.sin(angle) + noise[lane, 1]
