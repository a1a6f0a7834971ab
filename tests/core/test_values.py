"""Exact values against enumeration, and the simulator against exact values."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from dense_models import generators, random_pomdp, random_rows, tables
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import shortmem
from shortmem import Controller, InputError, Mixture, TooLargeError, WindowPolicy
from shortmem.analysis import exact_value, rollout_value, values
from shortmem.analysis.chain import joint_chain, solve_discounted
from shortmem.analysis.conversion import as_controller
from shortmem.features import Layout, build_basis
from shortmem.models.problems import random_model, tiger
from shortmem.sources import ModelSource, new_generator
from shortmem.sources import model as model_source
from shortmem.steps import Windows


def random_policy(model, rng, features="lags+suffixes", window=2, rule="softmax", rewards=False):
    source = ModelSource(model)
    levels = source.possible_rewards() if rewards else None
    basis = build_basis(features, Layout(model.interface, window, model.horizon, levels))
    uniform = WindowPolicy.uniform(model.interface)
    basis.encode_batch(source.open(new_generator(0), window, 8).collect(uniform, 60))
    weights = rng.normal(size=(basis.size, model.n_actions))
    return WindowPolicy(
        model.interface, basis.snapshot(), weights, rule, exploration=rng.choice([0, 0.2])
    )


def enumerated_value(model, policy):
    """Sums over every path of states, actions and observations."""
    moves, signals, rewards = tables(model)

    def onward(state, seen, taken, paid):
        if len(taken) == model.horizon:
            return 0.0
        history = Windows.of_symbols(
            np.array([seen]), np.array([taken], int), model.sign * np.array([paid])
        )
        chances = (
            policy.probabilities(*history.as_steps())[0][:, None, None]
            * moves[:, state, :, None]
            * signals
        )
        total = 0.0
        for action, after, symbol in zip(*np.nonzero(chances), strict=True):
            reward = rewards[action, state, after, symbol]
            later = onward(after, [*seen, symbol], [*taken, action], [*paid, reward])
            total += chances[action, after, symbol] * (reward + model.discount * later)
        return total

    first = model.start[:, None] * model.opening.toarray()
    return sum(
        first[s, o] * onward(s, [o], [], []) for s, o in zip(*np.nonzero(first), strict=True)
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_exact_value_is_the_sum_over_paths(seed):
    rng = np.random.default_rng(seed)
    model = random_pomdp(rng, horizon=3)
    policy = random_policy(
        model, rng, ["lags+suffixes", "openings"][seed % 2], seed % 3, rewards=seed > 3
    )
    assert shortmem.evaluate(model, policy).value == pytest.approx(enumerated_value(model, policy))


def test_a_controller_for_tiger_has_its_closed_form_value():
    model, right = tiger(), 0.85
    # Listen once, then open the other door.
    controller = Controller.deterministic(model.interface, [0, 2, 1], [[1, 2], [0, 0], [0, 0]])
    expected = (-1 + 0.95 * (10 * right - 100 * (1 - right))) / (1 - 0.95**2)
    assert exact_value(model, controller) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("joint_draws", [True, False])
@pytest.mark.parametrize(
    "kind", ["uniform", "softmax", "greedy", "rewards", "function", "controller", "mixture"]
)
def test_rollouts_agree_with_the_exact_value(kind, joint_draws, monkeypatch):
    rng = np.random.default_rng(3)
    if not joint_draws:
        monkeypatch.setattr(model_source, "MAX_JOINT_OUTCOMES", 0)
    model = shortmem.POMDP.from_arrays(
        random_rows(rng, 3, 4, 4),
        rng.dirichlet(np.ones(3), (3, 4)),
        rng.integers(3, size=(3, 4, 4)),
        discount=0.6,
    )
    assert (ModelSource(model).dynamics.emissions is None) == joint_draws
    policy = {
        "uniform": lambda: WindowPolicy.uniform(model.interface),
        "softmax": lambda: random_policy(model, rng),
        "greedy": lambda: random_policy(model, rng, rule="greedy"),
        "rewards": lambda: random_policy(model, rng, rewards=True),
        "function": lambda: random_policy(model, rng, lambda windows: windows.observations),
        "controller": lambda: as_controller(random_policy(model, rng, window=1)),
        "mixture": lambda: Mixture(
            model.interface,
            (random_policy(model, rng), as_controller(random_policy(model, rng))),
            [0.3, 0.7],
        ),
    }[kind]()
    estimate = rollout_value(ModelSource(model), policy, new_generator(1), 20_000)
    assert abs(estimate.mean - exact_value(model, policy)) < estimate.high - estimate.low < 0.05


def test_intervals_cover_as_often_as_they_claim():
    model = replace(tiger(), discount=0.5)
    policy = WindowPolicy.uniform(model.interface)
    truth, source = exact_value(model, policy), ModelSource(model)
    estimates = [rollout_value(source, policy, new_generator(seed), 100) for seed in range(300)]
    assert 0.91 < np.mean([each.low <= truth <= each.high for each in estimates]) < 0.985


@given(generators, st.integers(0, 3), st.sampled_from(["greedy", "softmax"]))
def test_a_window_policy_keeps_its_value_as_a_controller(rng, window, rule):
    model = random_pomdp(rng, horizon=rng.choice([None, 4]))
    policy = random_policy(model, rng, "tabular", window, rule)
    assert exact_value(model, as_controller(policy)) == pytest.approx(
        exact_value(model, policy), abs=1e-7
    )


def test_a_controller_keeps_only_the_memory_that_matters():
    interface = tiger().interface
    by_newest = WindowPolicy.from_table(interface, np.tile(np.eye(3)[:2], (36, 1)), 2)
    assert as_controller(by_newest).nodes == 3  # the start, and one for each observation


@pytest.mark.parametrize("discount", [0.5, 0.99999])
@pytest.mark.parametrize("shape", ["ring", "random"])
def test_large_systems_are_solved(shape, discount):
    rng, size = np.random.default_rng(0), 20_000
    targets = (
        (np.arange(size)[:, None] + 1) % size
        if shape == "ring"
        else rng.integers(size, size=(size, 6))
    )
    width = targets.shape[1]
    chain = sparse.csr_array(
        (np.full(targets.size, 1 / width), targets.ravel(), np.arange(size + 1) * width)
    )
    truth = rng.normal(size=size) + 1 / (1 - discount)
    np.testing.assert_allclose(
        solve_discounted(chain, truth - discount * chain @ truth, discount),
        truth,
        rtol=1e-7,
        atol=1e-8,
    )


def test_a_chain_that_does_not_fit_is_left_to_rollouts(monkeypatch):
    model = random_model(states=5, actions=3, observations=4, seed=0)
    policy = random_policy(model, np.random.default_rng(0))
    truth = exact_value(model, policy)
    with pytest.raises(TooLargeError):
        exact_value(model, policy, max_links=100)
    monkeypatch.setattr(
        values, "joint_chain", lambda model, policy, _: joint_chain(model, policy, 100)
    )
    monkeypatch.setattr("shortmem.planning.valuing.WINDOW_SECONDS", 0)
    result = shortmem.evaluate(model, policy, episodes=2000)
    assert result.method == "rollouts"
    assert result.interval[0] < truth < result.interval[1]


def test_an_interval_allows_for_a_rare_cost_that_never_came():
    moves = [[[1 - 1e-4, 1e-4], [1, 0]]]
    model = shortmem.POMDP.from_arrays(
        moves, [[1], [1]], costs=[[0, 1e4]], discount=1, start=[1, 0], horizon=2
    )
    result = shortmem.evaluate(model, "uniform", method="rollouts", episodes=100)
    assert result.value == result.interval[0] == 0
    assert result.interval[1] > shortmem.evaluate(model, "uniform").value == pytest.approx(1)


def test_no_discount_needs_a_horizon():
    with pytest.raises(InputError, match="--horizon"):
        shortmem.evaluate("tiger", "uniform", discount=1)
    assert shortmem.evaluate("tiger", "uniform", horizon=3).value == pytest.approx(-91)


def test_uniform_values_of_the_public_models(public_data):
    with (public_data / "models" / "reference.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["uniform_policy"]]
    assert rows
    for row in rows:
        result = shortmem.evaluate(public_data / "models" / row["file"], "uniform")
        assert result.interval == (result.value, result.value)
        assert result.value == pytest.approx(float(row["uniform_policy"]), rel=1e-6, abs=1e-7), row[
            "file"
        ]
