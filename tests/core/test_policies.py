import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import shortmem
from shortmem import POMDP, Controller, InputError, Mixture, WindowPolicy
from shortmem.analysis import exact_value
from shortmem.features import Layout, build_basis
from shortmem.interface import Column, Interface
from shortmem.models.problems import tiger
from shortmem.steps import Steps, Windows

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)


@pytest.fixture(scope="module")
def learned():
    return shortmem.learn("tiger", method="q-learning", window=2, steps=300_000).policy


def play(policy, observations, seed=0):
    agent = policy.agent(seed)
    return [agent.reset(None), *map(agent.step, observations)]


def test_an_agent_follows_its_table_for_longer_than_its_buffer():
    rng = np.random.default_rng(0)
    table = rng.integers(3, size=(2, 3, 2, 3, 2))
    policy = WindowPolicy.from_table(tiger().interface, np.eye(3)[table.ravel()], 2)
    seen = [None, *rng.integers(2, size=700).tolist()]
    taken = play(policy, seen[1:])
    for t in range(3, len(seen)):
        assert taken[t] == table[seen[t - 2], taken[t - 2], seen[t - 1], taken[t - 1], seen[t]]


def test_an_unknown_window_takes_the_average_over_its_longest_known_suffix():
    known = Windows.of_symbols(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 1]]), np.zeros((3, 2), int))
    policy = WindowPolicy.from_table(tiger().interface, np.eye(3), known)
    asked = Windows.of_symbols(np.array([[0, 0, 0], [1, 1, 1]]), np.array([[2, 0], [2, 2]]))
    np.testing.assert_allclose(policy.probabilities(*asked.as_steps()), [[0.5, 0.5, 0], [0, 0, 1]])


@pytest.mark.parametrize("n_actions", [1, 3, 8, 19])
def test_softmax_with_a_mask(n_actions):
    rng = np.random.default_rng(0)
    interface = Interface(tuple(map(str, range(n_actions))), (Column("seen", ("only",)),))
    basis = build_basis("tabular", Layout(interface, 0))
    weights = rng.normal(size=(basis.size, n_actions))
    policy = WindowPolicy(interface, basis, weights, "softmax", temperature=0.3, exploration=0.1)
    steps, rows = Steps.blank(interface, 1), np.zeros(200_000, np.int64)
    allowed = np.arange(n_actions) % 3 != 1
    steps.allowed = allowed[None]
    scores = np.where(allowed, policy.scores(steps, rows[:1])[0], -np.inf)
    expected = 0.9 * softmax(scores / 0.3) + 0.1 * allowed / allowed.sum()
    np.testing.assert_allclose(policy.probabilities(steps, rows[:1])[0], expected, atol=1e-12)
    shares = np.bincount(policy.act(steps, rows, None, rng), minlength=n_actions) / len(rows)
    np.testing.assert_allclose(shares, expected, atol=0.01)
    assert not shares[~allowed].any()


def test_every_kind_of_policy_comes_back_from_a_file(learned, tmp_path):
    model = tiger()
    controller = Controller.deterministic(model.interface, [0, 2, 1], [[1, 2], [0, 0], [0, 0]])
    matrix = np.random.default_rng(0).random((12, 2))
    summed = shortmem.learn(
        model, method="actor-critic", features=["suffixes", matrix], steps=5000
    ).policy
    heard = np.random.default_rng(0).integers(2, size=200).tolist()
    for policy in (
        learned,
        controller,
        summed,
        Mixture(model.interface, (learned, controller), [0.5, 0.5]),
    ):
        policy.save(tmp_path / "policy")
        again = shortmem.load_policy(tmp_path / "policy")
        assert play(again, heard) == play(policy, heard)
        assert exact_value(model, again) == exact_value(model, policy)
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]


def test_a_function_is_given_again_on_loading(tmp_path):
    def heard_left(windows):
        return np.column_stack([np.ones(len(windows)), (windows.observations == 0).sum(axis=1)])

    policy = shortmem.learn(
        "tiger", method="sarsa", features=heard_left, steps=2000, out=tmp_path / "p.npz"
    ).policy
    with pytest.raises(InputError, match="features=heard_left"):
        shortmem.load_policy(tmp_path / "p.npz")
    assert play(shortmem.load_policy(tmp_path / "p.npz", heard_left), [0, 1, 1]) == play(
        policy, [0, 1, 1]
    )


def test_damaged_and_newer_files_are_named(learned, tmp_path):
    path = tmp_path / "policy.npz"
    learned.save(path)
    whole = path.read_bytes()
    with np.load(path) as archive:
        arrays = dict(archive)
    for broken in (
        b"",
        b"not a policy",
        whole[: len(whole) // 2],
        whole[:200] + bytes(50) + whole[250:],
    ):
        path.write_bytes(broken)
        with pytest.raises(InputError, match="damaged"):
            shortmem.load_policy(path)
    newer = json.loads(arrays["metadata"].item()) | {"version": 99}
    np.savez(path, **arrays | {"metadata": np.array(json.dumps(newer))})
    with pytest.raises(InputError, match="version 99"):
        shortmem.load_policy(path)
    np.savez(path, **arrays | {"array0": np.array([Path("code")], object)})
    with pytest.raises(InputError, match="allow_pickle"):
        shortmem.load_policy(path)


def test_a_policy_meets_a_model_by_name(learned):
    model = tiger()
    moves, signals = (t.toarray().reshape(3, 2, 2) for t in (model.transitions, model.emissions))
    shuffled = POMDP.from_arrays(
        moves[::-1],
        signals[::-1, :, ::-1],
        model.rewards[::-1],
        discount=model.discount,
        actions=model.actions[::-1],
        observations=model.observations[::-1],
    )
    assert shortmem.evaluate(shuffled, learned).value == pytest.approx(exact_value(model, learned))
    with pytest.raises(InputError, match="'growl'"):
        shortmem.evaluate(replace(model, observations=("tiger-left", "growl")), learned)


def test_a_misspelt_name_in_a_controller_is_refused(tmp_path):
    nodes = [[{"action": "listen", "next": {"tiger-lft": 0}, "otherwise": 0}]]
    (tmp_path / "c.json").write_text(json.dumps({"start": 0, "nodes": nodes}))
    with pytest.raises(InputError, match="'tiger-lft'"):
        shortmem.evaluate("tiger", tmp_path / "c.json")


@pytest.mark.parametrize("observation", [-1, 2, 7, 0.5, "growl", None])
def test_an_agent_names_an_observation_that_it_cannot_take(learned, observation):
    agent = learned.agent()
    with pytest.raises(InputError, match="reset"):
        agent.step(0)
    agent.reset(None)
    with pytest.raises(InputError, match=repr(observation)):
        agent.step(observation)
