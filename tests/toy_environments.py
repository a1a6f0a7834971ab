"""Small Gymnasium environments whose right answers are known."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Shows [step, episode's tag, last action] in one reused array, and pays step + action / 10."""

    def __init__(self, ending="terminated", masked=False, pause=0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Discrete(3)
        self.ending, self.masked, self.pause = ending, masked, pause
        self.shown = np.zeros(3, np.float32)
        self.taken = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown[:] = 0, self.np_random.integers(10**6), -1
        return self.shown, self._info()

    def step(self, action):
        step, tag = int(self.shown[0]), int(self.shown[1])
        assert step < self.length(tag), "stepped past the end"
        assert not self.masked or action != (step + tag) % 3, "took a masked action"
        until = time.perf_counter() + self.pause
        while time.perf_counter() < until:
            pass
        self.taken += 1
        self.shown[[0, 2]] = step + 1, action
        over = step + 1 == self.length(tag)
        flags = over and self.ending != "truncated", over and self.ending != "terminated"
        return self.shown, step + action / 10, *flags, self._info()

    @staticmethod
    def length(tag):
        return 1 + tag % 7

    def _info(self):
        banned = int(self.shown[0] + self.shown[1]) % 3
        return {"action_mask": (np.arange(3) != banned).astype(np.int8)} if self.masked else {}


class Homesick(Counter):
    """Can be made only in the process `home`."""

    def __init__(self, home, **settings):
        assert os.getpid() == home
        super().__init__(**settings)


class Fork(gym.Env):
    """Action 0 pays 1 and ends the episode with the given flags. Action 1 pays 2 and terminates.

    If the future counts after action 0, it is worth 1 / (1 − discount).
    """

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, terminated, truncated):
        self.flags = terminated, truncated

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return (0, 2.0, True, False, {}) if action else (0, 1.0, *self.flags, {})


class Echo(gym.Env):
    """Pays 1 for naming the cue of `lag` steps ago, or the first if `lag` is None.

    A continuous cue is the sign of a reading, beside a reading that means nothing.
    """

    def __init__(self, lag, continuous=False, length=30):
        self.lag, self.continuous, self.length = lag, continuous, length
        self.observation_space = spaces.Box(-9, 9, (2,)) if continuous else spaces.Discrete(2)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = self.np_random.integers(2, size=self.length + 1).tolist()
        self.noise = self.np_random.uniform(-0.5, 0.5, (self.length + 1, 2)).astype(np.float32)
        self.noise[:, 0] += 2 * np.array(self.cues) - 1
        self.age = 0
        return self._shown(), {}

    def step(self, action):
        asked = 0 if self.lag is None else self.age - self.lag
        reward = float(asked >= 0 and action == self.cues[asked])
        self.age += 1
        return self._shown(), reward, self.age == self.length, False, {}

    def _shown(self):
        return self.noise[self.age] if self.continuous else self.cues[self.age]


class Sampler(gym.Env):
    """Shows random members of any space, checks each action, and pays nothing."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        self.actions, self.shown = [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.age = 0
        return self._shown(), {}

    def step(self, action):
        assert action in self.action_space
        self.actions.append(action)
        self.age += 1
        return self._shown(), 0.0, self.age == 5, False, {}

    def _shown(self):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1]


class Faulty(gym.Wrapper):
    """After `steps` steps, passes each result through `fault`."""

    def __init__(self, env, steps, fault):
        super().__init__(env)
        self.left, self.fault = steps, fault

    def step(self, action):
        self.left -= 1
        result = self.env.step(action)
        return self.fault(*result) if self.left < 0 else result
