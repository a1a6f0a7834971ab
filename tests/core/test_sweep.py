import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import shortmem
from shortmem import InputError
from shortmem.commands.workers import run_all
from shortmem.models.problems import tiger

GRID = """
sources = ["machine-repair", "=1+1 $x$.pomdp"]
methods = "q-learning"
windows = [0, 1]
seeds = 2
steps = 20_000
"""


@pytest.fixture
def spec(tmp_path):
    shortmem.save_model(tiger(), tmp_path / "=1+1 $x$.pomdp")
    (tmp_path / "grid.toml").write_text(GRID)
    return tmp_path / "grid.toml"


def values(result):
    return [row["value"] for row in result.rows]


def test_a_sweep_is_its_runs_and_does_only_what_is_missing(spec, tmp_path):
    first = shortmem.sweep(spec, out=tmp_path / "out", jobs=1)
    assert (first.runs, first.new, len(first.summary)) == (8, 8, 4)
    direct = shortmem.learn("machine-repair", method="q-learning", window=1, seed=1, steps=20_000)
    assert first.rows[3]["value"] == direct.value
    assert first.summary[1]["value"] == pytest.approx(sum(values(first)[2:4]) / 2)
    with Path(first.table).open() as file:
        assert [row["source"] for row in csv.DictReader(file)][-1] == "'=1+1 $x$.pomdp"

    (tmp_path / "out" / first.rows[0]["policy"]).write_text("damaged")
    second = shortmem.sweep(spec, out=tmp_path / "out", jobs=1)
    assert (second.new, values(second)) == (1, values(first))
    shortmem.save_model(tiger().with_objective(discount=0.5), tmp_path / "=1+1 $x$.pomdp")
    assert shortmem.sweep(spec, out=tmp_path / "out", jobs=1).new == 4


def test_a_failing_run_does_not_stop_the_rest(spec, tmp_path):
    spec.write_text(GRID.replace("machine-repair", "missing.pomdp"))
    result = shortmem.sweep(spec, out=tmp_path / "out", jobs=1)
    assert (result.new, result.failed) == (4, 4)
    assert "missing.pomdp" in result.failures[0]["error"]


def test_seeds_that_share_a_log_keep_its_uncertainty(spec, tmp_path):
    shortmem.simulate("machine-repair", "uniform", episodes=60, out=tmp_path / "plant.csv")
    spec.write_text('source = "plant.csv"\ndiscount = 0.9\nwindow = 0\nseeds = 5')
    result = shortmem.sweep(spec, out=tmp_path / "out", jobs=1)
    low, high = result.summary[0]["interval"]
    assert high - low >= sum(row["high"] - row["low"] for row in result.rows) / 5
    assert result.rows[0]["objective"] == "cost"


def test_workers_need_not_wait_for_the_learners_to_load():
    check = "import sys, shortmem.cli, shortmem.commands.sweep; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"numba", "scipy", "matplotlib"} & set(loaded)


def test_a_run_that_kills_its_process_does_not_stop_the_rest():
    def double(number):
        return os._exit(1) if number == 1 else 2 * number

    outcomes = sorted(run_all(double, range(4), jobs=2, scheduler=None))
    assert [result for _, result, _ in outcomes] == [0, None, 4, 6]
    assert "died" in outcomes[1][2]


def test_a_cluster_that_loses_a_worker_gives_the_local_results(spec, tmp_path):
    local, killed = shortmem.sweep(spec, out=tmp_path / "local", jobs=1), []
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:

        def kill_a_worker(fraction, _):
            if not killed:
                killed.append(fraction)
                os.kill(cluster.workers[0].pid, signal.SIGKILL)

        remote = shortmem.sweep(
            spec,
            out=tmp_path / "remote",
            scheduler=cluster.scheduler_address,
            progress=kill_a_worker,
        )
    assert killed == [1 / 8]
    assert values(remote) == values(local)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('methods = ["auto"]', "no sources"),
        ('sources = ["tiger"]\nwindos = [1]', "Did you mean 'windows'"),
        ('sources = ["tiger"]\nwindows = "0, 1"', "windows takes whole numbers"),
        ('sources = ["tiger"]\nseeds = []', "seeds must be"),
        ('sources = ["tiger"]\nseeds = 1_000_000_000_000', "limit"),
        ('sources = ["tiger"\nseeds = 1', "line 2"),
    ],
)
def test_a_bad_spec_is_named(spec, tmp_path, text, message):
    spec.write_text(text)
    with pytest.raises(InputError, match=f"grid.toml.*{message}"):
        shortmem.sweep(spec, out=tmp_path / "out")


def test_a_table_of_someone_elses_is_not_overwritten(spec, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not from a sweep"):
        shortmem.sweep(spec, out=tmp_path)
