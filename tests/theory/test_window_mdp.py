from dataclasses import replace

import numpy as np
import pytest
from dense_models import generators, random_rows
from hypothesis import given
from hypothesis import strategies as st
from theory.brute_force import Histories, listed
from theory.cases import random_model, random_policy

from shortmem import POMDP, InputError, TooLargeError, WindowPolicy, load_model
from shortmem.analysis import exact_value
from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import mdp as mdp_module
from shortmem.models.belief import belief_after
from shortmem.models.problems import machine_repair, t_maze, tiger

lengths = st.integers(0, 2)


def dense_mdp(space, beliefs):
    """Payoffs [window, action] and the kernel [window, action, window], from equations 5 to 7."""
    names, histories = listed(space), Histories(space.model, space.length)
    kernel = np.zeros((len(space), space.model.n_actions, len(space)))
    for window, action in np.ndindex(kernel.shape[:2]):
        for following, weight in histories.after(names[window], beliefs[window], action):
            kernel[window, action, names.index(following)] = weight.sum()
    return beliefs @ histories.payoffs.T, kernel


@given(generators, lengths)
def test_exactly_the_reachable_windows_and_states_are_listed(rng, length):
    space = theory.WindowSpace(random_model(rng), length)
    names = listed(space)
    found = [(names[window], state) for window, state in np.argwhere(space.possible_states)]
    assert sorted(found) == Histories(space.model, length).pairs()
    assert names[: space.n_full] == sorted(name for name in names if len(name) > 2 * length)


@given(generators, lengths)
def test_values_solve_the_equations_for_any_table(rng, length):
    model = random_model(rng)
    space = theory.WindowSpace(model, length)
    beliefs = rng.random(space.possible_states.shape) * space.possible_states
    mdp = theory.WindowMDP(space, beliefs / beliefs.sum(axis=1, keepdims=True))
    payoffs, kernel = dense_mdp(space, mdp.beliefs)
    close = {"atol": 1e-9 * np.abs(payoffs).max() / (1 - model.discount), "rtol": 0}

    table = random_rows(rng, len(space), model.n_actions)
    onward = np.einsum("ha,hak->hk", table, kernel)
    values = np.linalg.solve(np.eye(len(space)) - model.discount * onward, (table * payoffs).sum(1))
    np.testing.assert_allclose(mdp.transitions(table).toarray(), onward, atol=1e-12)
    np.testing.assert_allclose(mdp.policy_values(table), values, **close)
    np.testing.assert_allclose(mdp.policy_operator(table, values), values, **close)

    solution = mdp.solve()
    best = solution.q.min(axis=1) if model.costs else solution.q.max(axis=1)
    np.testing.assert_allclose(solution.q, payoffs + model.discount * kernel @ best, **close)
    np.testing.assert_allclose(mdp.optimal_operator(solution.q), solution.q, **close)
    np.testing.assert_allclose(mdp.policy_values(solution.policy()), best, **close)


def test_a_fixed_prior_table_is_the_bayes_filter():
    model = machine_repair()
    space, prior = theory.WindowSpace(model, 2), np.array([0.9, 0.1])
    for (first, *rest), belief in zip(listed(space), space.filtered(prior), strict=True):
        begun = replace(model, start=prior) if len(rest) == 4 else model
        history = zip(rest[::2], rest[1::2], strict=True)
        np.testing.assert_allclose(belief, belief_after(begun, history, first))


def test_a_window_that_the_prior_rules_out_falls_back():
    model = POMDP.from_arrays(
        [np.eye(2)], np.eye(2), [[0, 1]], discount=0.5, first_observation=True
    )
    mdp = theory.window_mdp(model, 1, prior=[1, 0])
    np.testing.assert_array_equal(mdp.beliefs[:2], np.eye(2))


@given(generators, lengths)
def test_true_values_match_the_chain_of_pairs_from_both_starts(rng, length):
    model = random_model(rng, most_states=3)
    policy, space = random_policy(rng, model, length), theory.WindowSpace(model, length)
    names = listed(space)
    pairs, matrix, payoffs = Histories(model, length).chain(
        dict(zip(names, space.probabilities(policy), strict=True))
    )
    values = np.linalg.solve(np.eye(len(pairs)) - model.discount * matrix, payoffs)
    for warm_up in (True, False):
        start = theory.Start(space, warm_up)
        wanted = [
            sum(
                belief[state] * values[pairs[names[window], state]]
                for state in np.flatnonzero(belief)
            )
            for window, belief in zip(start.windows, start.beliefs, strict=True)
        ]
        assert start.true_values(policy) == pytest.approx(wanted, abs=1e-7)
        assert start.chances.sum() == pytest.approx(1)
    assert start.mean(np.array(wanted)) == pytest.approx(model.sign * exact_value(model, policy))


def test_the_model_after_a_warm_up_knows_the_first_window():
    # One unpaid step is a listen one time in three, which names the right door 85% of the time.
    started = theory.Start(theory.WindowSpace(tiger(), 1), warm_up=True).model()
    joint = started.opening.toarray().T * started.start
    assert joint.max(axis=1).sum() == pytest.approx(0.85 / 3 + 0.5 * 2 / 3)


def test_a_long_enough_window_solves_the_maze_and_a_shorter_one_does_not():
    model = t_maze(length=3)
    best = 4 * model.discount**3
    policy, details = theory.plan_window_mdp(model, 3)
    assert exact_value(model, policy) == pytest.approx(best)
    assert details["window_mdp_value"] == pytest.approx(best, abs=1e-6)
    assert exact_value(model, theory.plan_window_mdp(model, 1)[0]) < 0.9 * best


def test_a_policy_that_lists_only_what_it_reaches_is_worth_the_same(monkeypatch):
    solution = theory.window_mdp(tiger(), 4).solve()
    whole = solution.policy()
    monkeypatch.setattr(mdp_module, "MAX_LISTED", 0)
    assert solution.policy().basis.size < whole.basis.size / 2
    assert exact_value(tiger(), solution.policy()) == pytest.approx(exact_value(tiger(), whole))


def test_a_chain_that_never_mixes_is_solved_at_a_discount_near_one():
    model = POMDP.from_arrays(
        [np.eye(2)], np.eye(2), [[0, 1]], discount=0.99999, first_observation=True
    )
    assert theory.window_mdp(model, 0).solve().values == pytest.approx([0, 100_000], abs=1e-3)


def test_the_error_is_true_when_time_runs_out():
    mdp = theory.window_mdp(tiger(), 2)
    rough = mdp.solve(seconds=0)
    assert 1 < np.abs(rough.values - mdp.solve().values).max() <= rough.error


def test_a_policy_meets_the_model_by_name():
    model = machine_repair()
    swapped = replace(model, actions=model.actions[::-1], observations=model.observations[::-1])
    policy = random_policy(np.random.default_rng(0), swapped, 1)
    start = theory.Start(theory.WindowSpace(model, 1))
    assert start.mean(start.true_values(policy)) == pytest.approx(-exact_value(model, policy))


def test_bad_input_is_refused():
    model = t_maze(length=2)
    space = theory.WindowSpace(model, 0)
    with pytest.raises(InputError, match="cannot occur with that window"):
        theory.WindowMDP(space, np.full((len(space), model.n_states), 1 / model.n_states))
    with pytest.raises(InputError, match="a prior needs probabilities"):
        space.filtered([0.5, 0.5])
    with pytest.raises(InputError, match="reads 1 past steps"):
        space.probabilities(WindowPolicy.from_table(model.interface, np.full((100, 4), 0.25), 1))
    with pytest.raises(InputError, match="no horizon"):
        theory.WindowSpace(model.with_objective(horizon=5), 1)
    with pytest.raises(InputError, match="needs --window"):
        theory.plan_window_mdp(model, None)
    with pytest.raises(TooLargeError, match="shorter window"):
        theory.WindowSpace(tiger(), 50, max_entries=10_000)


def test_hallway_at_window_2(public_data):
    solution = theory.window_mdp(load_model(public_data / "models/hallway.pomdp"), 2).solve(1e-6)
    assert len(solution.values) < 21 * (5 * 21) ** 2
    assert np.abs(solution.q.max(axis=1) - solution.values).max() < 2e-6
