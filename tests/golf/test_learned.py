import numpy as np
import pytest
from golf_environments import Dive, Parity, Vault

import shortmem
from shortmem.learning.golf import archive


def run(policy, environment, episodes=50):
    """The mean return of an agent, in a loop of the user's own."""
    agent, total = policy.agent(seed=0), 0.0
    for seed in range(episodes):
        observation, info = environment.reset(seed=seed)
        action, over = agent.reset(observation, action_mask=info.get("action_mask")), False
        while not over:
            observation, reward, over, _, info = environment.step(action)
            action = agent.step(observation, action_mask=info.get("action_mask"))
            total += reward
    return total / episodes


@pytest.fixture(autouse=True)
def brief_evaluation(monkeypatch):
    monkeypatch.setattr(
        "shortmem.sources.environment.source.EnvironmentSource.evaluation_steps", 1500
    )


@pytest.mark.parametrize(
    ("lock", "window"),
    [
        ("standard-lock:decoy=true", 0),
        ("aliased-lock:decoy=true", 1),
        ("fog-lock:horizon=8", 1),
        ("fog-lock:horizon=6,memory=3,actions=4", 2),
        ("fog-lock:horizon=6,distractors=16", 1),
        ("fog-lock:horizon=4,dimension=256", 1),
    ],
)
def test_it_opens_the_locks_and_stops(lock, window):
    result = shortmem.learn(lock, method="golf", window=window, episodes=12_000)
    assert result.value >= 0.99
    assert result.episodes < 12_000
    assert result.window == window
    assert result.most_symbols <= 4


def test_too_short_a_window_guesses_in_each_block():
    result = shortmem.learn("fog-lock:horizon=4", method="golf", window=0, episodes=5000)
    assert result.value == pytest.approx(0.25, abs=0.05)


def test_it_reads_digits():
    result = shortmem.learn(
        "fog-lock:horizon=4,digits=true,actions=4", method="golf", episodes=6000
    )
    assert result.value > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"style": "discrete", "fatal": True, "prize": 500, "toll": 1},
        {"style": "units", "fatal": True, "prize": 1e-6},
        {"style": "bits", "prize": 1, "toll": 3},
        {"style": "weather"},
        {"style": "several"},
        {"masked": True},
    ],
    ids=lambda settings: settings.get("style", "masked"),
)
def test_it_solves_environments_of_other_makes(settings):
    result = shortmem.learn(lambda: Vault(**settings), method="golf", horizon=6, episodes=2000)
    vault = Vault(**settings)
    assert run(result.policy, vault) >= vault.best - 0.05 * vault.prize


def test_it_finds_cues_that_matter_only_together():
    result = shortmem.learn(Parity, method="golf", horizon=4, window=1, episodes=2500)
    assert result.value == 3


def test_it_pays_small_costs_to_reach_a_far_prize():
    result = shortmem.learn(Dive, method="golf", horizon=10, window=0, episodes=1500)
    assert result.value == pytest.approx(0.99)


def test_on_a_model_it_reaches_the_optimum():
    # Listen twice, open if the two agree, and otherwise listen again.
    best = -2 + 0.85**2 * 10 - 0.15**2 * 100 - 2 * 0.85 * 0.15
    result = shortmem.learn("tiger", method="golf", horizon=3, window=2, episodes=20_000)
    assert result.value == pytest.approx(best)


def test_a_saved_policy_acts_alike_and_holds_no_pickle(tmp_path):
    path = tmp_path / "vault.npz"
    result = shortmem.learn(Vault(4), method="golf", horizon=4, episodes=600, out=path)
    with np.load(path, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)
    assert run(shortmem.load_policy(path), Vault(4)) == run(result.policy, Vault(4)) == 1


def test_the_same_seed_gives_the_same_run():
    first, again, other = (
        shortmem.learn("fog-lock:horizon=4", method="golf", episodes=900, seed=seed, jobs=jobs)
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    )
    assert np.array_equal(first.policy.weights, again.policy.weights)
    assert not np.array_equal(first.policy.weights, other.policy.weights)


@pytest.mark.parametrize(
    "budget", [{"episodes": 1}, {"episodes": 70}, {"steps": 1}, {"steps": 333}]
)
@pytest.mark.parametrize("features", [None, "readings"])
def test_any_budget_is_met_exactly(budget, features):
    result = shortmem.learn("fog-lock:horizon=4", method="golf", features=features, **budget)
    assert {unit: getattr(result, unit) for unit in budget} == budget


def test_it_still_learns_when_the_archive_has_to_be_thinned(monkeypatch):
    thinned, thin = [], archive.Archive._thin
    monkeypatch.setattr(archive, "MAX_BYTES", 0)
    monkeypatch.setattr(archive.Archive, "_thin", lambda *args: thinned.append(thin(*args)))
    assert shortmem.learn("fog-lock:horizon=8", method="golf", episodes=12_000).value >= 0.99
    assert thinned


@pytest.mark.parametrize("features", [None, "readings"])
def test_the_papers_collection_copes_with_levels_that_are_never_reached(features):
    options = {"collection": "paper", "features": features, "horizon": 5, "episodes": 600}
    assert shortmem.learn(Vault(2, fatal=True), method="golf", window=0, **options).value > 0.9


def test_the_papers_collection_opens_a_lock():
    def learn(**options):
        lock = "standard-lock:horizon=5,actions=4"
        return shortmem.learn(lock, method="golf", window=0, episodes=6000, **options)

    assert learn(collection="paper").value >= 0.99
    assert learn(collection="paper", epochs=1).episodes % 5 == 0


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("tiger", {}, "--horizon"),
        ("tiger", {"horizon": 20_000}, "10,000 at most"),
        ("fog-lock:horizon=2000", {}, "Shrink the observations"),
        ("fog-lock", {"radius": 1}, "learned class cannot honour --radius"),
        ("fog-lock", {"features": "readings", "delta": 0.1}, "linear class cannot honour --delta"),
        ("fog-lock", {"features": "readings", "radius": "theorem"}, "needs a finite class"),
        ("fog-lock", {"collection": "papr"}, "Did you mean 'paper'"),
        ("fog-lock", {"window": -1}, "window"),
        ("fog-lock:decoy=true", {"reward_range": "0,0.01"}, "Widen --reward-range"),
    ],
)
def test_what_cannot_be_honoured_is_refused(source, options, message):
    with pytest.raises(shortmem.InputError, match=message):
        shortmem.learn(source, method="golf", episodes=500, **options)


def test_auto_turns_to_it_when_nothing_else_is_paid():
    result = shortmem.learn("fog-lock:horizon=8", episodes=20_000)
    assert result.chosen["method"] == "golf"
    assert result.value >= 0.99
