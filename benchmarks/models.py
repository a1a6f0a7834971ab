"""Learning from a model: speed, quality, start-up and memory, in one table.

    python benchmarks/models.py MODELS_FOLDER [--mushroom PYTHON] [--pomdpsol PATH] [--only PART …]

The folder holds the public models and reference.tsv. PYTHON is an interpreter with mushroom-rl.
"""

import argparse
import csv
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import c_loop
import numpy as np
from reading import reading_rows
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import shortmem
from shortmem.learning import Budget, Task
from shortmem.learning.actor_critic import ActorCritic
from shortmem.learning.q_learning import QLearning
from shortmem.learning.sarsa import Sarsa
from shortmem.sources import ModelSource, new_generator

RESTART = 60
REPEATS = 5
TABULAR = (("tiger.95", 3, 1), ("hallway", 1, 2), ("tag-avoid", 1, 10))  # model, window, target
HARD = {
    "hallway": 0.9,
    "hallway2": 0.35,
    "tiger-grid": 1.7,
    "tag-avoid": -8.5,
    "RockSample_4_4": 14,
}


def steps_per_second(method, model, steps, **options):
    """A whole run from empty tables, in CPU time."""
    budget = Budget(steps=steps)
    started = process_time()
    learner = method(Task(ModelSource(model), new_generator(0), budget), restart=RESTART, **options)
    while not budget.spent:
        learner.advance(budget)
    return steps / (process_time() - started)


def beside_c(model, window, method, steps, /, **options):
    """The median rates of runs that take turns with the C loop."""
    steps_per_second(method, model, 100_000, **options)  # compiles
    pairs = [
        (
            steps_per_second(method, model, steps, **options),
            c_loop.steps_per_second(model, window, 5_000_000, RESTART),
        )
        for _ in range(REPEATS)
    ]
    return [median(rates) for rates in zip(*pairs, strict=True)]


def mushroom_rate(python, model, window):
    shape = (model.n_actions, model.n_states, -1)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.npz"
        np.savez(
            path,
            start=model.start,
            transitions=model.transitions.toarray().reshape(shape),
            emissions=model.emissions.toarray().reshape(shape),
            rewards=model.rewards,
            discount=model.discount,
        )
        script = Path(__file__).with_name("mushroom_q_learning.py")
        return float(
            subprocess.check_output([python, script, path, str(window), str(RESTART)]).split()[-1]
        )


def ratio(ours, theirs):
    return f"{ours / theirs:,.2f}× ({ours / 1e6:.3g}M against {theirs / 1e6:.3g}M steps/s)"


def speed(args):
    for name, window, target in TABULAR:
        model = shortmem.load_model(args.models / f"{name}.pomdp")
        ours, plain = beside_c(model, window, QLearning, 20_000_000, window=window)
        yield f"Q-learning on {name}, window {window}, against C", f"{target}×", ratio(ours, plain)
        if args.mushroom:
            yield (
                "  against mushroom-rl",
                "500×",
                ratio(ours, mushroom_rate(args.mushroom, model, window)),
            )
    hallway = shortmem.load_model(args.models / "hallway.pomdp")
    for method in (Sarsa, ActorCritic):
        rates = beside_c(hallway, 1, method, 10_000_000, features="lags:7+suffixes:2")
        yield (
            f"{method.__name__} on hallway, 8 lags and 3 suffixes, against C",
            "0.5×",
            ratio(*rates),
        )


def small(args):
    scores = []
    with (args.models / "reference.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["set"] == "small"]
    for row in rows:
        result = shortmem.learn(args.models / row["file"], seconds=10, seed=args.seed)
        floor = max(float(row["uniform_policy"]), float(row["best_fixed_action"]))
        score, low, high = (np.array([result.value, *result.interval]) - floor) / (
            float(row["best_known"]) - floor
        )
        scores.append(score)
        spread = "" if low == high else f" ± {(high - low) / 2:.4f}"
        yield (
            f"auto, 10 s, score on {row['file']}",
            "0.97",
            f"{score:.4f}{spread}, window {result.window}",
        )
    yield "  on average", "0.99", f"{mean(scores):.4f}"


def hard(args):
    for name, target in HARD.items():
        result = shortmem.learn(args.models / f"{name}.pomdp", seconds=30, seed=args.seed)
        spread = (result.interval[1] - result.interval[0]) / 2
        yield (
            f"auto, 30 s, value on {name}",
            str(target),
            f"{result.value:.3f} ± {spread:.3f}, window {result.window}",
        )


def run_command(*arguments, cache):
    """Wall seconds and peak megabytes of one command."""
    command = [sys.executable, "-m", "shortmem", *map(str, arguments)]
    started = perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return perf_counter() - started, usage.ru_maxrss / 1000


def commands(args):
    with TemporaryDirectory() as cache:
        yield (
            "shortmem learn tiger, very first run",
            "25 s",
            f"{run_command('learn', 'tiger', cache=cache)[0]:.1f} s",
        )
        for arguments, target in ((["learn", "tiger"], "5 s"), (["--help"], "0.3 s")):
            seconds = median(run_command(*arguments, cache=cache)[0] for _ in range(3))
            yield f"shortmem {' '.join(arguments)}", target, f"{seconds:.2f} s"
        learn = ["learn", args.models / "hallway.pomdp", "--method", "q-learning", "--steps"]
        _, few, many = (
            run_command(*learn, steps, cache=cache)[1] for steps in (10**6, 10**6, 10**8)
        )
        yield (
            "Peak memory of Q-learning on hallway, 10⁶ and 10⁸ steps",
            "flat",
            f"{few:.0f} MB and {many:.0f} MB",
        )


def reading(args):
    return reading_rows(args.models, args.pomdpsol) if args.pomdpsol else []


def main():
    parts = {part.__name__: part for part in (speed, small, hard, reading, commands)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", type=Path)
    parser.add_argument("--mushroom")
    parser.add_argument("--pomdpsol")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    table = Table("Measure", "Target", "Measured")
    with threadpool_limits(1):
        for name in args.only:
            for row in parts[name](args):
                table.add_row(*row)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
