"""A model or a built-in problem as a Gymnasium environment."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from shortmem import specs
from shortmem.commands.inputs import PROBLEMS, opened
from shortmem.errors import InputError
from shortmem.sources import Source
from shortmem.sources.environment.interface import LARGEST_READING
from shortmem.sources.lockstep import LockstepStream
from shortmem.steps import Steps


def as_environment(
    source: Any,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    length: int | None = None,
) -> ProblemEnv:
    """The environment for a built-in name, a model file or a model."""
    with opened(source, discount, horizon) as system:
        return ProblemEnv(system, length)


def built_in(
    name: str, length: int | None = None, render_mode: None = None, **settings: Any
) -> ProblemEnv:
    """What `gymnasium.make("shortmem/NAME-v0", **settings)` calls."""
    problem = specs.look_up("problem", name, PROBLEMS)
    options = specs.options_of(problem)
    if length is not None and "length" in options:
        settings["length"], length = length, None
    horizon = None if "horizon" in options else settings.pop("horizon", None)
    specs.check_settings(name, problem, settings)
    return as_environment(problem(**settings), horizon=horizon, length=length)


class ProblemEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are numbered as in `interface`, which also has their names.

    A model with no first observation starts with one extra symbol, the last. A cost is paid as its
    negative. An episode terminates at the horizon. Without one it is truncated after `length`
    steps, by default 3 / (1 − discount).
    """

    def __init__(self, source: Source, length: int | None = None) -> None:
        if length is not None and (source.horizon or length < 1):
            raise InputError("length must be positive, and is for problems with no horizon")
        stream = source.open(np.random.default_rng(0), 0, length)
        if not isinstance(stream, LockstepStream):
            raise InputError(f"{source.name} is not a model or a built-in problem")
        self.source, self.length = source, stream.length
        self.interface = interface = source.interface
        self.discount = source.discount
        self.action_space = spaces.Discrete(interface.n_actions)
        sizes, count = interface.column_sizes, len(interface.readings)
        parts: list[spaces.Space[Any]] = []
        if sizes:
            parts.append(
                spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))
            )
        if count:
            parts.append(spaces.Box(-LARGEST_READING, LARGEST_READING, (count,)))
        self.observation_space = parts[0] if len(parts) == 1 else spaces.Tuple(parts)
        self._stream = stream
        self._steps = Steps.blank(interface, 2)
        self._rows = np.zeros(1, np.int64)
        self._age: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._stream.rng is not self.np_random:
            stream = self.source.open(self.np_random, 0)
            assert isinstance(stream, LockstepStream)
            self._stream = stream
        self._age = self._steps.ages[0] = 0
        self._stream.begin(self._steps, self._rows)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._age is None:
            raise gymnasium.error.ResetNeeded("call reset() to start an episode")
        if not (0 <= action < self.interface.n_actions and action == int(action)):
            raise InputError(f"{self.source.name} has no action {action!r}")
        steps, age = self._steps, self._age + 1
        steps.actions[0], steps.ages[:] = action, (age - 1, age)
        self._stream.advance(steps, self._rows)
        steps.symbols[0], steps.readings[0] = steps.symbols[1], steps.readings[1]
        over, finite = age == self.length, self.source.horizon is not None
        self._age = None if over and finite else age
        return (
            self._observation(),
            float(steps.rewards[0]),
            over and finite,
            over and not finite,
            {},
        )

    def _observation(self) -> Any:
        symbols, readings = self._steps.symbols[0], self._steps.readings[0]
        if not len(symbols):
            return readings.copy()
        discrete = int(symbols[0]) if len(symbols) == 1 else symbols.astype(np.int64)
        return (discrete, readings.copy()) if len(readings) else discrete
