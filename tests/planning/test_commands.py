"""`plan` and `certify`, as a user calls them."""

import json
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

import shortmem
from shortmem import POMDP, InputError, Interrupted
from shortmem.cli import app
from shortmem.models.problems import random_model


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_plan_export_and_certify_agree(tmp_path):
    saved, exported = tmp_path / "tiger.npz", tmp_path / "tiger.json"
    planned = run("plan", "tiger", "--max-nodes", 5, "--out", saved)
    run("export", saved, "--format", "controller", "--out", exported)
    certified = run("certify", "tiger", exported)
    assert planned["nodes"] == certified["nodes"] == 5
    assert certified["value"] == pytest.approx(planned["value"]) == pytest.approx(19.37137)
    assert certified["interval"] == [certified["value"]] * 2
    assert 0 <= certified["gap"] < 1e-3


def test_costs_stay_costs():
    planned = shortmem.plan("machine-repair", gap=0.01, max_nodes=1)
    uniform = shortmem.certify("machine-repair", "uniform", seconds=0.2)
    assert 0 < planned.optimal[0] <= planned.optimal[1] < planned.value
    assert planned.reached_gap
    assert planned.optimal[1] - planned.optimal[0] <= 0.01
    assert uniform.gap == pytest.approx(uniform.value - uniform.optimal[0])


def test_a_short_window_has_a_proven_cost():
    planned = shortmem.plan("tiger", window=2, seconds=0.5)
    certified = shortmem.certify("tiger", planned.policy)
    assert (planned.window, planned.nodes) == (2, None)
    assert certified.value == pytest.approx(planned.value)
    assert certified.optimal[0] - certified.value > 1
    assert certified.bounds


def test_the_window_mdp_is_a_method():
    planned = shortmem.plan("tiger", method="window-mdp", window=2)
    assert planned.value == pytest.approx(shortmem.evaluate("tiger", planned.policy).value)
    assert planned.value < planned.optimal[0]


def test_a_policy_that_remembers_rewards_is_compared_with_its_like():
    # One of two arms always pays, and only the reward says which.
    model = POMDP.from_arrays([np.eye(2)] * 2, np.ones((2, 1)), np.eye(2), discount=0.9)
    options = {"method": "q-learning", "window": 1, "remember_rewards": True, "steps": 20_000}
    certified = shortmem.certify(model, shortmem.learn(model, **options).policy)
    assert shortmem.plan(model).optimal == pytest.approx((5, 5), abs=1e-3)
    assert certified.optimal == pytest.approx((9.5, 9.5), abs=1e-3)


@pytest.mark.parametrize("max_nodes", [None, 6])
def test_ctrl_c_keeps_the_best_controller(tmp_path, max_nodes):
    model, values = random_model(states=30, actions=3, observations=4), []

    def interrupt(done, value):
        values.append(value)
        if len(values) == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted) as caught:
        shortmem.plan(
            model,
            seconds=60,
            gap=0,
            max_nodes=max_nodes,
            out=tmp_path / "p.npz",
            progress=interrupt,
        )
    result = caught.value.result
    assert result.plan_seconds < 10
    assert result.nodes <= (max_nodes or np.inf)
    assert max_nodes or result.optimal[0] >= values[1] - 1e-2
    assert shortmem.evaluate(model, tmp_path / "p.npz").value == pytest.approx(result.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "--seconds must be a positive"),
        ({"gap": float("nan")}, "--gap must be"),
        ({"max_nodes": 0}, "--max-nodes must be"),
        ({"window": -1}, "--window must be"),
        ({"window": 1, "max_nodes": 3}, "not both"),
        ({"method": "sarsop"}, "unknown method"),
        ({"method": "window-mdp", "window": 1, "gap": 0.1}, "cannot honour --gap"),
        ({"discount": 1}, "--horizon"),
        ({"out": "controller.json"}, "export"),
    ],
)
def test_bad_flags_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        shortmem.plan("tiger", **options)


def test_the_memory_curve_of_a_long_horizon_is_that_of_an_endless_run():
    found = shortmem.memory("tiger", horizon=100_000, max_window=3, seconds=1)
    assert found.window >= 2
    assert 0.9e5 < found.value <= found.optimal[0] <= found.optimal[1] < 1.3e5
