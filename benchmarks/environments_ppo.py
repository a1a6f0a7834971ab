"""PPO on 4 stacked frames in Stable-Baselines3. Run by environments.py, with that package's Python.

Takes an ID, a target, a limit in CPU seconds and a seed. Prints the CPU seconds spent on learning,
and the score by then.
"""

import sys
from time import process_time

import gymnasium as gym
import numpy as np
import torch
from environments_scoring import SCREENING, score
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

# The library's defaults, except that steps and updates are batched more widely, to save time.
COPIES, ROLLOUT, MINIBATCH = 16, 128, 256
CHECK_EVERY = 1.07  # the score is checked each time that the seconds have grown by this factor


def stacked(name, copies, seed):
    def make():
        return gym.wrappers.FlattenObservation(gym.make(name, disable_env_checker=True))

    environment = VecFrameStack(DummyVecEnv([make] * copies), 4)
    environment.seed(seed)
    return environment


def main(name, target, limit, seed):
    torch.set_num_threads(1)
    training, fresh = stacked(name, COPIES, seed), stacked(name, SCREENING, 10**6 + 100 * seed)
    model = PPO("MlpPolicy", training, n_steps=ROLLOUT, batch_size=MINIBATCH, seed=seed)

    def play(count):
        return evaluate_policy(model, fresh, count, return_episode_rewards=True, warn=False)[0]

    seconds = checked = 0.0
    while seconds < limit:
        started = process_time()
        model.learn(COPIES * ROLLOUT, reset_num_timesteps=False)
        seconds += process_time() - started
        if seconds > CHECK_EVERY * checked:
            checked, (mean, reached) = seconds, score(play, target)
            if reached:
                return seconds, mean
    return seconds, float(np.mean(play(100)))


if __name__ == "__main__":
    print(*main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])))
