"""Tile-coded SARSA(λ) in mushroom-rl. Run by environments.py, with that package's Python.

The task is two frames of a cart-pole's two positions, under 8 grids of 6⁴ tiles. The physics is
written out here, since that package cannot share an environment with ours, and it steps faster than
Gymnasium's. Prints steps per CPU second.
"""

import math
from time import process_time

import numpy as np
from mushroom_rl.algorithms.value import SARSALambdaContinuous
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

STEPS = 10_000
LIMITS = np.array([2.5, 0.25] * 2)


class TwoFrames(Environment):
    def __init__(self):
        self.rng = np.random.default_rng(0)
        super().__init__(MDPInfo(Box(-LIMITS, LIMITS), Discrete(2), 0.99, 200))

    def reset(self, state=None):
        self.state = self.rng.uniform(-0.05, 0.05, 4).tolist()
        return np.array(self.state[::2] * 2)

    def step(self, action):
        place, speed, angle, spin = self.state
        sine, cosine = math.sin(angle), math.cos(angle)
        push = (20 * int(action[0]) - 10 + 0.05 * spin**2 * sine) / 1.1
        turn = (9.8 * sine - cosine * push) / (2 / 3 - cosine**2 / 22)
        changes = speed, push - turn * cosine / 22, spin, turn
        self.state = [now + 0.02 * change for now, change in zip(self.state, changes, strict=True)]
        fell = abs(self.state[0]) > 2.4 or abs(self.state[2]) > 0.2094
        return np.array([place, angle, *self.state[::2]]), 0.005, fell, {}


if __name__ == "__main__":
    task = TwoFrames()
    features = Features(tilings=Tiles.generate(8, [6] * 4, -LIMITS, LIMITS))
    agent = SARSALambdaContinuous(
        task.info,
        EpsGreedy(Parameter(0.1)),
        LinearApproximator,
        Parameter(0.1 / 8),
        0.9,
        features,
        {"input_shape": (features.size,), "output_shape": (2,), "n_actions": 2},
    )
    started = process_time()
    Core(agent, task).learn(n_steps=STEPS, n_steps_per_fit=1, quiet=True)
    print(STEPS / (process_time() - started))
