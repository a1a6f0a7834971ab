"""Episodic environments that share no code, emissions or rewards with the built-in locks."""

from collections import deque

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Vault(gym.Env):
    """`tracks` safe states a level, each with its own safe action, and a ruined one.

    Each state of each level has its own random look, shown in the given `style`. A step costs
    `toll`, and getting through pays `prize`. With `fatal`, ruin ends the episode.
    """

    def __init__(
        self,
        length=6,
        style="gaussian",
        tracks=2,
        actions=4,
        width=24,
        fatal=False,
        prize=1.0,
        toll=0.0,
        masked=False,
    ):
        rng = np.random.default_rng(5)
        self.length, self.style, self.tracks, self.width = length, style, tracks, width
        self.fatal, self.prize, self.toll, self.masked = fatal, prize, toll, masked
        self.best = prize - toll * length
        self.safe = rng.integers(actions, size=(length + 1, tracks + 1))
        self.looks = rng.normal(size=(length + 1, tracks + 1, 3, width))
        self.units = 10 ** rng.uniform(-3, 3, width)
        self.action_space = spaces.Discrete(actions)
        self.observation_space = {
            "discrete": spaces.Discrete(3 * (tracks + 1)),
            "bits": spaces.MultiBinary(width),
        }.get(style, spaces.Box(-np.inf, np.inf, (width,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.state = 0, self.np_random.integers(self.tracks)
        self.weather = self.np_random.normal(size=self.width)
        return self._show(), self._info()

    def step(self, action):
        safe = self.state < self.tracks and action == self.safe[self.level, self.state]
        self.level += 1
        self.state = self.np_random.integers(self.tracks) if safe else self.tracks
        last = self.level == self.length
        reward = self.prize * (safe and last) - self.toll
        return self._show(), reward, last or (self.fatal and not safe), False, self._info()

    def _info(self):
        if not self.masked:
            return {}
        mask = np.ones(self.action_space.n, np.int8)
        mask[self.safe[self.level, self.state] - 1] = 0
        return {"action_mask": mask}

    def _show(self):
        rng, looks = self.np_random, self.looks[self.level, self.state]
        if self.style == "discrete":
            return int(3 * self.state + rng.integers(3))
        if self.style == "bits":
            return ((looks[0] > 0) ^ (rng.random(self.width) < 0.05)).astype(np.int8)
        noise = 0.3 * rng.normal(size=self.width)
        match self.style:
            case "clean":
                seen = looks[0]
            case "several":
                seen = looks[rng.integers(3)] + noise
            case "units":
                seen = (looks[0] + noise + 50) * self.units
            case "weather":  # Half the sensors drift on their own, and drown the rest.
                self.weather = 0.9 * self.weather + 0.44 * rng.normal(size=self.width)
                seen = np.where(np.arange(self.width) % 2, looks[0] + noise, 10 * self.weather)
            case "spiky":
                seen = looks[0] + 0.25 * rng.standard_t(3, self.width)
            case _:
                seen = looks[0] + noise
        return seen.astype(np.float32)


class Parity(gym.Env):
    """Each step shows a random cue. The action must be the sum of the last two, modulo 2."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (12,))

    def __init__(self, length=4):
        self.length, self.best = length, length - 1
        self.looks = np.random.default_rng(1).normal(size=(2, 12))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.cues = 0, deque(maxlen=2)
        return self._show(), {}

    def step(self, action):
        self.level += 1
        reward = float(self.level > 1 and action == sum(self.cues) % 2)
        return self._show(), reward, self.level == self.length, False, {}

    def _show(self):
        self.cues.append(self.np_random.integers(2))
        return (self.looks[self.cues[-1]] + 0.2 * self.np_random.normal(size=12)).astype("f4")


class Dive(gym.Env):
    """Sink a row a step, to the left or at a small cost to the right. The far corner pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=10):
        self.length, self.best = length, 0.99
        self.right = np.random.default_rng(2).integers(2, size=(length, length))
        self.observation_space = spaces.Box(0, 1, (length + 1, length + 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 0
        return self._show(), {}

    def step(self, action):
        right = action == self.right[self.row, self.column]
        self.row, self.column = self.row + 1, max(self.column + 2 * right - 1, 0)
        reward = (self.column == self.length) - 0.01 * right / self.length
        return self._show(), reward, self.row == self.length, False, {}

    def _show(self):
        picture = np.zeros(self.observation_space.shape, np.float32)
        picture[self.row, self.column] = 1
        return picture
