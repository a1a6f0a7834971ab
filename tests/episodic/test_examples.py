import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

# What each example sets out to show, given its variables.
CLAIMS = {
    "lock_episodes": lambda run: all(
        run["needed"][name, 2][1] > 4 * run["needed"][name, 2][0] for name in ("m-GOLF", "UCB-VI")
    ),
    "olive_against_golf": lambda run: (
        run["olive"][1] > 6 * run["olive"][0] and run["golf"][1] < 2 * run["golf"][0]
    ),
    "episodes_by_rank": lambda run: run["medians"]["rank"][1] > 2 * run["medians"]["rank"][0],
    "bellman_rank": lambda run: run["plain"] == [3, 7] and run["matched"] == [1, 1],
}


@pytest.mark.parametrize("name", CLAIMS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path), "--small"])
    assert CLAIMS[name](runpy.run_path(str(EXAMPLES / f"{name}.py")))
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
