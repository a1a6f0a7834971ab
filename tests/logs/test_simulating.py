import csv

import numpy as np
import pytest

import shortmem
from shortmem import POMDP, InputError
from shortmem.commands import simulate

RISKY = ["=1+1", "@SUM(A1)", "+x", "-x", "NA", "'=y", 'a,"b"', "'tis"]


def ring(names):
    """Any action moves to the next state, which is seen, and pays the number of the last."""
    size = len(names)
    return POMDP.from_arrays(
        [np.roll(np.eye(size), 1, axis=1)] * 2,
        np.eye(size),
        costs=[np.arange(size) / 3] * 2,
        discount=0.9,
        observations=names,
        actions=["=go", "-1"],
    )


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_a_log_reads_back_as_it_ran(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(simulate, "BATCH", 1500)  # so that episodes span batches
    model, path = ring(RISKY), tmp_path / f"log{suffix}"
    result = shortmem.simulate(model, "uniform", episodes=5, restart=1000, out=path)
    log = shortmem.read_log(path).aligned(model.interface)
    assert (result.steps, result.episodes, log.left_out, log.sign) == (5000, 5, {}, -1)
    seen = log.records.symbols.reshape(5, 1000)
    assert (seen[:, 0] == len(RISKY)).all()  # <start>
    assert (np.diff(seen[:, 1:]) % len(RISKY) == 1).all()
    assert (log.records.rewards.reshape(5, 1000)[:, 1:] == -seen[:, 1:] / 3).all()


def test_no_cell_is_a_formula(tmp_path):
    shortmem.simulate(ring(RISKY), "uniform", episodes=2, out=tmp_path / "log.csv")
    with (tmp_path / "log.csv").open() as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-1"}
    assert "'=1+1" in cells


def test_an_environments_episodes_stay_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(simulate, "BATCH", 100)
    shortmem.simulate("gym:CartPole-v1", "uniform", episodes=60, out=tmp_path / "log.csv")
    records = shortmem.read_log(tmp_path / "log.csv").records
    assert records.terminated.sum() == 60
    position, velocity = records.readings[:, :2].T
    within = records.ages[1:] > 0
    assert np.allclose(np.diff(position)[within], 0.02 * velocity[:-1][within], atol=1e-5)


def test_a_log_is_copied_but_not_run(tmp_path):
    frame = {"Unit": [7, 7, 7], "action": ["a", "b", "a"], "reward": [1.5, 2, 3]}
    shortmem.simulate(frame, "logged", out=tmp_path / "log.csv", episode_column="unit")
    assert shortmem.read_log(tmp_path / "log.csv").records.rewards.tolist() == [1.5, 2, 3]
    with pytest.raises(InputError, match="nothing can be run"):
        shortmem.simulate(frame, "uniform", episodes=1, out=tmp_path / "log.csv")
    with pytest.raises(InputError, match="end its name with"):
        shortmem.simulate("tiger", "uniform", episodes=1, out=tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="would be lost"):
        shortmem.simulate(tmp_path / "log.csv", "logged", out=tmp_path / "log.csv")
