"""Three tiny models, whose values were derived in exact fractions by listing paths."""

import json
from pathlib import Path

import numpy as np
import pytest
from golden_models import GOLDEN, leak, repair_memoryless, repair_window
from theory.brute_force import listed

from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import as_printed

EXACT = json.loads((Path(__file__).parent / "exact_values.json").read_text())


def computed(model, policy, features, window):
    space = theory.WindowSpace(model, window)
    full, start = slice(space.n_full), theory.Start(space, warm_up=True)
    law, truth = theory.stationary_law(space, policy), start.true_values(policy)
    limit = theory.td_limit(law, features)
    projection = limit.projection

    def errors(values):
        return {
            "uniform_warmup": start.error(truth, values),
            "worst_warmup": start.error(truth, values, worst=True),
        }

    def for_table(beliefs):
        mdp = theory.WindowMDP(space, beliefs)
        values, solution = mdp.policy_values(policy), mdp.solve()
        stability = theory.filter_stability(mdp, depth=3)
        return {
            "belief": mdp.beliefs[full],
            "policy_value": values[full],
            "optimal_Q": solution.q[full],
            "greedy": solution.actions[full],
            "L_t": stability.terms,
            "Lbar_k": stability.ceilings,
            "S_interval": stability.total(warm_up=True),
            "bound_paper_form": as_printed.proposition_1(model, stability),
            "bound_half_span": theory.memory_bound(model, stability, warm_up=True),
            "policy_value_error_vs_true": errors(values),
            "l2_projection_error": projection.norm(values - projection(values)),
            "l2_error_of_td_limit": projection.norm(values - limit.values),
            "prop4_bound": as_printed.proposition_4(model, projection, values),
            "chebyshev_lambda": projection.uniform_error(values),
            "sigma_min": projection.least_eigenvalue,
            "prop5_bound": as_printed.proposition_5(model, projection, values),
            "thm2_bound_paper_form": as_printed.theorem_2(model, stability, projection, values),
        }

    return {
        "windows": listed(space)[full],
        "stationary_joint": law.joint[full],
        "pi_x": law.states,
        "true_value_hx": start.state_values(policy),
        "true_value_h": truth,
        "td_limit_theta": limit.theta,
        "td_error_vs_true": errors(limit.values),
        "fixed_prior_pi_x": for_table(space.filtered(law.states)),
        "stationary_conditional": for_table(law.beliefs),
    }


def assert_all_close(found, wanted, place):
    if not isinstance(wanted, dict):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9, err_msg=place)
        return
    for key, value in wanted.items():
        assert_all_close(found[key], value, f"{place}.{key}")


@pytest.mark.parametrize("name", EXACT)
def test_every_value(name):
    assert_all_close(computed(*GOLDEN[name]()), EXACT[name], name)


def test_theorem_2_as_printed_fails_on_leak_and_the_corrected_one_holds():
    found = computed(*leak())
    error = found["td_error_vs_true"]["uniform_warmup"]
    assert found["fixed_prior_pi_x"]["thm2_bound_paper_form"] < error - 0.02

    model, policy, features, _ = leak()
    bound = theory.Theorems(model, policy, features=features, warm_up=True).td_value()
    assert bound.error == pytest.approx((error, error))
    assert error < bound.total < 0.217
    assert not bound.vacuous


def test_the_two_tables_agree_only_if_the_policy_has_no_memory():
    def gap(golden):
        found = computed(*golden)
        return np.abs(
            found["fixed_prior_pi_x"]["belief"] - found["stationary_conditional"]["belief"]
        ).max()

    assert gap(repair_memoryless()) < 1e-12
    assert gap(repair_window()) > 0.03
    assert gap(leak()) == pytest.approx(0.1)
