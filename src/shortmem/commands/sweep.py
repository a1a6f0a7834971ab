"""`sweep`: a grid of learning runs, each saved as it ends."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shortmem import specs, storage
from shortmem.analysis import Value
from shortmem.commands.inputs import SOURCE_OPTIONS, count_jobs
from shortmem.commands.learn import learn
from shortmem.commands.result import Result, python_only
from shortmem.commands.running import Progress
from shortmem.commands.workers import run_all
from shortmem.errors import InputError
from shortmem.formats.logs.cells import guarded
from shortmem.formats.policies import load_policy
from shortmem.formats.sweep_spec import Run, read_sweep
from shortmem.learning import METHODS
from shortmem.policies import Policy

TABLE, PLOT, RUNS = "results.csv", "results.png", "runs"
MARK = ".shortmem-sweep"  # shows that the table and the plot are ours to replace


@dataclass(kw_only=True)
class Swept(Result):
    runs: int
    new: int
    failed: int
    table: str
    plot: str
    summary: list[dict[str, Any]]  # for each setting, over its seeds
    failures: list[dict[str, Any]] | None
    rows: list[dict[str, Any]] = python_only()  # those of the table


def sweep(
    spec: storage.FilePath,
    *,
    out: storage.FilePath,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Swept:
    """Do the runs of a TOML grid that the folder `out` lacks, then write a table and a plot."""
    from shortmem.reporting.sweep_plot import sweep_figure

    if scheduler is not None and jobs is not None:
        raise InputError("--jobs is for local cores. With --scheduler, the cluster's size counts.")
    runs, folder = read_sweep(Path(spec), _keywords()), _prepare(Path(out))
    rows = {run.name: _saved_row(run, folder) for run in runs}
    missing = [run for run in runs if "policy" not in rows[run.name]]
    outcomes = run_all(_learn, [run.arguments for run in missing], count_jobs(jobs), scheduler)
    for done, (position, policy, error) in enumerate(outcomes, 1):
        run = missing[position]
        if error is None:
            policy.save(folder / RUNS / f"{run.name}.npz")
        rows[run.name] = _row(run, policy) if error is None else run.settings | {"error": error}
        if progress is not None:
            progress(done / len(missing), None)

    axes = [key for key in runs[0].settings if len({run.settings[key] for run in runs}) > 1]
    summary = _summarise(
        list(rows.values()), [key for key in dict.fromkeys(["source", *axes]) if key != "seed"]
    )
    failures = [
        {key: row[key] for key in (*axes, "error")} for row in rows.values() if "error" in row
    ]
    _write_table(list(rows.values()), folder / TABLE)
    with storage.replacing(folder / PLOT) as file:
        sweep_figure(summary).savefig(file, format="png", dpi=130)
    return Swept(
        runs=len(runs),
        new=len(missing) - len(failures),
        failed=len(failures),
        table=str(folder / TABLE),
        plot=str(folder / PLOT),
        summary=summary,
        failures=failures or None,
        rows=list(rows.values()),
    )


def _learn(arguments: dict[str, Any]) -> Policy:
    return learn(**arguments, jobs=1).policy


def _keywords() -> list[str]:
    methods = (specs.look_up("method", name, METHODS) for name in METHODS)
    options = [key for function in (learn, *methods) for key in specs.options_of(function)]
    ours = ("jobs", "out", "plot", "progress")
    return [key for key in dict.fromkeys(["source", *options, *SOURCE_OPTIONS]) if key not in ours]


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


def _saved_row(run: Run, folder: Path) -> dict[str, Any]:
    try:
        return _row(run, load_policy(folder / RUNS / f"{run.name}.npz"))
    except InputError:  # It is missing or damaged, so it will be run.
        return run.settings


def _row(run: Run, policy: Policy) -> dict[str, Any]:
    notes = policy.notes
    return run.settings | {
        "value": notes["value"],
        "low": notes["interval"][0],
        "high": notes["interval"][1],
        "window_used": notes["window"],
        "steps_used": notes["steps"],
        "learn_seconds": notes["learn_seconds"],
        "policy": f"{RUNS}/{run.name}.npz",
    }


def _summarise(rows: list[dict[str, Any]], keys: list[str]) -> list[dict[str, Any]]:
    """The mean over seeds, with its interval. A single seed keeps its own."""
    groups = defaultdict(list)
    for row in rows:
        if row.get("value") is not None:
            groups[tuple(row[key] for key in keys)].append(row)
    summary = []
    for settings, group in groups.items():
        value = Value(*(group[0][key] for key in ("value", "low", "high")))
        if len(group) > 1:
            value = Value.of_sample(np.array([row["value"] for row in group]))
        measured = {"seeds": len(group), "value": value.mean, "interval": value.interval}
        summary.append(dict(zip(keys, settings, strict=True)) | measured)
    return summary


def _write_table(rows: list[dict[str, Any]], path: Path) -> None:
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
