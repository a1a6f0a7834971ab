import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

# What each example sets out to show, given its variables.
CLAIMS = {
    "td_convergence": lambda run: run["distances"][-1] < run["distances"][0] / 5,
    "error_by_window": lambda run: (
        all(bound.error[0] <= bound.total for bound in run["bounds"])
        and run["bounds"][-1].total < run["bounds"][0].total / 2
    ),
    "error_by_bins": lambda run: (
        0 < run["losses"][-1] < run["bounds"][-1] < run["bounds"][0]
        and run["losses"][-1] < run["losses"][0]
    ),
    "divergence": lambda run: not run["verdict"].holds and run["path"][-1] < -1 / (1 - 0.95) / 0.8,
    "leaking_actions": lambda run: run["printed"][-1] < run["errors"][-1] < run["corrected"][-1],
}


@pytest.mark.parametrize("name", CLAIMS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path), "--small"])
    assert CLAIMS[name](runpy.run_path(str(EXAMPLES / f"{name}.py")))
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
