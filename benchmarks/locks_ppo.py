"""PPO on 4 stacked frames of a lock, in Stable-Baselines3. Run by locks.py.

Takes a lock's name, the horizon, a seed and a limit in episodes. Prints the episodes that it took
for the greedy policy to succeed 99% of the time, or null.
"""

import json
import sys

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from shortmem.environments import as_environment

# The library's defaults, except that steps and updates are batched more widely, to save time.
COPIES, ROLLOUT, MINIBATCH = 16, 128, 256


def stacked(problem, seed):
    environment = VecFrameStack(DummyVecEnv([lambda: as_environment(problem)] * COPIES), 4)
    environment.seed(seed)
    return environment


def main(lock, horizon, seed, limit):
    torch.set_num_threads(1)
    problem = f"{lock}:horizon={horizon},seed={seed}"
    training, fresh = stacked(problem, seed), stacked(problem, 10**6)
    model = PPO("MlpPolicy", training, n_steps=ROLLOUT, batch_size=MINIBATCH, seed=seed)

    def success(count):
        return np.mean(
            evaluate_policy(model, fresh, count, return_episode_rewards=True, warn=False)[0]
        )

    episodes = checked = 0
    while episodes < limit:
        model.learn(COPIES * ROLLOUT, reset_num_timesteps=False)
        episodes = model.num_timesteps // horizon
        if episodes > 1.15 * checked or episodes >= limit:
            checked = episodes
            if success(32) > 0.9 and success(1000) >= 0.99:
                return episodes
    return None


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], *map(int, sys.argv[2:]))))
