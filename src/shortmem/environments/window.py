"""Our window as a wrapper, for any other learner."""

from __future__ import annotations

from collections import deque
from copy import deepcopy
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from gymnasium.wrappers.utils import create_zero_array

from shortmem.features.basis import check_window


class WindowWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Shows the newest observation, and the `window` observations and actions before it.

    An observation is a dictionary whose entries are stacked oldest first:

    - `observations`: window + 1 of them.
    - `actions`: `window` of them, each taken after the observation in the same place. A window of
      0 has no such entry.
    - `filled`: window + 1 flags, which are 0 where a slot lies before the episode's start.

    An empty slot holds the member of its space that is nearest zero. That may be a real observation
    too, so only `filled` tells padding apart.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], window: int) -> None:
        check_window(window)
        gymnasium.utils.RecordConstructorArgs.__init__(self, window=window)
        super().__init__(env)
        self.window = window
        self._spaces = {"observations": (env.observation_space, window + 1)}
        if window:
            self._spaces["actions"] = (env.action_space, window)
        stacked = {key: batch_space(*entry) for key, entry in self._spaces.items()}
        self.observation_space = spaces.Dict(stacked | {"filled": spaces.MultiBinary(window + 1)})
        self._slots: dict[str, deque[Any]] = {}
        self._age = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._age = 0
        self._slots = {
            key: deque([create_zero_array(space)] * count, count)
            for key, (space, count) in self._spaces.items()
        }
        return self._with(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = deepcopy(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.window:
            self._slots["actions"].append(taken)
        self._age += 1
        return self._with(observation), reward, terminated, truncated, info

    def _with(self, observation: Any) -> dict[str, Any]:
        self._slots["observations"].append(deepcopy(observation))  # Its array may be reused.
        shown: dict[str, Any] = {}
        for key, (space, count) in self._spaces.items():
            empty: Any = create_empty_array(space, count)
            shown[key] = concatenate(space, self._slots[key], empty)
        return shown | {"filled": (np.arange(self.window, -1, -1) <= self._age).astype(np.int8)}
