"""`sweep`: a grid of learning runs, each saved as it ends.

No worker starts until this process is ready, so it imports the learners only when it must.
"""

from __future__ import annotations

import csv
import io
from collections import Counter, defaultdict
from dataclasses import dataclass
from importlib import import_module
from math import hypot
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

import shortmem
from shortmem import specs, storage
from shortmem.commands.result import Result, python_only
from shortmem.commands.workers import count_jobs, run_all
from shortmem.errors import InputError
from shortmem.formats.logs import is_log
from shortmem.formats.logs.cells import guarded
from shortmem.formats.sweep_spec import Run, read_sweep
from shortmem.reporting.sweep_plot import plot_sweep
from shortmem.value import Value

if TYPE_CHECKING:
    from shortmem.commands.running import Progress

Row = dict[str, Any]

TABLE, PLOT, RUNS = "results.csv", "results.png", "runs"
MARK = ".shortmem-sweep"  # shows that the table and the plot are ours to replace
NEEDED_LAST = ("matplotlib.figure", "matplotlib.backends.backend_agg", "scipy.special")


@dataclass(kw_only=True)
class Swept(Result):
    runs: int
    new: int
    failed: int
    table: str
    plot: str
    summary: list[Row]  # for each setting, over its seeds
    failures: list[Row] | None  # for each source and message
    rows: list[Row] = python_only()  # those of the table


def sweep(
    spec: storage.FilePath,
    *,
    out: storage.FilePath,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Swept:
    """Do the runs of a TOML grid that the folder `out` lacks, then write a table and a plot."""
    if scheduler is not None and jobs is not None:
        raise InputError("--jobs is for local cores. With --scheduler, the cluster's size counts.")
    runs, jobs = read_sweep(Path(spec), _keywords), count_jobs(jobs)
    folder = _prepare(Path(out))
    rows = {run.name: _saved_row(run, folder) for run in runs}
    missing = [run for run in runs if "policy" not in rows[run.name]]
    outcomes = run_all(_learn, [run.arguments for run in missing], jobs, scheduler)
    for done, (position, learned, error) in enumerate(outcomes, 1):
        run = missing[position]
        if error is None:
            saved, notes = learned
            with storage.replacing(folder / _policy_file(run)) as file:
                file.write(saved)
        rows[run.name] = _row(run, notes) if error is None else run.settings | {"error": error}
        if progress is not None:
            progress(done / len(missing), None)
        for module in NEEDED_LAST:  # Load them now, while the workers are busy.
            import_module(module)

    table = list(rows.values())
    axes = [key for key in runs[0].settings if len({run.settings[key] for run in runs}) > 1]
    summary = _summarise(table, ["source", *(key for key in axes if key not in ("source", "seed"))])
    errors = Counter((row["source"], row["error"]) for row in table if "error" in row)
    failures = [{"source": key[0], "runs": n, "error": key[1]} for key, n in errors.items()]
    _write_table(table, folder / TABLE)
    costs = {row["source"] for row in table if row.get("objective") == "cost"}
    plot_sweep(summary, costs, folder / PLOT)
    return Swept(
        runs=len(runs),
        new=len(missing) - errors.total(),
        failed=errors.total(),
        table=str(folder / TABLE),
        plot=str(folder / PLOT),
        summary=summary,
        failures=failures or None,
        rows=table,
    )


def _learn(arguments: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A run's policy file and its notes. A worker may be unable to reach the sweep's folder."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "policy.npz")
        notes = shortmem.learn(**arguments, jobs=1, out=path).policy.notes
        return path.read_bytes(), notes


def _keywords() -> list[str]:
    from shortmem.commands.inputs import SOURCE_OPTIONS
    from shortmem.learning import METHODS

    methods = (specs.look_up("method", name, METHODS) for name in METHODS)
    options = [key for function in (shortmem.learn, *methods) for key in specs.options_of(function)]
    ours = ("jobs", "out", "plot", "checkpoint", "progress")
    return [key for key in (*options, *SOURCE_OPTIONS) if key not in ours]


def _prepare(folder: Path) -> Path:
    for name in (TABLE, PLOT):
        if (folder / name).exists() and not (folder / RUNS / MARK).exists():
            raise InputError(f"{folder / name} is not from a sweep. Give --out another folder.")
    try:
        (folder / RUNS).mkdir(parents=True, exist_ok=True)
        (folder / RUNS / MARK).touch()
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error
    for name in (TABLE, PLOT, f"{RUNS}/run.npz"):
        storage.check_writable(folder / name)
    return folder


def _policy_file(run: Run) -> str:
    return f"{RUNS}/{run.name}.npz"


def _saved_row(run: Run, folder: Path) -> Row:
    """Only its settings, if the run is missing or damaged."""
    path = folder / _policy_file(run)
    try:
        return _row(run, shortmem.load_policy(path).notes) if path.exists() else run.settings
    except InputError:
        return run.settings


def _row(run: Run, notes: dict[str, Any]) -> Row:
    low, high = notes.get("interval", (None, None))
    return run.settings | {
        "value": notes.get("value"),
        "low": low,
        "high": high,
        "objective": notes.get("objective"),
        "window_used": notes["window"],
        "steps_used": notes["steps"],
        "learn_seconds": notes["learn_seconds"],
        "policy": _policy_file(run),
        "note": notes.get("note"),
    }


def _summarise(rows: list[Row], keys: list[str]) -> list[Row]:
    groups = defaultdict(list)
    for row in rows:
        if row.get("value") is not None:
            groups[tuple(row[key] for key in keys)].append(row)
    return [
        dict(zip(keys, settings, strict=True)) | _over_seeds(group)
        for settings, group in groups.items()
    ]


def _over_seeds(rows: list[Row]) -> Row:
    """The mean, with Student's interval. A single seed keeps its own."""
    mean, low, high = (fmean(row[key] for row in rows) for key in ("value", "low", "high"))
    if len(rows) > 1:
        spread = Value.of_sample(np.array([row["value"] for row in rows]))
        radius = spread.high - spread.mean
        if is_log(rows[0]["source"]):  # Every seed reads the same rows, so their noise stays.
            low, high = mean - hypot(radius, mean - low), mean + hypot(radius, high - mean)
        else:
            low, high = mean - radius, mean + radius
    return {"seeds": len(rows), "value": mean, "interval": (low, high)}


def _write_table(rows: list[Row], path: Path) -> None:
    text = io.StringIO()
    columns = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    table = csv.DictWriter(text, list(columns))
    table.writeheader()
    for row in rows:
        table.writerow(
            {key: guarded(cell) if isinstance(cell, str) else cell for key, cell in row.items()}
        )
    with storage.replacing(path) as file:
        file.write(text.getvalue().encode())
