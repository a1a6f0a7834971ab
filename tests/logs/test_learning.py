import numpy as np
import pytest

import shortmem
from shortmem import Controller, InputError, WindowPolicy
from shortmem.learning.offline.tilting import tilted
from shortmem.models.problems import t_maze, tiger


@pytest.mark.parametrize("amount", [{"episodes": 4000}, {"steps": 300_000, "one_trajectory": True}])
def test_tiger_is_learned_from_random_play(logged, tmp_path, amount):
    result = shortmem.learn(logged(tiger(), **amount), out=tmp_path / "policy.npz")
    assert shortmem.evaluate("tiger", tmp_path / "policy.npz").value > 10
    assert result.gain_shown
    agent = shortmem.load_policy(tmp_path / "policy.npz").agent(seed=0)
    assert agent.reset(None) == "listen"
    assert "open-right" in [agent.step("tiger-left") for _ in range(4)]
    with pytest.raises(InputError, match="'roar'"):
        agent.step("roar")


def test_a_cue_is_carried_along_a_corridor(logged):
    model = t_maze(length=3, discount=0.9)
    policy = shortmem.learn(logged(model, episodes=5000)).policy
    assert shortmem.evaluate(model, policy).value > 0.75 * 4 * 0.9**3


def test_a_log_without_choices_is_cloned(logged):
    model = tiger()
    links = [[1, 2], [3, 0], [0, 4], [0, 0], [0, 0]]
    counting = Controller.deterministic(model.interface, [0, 0, 0, 2, 1], links)
    result = shortmem.learn(logged(model, counting, episodes=200))
    assert not result.gain_shown
    assert result.verdict.startswith("No gain is shown")
    assert shortmem.evaluate(model, result.policy).value > 17  # The controller has 19.37.


def test_noise_shows_no_gain():
    """A value measured on the data that chose the policy would be far above 0 here."""
    results = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        columns = {"observation": rng.integers(16, size=1600), "action": rng.integers(4, size=1600)}
        columns |= {"episode": np.arange(1600) // 10, "reward": rng.normal(size=1600)}
        results.append(shortmem.learn(columns, discount=0.5))
    assert sum(result.gain_shown for result in results) <= 1
    assert abs(np.mean([result.value for result in results])) < 0.15


@pytest.mark.parametrize("method", ["auto", "q-learning"])
def test_costs_are_lowered(seen_model, logged, method):
    tables = np.eye(2)[np.indices((2, 2, 2)).reshape(3, -1).T]
    policies = [WindowPolicy.from_table(seen_model.interface, table) for table in tables]
    least = min(shortmem.evaluate(seen_model, policy).value for policy in policies)
    result = shortmem.learn(logged(seen_model, episodes=2000), method=method, window=0)
    assert shortmem.evaluate(seen_model, result.policy).value == pytest.approx(least, abs=0.02)
    assert result.interval[0] <= least <= result.interval[1]
    assert result.gain == pytest.approx(result.logged_value - result.value)


def test_numbers(thermostat, tmp_path):
    result = shortmem.learn(thermostat(lambda x: 0.5, 300), discount=0.8, out=tmp_path / "p.npz")
    assert result.gain_shown
    agent = shortmem.load_policy(tmp_path / "p.npz").agent(seed=0)
    assert [agent.reset(1.0), agent.step({"X": -1.0}), agent.step([0.8])] == [-1, 1, -1]
    with pytest.raises(InputError, match="x must be a finite number"):
        agent.step(np.nan)


def test_methods_that_must_act_are_refused(seen_model, logged):
    with pytest.raises(InputError, match="must try actions out"):
        shortmem.learn(logged(seen_model, episodes=50), method="sarsa")


def test_tilting_keeps_to_the_cap_and_the_support():
    rng = np.random.default_rng(0)
    logged = np.pad(rng.dirichlet(np.ones(4), 200), ((0, 0), (0, 1)))
    chances = tilted(logged, 1000 * rng.normal(size=logged.shape), 1.5)
    assert np.allclose(chances.sum(axis=1), 1, atol=0.005)
    assert (chances <= 1.5 * logged + 1e-12).all()
