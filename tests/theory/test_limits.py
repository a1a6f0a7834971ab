from itertools import product

import numpy as np
import pytest
from dense_models import generators
from golden_models import repair_window
from hypothesis import given

import shortmem
from shortmem import POMDP, DivergenceError, WindowPolicy
from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import exploration
from shortmem.models.problems import machine_repair, tiger


def uniform_law(model, length):
    return theory.stationary_law(
        theory.WindowSpace(model, length), WindowPolicy.uniform(model.interface)
    )


def guessing(discount):
    sticky = [[0.8, 0.2], [0.2, 0.8]]
    return POMDP.from_arrays(
        [sticky] * 2, sticky, costs=-np.eye(2), discount=discount, first_observation=True
    )


UNEVEN = np.array([[0.5, 1], [0.4, 0.8]])[..., None]  # one feature, by observation and action


@given(generators)
def test_projection_is_weighted_least_squares_even_with_dependent_features(rng):
    features = rng.normal(size=(9, 3)) @ rng.normal(size=(3, 5))
    weights, values = rng.dirichlet(np.ones(9)) * (np.arange(9) > 0), rng.normal(size=9)
    roots = np.sqrt(weights)
    theta = np.linalg.lstsq(roots[:, None] * features, roots * values, rcond=1e-10)[0]
    projection = theory.Projection(features, weights)
    assert projection.rank == 3
    np.testing.assert_allclose(projection.fit @ values, theta, atol=1e-9)
    inverse = np.linalg.pinv(features.T * weights @ features, rcond=1e-12)
    np.testing.assert_allclose(projection.leverages**2, np.diag(features @ inverse @ features.T))


@given(generators)
def test_the_shortcuts_for_indicators_agree_with_the_general_case(rng):
    features, values = np.eye(4)[rng.integers(4, size=9)], rng.normal(size=9)
    weights = rng.dirichlet(np.ones(9)) * (np.arange(9) > 2)
    quick, general = (theory.Projection(sign * features, weights) for sign in (1, -1))
    assert (quick.indicators, general.indicators) == (True, False)
    np.testing.assert_allclose(quick(values), general(values), atol=1e-12)
    np.testing.assert_allclose(quick.leverages, general.leverages, atol=1e-9)
    assert quick.least_eigenvalue == pytest.approx(general.least_eigenvalue)
    rows = np.arange(9)
    assert quick.uniform_error(values, rows) == pytest.approx(general.uniform_error(values, rows))


@pytest.mark.parametrize("features", [[[0, 1], [0, 1], [1, 1]], [[1, 1, 0], [1, 1, 0], [1, 0, 1]]])
def test_a_rare_row_keeps_its_own_feature(features):
    projection = theory.Projection(features, np.array([0.5, 0.5, 1e-30]))
    np.testing.assert_allclose(projection(np.array([1.0, 3, 7])), [2, 2, 7])


def test_lambda_matches_chebyshevs_theorem_on_many_rows():
    # No cubic is nearer to x⁴ on [−1, 1] than 1/8, the size of T₄/8.
    points = np.cos(np.linspace(0, np.pi, 4001))
    projection = theory.Projection(np.vander(points, 4), np.full(len(points), 1 / len(points)))
    assert projection.uniform_error(points**4) == pytest.approx(1 / 8, abs=1e-9)


def test_the_td_limit_is_the_fixed_point_of_a_contraction():
    model, policy, features, length = repair_window()
    law = theory.stationary_law(theory.WindowSpace(model, length), policy)
    limit = theory.td_limit(law, features)
    project, rng = limit.projection, np.random.default_rng(0)

    def operator(values):
        return project(limit.mdp.policy_operator(policy, values))

    np.testing.assert_allclose(operator(limit.values), limit.values)
    for change in rng.normal(size=(20, len(law.space))) + rng.normal(size=(20, 1)):
        moved = operator(limit.values + change) - limit.values
        assert project.norm(moved) <= model.discount * project.norm(change)

    repeated = theory.td_limit(law, np.hstack([features, features[:, :1]]))
    np.testing.assert_allclose(repeated.values, limit.values)
    assert repeated.theta[[0, 3]] == pytest.approx([limit.theta[0] / 2] * 2)


def test_tabular_limits_are_the_values_of_the_stationary_table():
    law = uniform_law(tiger(), 2)
    visited, mdp = law.windows > 0, theory.WindowMDP(law.space, law.beliefs)
    np.testing.assert_allclose(
        theory.td_limit(law).values[visited], mdp.policy_values(law.policy)[visited]
    )
    np.testing.assert_allclose(theory.q_learning_limit(law).values[visited], mdp.solve().q[visited])


def test_theorem_3_equation_13_reaches_the_computed_limit():
    # The features are no indicators, and β² exceeds the chance of an action.
    model = guessing(0.75)
    features = np.array([[[1, 1], [1, 0.6]], [[1, -1], [1, -0.3]]])
    law = uniform_law(model, 0)
    assert theory.check_exploration(law, features).holds
    limit = theory.q_learning_limit(law, features)
    learned = shortmem.learn(
        model,
        method="q-learning",
        window=0,
        features=features,
        steps=1_000_000,
        step_size="t^-0.7",
        one_trajectory=True,
    )
    theta = model.sign * learned.policy.weights[:2, 0]
    np.testing.assert_allclose(theta, limit.theta, atol=0.02)
    assert np.abs(limit.values - limit.mdp.solve().q).max() > 0.03


def test_assumption_5_fails_where_equation_13_diverges():
    law = uniform_law(guessing(0.95), 0)
    verdict = theory.check_exploration(law, UNEVEN)
    assert verdict.holds is False
    assert verdict.low == pytest.approx(0.95**2 * 1.6)
    with pytest.raises(DivergenceError, match="does not settle"):
        theory.q_learning_limit(law, UNEVEN)
    assert theory.check_exploration(uniform_law(guessing(0.79), 0), UNEVEN).holds


@pytest.mark.parametrize(("discount", "holds"), [(0.7, True), (0.5**0.5, False), (0.9, False)])
def test_assumption_5_for_a_table(discount, holds):
    verdict = theory.check_exploration(uniform_law(machine_repair(discount=discount), 2))
    assert (verdict.holds, verdict.low) == (holds, pytest.approx(2 * discount**2))


@pytest.mark.parametrize("classes", [[[0, 1], [1, 2]], [[0, 0], [1, 0]], [[0, 1], [1, 1]]])
def test_the_formula_for_indicators_agrees_with_the_search(classes):
    features = np.eye(3)[np.array(classes)]
    ratio = theory.check_exploration(uniform_law(machine_repair(discount=0.5), 0), features).low
    for factor, holds in [(0.999, True), (1.001, False)]:
        law = uniform_law(machine_repair(discount=factor * 0.5 / ratio**0.5), 0)
        assert theory.check_exploration(law, -features).holds is holds


def test_assumption_5_fails_if_an_action_is_never_taken():
    model = machine_repair(discount=0.1)
    law = theory.stationary_law(theory.WindowSpace(model, 0), np.eye(2))
    assert theory.check_exploration(law).holds is False


@pytest.mark.parametrize("seed", range(6))
def test_the_search_decides_assumption_5_on_both_sides_of_its_threshold(monkeypatch, seed):
    # With two features, the greedy policy changes only at the angles of θ that tie two actions.
    features = np.random.default_rng(seed).normal(size=(8, 2, 2))
    law = uniform_law(machine_repair(), 1)
    ties = np.arctan2(*(features[:, 0] - features[:, 1]).T[::-1]) + np.pi / 2
    angles = [tie + turn + side for tie, turn, side in product(ties, (0, np.pi), (-1e-7, 1e-7))]
    explored = np.einsum("ha,hai,haj->ij", law.pairs[:8], features, features)

    def ratio(theta):
        chosen = features[np.arange(8), (features @ theta).argmax(axis=1)]
        return np.linalg.eigvals(
            np.linalg.solve(explored, chosen.T * law.windows[:8] @ chosen)
        ).max()

    threshold = max(map(ratio, [[0, 0], *np.transpose([np.cos(angles), np.sin(angles)])])) ** -0.5
    monkeypatch.setattr(exploration, "SAMPLES", 0)
    below, above = (
        uniform_law(machine_repair(discount=threshold * factor), 1) for factor in (0.999, 1.001)
    )
    assert theory.check_exploration(below, features).holds is True
    assert theory.check_exploration(above, features).holds is False
    assert theory.check_exploration(below, features, max_programs=1).holds is None


def test_the_exactly_linear_case():
    # Payoffs and the kernel are linear in the belief, so the belief's entries are enough at N = 0.
    model = POMDP.from_arrays(
        [[[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.2, 0.8]]],
        [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]],
        [[1, 0], [0, 2]],
        discount=0.95,
        first_observation=True,
    )
    law = uniform_law(model, 0)
    mdp = theory.WindowMDP(law.space, law.beliefs)
    assert theory.is_exactly_linear(mdp, law.beliefs)
    assert not theory.is_exactly_linear(mdp, law.beliefs**2)
    assert theory.check_exploration(law, law.beliefs).holds is False
    np.testing.assert_allclose(theory.q_learning_limit(law, law.beliefs).values, mdp.solve().q)

    # At N = 1 the payoffs are still linear in the belief, but the next window is not.
    longer = theory.window_mdp(model, 1)
    assert not theory.is_exactly_linear(longer, longer.beliefs[: longer.space.n_full])
    assert theory.is_exactly_linear(longer, "tabular")
