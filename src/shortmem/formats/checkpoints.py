"""The file from which `learn` carries on after it was killed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from shortmem import specs, storage
from shortmem.errors import InputError
from shortmem.formats import snapshots
from shortmem.learning import Task
from shortmem.learning.run import Run

SHORTEST_WAIT, LONGEST_WAIT = 1.0, 60.0  # seconds between saves,
WAIT_SHARE = 0.02  # and between those two, the share of the time so far
SAVING_SHARE = 0.05  # of the time, at most: a large learner is saved less often
DEEPEST_OPTION = 10  # levels of objects within an option, among which functions are sought


@dataclass(frozen=True)
class SavedRun(storage.Storable, kind="checkpoint"):
    settings: Mapping[str, Any]
    nodes: str  # JSON
    buffers: tuple[Any, ...]


class Checkpoint:
    """Belongs to one task and one set of `settings`, and refuses a file from any other."""

    def __init__(self, path: storage.FilePath, task: Task, settings: Mapping[str, Any]) -> None:
        if (encoder := settings.get("encoder")) is not None:
            from shortmem.learning.golf.encoders import is_fitted_in_place

            if is_fitted_in_place(encoder):
                raise InputError("a checkpoint cannot hold your encoder's fit, so fit it first")
        self.path, self._jobs, source = Path(path), task.jobs, task.source
        self._settings = {"source": storage.digest(source)} | {
            key: value if type(value) in snapshots.SCALARS else storage.digest(value)
            for key, value in settings.items()
        }
        # The source's tables are not worth saving, and the user's functions cannot be saved.
        self._supplied = dict(snapshots.parts_of("source", source, depth=2), stop=task.budget.stop)
        for key, value in settings.items():
            parts = snapshots.parts_of(key, value, depth=DEEPEST_OPTION)
            self._supplied |= {name: part for name, part in parts if not snapshots.is_data(part)}
        self._started = self._due = monotonic()

    def load(self) -> Run | None:
        """The saved run, or None if there is none yet."""
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        saved = storage.load(self.path)
        if not isinstance(saved, SavedRun):
            raise InputError(f"{self.path} is not a checkpoint. Give --checkpoint another file.")
        for key in self._settings | dict(saved.settings):
            if saved.settings.get(key) != self._settings.get(key):
                raise InputError(
                    f"{self.path} is from a run {_difference(key, saved.settings.get(key))}. "
                    "Repeat that command to resume, or give --checkpoint another file."
                )
        with storage.reading(self.path):
            run = snapshots.restore(json.loads(saved.nodes), saved.buffers, self._supplied)
            run.task.jobs = self._jobs
        storage.remove_drafts(self.path)
        return run

    def save_if_due(self, run: Run) -> None:
        if monotonic() >= self._due:
            self.save(run)

    def save(self, run: Run) -> None:
        if not run.resumable:
            return
        began = monotonic()
        nodes, buffers = snapshots.take(run, self._supplied)
        saved = SavedRun(self._settings, json.dumps(nodes), tuple(buffers))
        storage.save(saved, self.path, compress=False)
        now = monotonic()
        wait = min(max(WAIT_SHARE * (now - self._started), SHORTEST_WAIT), LONGEST_WAIT)
        self._due = now + max(wait, (now - began) / SAVING_SHARE)


def check_checkpoint_path(path: storage.FilePath, *outputs: storage.FilePath | None) -> None:
    if any(
        other is not None and Path(other).resolve() == Path(path).resolve() for other in outputs
    ):
        raise InputError(f"{path} cannot hold both the checkpoint and a result. Give two files.")
    storage.check_writable(path)


def _difference(key: str, saved: Any) -> str:
    if key == "source":
        return "on another source, or on this one before it changed"
    if saved is None:
        return f"without {specs.as_flag(key)}"
    if str(saved).startswith(storage.DIGEST):
        return f"with another {specs.as_flag(key)}"
    return f"with {specs.as_flag(key)}" + ("" if saved is True else f" {saved}")
