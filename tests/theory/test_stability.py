import numpy as np
import pytest
from dense_models import generators, random_rows
from golden_models import leak
from hypothesis import given
from hypothesis import strategies as st
from theory.brute_force import Histories, listed
from theory.cases import random_model

from shortmem import POMDP, WindowPolicy
from shortmem.analysis import finite_window as theory
from shortmem.models.problems import machine_repair, tiger


@given(generators, st.integers(0, 2))
def test_terms_are_exact_and_ceilings_hold_for_any_table(rng, length):
    space = theory.WindowSpace(random_model(rng, most_states=3), length)
    beliefs = rng.random(space.possible_states.shape) * space.possible_states
    mdp = theory.WindowMDP(space, beliefs / beliefs.sum(axis=1, keepdims=True))
    table, histories = (
        dict(zip(listed(space), mdp.beliefs, strict=True)),
        Histories(space.model, length),
    )
    distances = np.array([histories.distance(table, time) for time in range(4)])

    stability = theory.filter_stability(mdp, depth=3 - length)
    np.testing.assert_allclose([*stability.padded, *stability.terms], distances, atol=1e-12)
    for depth, ceiling in enumerate(stability.ceilings):
        assert stability.terms[depth:].max() <= ceiling + 1e-12
    assert stability.total()[0] == pytest.approx(space.model.discount ** np.arange(4) @ distances)


@given(generators, st.integers(0, 2))
def test_dobrushins_bound_holds_for_priors_that_rule_windows_out(rng, length):
    model = random_model(rng)
    mdp = theory.window_mdp(model, length, random_rows(rng, model.n_states))
    terms = theory.filter_stability(mdp, depth=2).terms
    assert terms.max() <= theory.dobrushin_stability(model, length).cap + 1e-12


def test_dobrushins_coefficients():
    assert theory.dobrushin([[0.9, 0.1], [0.4, 0.6], [0.5, 0.5]]) == pytest.approx(0.5)
    assert theory.dobrushin([[0.4, 0.3, 0.3], [1, 0, 0], [0, 0.5, 0.5]]) == 0
    assert theory.contraction_rate(leak().model) == pytest.approx(0.5)
    assert theory.contraction_rate(tiger()) == pytest.approx(1.7)


def test_less_work_only_widens_the_bracket():
    mdp = theory.window_mdp(machine_repair(discount=0.6), 1)
    lows, highs = np.transpose(
        [theory.filter_stability(mdp, work=work).total() for work in (0, 100, 10_000, 1_000_000)]
    )
    assert (lows[0], highs[0]) == pytest.approx((0, 0.6 * 2 / 0.4))
    assert (np.diff(lows) > 0).all()
    assert (np.diff(highs) < 0).all()
    assert highs[-1] < 1.2 * lows[-1]


@pytest.mark.parametrize("warm_up", [False, True])
@pytest.mark.parametrize("first_observation", [False, True])
def test_the_estimate_covers_the_exact_sum_when_there_is_one_action(first_observation, warm_up):
    moves, signals = [[[0.95, 0.05], [0.1, 0.9]]], [[0.7, 0.3], [0.4, 0.6]]
    model = POMDP.from_arrays(
        moves, signals, [[0, 1]], discount=0.5, first_observation=first_observation
    )
    low, high = theory.filter_stability(theory.window_mdp(model, 1), depth=12).total(warm_up)
    policy = WindowPolicy.uniform(model.interface)
    estimate = theory.sampled_stability(model, policy, 1, warm_up=warm_up, episodes=4000)
    assert estimate.low < high
    assert low < estimate.high < estimate.low + 0.1 * high
