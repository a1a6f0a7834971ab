"""A policy learned from a simulated log runs on the source that the log came from."""

import gymnasium
import numpy as np
import pytest

import shortmem
from shortmem import InputError


class Echo(gymnasium.Env):
    """Its Box holds only two values, and its Discrete too many to be taken for categories."""

    observation_space = gymnasium.spaces.Tuple(
        [gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(30, start=5)]
    )
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.count = self.np_random.choice([-1, 1]), self.np_random.integers(5, 35)
        return (np.float32([self.sign]), self.count), {}

    def step(self, action):
        right = action == (self.sign > 0 and self.count > 20)
        return self.reset()[0], float(right), True, False, {}


def learned(source, folder, episodes, **objective):
    shortmem.simulate(source, "uniform", episodes=episodes, out=folder / "log.csv", **objective)
    return shortmem.learn(folder / "log.csv", **objective).policy


def test_holes_and_the_goal_are_never_logged(tmp_path):
    policy = learned("gym:FrozenLake-v1", tmp_path, 3000, discount=0.97)
    assert len(policy.interface.columns[0].labels) == 11
    assert shortmem.evaluate("gym:FrozenLake-v1", policy, episodes=100, jobs=1).value > 0.1


def test_whole_numbers_are_read_as_the_log_had_them(tmp_path):
    policy = learned(Echo, tmp_path, 2000, discount=0.5)
    assert policy.interface.readings == ("observation_1",)
    assert shortmem.evaluate(Echo, policy, episodes=200, jobs=1).value > 0.85


def test_only_a_symbol_that_is_acted_on_must_be_known(tmp_path):
    policy = learned("t-maze:length=3", tmp_path, 16_000, horizon=4)
    result = shortmem.evaluate("t-maze:length=3", policy, horizon=4)
    sampled = shortmem.evaluate("t-maze:length=3", policy, horizon=4, method="rollouts")
    assert 1 < result.value == pytest.approx(sampled.value, abs=0.05)
    with pytest.raises(InputError, match="never heard of the observation 'done'"):
        shortmem.evaluate("t-maze:length=3", policy, horizon=5)
