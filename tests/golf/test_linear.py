import numpy as np
import pytest
from golf_environments import Vault
from scipy import optimize

import shortmem
from shortmem.features.by_level import designs_of
from shortmem.learning import Budget, Task
from shortmem.learning.golf import golf
from shortmem.learning.golf.guided import Aim
from shortmem.policies import WindowPolicy
from shortmem.sources import new_generator
from shortmem.sources.locks import standard_lock


def test_the_hopeful_value_is_the_most_that_the_confidence_set_allows():
    lock, rng = standard_lock(1, actions=2), new_generator(0)
    task = Task(lock, rng, Budget(episodes=1000))
    candidates = golf(task, features="readings", window=0, radius=0.5).candidates
    steps = lock.open(rng, 0).collect(WindowPolicy.uniform(lock.interface), 400)
    rows = np.flatnonzero(steps.kinds)
    candidates.add(steps, rows)
    design = designs_of(candidates.basis.encode(steps, rows), candidates.basis.size)[0]
    taken = steps.actions[rows] == 1

    def loss(weights):
        return np.sum((design[taken] @ weights - steps.rewards[rows][taken]) ** 2)

    fit = optimize.minimize(loss, np.zeros(design.shape[1]))
    within = {"type": "ineq", "fun": lambda weights: fit.fun + 0.5 - loss(weights)}
    most = -optimize.minimize(lambda w: -design[0] @ w, fit.x, constraints=within).fun
    hopeful, cautious = (
        candidates.suggest(aim).policy.scores(steps, rows[:1])[0, 1]
        for aim in (Aim.HOPEFUL, Aim.CAUTIOUS)
    )
    assert hopeful == pytest.approx(most, abs=2e-3)
    assert cautious == pytest.approx(design[0] @ fit.x, abs=2e-3)


@pytest.mark.parametrize("collection", ["guided", "paper"])
def test_it_opens_a_lock_from_the_readings_and_saves(collection, tmp_path):
    lock, path = "standard-lock:horizon=4,actions=4", tmp_path / "p.npz"
    options = {"features": "readings", "window": 0, "collection": collection, "out": path}
    shortmem.learn(lock, method="golf", episodes=6000, **options)
    assert shortmem.evaluate(lock, path).value > 0.97


@pytest.mark.parametrize("features", ["tabular", "lags", "suffixes"])
def test_it_takes_sparse_bases_that_grow(features, tmp_path):
    def vault():
        return Vault(4, "discrete", fatal=True, prize=20, toll=1)

    path = tmp_path / "p.npz"
    shortmem.learn(vault, method="golf", features=features, horizon=4, episodes=1000, out=path)
    assert shortmem.evaluate(vault, path, episodes=200).value > 14


def test_it_takes_features_of_a_window_and_an_action():
    def features(windows):
        last = np.eye(9)[windows.observations[:, -1]]
        return np.einsum("wo,ab->waob", last, np.eye(4)).reshape(len(windows), 4, -1)

    options = {"features": features, "window": 0, "horizon": 4, "episodes": 1500}
    assert shortmem.learn(lambda: Vault(4, "discrete"), method="golf", **options).value == 1
