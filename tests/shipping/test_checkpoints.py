import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from resumable_runs import FOG, LOG, RUNS, Killed, count_batches, killed_after
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import shortmem
from shortmem import storage
from shortmem.errors import InputError, Interrupted
from shortmem.formats import checkpoints, snapshots
from shortmem.learning import Learner
from shortmem.learning.auto import race

SAVED = Path(__file__).parent / "saved"
QUICK = RUNS["q-learning"]


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A checkpoint's path. It is saved after every batch."""
    monkeypatch.setattr(checkpoints.Checkpoint, "save_if_due", checkpoints.Checkpoint.save)
    monkeypatch.setattr(race, "clock", itertools.count(step=0.002).__next__)  # so slices repeat
    return tmp_path / "run.checkpoint"


def outcome(result):
    """The result without what depends on the clock, and a checksum of the policy's every bit."""
    keys = result.as_dict() | {"policy": storage.digest(result.policy)}
    return {key: keys[key] for key in keys.keys() - {"learn_seconds", "resumed_at", "out"}}


def kill(options, path, batches):
    with pytest.raises(Killed):
        shortmem.learn(**options, checkpoint=path, progress=killed_after(batches))


@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"environment"}))
def test_a_resumed_run_is_the_unbroken_one_bit_for_bit(name, path):
    unbroken, batches = count_batches(**RUNS[name], jobs=1)
    kill(RUNS[name], path, batches // 2 + 1)
    resumed, later = count_batches(**RUNS[name], jobs=2, checkpoint=path)
    assert resumed.resumed_at is not None
    assert resumed.resumed_at > 0 or later < batches
    assert outcome(resumed) == outcome(unbroken)


def test_a_run_survives_many_kills_and_can_be_repeated_once_over(path):
    for _ in range(3):
        kill(QUICK, path, 2)
    assert outcome(shortmem.learn(**QUICK, checkpoint=path)) == outcome(shortmem.learn(**QUICK))
    again, batches = count_batches(**QUICK, checkpoint=path)
    assert (again.resumed_at, batches) == (QUICK["steps"], 0)


def test_kill_9_on_the_command_line(tmp_path):
    steps = 100_000_000
    command = [sys.executable, "-m", "shortmem", "learn", "tiger", "--method", "q-learning"]
    command += ["--steps", str(steps), "--json", "--out", "p.npz", "--checkpoint", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        versions = set()
        while len(versions) < 2 and process.poll() is None:
            versions |= {file.stat().st_mtime_ns for file in tmp_path.glob("run")}
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "p.npz").exists()
    printed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert 0 < printed["resumed_at"] <= printed["steps"] == steps
    unbroken = shortmem.learn("tiger", method="q-learning", steps=steps).policy
    np.testing.assert_array_equal(
        shortmem.load_policy(tmp_path / "p.npz").weights, unbroken.weights
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == ["p.npz", "run"]


def test_resuming_clears_away_its_own_half_written_file(path):
    kill(QUICK, path, 2)
    drafts = [storage.replacing(each) for each in (path, path.with_name("other"))]
    for draft in drafts:
        draft.__enter__()  # and never left, as after a kill
    shortmem.learn(**QUICK, checkpoint=path)
    drafts[1].__exit__(None, None, None)
    assert sorted(file.name for file in path.parent.iterdir()) == ["other", path.name]


def test_an_environment_resumes_with_new_episodes(path):
    options = {"source": "gym:CartPole-v1", "method": "fitted-q", "window": 0, "steps": 8000}
    kill(options, path, count_batches(**options)[1])
    resumed = shortmem.learn(**options, checkpoint=path)
    assert 4000 < resumed.resumed_at < resumed.steps == 8000
    assert resumed.value > 60  # Chance has 22.


def test_a_budget_in_seconds_stands_still_between_runs(path, monkeypatch):
    now, used = [0.0], []
    monkeypatch.setattr("shortmem.learning.budget.clock", lambda: now[0])

    def a_second_passes(fraction, _):
        used.append(round(10 * fraction))
        now[0] += 1
        if len(used) == 4:
            now[0] += 1000
            raise Killed

    options = {"source": "tiger", "method": "q-learning", "seconds": 10, "checkpoint": path}
    with pytest.raises(Killed):
        shortmem.learn(**options, progress=a_second_passes)
    assert shortmem.learn(**options, progress=a_second_passes).learn_seconds == 10
    assert used == [0, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9]


def test_ctrl_c_does_not_spoil_the_checkpoint(path):
    options, presses = RUNS["golf-learned"], iter([False, False, True])
    with pytest.raises(Interrupted):
        shortmem.learn(
            **options,
            checkpoint=path,
            progress=lambda *_: next(presses) and signal.raise_signal(signal.SIGINT),
        )
    assert outcome(shortmem.learn(**options, checkpoint=path)) == outcome(shortmem.learn(**options))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "with --seed 0"),
        ({"steps": 5}, "with --steps 200000"),
        ({"restart": 7}, "without --restart"),
        ({"method": "sarsa"}, "with --method q-learning"),
        ({"source": "tiger:accuracy=0.8"}, "on another source"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(path, change, message):
    kill(QUICK, path, 2)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        shortmem.learn(**QUICK | change, checkpoint=path)
    assert path.read_bytes() == before


def test_a_class_or_a_policy_is_known_by_its_contents(path):
    def golf(value):
        tables = [np.full((1, 3, 3), value)]
        functions = shortmem.FiniteClass.from_tables(tables)
        options = {"method": "golf", "horizon": 1, "episodes": 20, "checkpoint": path}
        return shortmem.learn("tiger", functions=functions, **options)

    assert (golf(1.0).resumed_at, golf(1.0).resumed_at) == (None, 20)
    with pytest.raises(InputError, match="with another `functions`"):
        golf(2.0)
    first, second = (shortmem.learn(**QUICK).policy for _ in range(2))
    assert first.notes != second.notes
    assert storage.digest(first) == storage.digest(second)
    assert storage.digest(KMeans(2)) != storage.digest(KMeans(3))


def test_a_portfolio_that_ends_in_a_duel_is_saved_whole(path):
    first = shortmem.learn(**RUNS["portfolio"], checkpoint=path)
    again = shortmem.learn(**RUNS["portfolio"], checkpoint=path)
    assert again.resumed_at == first.steps
    assert outcome(again) == outcome(first)


def test_an_edited_log_is_another_source(path, tmp_path):
    kill(RUNS["log"], path, 2)
    moved = Path(shutil.copy(LOG, tmp_path / "moved.csv"))
    assert shortmem.learn(moved, discount=0.9, checkpoint=path).resumed_at is not None
    moved.write_text(moved.read_text().replace("-100", "-99", 1))
    with pytest.raises(InputError, match="on another source"):
        shortmem.learn(moved, discount=0.9, checkpoint=path)


def test_other_files_are_never_overwritten(path, tmp_path):
    kill(QUICK, path, 2)
    with pytest.raises(InputError, match="is a checkpoint, not a policy"):
        shortmem.load_policy(path)
    with pytest.raises(InputError, match="both the checkpoint and a result"):
        shortmem.learn(**QUICK, checkpoint=tmp_path / "p.npz", out=tmp_path / "p.npz")
    with pytest.raises(InputError, match="cannot write"):
        shortmem.learn(**QUICK, checkpoint=tmp_path / "missing" / "run")
    whole, policy = path.read_bytes(), (SAVED / "version-1" / "matrix.npz").read_bytes()
    for content, message in [(whole[:-99], "damaged"), (b"notes", "damaged"), (policy, "is not a")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            shortmem.learn(**QUICK, checkpoint=path)
        assert path.read_bytes() == content


def test_a_users_estimator_is_supplied_again(path):
    options = {"source": FOG, "method": "golf", "episodes": 300}
    unbroken = shortmem.learn(**options, encoder=KMeans(3, n_init=1))
    kill(options | {"encoder": KMeans(3, n_init=1)}, path, 6)
    resumed = shortmem.learn(**options, encoder=KMeans(3, n_init=1), checkpoint=path)
    assert outcome(resumed) == outcome(unbroken)
    with pytest.raises(InputError, match="fit it first"):
        shortmem.learn(**options, encoder=PCA(2), checkpoint=path)


class Counting(Learner):
    def __init__(self, task, *, keep=None):
        self.interface, self.batches, self.kept = task.source.interface, 0, keep and (lambda: 0)

    def advance(self, budget):
        self.batches += 1
        budget.count(1, 0)

    def policy(self):
        return shortmem.WindowPolicy.uniform(self.interface)

    def details(self):
        return {"batches": self.batches}


def test_a_users_learner_resumes_unless_it_keeps_code(path):
    options = {"source": "tiger", "method": Counting, "steps": 10}
    with pytest.raises(InputError, match="keeps a function"):
        shortmem.learn(**options, keep=True, checkpoint=path)
    kill(options, path, 5)
    resumed = shortmem.learn(**options, checkpoint=path)
    assert (resumed.resumed_at, resumed.batches) == (4, 10)


def test_a_snapshot_keeps_views_layouts_and_types():
    table = np.arange(24.0).reshape(4, 6)
    rng = np.random.default_rng(0)
    rng.spawn(2)
    root = [table, table[::-1, 1:4].T, np.asfortranarray(table), np.float32(0.1), rng, rng]
    nodes, buffers = snapshots.take(root, {})
    copy = snapshots.restore(json.loads(json.dumps(nodes)), buffers, {})
    for each in (root, copy):
        each[0][3, 1] = -1
    for own, restored in zip(root[:4], copy, strict=False):
        np.testing.assert_array_equal(restored, own, strict=True)
        assert restored.strides == own.strides
    assert copy[4] is copy[5]
    assert (copy[4].random(), copy[4].spawn(1)[0].random()) == (
        rng.random(),
        rng.spawn(1)[0].random(),
    )


@pytest.mark.parametrize(
    "name",
    ["subprocess:Popen", "shortmem.storage:save", "shortmem.storage:Path", "shortmem.__main__:x"],
)
def test_a_snapshot_can_name_only_our_classes(name):
    with pytest.raises(InputError, match="it holds a"):
        snapshots.restore([["object", name, [1]], ["dict", [], []]], [], {})


@pytest.mark.parametrize(
    "saved",
    sorted(SAVED.glob("*/*.checkpoint")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_released_checkpoint_resumes(saved, tmp_path):
    """If this fails, a learner's attributes have changed, and they need a migration.

    Never regenerate these files, nor change the runs that they belong to.
    """
    held = json.loads((saved.parent / "checkpoint-steps.json").read_text())[saved.stem]
    result = shortmem.learn(**RUNS[saved.stem], checkpoint=shutil.copy(saved, tmp_path))
    assert held == result.resumed_at < result.steps
    assert np.isfinite(result.value)
