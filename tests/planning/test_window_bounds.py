"""Kara's bounds and the window MDP, as `certify` and `plan` show them."""

import pytest

import shortmem


def test_certify_shows_the_bounds_of_a_planned_policy_in_costs():
    problem = "machine-repair:discount=0.5,repair_cost=0.2"
    planned = shortmem.plan(problem, method="window-mdp", window=1, seconds=1)
    certified = shortmem.certify(problem, planned.policy, seconds=2)
    lines = {row["name"]: row for row in certified.bounds}
    assert all(row["error"] <= row["bound"] for row in lines.values())
    predicted = abs(planned.window_mdp_value - certified.optimal[0])
    assert lines["Prop. 1, optimal"]["error"] == pytest.approx(predicted, abs=1e-5)
    assert lines["Theorem 4, this policy"]["error"] == pytest.approx(certified.gap, abs=1e-5)


def test_certify_takes_a_policy_over_bins():
    certified = shortmem.certify("machine-wear", "uniform", discount=0.3, seconds=0.2, warm_up=True)
    assert certified.start == "warm-up"
    assert certified.optimal[0] < certified.optimal[1] < certified.value
    assert certified.bounds[-1]["discretisation"] > 0
