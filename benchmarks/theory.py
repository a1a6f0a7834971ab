"""The speed of the window MDP, and Kara's bounds against their exact errors on random models.

python benchmarks/theory.py speed --data FOLDER     (FOLDER holds models/hallway.pomdp)
python benchmarks/theory.py bounds --models 1000
"""

import argparse
import resource
import runpy
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np

from shortmem.analysis import finite_window as theory
from shortmem.commands.inputs import open_model
from shortmem.commands.plan import signed
from shortmem.planning import optimal_bracket

TESTS = Path(__file__).parent.parent / "tests"
SLACK = 1e-6  # a bracket on the optimum never closes entirely


def solve(source, window):
    model = open_model(source)
    theory.window_mdp(model, 0).solve()  # loads the kernel
    began = perf_counter()
    solution = theory.window_mdp(model, window).solve(1e-6)
    seconds = perf_counter() - began
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        f"| {model.name} | {window} | {len(solution.values):,} | {solution.sweeps} "
        f"| {solution.error:.1e} | {seconds:.1f} | {megabytes:.0f} |"
    )


def speed(data):
    print(
        "| Model | Window | Windows | Sweeps | Proven error | Seconds | Peak MB |\n"
        + "|---" * 7
        + "|"
    )
    # Each row has a process of its own, and so a peak of its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for source, window in [(data / "models" / "hallway.pomdp", 2), ("tiger", 8)]:
            print(pool.submit(solve, source, window).result())


def bracket(seconds, model):
    return signed(optimal_bracket(model, seconds, gap=SLACK / 10), model)


def bounds(models):
    sys.path.append(str(TESTS))
    all_bounds = runpy.run_path(str(TESTS / "theory" / "cases.py"))["all_bounds"]
    found = defaultdict(list)
    for seed in range(models):
        for seconds in (0.03, 3):
            case = list(all_bounds(seed, partial(bracket, seconds)))
            if all(bound.error[1] <= bound.total + SLACK for _, bound in case):
                break
        for name, bound in case:
            found[name].append([bound.total, *bound.error, bound.vacuous])
    print("| Line | Cases | Vacuous | Below the error | Undecided | Largest error / bound |")
    print("|---" * 6 + "|")
    for name, rows in found.items():
        total, low, high, vacuous = np.transpose(rows)
        # A case is undecided if the bracket on the optimum leaves its error on both sides.
        broken, undecided = low > total, (low <= total) & (high > total + SLACK)
        ratio = (low[total > 0] / total[total > 0]).max()
        print(
            f"| {name} | {len(rows):,} | {vacuous.mean():.0%} | {broken.sum()} "
            f"| {undecided.sum()} | {ratio:.4f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    tables = parser.add_subparsers(dest="table", required=True)
    tables.add_parser("speed").add_argument("--data", type=Path, required=True)
    tables.add_parser("bounds").add_argument("--models", type=int, default=1000)
    options = parser.parse_args()
    if options.table == "speed":
        speed(options.data)
    else:
        bounds(options.models)
