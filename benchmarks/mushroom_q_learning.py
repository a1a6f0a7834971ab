"""Tabular Q-learning over windows in mushroom-rl. Run by models.py, with that package's Python.

Takes an .npz of dense tables, a window and a restart length. Prints steps per CPU second.
"""

import sys
from time import process_time

import numpy as np
from mushroom_rl.algorithms.value import QLearning
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import ExponentialParameter, Parameter
from mushroom_rl.utils.spaces import Discrete

STEPS = 50_000


class WindowedModel(Environment):
    def __init__(self, tables, window, restart):
        self.start, self.transitions, self.emissions = (
            tables[name].cumsum(axis=-1)[..., :-1] for name in ("start", "transitions", "emissions")
        )
        self.rewards = tables["rewards"]
        self.n_actions, _, self.n_observations = tables["emissions"].shape
        self.n_windows = self.n_observations * (self.n_observations * self.n_actions) ** window
        self.rng = np.random.default_rng(0)
        spaces = Discrete(self.n_windows), Discrete(self.n_actions)
        super().__init__(MDPInfo(*spaces, float(tables["discount"]), restart))

    def reset(self, state=None):
        self.state, self.window = self.start.searchsorted(self.rng.random()), 0
        return np.array([self.window])

    def step(self, action):
        action = int(action[0])
        reward = self.rewards[action, self.state]
        self.state = self.transitions[action, self.state].searchsorted(self.rng.random())
        seen = int(self.emissions[action, self.state].searchsorted(self.rng.random()))
        self.window = (
            (self.window * self.n_actions + action) * self.n_observations + seen
        ) % self.n_windows
        return np.array([self.window]), reward, False, {}


if __name__ == "__main__":
    model = WindowedModel(np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    step_size = ExponentialParameter(1.0, size=model.info.size)
    core = Core(QLearning(model.info, EpsGreedy(Parameter(1.0)), step_size), model)
    started = process_time()
    core.learn(n_steps=STEPS, n_steps_per_fit=1, quiet=True)
    print(STEPS / (process_time() - started))
