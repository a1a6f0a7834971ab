from dataclasses import replace

import numpy as np
import pytest
from dense_models import generators
from hypothesis import given
from hypothesis import strategies as st
from theory.brute_force import Histories, listed
from theory.cases import random_model, random_policy

from shortmem import POMDP, WindowPolicy
from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import ergodic
from shortmem.models.problems import machine_repair, t_maze, tiger


def law_of(model, policy, length):
    return theory.stationary_law(theory.WindowSpace(model, length), policy)


@given(generators, st.integers(0, 2))
def test_assumption_3_gives_a_law_that_the_chain_of_pairs_keeps(rng, length):
    model = random_model(rng, most_states=3)
    leaky = 0.9 * model.transitions.toarray() + 0.1 * np.eye(model.n_states)[0]
    model = replace(model, transitions=type(model.transitions)(leaky))
    policy = theory.perturbed(random_policy(rng, model, length), 0.3)
    law = law_of(model, policy, length)
    assert theory.state_minorant(model).sum() >= 0.1 - 1e-12
    assert theory.action_minorant(law.space, policy).sum() >= 0.3 - 1e-12

    names = listed(law.space)
    pairs, matrix, _ = Histories(model, length).chain(dict(zip(names, law.policy, strict=True)))
    masses = np.array([law.joint[names.index(window), state] for window, state in pairs])
    np.testing.assert_allclose(masses @ matrix, masses, rtol=1e-10)
    assert masses.sum() == pytest.approx(1) == law.triples.sum()


def test_the_minorants_and_the_perturbed_policy():
    model = machine_repair()
    policy = WindowPolicy.from_table(model.interface, np.eye(2))
    space = theory.WindowSpace(model, 0)
    assert not theory.state_minorant(model).any()
    assert not theory.action_minorant(space, policy).any()
    twice = theory.perturbed(theory.perturbed(policy, 0.2), 0.5)
    np.testing.assert_allclose(space.probabilities(twice), [[0.7, 0.3], [0.3, 0.7]])
    np.testing.assert_allclose(theory.action_minorant(space, twice), [0.3, 0.3])


def test_a_memoryless_policy_sees_the_filter_even_if_emissions_depend_on_the_action():
    model = tiger()
    law = law_of(
        model, WindowPolicy.from_table(model.interface, [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1]]), 2
    )
    visited = law.windows > 0
    np.testing.assert_allclose(law.beliefs[visited], law.space.filtered(law.prior)[visited])


@pytest.mark.parametrize("failure", [1e-2, 1e-5])
def test_iteration_agrees_with_elimination_in_rare_windows(monkeypatch, failure):
    model = machine_repair(failure=failure, success=failure, accuracy=0.999)
    policy = theory.perturbed(WindowPolicy.from_table(model.interface, np.eye(2)), 1e-3)
    eliminated = law_of(model, policy, 3)
    monkeypatch.setattr(ergodic, "MAX_ELIMINATED", 0)
    assert eliminated.joint[eliminated.joint > 0].min() < 1e-20
    np.testing.assert_allclose(law_of(model, policy, 3).joint, eliminated.joint, rtol=1e-7)


def test_a_reducible_chain_is_named():
    model = tiger()
    with pytest.raises(theory.NotErgodicError, match="reducible: it can end in any of 2 closed"):
        law_of(model, WindowPolicy.from_table(model.interface, [[1, 0, 0]] * 2), 1)


def test_a_periodic_chain_is_named():
    model = POMDP.from_arrays(
        [np.roll(np.eye(3), 1, 0)], np.ones((3, 1)), [[0, 1, 2]], discount=0.5
    )
    with pytest.raises(theory.NotErgodicError, match="periodic, with period 3"):
        law_of(model, WindowPolicy.uniform(model.interface), 1)


def test_transient_states_are_no_obstacle():
    model = t_maze(length=2)
    assert law_of(model, WindowPolicy.uniform(model.interface), 1).states[-1] == pytest.approx(1)
