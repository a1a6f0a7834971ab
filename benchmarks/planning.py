"""The planner beside SARSOP, on public models.

    python benchmarks/planning.py hard --data FOLDER --pomdpsol PATH [--only FILE...] [--keep JSON]
    python benchmarks/planning.py small|sizes|memory --data FOLDER

FOLDER holds models/, with reference.tsv. `--keep` stores each finished row, so that a table can be
made in several sittings. Times are wall time on one thread, without reading or compiling.
"""

import argparse
import csv
import json
import re
import resource
import subprocess
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np

import shortmem
from shortmem.compiled import clock
from shortmem.planning import Planner
from shortmem.planning.deadline import Deadline

SEEDS = 5
NARROWEST = 1e-3
TRACE = re.compile(r"^ *([\d.]+) +\d+ +\d+ +(\S+) +(\S+) +\S+ +\d+ +\d+ *$", re.MULTILINE)
# The file, the most nodes, and the score or the value to reach.
SIZES = [
    ("tiger.95.pomdp", 5, "optimal"),
    ("cheese.95.pomdp", 4, "optimal"),
    ("4x3.95.pomdp", 10, "score 0.99"),
    ("network.pomdp", 12, "score 0.99"),
    ("hallway.pomdp", 50, "score 0.93"),
    ("tiger.95.pomdp", 12, "PAYNT's −10.22"),
    ("4x3.95.pomdp", 12, "PAYNT's 1.696"),
    ("cheese.95.pomdp", 12, "PAYNT's 3.486"),
    ("network.pomdp", 12, "PAYNT's 280.5"),
    ("hallway.pomdp", 12, "PAYNT's 0.125"),
]


def sarsop(pomdpsol, path, seconds):
    """The lines of its trace, as (seconds, lower, upper)."""
    with TemporaryDirectory() as folder:
        command = [pomdpsol.resolve(), "--timeout", str(seconds), path.resolve()]
        printed = subprocess.check_output(command, cwd=folder, text=True)
    return [tuple(map(float, line)) for line in TRACE.findall(printed)]


def seconds_to_reach(model, value, limit, seed):
    """Until a controller is proven to be worth `value`, set-up included."""
    began = clock()
    planner = Planner(model, limit, rng=np.random.default_rng(seed))
    search = planner.search
    search.run(Deadline(planner.deadline.end, lambda: search.bracket[0] >= value), gap=0)
    return clock() - began if search.bracket[0] >= value else np.inf


def race(path, pomdpsol, limit):
    trace, model = sarsop(pomdpsol, path, limit), shortmem.load_model(path)
    spent, low, high = trace[-1]
    goal = low - 1e-5 * abs(low)
    return {
        "seconds": spent,
        "theirs": [low, high],
        "their_time": next(time for time, lower, _ in trace if lower >= goal),
        "our_time": median(seconds_to_reach(model, goal, limit, seed) for seed in range(SEEDS)),
        "ours": shortmem.plan(model, seconds=spent).optimal,
    }


def hard(models, reference, arguments):
    keep = arguments.keep
    races = json.loads(keep.read_text()) if keep and keep.exists() else {}
    for name in arguments.only or [name for name, row in reference.items() if row["set"] == "hard"]:
        limit = 30 if float(reference[name]["sarsop_cpu_s"]) > 20 else 10
        races[name] = race(models / name, arguments.pomdpsol, limit)
        if keep:
            keep.write_text(json.dumps(races))

    yield "Model", "Seconds", "SARSOP's bracket", "Ours", "Width", "SARSOP's time", "Ours", "Sooner"
    widths, speeds = [], []
    for name, own in races.items():
        theirs, ours = (max(np.ptp(own[key]), NARROWEST) for key in ("theirs", "ours"))
        widths.append(ours / theirs)
        speeds.append(own["their_time"] / own["our_time"])
        brackets = ("{:.6g} to {:.6g}".format(*own[key]) for key in ("theirs", "ours"))
        times = (f"{own['their_time']:.2f}", f"{own['our_time']:.3f}", f"{speeds[-1]:.1f}×")
        yield Path(name).stem, f"{own['seconds']:.3g}", *brackets, f"{widths[-1]:.3f}×", *times
    means = f"{geometric_mean(widths):.3f}×", "", "", f"{geometric_mean(speeds):.1f}×"
    yield "Geometric mean", "", "", "", *means


def scale(row):
    """The floor of a model's scores, and the best known value's lead over it."""
    floor = max(float(row["uniform_policy"]), float(row["best_fixed_action"]))
    return floor, float(row["best_known"]) - floor


def small(models, reference, arguments):
    yield "Model", "Nodes", "Score", "Width / lead", "Seconds"
    for name, row in reference.items():
        if row["set"] == "small":
            result, (floor, lead) = shortmem.plan(models / name, seconds=2), scale(row)
            figures = f"{(result.value - floor) / lead:.4f}", f"{np.ptp(result.optimal) / lead:.4%}"
            yield Path(name).stem, str(result.nodes), *figures, f"{result.plan_seconds:.2f}"


def sizes(models, reference, arguments):
    yield "Model", "Most nodes", "Target", "Nodes", "Value", "Score", "Gap"
    for name, most, target in SIZES:
        result = shortmem.plan(models / name, seconds=2, max_nodes=most)
        floor, lead = scale(reference[name])
        figures = f"{result.value:.6g}", f"{(result.value - floor) / lead:.4f}", f"{result.gap:.2g}"
        yield Path(name).stem, str(most), target, str(result.nodes), *figures


def memory(models, reference, arguments):
    """The peak is the whole process's so far (Linux), so the smaller model goes first."""
    yield "Model", "Seconds", "Bracket", "Nodes", "Peak MB"
    for name in ("RockSample_7_8.pomdp", "sarsop_RockSample_11_11.pomdpx"):
        result = shortmem.plan(models / name, seconds=30)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        bracket = "{:.5g} to {:.5g}".format(*result.optimal)
        yield name, f"{result.plan_seconds:.1f}", bracket, str(result.nodes), f"{peak:,.0f}"


def main():
    tables = {table.__name__: table for table in (hard, small, sizes, memory)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--pomdpsol", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    if arguments.table == "hard" and arguments.pomdpsol is None:
        parser.error("the hard table needs --pomdpsol")
    models = arguments.data / "models"
    with (models / "reference.tsv").open() as file:
        reference = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    shortmem.plan("tiger")  # loads the kernels
    header, *rows = tables[arguments.table](models, reference, arguments)
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
