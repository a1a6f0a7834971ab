"""m-GOLF with a learned class on the rich-observation locks, beside ε-greedy fitted Q and PPO.

`targets` runs each named problem for several seeds. `horizons` finds the episodes that each learner
needs as the horizon grows, and draws them. Each finished run is kept in RECORDS, and not repeated.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from shortmem.analysis.values import play
from shortmem.commands.inputs import opened
from shortmem.learning import Budget, Task
from shortmem.learning.fitted_q import FittedQ
from shortmem.learning.golf import golf
from shortmem.sources import new_generator

# A problem, the window, the budget of episodes and the success rate that counts as solved.
TARGETS = {
    "aliased": ("aliased-lock:horizon=50", 1, 60_000, 0.99),
    "fog-2": ("fog-lock:horizon=50", 1, 60_000, 0.99),
    "standard": ("standard-lock:horizon=100", 0, 35_000, 0.99),
    "fog-3": ("fog-lock:horizon=21,memory=3", 2, 200_000, 0.99),
    "dimension-16": ("fog-lock:horizon=10", 1, 60_000, 0.99),
    "dimension-1024": ("fog-lock:horizon=10,dimension=1024", 1, 60_000, 0.99),
    "distractors": ("fog-lock:horizon=20,distractors=16", 1, 80_000, 0.99),
    "digits": ("fog-lock:horizon=10,digits=true", 1, 50_000, 0.9),
}
LEARNERS = {
    "m-GOLF, learned class": golf,
    "learned class, Algorithm 1's collection": lambda task, **window: golf(
        task, collection="paper", **window
    ),
    "m-GOLF, linear class": lambda task, **window: golf(task, features="readings", **window),
    "ε-greedy fitted Q": lambda task, **window: FittedQ(task, features="kmeans:bins=64", **window),
    "PPO, 4 frames": None,
}
LOCKS = {"standard-lock": 0, "aliased-lock": 1, "fog-lock": 1}  # and their windows
HORIZONS = (2, 4, 6, 10, 20, 50)
MOST_EPISODES = 30_000
TEST_EPISODES = 1000


def success(source, policy, episodes=TEST_EPISODES):
    """The share of fresh episodes that finish good."""
    return np.mean(play(source.open(new_generator(10**6), policy.window), policy, episodes) > 0.5)


def run_target(name, decoy, seed):
    """One run to the budget, or until the learner stops by itself."""
    problem, window, episodes, _ = TARGETS[name]
    with opened(f"{problem},decoy={decoy},seed={seed}") as source:
        budget, started = Budget(episodes=episodes), process_time()
        learner = golf(Task(source, new_generator(seed), budget), window=window)
        while not (budget.spent or learner.finished):
            learner.advance(budget)
        return {
            "episodes": budget.episodes,
            "seconds": process_time() - started,
            "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            "success": success(source, learner.policy()),
        }


def episodes_to_solve(name, lock, horizon, seed, ppo):
    """The episodes at the first check that finds 99% success, or None. Checks are 15% apart."""
    if LEARNERS[name] is None:
        script = Path(__file__).with_name("locks_ppo.py")
        command = [ppo, script, lock, *map(str, (horizon, seed, MOST_EPISODES))]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    with opened(f"{lock}:horizon={horizon},seed={seed}") as source:
        budget, checked = Budget(episodes=MOST_EPISODES), 0
        learner = LEARNERS[name](Task(source, new_generator(seed), budget), window=LOCKS[lock])
        while not (budget.spent or learner.finished):
            learner.advance(budget)
            if budget.episodes > 1.15 * checked or budget.spent or learner.finished:
                checked, policy = budget.episodes, learner.policy()
                if success(source, policy, 30) > 0.9 and success(source, policy) >= 0.99:
                    return checked
    return None


def remembered(records, function, *arguments, **extras):
    key = json.dumps([function.__name__, *arguments])
    known = dict(map(json.loads, records.read_text().splitlines())) if records.exists() else {}
    if key not in known:
        known[key] = function(*arguments, **extras)
        with records.open("a") as file:
            print(json.dumps([key, known[key]]), file=file)
    return known[key]


def targets(options):
    run_target("dimension-16", False, 0)  # Numba compiles now, and is not timed.
    print("| Problem | Decoy | Solved | Least success | Episodes | CPU seconds | Peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.rows or TARGETS:
        for decoy in (False, True):
            seeds = range(options.seeds or 10)
            runs = [remembered(options.records, run_target, name, decoy, seed) for seed in seeds]
            episodes, seconds, megabytes, rates = zip(*(run.values() for run in runs), strict=True)
            solved = sum(rate >= TARGETS[name][3] for rate in rates)
            print(
                f"| {name} | {'yes' if decoy else 'no'} | {solved} of {len(runs)} "
                f"| {min(rates):.1%} | {median(episodes):,.0f} ({max(episodes):,}) "
                f"| {median(seconds):.1f} ({max(seconds):.1f}) | {max(megabytes):.0f} |",
                flush=True,
            )


def horizons(options):
    print("| Lock | Learner | " + " | ".join(f"H = {horizon}" for horizon in HORIZONS) + " |")
    print("|---|---|" + "--:|" * len(HORIZONS))
    curves = {}
    for lock in LOCKS:
        for name in options.rows or LEARNERS:
            if LEARNERS[name] is None and options.ppo is None:
                continue
            curve = curves[lock, name] = []
            for horizon in HORIZONS:  # until the learner fails
                counts = [
                    remembered(
                        options.records,
                        episodes_to_solve,
                        name,
                        lock,
                        horizon,
                        seed,
                        ppo=options.ppo,
                    )
                    for seed in range(options.seeds or 1)
                ]
                curve.append(median(count or np.inf for count in counts))
                if curve[-1] == np.inf:
                    break
            cells = [f"{count:,.0f}" if count < np.inf else "unsolved" for count in curve]
            cells += [""] * (len(HORIZONS) - len(cells))
            print(f"| {lock} | {name} | " + " | ".join(cells) + " |", flush=True)
    if options.figure:
        draw(curves, options.figure)


def draw(curves, path):
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from _figures import COLOURS, new_figure

    title = f"Episodes to 99% success (×: unsolved after {MOST_EPISODES:,})"
    figure, panels = new_figure(title, len(LOCKS))
    figure.set_size_inches(11, 4.2)
    for panel, lock in zip(panels, LOCKS, strict=True):
        for rank, (colour, name) in enumerate(zip(COLOURS, LEARNERS, strict=False)):
            counts = np.array(curves.get((lock, name), []))
            solved, reached = np.isfinite(counts), np.array(HORIZONS[: len(counts)])
            shown = np.where(solved, counts, MOST_EPISODES * 1.2 ** (rank + 1))
            panel.plot(reached[solved], shown[solved], "o-", color=colour, label=name)
            if not solved.all():
                panel.plot(reached[-2:], shown[-2:], ":", color=colour)
                panel.plot(reached[-1], shown[-1], "x", color=colour)
        panel.set(title=lock, xlabel="Horizon", xscale="log", yscale="log", ylim=(50, 2e5))
        panel.set_xticks(HORIZONS, map(str, HORIZONS))
        panel.minorticks_off()
        panel.axhline(MOST_EPISODES, color="black", linewidth=0.5)
    panels[0].set_ylabel("Episodes")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        fontsize="small",
    )
    figure.savefig(path, dpi=85)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["targets", "horizons"])
    parser.add_argument("records", type=Path, metavar="RECORDS")
    parser.add_argument("rows", nargs="*", help="the problems or learners to run; all by default")
    parser.add_argument("--seeds", type=int, help="10 for targets, and 1 for horizons")
    parser.add_argument("--ppo", metavar="PYTHON", help="one with Stable-Baselines3 and shortmem")
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    with threadpool_limits(1):
        {"targets": targets, "horizons": horizons}[options.table](options)
