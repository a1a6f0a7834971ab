"""The bracket on the optimal value, against brute force and published bounds."""

import csv
import weakref
from dataclasses import replace

import numpy as np
import pytest
from dense_models import generators, random_pomdp, tables
from hypothesis import given, settings

from shortmem import POMDP, TooLargeError, load_model
from shortmem.compiled import clock
from shortmem.models.problems import random_model, t_maze, tiger
from shortmem.planning import Planner, optimal_bracket, rough_upper_bound, showing_rewards
from shortmem.planning.beliefs.partition import partition
from shortmem.planning.beliefs.task import Task
from shortmem.planning.deadline import Deadline
from shortmem.planning.fixed_point import descend
from shortmem.planning.steady import endless, horizon_bound


def brute_force(model, steps, sees_rewards=False):
    """The best reward over that many steps, by walking the whole tree of histories."""
    moves, signals, rewards = tables(model)
    chances = moves[..., None] * signals[:, None]
    shown = [rewards == level for level in np.unique(rewards)] if sees_rewards else [1]
    branches = np.concatenate([chances * mask for mask in shown], axis=3)

    def best(beliefs, left):
        worths = beliefs @ model.rewards.T
        if left > 1:
            following = np.einsum("bs,asto->baot", beliefs, branches)
            possible = following.any(axis=3)
            values = np.zeros(possible.shape)
            values[possible] = best(following[possible], left - 1)
            worths += model.discount * values.sum(axis=2)
        return worths.max(axis=1)

    return best(model.opening.toarray().T * model.start, steps).sum()


def tiny_model(rng):
    """Half of these show an observation before the first action."""
    model = random_pomdp(rng)
    return replace(model, first_emissions=model.emission_matrix(0)) if rng.random() < 0.5 else model


@given(generators)
def test_a_horizon_is_solved_exactly(rng):
    model = tiny_model(rng)
    model = model.with_objective(rng.choice([1, model.discount]), int(rng.integers(1, 6)))
    optimum = brute_force(model, model.horizon)
    low, high = optimal_bracket(model, seconds=5, gap=1e-6)
    assert low - 1e-9 <= optimum <= high + 1e-9
    assert high - low <= 1e-6
    assert rough_upper_bound(model) >= optimum - 1e-9


@given(generators)
def test_a_discounted_bracket_holds_the_optimum(rng):
    model = tiny_model(rng).with_objective(0.3 * rng.random())
    tail = model.discount**5 / (1 - model.discount)
    optimum = brute_force(model, 5) + tail * np.array([model.rewards.min(), model.rewards.max()])
    low, high = optimal_bracket(model, seconds=5, gap=1e-5)
    assert low <= optimum[1] + 1e-9
    assert min(high, rough_upper_bound(model)) >= optimum[0] - 1e-9
    assert high - low <= 1e-5


@settings(max_examples=15)
@given(generators)
def test_an_early_bracket_holds_a_late_one(rng):
    """High discounts are past brute force, but no upper bound may fall below a policy's value."""
    sizes = {"states": int(rng.integers(3, 12)), "observations": int(rng.integers(2, 4))}
    model = random_model(**sizes, seed=int(rng.integers(1000)))
    model = model.with_objective(1 - 10 ** -rng.uniform(1, 5))
    lows, highs = zip(*(optimal_bracket(model, time) for time in (1e-6, 0.01, 0.08)), strict=True)
    assert max(lows) <= min(highs)


@settings(max_examples=20)
@given(generators)
def test_policies_that_see_rewards_are_bracketed(rng):
    model = tiny_model(rng).with_objective(horizon=2)
    low, high = optimal_bracket(showing_rewards(model), seconds=5, gap=1e-6)
    assert low - 1e-9 <= brute_force(model, 2, sees_rewards=True) <= high + 1e-9 <= low + 2e-6


@given(generators)
def test_the_endless_problem_bounds_a_horizon(rng):
    model, horizon = tiny_model(rng), int(rng.integers(1, 6))
    model = model.with_objective(rng.choice([1, model.discount]), horizon)
    planner = Planner(endless(model, horizon), seconds=0.03)
    planner.bracket()
    bound = horizon_bound(planner.search, model.discount, horizon, Deadline.after(0.01))
    assert bound >= brute_force(model, horizon)


@pytest.mark.parametrize("horizon", [300, 20_000])
def test_a_long_horizon_gets_a_small_controller_and_a_useful_bound(horizon):
    found = Planner(tiger().with_objective(horizon=horizon), seconds=3).controller(8)
    assert found.value.mean > 1.05 * horizon
    assert found.optimal[1] < 1.5 * horizon


def test_a_problem_that_ends_has_a_tight_bound_over_a_long_horizon():
    found = Planner(t_maze(length=5).with_objective(horizon=100_000), seconds=1).controller()
    assert found.optimal == pytest.approx((4, 4), abs=1e-6)


def test_tiger_closes_on_its_known_value():
    # Listen until one side leads by two, then open: a chain of five nodes, solved by hand.
    right, wrong, discount = 0.85, 0.15, 0.95
    listening = (-1 - discount) / (1 - 2 * right * wrong * discount**2)
    opening = discount**2 / (1 - 2 * right * wrong * discount**2)
    again = opening * (right**2 + wrong**2) * discount
    optimum = (listening + opening * (10 * right**2 - 100 * wrong**2)) / (1 - again)
    low, high = optimal_bracket(tiger(), seconds=5, gap=1e-5)
    assert low <= optimum <= high <= low + 1e-5
    assert optimum <= rough_upper_bound(tiger()) < optimum + 0.01


@pytest.mark.parametrize("discount", [0.9, 0.99999])
def test_the_time_limit_holds(discount):
    model = random_model(states=60, actions=4, observations=6).with_objective(discount)
    began = clock()
    found = Planner(model, seconds=0.5).controller()
    assert clock() - began < 2
    assert found.value.mean <= found.optimal[1]


def test_a_search_frees_its_memory_without_the_collector():
    planner = Planner(tiger(), seconds=0.05)
    planner.controller()
    upper = weakref.ref(planner.search.upper)
    del planner
    assert upper() is None


def test_blocks_follow_what_the_agent_knows():
    model = t_maze(length=20)
    assert max(map(len, partition(Task.of(model.with_objective(horizon=3))))) <= 4
    assert [len(block) for block in partition(Task.of(tiger()))] == [2]


def test_unconverged_iteration_stays_above_the_fixed_point():
    rng = np.random.default_rng(0)
    chain, rewards = rng.dirichlet(np.full(50, 0.02), 50), rng.normal(size=50)
    truth = np.linalg.solve(np.eye(50) - 0.999 * chain, rewards)

    def sweep(values):
        change = rewards + 0.999 * chain @ values - values
        values += change
        return max(change.max(), 0), max(-change.min(), 0)

    for looks in (0, 5, 20, 50, 5000):
        bounds, clock_looks = np.full(50, 1000 * rewards.max()), iter(range(looks))
        deadline = Deadline.after(60, lambda left=clock_looks: next(left, None) is None)
        descend(sweep, bounds, 1000, 1e-6, deadline)
        assert (bounds >= truth).all()
    np.testing.assert_allclose(bounds, truth, atol=1e-5)


def test_every_mixture_in_the_mesh_fits_inside_its_belief():
    model = random_model(states=8, actions=3, observations=3, seed=1)
    planner = Planner(model, seconds=0.2, gap=0)
    planner.bracket()
    mesh, space = planner.search.upper.mesh, planner.search.space
    moves, signals, _ = tables(model)
    points = mesh.points.vectors
    beliefs = np.zeros((len(points.blocks), model.n_states))
    owners = np.repeat(np.arange(len(beliefs)), np.diff(points.offsets))
    beliefs[owners, space.tables.cell_states[space.cells(points.blocks)]] = points.data
    lengths = []
    for point, action in np.argwhere(mesh.options[: len(beliefs)]["count"])[:500]:
        option = mesh.options[point, action]
        for edge in mesh.edges[option["first"] :][: option["count"]]:
            seen = signals[action, :, space.branch_symbols[edge["branch"]]]
            shares = slice(edge["start"], edge["start"] + edge["length"])
            mixture = mesh.share_weights[shares] @ beliefs[mesh.share_points[shares]]
            np.testing.assert_allclose(mixture, beliefs[point] @ moves[action] * seen, atol=1e-6)
            assert (mixture <= beliefs[point] @ moves[action] * seen + 1e-14).all()
            lengths.append(edge["length"])
    assert max(lengths) > 2


def test_a_horizon_that_unrolls_too_far_is_refused():
    with pytest.raises(TooLargeError, match="shorter --horizon"):
        Task.of(random_model(states=500).with_objective(horizon=1_000_000))


@pytest.mark.parametrize("reward", [0.0, -3.0])
def test_a_model_with_nothing_to_decide(reward):
    model = POMDP.from_arrays([[[1]]], [[1]], [[reward]], discount=0.5)
    found = Planner(model, seconds=5).controller()
    assert found.policy.nodes == 1
    assert (found.value.mean, *found.optimal) == pytest.approx([2 * reward] * 3)


def test_brackets_overlap_sarsops(public_data):
    with (public_data / "models" / "reference.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["sarsop_lower"]]
    for row in rows:
        if "RockSample_7_8" not in row["file"]:
            low, high = optimal_bracket(load_model(public_data / "models" / row["file"]), 0.1)
            assert low <= float(row["sarsop_upper"]) + 1e-5 * abs(low), row["file"]
            assert high >= float(row["sarsop_lower"]) - 1e-5 * abs(high), row["file"]


def test_both_files_of_rock_sample_have_one_optimum(public_data):
    files = "RockSample_7_8.pomdp", "sarsop_RockSample_7_8.pomdpx"
    brackets = [optimal_bracket(load_model(public_data / "models" / name), 0.7) for name in files]
    lows, highs = zip(*brackets, strict=True)
    assert 15 < max(lows) <= min(highs) < 27
