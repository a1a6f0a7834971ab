"""Learning on Gymnasium environments: time to a score, other scores, and speed, in one table.

    python benchmarks/environments.py [--ppo PYTHON] [--mushroom PYTHON] [--only PART …]

It needs popgym. Each PYTHON is an interpreter with that peer: Stable-Baselines3 and popgym, or
mushroom-rl. Times are CPU seconds on one thread, except in the part `cores`.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time

import gymnasium as gym
import numpy as np
import popgym  # noqa: F401
from environments_scoring import score
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import shortmem
from shortmem.analysis.values import play
from shortmem.learning import Budget, Task
from shortmem.learning.auto import auto
from shortmem.learning.sarsa import Sarsa
from shortmem.sources import new_generator
from shortmem.sources.environment import open_environment

LIMIT, PPO_LIMIT = 30, 60  # seconds
# Our target, PPO's, and how many times sooner we must be.
RACES = {
    "PositionOnlyCartPoleEasy": (0.99, 0.95, 3),
    "RepeatPreviousEasy": (0.99, 0.95, 3),
    "PositionOnlyPendulumEasy": (0.87, 0.85, 5),
    "NoisyPositionOnlyCartPoleEasy": (0.95, 0.95, None),
}
TARGETS = {
    "PositionOnlyCartPoleHard": 0.95,
    "VelocityOnlyCartpoleEasy": 0.95,
    "RepeatFirstEasy": 0.95,
    "RepeatPreviousMedium": 0.95,
    "CartPole-v1": 490,
    "Acrobot-v1": -100,
    "MountainCar-v0": -130,
    "FrozenLake-v1": 0.7,
}


def full_id(name):
    return name if name in gym.registry else f"popgym:popgym-{name}-v0"


def peer(python, script, *arguments):
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(word) for word in output.splitlines()[-1].split()]


def time_to_reach(name, target, seed):
    """Run `auto` as `learn` would, and score each new best policy with the clock stopped."""
    source = open_environment(full_id(name))
    training, fresh = new_generator(seed).spawn(2)
    budget, seconds, scored = Budget(steps=source.training_steps), 0.0, None
    started = process_time()
    learner = auto(Task(source, training, budget))
    while seconds < LIMIT and not (budget.spent or learner.finished):
        learner.advance(budget)
        seconds += process_time() - started
        if (policy := learner.duels.champion.policy) is not scored:
            scored, stream = policy, source.open(fresh, policy.window)
            stream.restart()
            mean, reached = score(partial(play, stream, policy), target)
            if reached:
                break
        started = process_time()
    source.close()
    return seconds if reached else np.inf, mean, budget.steps, policy.window


def summary(runs, name):
    seconds, means, steps, windows = zip(*runs, strict=True)
    print(name, runs, file=sys.stderr, flush=True)
    timing = f"{median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"
    used = f"{median(steps) / 1000:.0f}k steps, window {median(windows):g}"
    return median(seconds), f"{median(means):.3g} in {timing}, {used}"


def warm_up():
    """Load every kernel, so that no timed run does."""
    for name in ("NoisyPositionOnlyCartPoleEasy", "RepeatFirstEasy"):
        source = open_environment(full_id(name))
        source.evaluation_steps = 100
        shortmem.learn(source, steps=30_000)


def races(args):
    for name, (target, ppo_target, factor) in RACES.items():
        if not name.startswith(args.match):
            continue
        seconds, text = summary([time_to_reach(name, target, s) for s in range(args.seeds)], name)
        goal = f"{target}, {factor}× sooner than PPO" if factor else f"{target} in {LIMIT} s"
        if args.ppo:
            task = full_id(name), ppo_target, PPO_LIMIT
            runs = [peer(args.ppo, "environments_ppo.py", *task, s) for s in range(args.ppo_seeds)]
            print("PPO", name, runs, file=sys.stderr, flush=True)
            theirs, mean = np.median(runs, axis=0)
            ratio = ("over " if theirs >= PPO_LIMIT else "") + f"{theirs / seconds:.0f}×"
            text += f"; PPO {mean:.2f} in {theirs:.1f} s, so {ratio}"
        yield name, goal, text


def targets(args):
    for name, target in TARGETS.items():
        if name.startswith(args.match):
            runs = [time_to_reach(name, target, seed) for seed in range(args.seeds)]
            yield name, f"{target} in {LIMIT} s", summary(runs, name)[1]


def others(args):
    """Whole runs with default settings, but for their number of steps."""
    for full in list(gym.registry):
        name = full.removeprefix("popgym-").removesuffix("-v0")
        if name.endswith("Easy") and name not in RACES | TARGETS and name.startswith(args.match):
            random = shortmem.evaluate(f"gym:{full}", "uniform", jobs=1)
            started = process_time()
            learned = shortmem.learn(f"gym:{full}", steps=args.steps, jobs=1)
            seconds, chosen = process_time() - started, learned.details["chosen"]["method"]
            texts = [f"{r.value:.3f} ± {r.interval[1] - r.value:.3f}" for r in (random, learned)]
            text = f"{texts[1]} in {seconds:.0f} s: {chosen}, window {learned.window}"
            yield name, f"no worse than random, {texts[0]}", text


def bare_seconds(name, episodes, steps):
    """What the environment alone takes for so many steps and resets."""
    environment = gym.make(full_id(name), disable_env_checker=True)
    environment.reset(seed=0)
    actions = np.random.default_rng(0).integers(environment.action_space.n, size=steps).tolist()
    started, resets = process_time(), 0
    for action in actions:
        _, _, terminated, truncated, _ = environment.step(action)
        if terminated or truncated:
            environment.reset()
            resets += 1
    seconds, started = process_time() - started, process_time()
    for _ in range(500):
        environment.reset()
    return seconds + (episodes - resets) * (process_time() - started) / 500


def sarsa_beside_bare(name, features, window, steps=20_000, repeats=7):
    """Once a run is under way: its steps per second, and its overhead."""
    source = open_environment(full_id(name))
    budget = Budget(steps=source.training_steps)
    learner = Sarsa(Task(source, new_generator(0), budget), features=features, window=window)
    rates, overheads = [], []
    for repeat in range(-3, repeats):
        first, episodes, started = budget.steps, budget.episodes, process_time()
        while budget.steps < first + steps:
            learner.advance(budget)
        seconds, taken = process_time() - started, budget.steps - first
        if repeat >= 0:
            rates.append(taken / seconds)
            overheads.append(seconds / bare_seconds(name, budget.episodes - episodes, taken) - 1)
    source.close()
    return median(rates), median(overheads)


def agent_microseconds(name, features, window):
    source = open_environment(full_id(name))
    source.evaluation_steps = 100
    policy = shortmem.learn(
        source, method="fitted-q", features=features, window=window, steps=4000
    ).policy
    space, agent, times = gym.make(full_id(name)).observation_space, policy.agent(0), []
    observations = [space.sample() for _ in range(2000)]
    agent.reset(observations[0])
    for _ in range(7):
        started = process_time()
        for observation in observations:
            agent.step(observation)
        times.append((process_time() - started) / len(observations) * 1e6)
    return median(times)


def speed(args):
    pole, repeat = "PositionOnlyCartPoleEasy", "RepeatPreviousEasy"
    for name, features, window in [
        (pole, "tiles", 1),
        (repeat, "lags", 3),
        ("FrozenLake-v1", "tabular", 0),
    ]:
        rate, overhead = sarsa_beside_bare(name, features, window)
        if features == "tiles" and args.mushroom:
            [theirs] = peer(args.mushroom, "environments_mushroom.py")
            text = (
                f"{rate / 1000:.0f}k against {theirs / 1000:.1f}k steps/s, so {rate / theirs:.0f}×"
            )
            yield "Tile-coded SARSA(λ)", "20× mushroom-rl", text
        yield f"Overhead: {name}, {features}", "under 25%", f"{overhead:.0%}"
    for name, features, window, most in [
        (repeat, "tabular", 3, 20),
        (pole, "quantile", 1, 20),
        (pole, "fourier", 1, 100),
        (pole, "readings:inputs=predictive", 32, 100),
    ]:
        text = f"{agent_microseconds(name, features, window):.0f} µs"
        yield f"agent.step: {features}, window {window}", f"under {most} µs", text


def cores(args):
    seconds = []
    for jobs in (1, 2):
        result = shortmem.learn(
            "gym:Acrobot-v1", method="sarsa", features="tiles", window=0, steps=200_000, jobs=jobs
        )
        seconds.append(result.learn_seconds)
    text = f"{seconds[0]:.1f} s and {seconds[1]:.1f} s, so {seconds[0] / seconds[1]:.2f}×"
    yield "SARSA(λ) on Acrobot-v1, 1 and 2 jobs", "uses both cores", text


def main():
    parts = {part.__name__: part for part in (races, targets, others, speed, cores)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--ppo")
    parser.add_argument("--mushroom")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--ppo-seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="for the part `others`")
    parser.add_argument("--match", default="", help="only environments whose name starts with this")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    table = Table("Measure", "Target", "Measured")
    with threadpool_limits(1):
        warm_up()
        for name in args.only:
            for row in parts[name](args):
                table.add_row(*row)
    Console(width=170).print(table)


if __name__ == "__main__":
    main()
