"""A short run of each learner on each kind of source, and a way to cut one off."""

from pathlib import Path

import numpy as np

import shortmem

LOG = Path(__file__).parent / "shipping" / "saved" / "tiger.csv"


def newest_two(windows):
    return np.hstack([windows.observations[:, -2:] == 0, windows.observations[:, -2:] == 1])


def run(source, method="auto", **options):
    return {"source": source, "method": method, **options}


FOG = "fog-lock:horizon=4,memory=2,actions=3"
RUNS = {
    "race": run("machine-repair", steps=1_000_000),
    "race-with-golf": run("t-maze:length=2", horizon=5, episodes=4500),
    "portfolio": run("noisy-tiger", steps=14_000),
    "portfolio-small": run("noisy-tiger", features="fourier:count=4", window=0, steps=4000),
    "q-learning": run("tiger", "q-learning", window=2, steps=200_000),
    "one-trajectory": run("tiger", "q-learning", one_trajectory=True, steps=200_000),
    "function": run("tiger", "sarsa", features=newest_two, steps=3000),
    "watkins": run("t-maze:length=2", "watkins", features="openings:4", episodes=300),
    "actor-critic": run("tiger", "actor-critic", window=3, remember_rewards=True, steps=20_000),
    "fitted-q": run("tiger", "fitted-q", steps=9000),
    "fitted-q-tiles": run("pendulum", "fitted-q", features="tiles", window=0, steps=6000),
    "search": run("noisy-tiger", "search", episodes=500),
    "ucbvi": run("lock", "ucbvi", episodes=200),
    "golf-exact": run("lock", "golf", episodes=400),
    "golf-learned": run(FOG, "golf", episodes=600),
    "golf-linear": run(FOG, "golf", features="readings", episodes=200),
    "olive": run("hadamard", "olive", episodes=8000),
    "is-rl": run("lock", "is-rl", steps=120_000),
    "log": run(LOG, discount=0.9),
    "log-linear": run(LOG, discount=0.9, features="lags", window=2),
    "log-q-learning": run(LOG, "q-learning", discount=0.9, steps=6000),
    "environment": run("gym:FrozenLake-v1", steps=9000),
}


class Killed(BaseException):
    """Ends a run with no chance to save."""


def killed_after(batches):
    """A progress report that kills the run."""
    left = iter(range(batches - 1))

    def progress(fraction, value):
        if next(left, None) is None:
            raise Killed

    return progress


def count_batches(**options):
    fractions = []
    result = shortmem.learn(**options, progress=lambda fraction, _: fractions.append(fraction))
    return result, len(fractions)
