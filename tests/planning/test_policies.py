"""Planned controllers and window policies, valued independently on the joint chain."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from dense_models import generators, random_pomdp, random_rows
from hypothesis import given, settings

from shortmem import POMDP, Controller, WindowPolicy, load_model
from shortmem.analysis import Value, exact_value
from shortmem.analysis.finite_window import plan_window_mdp
from shortmem.compiled import clock
from shortmem.errors import TooLargeError
from shortmem.models.problems import random_model, t_maze, tiger
from shortmem.planning import Planner, controller_value, exact_policy_value
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.drift import Drift
from shortmem.planning.fitting.rivals import Rival, Rivals


def varied_model(rng):
    model = random_pomdp(rng)
    if rng.random() < 0.5:
        model = replace(model, first_emissions=model.emission_matrix(0))
    return model.with_objective(horizon=int(rng.integers(1, 6))) if rng.random() < 0.4 else model


def assert_true(model, found):
    assert found.value.exact
    assert exact_value(model, found.policy) == pytest.approx(found.value.mean, abs=1e-6)
    assert found.value.mean <= found.optimal[0] <= found.optimal[1]


@settings(max_examples=25)
@given(generators)
def test_a_controller_is_worth_what_the_plan_says(rng):
    model, most = varied_model(rng), [None, 1, 2, 3][rng.integers(4)]
    found = Planner(model, seconds=0.08).controller(most)
    assert_true(model, found)
    assert found.policy.nodes <= (most or np.inf)


@settings(max_examples=25)
@given(generators)
def test_a_window_policy_is_worth_what_the_plan_says(rng):
    model, window = varied_model(rng), int(rng.integers(4))
    found = Planner(model, seconds=0.1).window_policy(window)
    assert_true(model, found)
    assert found.policy.window == window


@given(generators)
def test_stochastic_controllers_are_valued_as_on_the_joint_chain(rng):
    model, counts = varied_model(rng), rng.integers(1, 4, 4)
    if rng.random() < 0.3:
        model = model.with_objective(rng.choice([1, 0.99]), int(rng.integers(5, 300)))
    width = model.interface.column_sizes[0] + 1
    controller = Controller(
        model.interface,
        starts=rng.integers(4, size=width),
        offsets=np.cumsum([0, *counts]),
        actions=rng.integers(model.n_actions, size=counts.sum()),
        probabilities=np.concatenate([random_rows(rng, count) for count in counts]),
        successors=rng.integers(4, size=(counts.sum(), width)),
    )
    assert controller_value(model, controller) == pytest.approx(
        exact_value(model, controller), abs=1e-6
    )


@pytest.mark.parametrize(("model", "nodes"), [(tiger(), 5), (t_maze(length=12), 4)])
def test_the_default_controller_is_optimal_and_smallest(model, nodes):
    found = Planner(model, seconds=10).controller()
    assert_true(model, found)
    assert found.policy.nodes == nodes
    assert found.value.mean == pytest.approx(found.optimal[1], rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_two_nodes_match_the_best_of_all_such_controllers(seed):
    model = random_model(states=4, actions=2, observations=2, seed=seed)
    best = max(
        exact_value(
            model, Controller.deterministic(model.interface, actions, np.reshape(links, (2, 2)))
        )
        for actions, links in product(product(range(2), repeat=2), product(range(2), repeat=4))
    )
    assert Planner(model, seconds=10, gap=0.05).controller(2).value.mean == pytest.approx(
        best, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_deterministic_memoryless_policy_is_better(seed):
    model = random_model(states=5, actions=2, observations=3, seed=seed)
    best = max(
        exact_value(model, WindowPolicy.from_table(model.interface, np.eye(2)[list(actions)]))
        for actions in product(range(2), repeat=3)
    )
    assert Planner(model, seconds=10, gap=0.05).window_policy(0).value.mean >= best - 1e-4


def test_a_long_enough_window_solves_the_maze():
    found = Planner(t_maze(length=6), seconds=10).window_policy(8)
    assert found.value.mean == pytest.approx(found.optimal[1], rel=1e-4)


def test_a_window_on_a_large_model_beats_the_window_mdp():
    model = random_model(states=300, seed=1)
    greedy, _ = plan_window_mdp(model, 2)
    assert Planner(model, seconds=0.6).window_policy(2).value.low > exact_policy_value(
        model, greedy
    )


@settings(max_examples=15)
@given(generators)
def test_a_drifted_policy_is_worth_what_it_says(rng):
    model, window = varied_model(rng), int(rng.integers(4))
    search = Planner(model, seconds=1).search
    contexts = Contexts(model, search.space, window)
    drift = Drift(contexts, search.lower, search.space.precision, taught=rng.random() < 0.5)
    chances, valued = drift.run(Deadline.after(0.02), Deadline.after(1))
    assert exact_value(model, contexts.policy(chances)) == pytest.approx(valued.value, abs=1e-6)


def test_a_rival_is_valued_truly_or_gives_up():
    rivals = Rivals(tiger(), np.random.default_rng(0))
    policy, value = rivals.best(2, -20, Deadline.after(0.4))
    assert policy.window == 2
    assert value.interval == pytest.approx((exact_value(tiger(), policy),) * 2)
    assert rivals.best(2, 200, Deadline.after(0.2)) is None


def test_an_estimate_has_no_part_in_the_bracket(monkeypatch):
    model = random_model(states=300)
    lucky = Rival(WindowPolicy.uniform(model.interface), Value(100, 99, 101, episodes=30))
    monkeypatch.setattr(Rivals, "best", lambda *_: lucky)
    monkeypatch.setattr("shortmem.planning.fitting.window_race.RIVAL_SECONDS", 0)
    found = Planner(model, seconds=0.6).window_policy(8)
    assert found.value == lucky.value
    assert found.optimal[0] <= found.optimal[1] <= 20


@pytest.mark.parametrize("horizon", [60, 1_000_000])
def test_a_window_over_a_long_horizon_keeps_to_the_time(horizon):
    model, began = tiger().with_objective(horizon=horizon), clock()
    found = Planner(model, seconds=0.5).window_policy(3)
    assert clock() - began < 0.75
    assert found.policy.window == 3
    assert found.value.interval == pytest.approx((exact_value(model, found.policy),) * 2)
    assert 0.9 * horizon < found.value.mean <= found.optimal[1]


def test_a_dense_model_is_not_unrolled_when_there_is_no_time():
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(300), (3, 300)), rng.dirichlet(np.ones(4), 300)
    model = POMDP.from_arrays(*tables, rng.normal(size=(3, 300)), discount=1, horizon=30)
    began, found = clock(), Planner(model, seconds=0.5).controller(2)
    assert clock() - began < 0.75
    assert_true(model, found)


def test_a_window_policy_past_the_joint_chain_is_still_valued_exactly():
    model = random_model(states=40, actions=2, observations=6, branching=40, signals=6)
    policy = WindowPolicy.from_table(model.interface, np.eye(2)[[0, 1, 1, 0, 1, 0]])
    with pytest.raises(TooLargeError):
        exact_value(model, policy, 35_000)
    assert exact_policy_value(model, policy, 0.05) == pytest.approx(exact_value(model, policy))


def test_a_reward_far_past_the_discounts_reach_is_found():
    found = Planner(t_maze(length=200, discount=0.97), seconds=10).controller()
    assert found.value.mean == pytest.approx(found.optimal[1], rel=1e-3)


def test_cheese_is_optimal_with_four_nodes(public_data):
    found = Planner(load_model(public_data / "models" / "cheese.95.pomdp"), 10).controller(4)
    assert found.value.mean == pytest.approx(3.4862, abs=1e-4)
