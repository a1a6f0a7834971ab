import json
from dataclasses import replace

import numpy as np
import pytest
from golden_models import leak
from theory.brute_force import optimal_bracket

from shortmem import POMDP, Controller, InputError, WindowPolicy
from shortmem.analysis import finite_window as theory
from shortmem.features import Layout, build_basis, lags
from shortmem.models.continuous import machine_wear
from shortmem.models.problems import random_model, tiger


def certificate(model, policy, **options):
    tables = theory.window_certificate(model, policy, bracket=optimal_bracket, **options)
    json.dumps(tables, allow_nan=False)
    return (
        {row["name"]: row for row in tables["bounds"]},
        {row["name"]: row["holds"] for row in tables["assumptions"]},
        " ".join(row["note"] for row in tables["notes"]),
    )


def test_every_line_of_a_small_model():
    model, policy, *_ = leak()
    bounds, holds, notes = certificate(model, policy, warm_up=True)
    for row in bounds.values():
        assert row["error"] <= row["bound"]
        assert row["bound"] == pytest.approx(row["memory"] + row["projection"])
        assert row["vacuous"] is False
    assert bounds["Theorem 2"]["error"] == pytest.approx(11 / 112)
    assert all(holds.values())
    assert not notes


def test_the_start_changes_both_the_bound_and_the_error():
    model, policy, *_ = leak()
    padded, warm = (
        certificate(model, policy, warm_up=w)[0]["Prop. 1, stationary"] for w in (False, True)
    )
    assert padded["bound"] == pytest.approx(model.discount * warm["bound"])
    assert padded["error"] < warm["error"] / 2


def test_a_fully_observed_model_has_bounds_of_zero():
    moves = [[[0.7, 0.3], [0.2, 0.8]], [[0.5, 0.5], [0.9, 0.1]]]
    model = POMDP.from_arrays(
        moves, np.eye(2), [[1, 0], [0, 3]], discount=0.05, first_observation=True
    )
    bounds, _, _ = certificate(model, theory.plan_window_mdp(model, 0)[0])
    assert {(row["bound"], row["error"]) for row in bounds.values()} == {(0, 0)}


def test_a_reducible_chain_leaves_the_fixed_prior_lines():
    model = tiger()
    bounds, holds, notes = certificate(
        model, WindowPolicy.from_table(model.interface, [[1, 0, 0]] * 2)
    )
    assert holds["2, ergodicity"] is False
    assert holds["5, exploration"] is None
    assert "reducible" in notes
    assert bounds["Theorem 2"]["bound"] is bounds["Theorem 2"]["vacuous"] is None
    assert bounds["Prop. 1, fixed prior"]["vacuous"] is True
    assert bounds["Theorem 4, this policy"]["error"] is None
    assert "the error is between" in notes


def test_too_many_windows_leave_dobrushins_bound_and_an_estimate():
    model = random_model(5, 3, 4, branching=5, signals=4, discount=0.5)
    basis = lags(Layout(model.interface, 30))
    policy = WindowPolicy(model.interface, basis, np.zeros((basis.size, 3)), "softmax")
    bounds, holds, notes = certificate(model, policy)
    assert bounds["Prop. 1, fixed prior"]["bound"] < 1e-6
    assert bounds["Prop. 1, fixed prior"]["error"] is bounds["Prop. 4"]["bound"] is None
    assert holds["2, ergodicity"] is None
    assert "shorter window" in notes
    assert "an estimate, not a bound" in notes


def test_a_binned_model_has_a_discretisation_part_even_with_far_tails():
    binning = theory.Binning(machine_wear(noise=0.01, discount=0.1), [0.3, 0.9])
    policy, _ = theory.plan_window_mdp(binning.model, 2)
    bounds, _, _ = certificate(binning, theory.perturbed(policy, 0.1))
    assert bounds["Theorem 4, greedy"]["discretisation"] == pytest.approx(binning.gain())
    assert bounds["Theorem 2"]["discretisation"] == 0
    assert bounds["Theorem 2"]["error"] <= bounds["Theorem 2"]["bound"]


@pytest.mark.parametrize("discount", [0, 0.5])
def test_features_that_are_all_zero(discount):
    model = tiger(discount=discount)
    basis = build_basis(np.zeros((2, 2)), Layout(model.interface, 0))
    bounds, _, _ = certificate(
        model, WindowPolicy(model.interface, basis, np.zeros((2, 3)), "softmax")
    )
    assert bounds["Prop. 5"]["error"] == pytest.approx(91 / 3 / (1 - discount))
    assert bounds["Prop. 5"]["error"] <= bounds["Prop. 5"]["bound"]


def test_a_policy_that_lacks_an_action_gets_a_note():
    model = tiger()
    listener = WindowPolicy.uniform(replace(model.interface, actions=("listen",)))
    assert "never heard of the action 'open-left'" in certificate(model, listener)[2]


def test_what_the_theory_does_not_cover_gets_no_table():
    model = tiger()
    controller = Controller.deterministic(model.interface, [0], [[0, 0]])
    episodic = model.with_objective(horizon=3)
    for case in ((model, controller), (episodic, WindowPolicy.uniform(model.interface))):
        assert theory.window_certificate(*case) == {}
        with pytest.raises(InputError, match="cannot use --warm-up"):
            theory.window_certificate(*case, warm_up=True)
