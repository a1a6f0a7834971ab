"""Running independent jobs on local cores or on a Dask cluster, through joblib."""

import atexit
import gc
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config

from shortmem.errors import InputError, ShortmemError

CONNECT_SECONDS = 10


def count_jobs(jobs: int | None) -> int:
    """The number of cores to use: by default, all that this process may."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}")
    return jobs or cpu_count()


def run_all(
    work: Callable[[Any], Any], items: Sequence[Any], jobs: int, scheduler: str | None
) -> Iterator[tuple[int, Any, str | None]]:
    """Yield each item's position, result and error message, in the order in which they end."""
    waiting = dict(enumerate(items))
    with _backend(scheduler) as crashes:
        workers = -1 if scheduler else min(jobs, max(len(items), 2))
        parallel = Parallel(workers, batch_size=1, return_as="generator_unordered")
        together = len(waiting)
        while waiting:
            turn = list(waiting.items())[:together]
            try:
                for outcome in parallel(delayed(_attempt)(work, *pair) for pair in turn):
                    del waiting[outcome[0]]
                    yield outcome
            except crashes:
                if together > 1:  # Any of those under way may be to blame, so try each alone.
                    together = 1
                else:
                    del waiting[turn[0][0]]
                    yield turn[0][0], None, "its process died, perhaps for lack of memory"
                    together = len(waiting)


def _attempt(work: Callable[[Any], Any], position: int, item: Any) -> tuple[int, Any, str | None]:
    try:
        return position, work(item), None
    except ShortmemError as error:
        return position, None, str(error)
    except Exception as error:
        return position, None, f"{type(error).__name__}: {error}"


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the main process ends its workers.
    atexit.register(gc.freeze)  # The last collection would take a quarter of a second.


@contextmanager
def _backend(scheduler: str | None) -> Iterator[type[Exception]]:
    """Choose joblib's backend, and give the error by which it reports a dead worker."""
    if scheduler is None:
        with parallel_config("loky", initializer=_start_worker):
            yield BrokenExecutor
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install shortmem with its extra, [dask]."
        ) from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client, parallel_config("dask", client=client):
        yield KilledWorker
