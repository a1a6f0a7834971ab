"""`simulate`: run a policy, and write what happens as a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from shortmem.commands.inputs import open_policy, opened
from shortmem.commands.result import Result
from shortmem.commands.running import Progress
from shortmem.commands.workers import count_jobs
from shortmem.errors import InputError
from shortmem.formats.logs.writer import check_log_path, write_log
from shortmem.learning import Budget, Task
from shortmem.policies import Policy
from shortmem.sources import Stream, meet, new_generator
from shortmem.sources.log import LogSource
from shortmem.sources.recorder import Recorder
from shortmem.sources.records import UNKNOWN, Records
from shortmem.storage import FilePath

BATCH = 1 << 18


@dataclass(kw_only=True)
class Simulated(Result):
    source: str
    steps: int
    episodes: int
    seed: int
    out: str


def simulate(
    source: Any,
    policy: Policy | FilePath,
    *,
    out: FilePath,
    episodes: int | None = None,
    steps: int | None = None,
    restart: int | None = None,
    one_trajectory: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **source_options: Any,
) -> Simulated:
    """Write that many `episodes` or `steps` to a .csv, .tsv or .parquet file.

    A model that never ends is restarted after `restart` steps, by default 3/(1 − discount). A log
    with the policy "logged" is written again in the standard layout, without its incomplete rows.
    """
    check_log_path(out)
    if isinstance(source, str | PathLike) and Path(source).resolve() == Path(out).resolve():
        raise InputError(f"{out} is the source, and would be lost. Give --out another name.")
    rng = new_generator(seed)
    with opened(source, discount, horizon, count_jobs(jobs), **source_options) as system:
        if isinstance(system, LogSource):
            if policy != "logged" or restart is not None or one_trajectory or horizon is not None:
                raise InputError(
                    f"{system.name} is a log, so nothing can be run on it. With the policy "
                    "'logged', and at most --episodes or --steps, it is copied."
                )
            records = system.first(steps, episodes).records
            parts = iter([records.take(records.actions != UNKNOWN)])
        else:
            if (episodes is None) == (steps is None):
                raise InputError("say how much to simulate, with either --episodes or --steps")
            system, chosen = meet(system, open_policy(policy, system))
            budget = Budget(steps, episodes)
            stream = Task(system, rng, budget).open(chosen.window, one_trajectory, restart)
            parts = _run(stream, chosen, budget, progress)
        steps, episodes = write_log(out, system.interface, system.sign, parts)
    return Simulated(source=system.name, steps=steps, episodes=episodes, seed=seed, out=str(out))


def _run(
    stream: Stream, policy: Policy, budget: Budget, progress: Progress | None
) -> Iterator[Records]:
    recorder = Recorder()
    while not budget.spent:
        yield recorder.record(budget.collect(stream, policy, BATCH))
        if progress is not None:
            progress(budget.fraction, None)
