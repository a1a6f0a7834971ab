import numpy as np
import pytest

import shortmem


@pytest.fixture
def logged(tmp_path):
    """Simulates a log, and reads it."""

    def logged(model, policy="uniform", **options):
        shortmem.simulate(model, policy, out=tmp_path / "log.parquet", **options)
        return shortmem.read_log(tmp_path / "log.parquet", model.discount, options.get("horizon"))

    return logged


@pytest.fixture(scope="session")
def seen_model():
    """Three states that are seen as they are, so a window of 0 is sufficient."""
    rng = np.random.default_rng(0)
    return shortmem.POMDP.from_arrays(
        rng.dirichlet(np.ones(3), (2, 3)),
        np.eye(3),
        costs=rng.normal(size=(2, 3, 3)),
        discount=0.8,
        first_observation=True,
    )


@pytest.fixture(scope="session")
def thermostat():
    """Logs of x′ = 0.8x + push/2 + noise, paid −x², from a rule that gives P(push is +1)."""

    def thermostat(rule, episodes, seed=0):
        rng = np.random.default_rng(seed)
        x, pushes = np.empty((2, episodes, 40))
        now = rng.normal(size=episodes)
        for step in range(40):
            x[:, step], pushes[:, step] = now, 2 * (rng.random(episodes) < rule(now)) - 1
            now = 0.8 * now + pushes[:, step] / 2 + 0.3 * rng.normal(size=episodes)
        columns = {"episode": np.indices(x.shape)[0], "x": x, "action": pushes, "reward": -(x**2)}
        return {name: column.ravel() for name, column in columns.items()}

    return thermostat
