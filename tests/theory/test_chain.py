"""The sums and solves behind exact values, against dense linear algebra."""

import numpy as np
import pytest
from scipy import sparse

from shortmem.analysis.chain import solve_discounted, sum_over_horizon

CHAINS = {
    "mixing": np.random.default_rng(0).dirichlet(np.ones(4), 4),
    "periodic": np.roll(np.eye(4), 1, axis=1),
    "two endings": np.array([[0.9, 0.05, 0.05, 0], [0, 0.9, 0, 0.1], [0, 0, 1, 0], [0, 0, 0, 1]]),
}


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("discount", [0.0, 0.999, 1.0])
@pytest.mark.parametrize("patience", [1, 20, 2000])
def test_a_sum_over_a_horizon_is_within_its_error_wherever_it_stops(name, discount, patience):
    chain, rewards = CHAINS[name], np.array([1.0, -2.0, 0.5, 3.0])
    truth = np.zeros(4)
    for _ in range(2000):
        truth = rewards + discount * chain @ truth
    values, error = sum_over_horizon(chain.dot, rewards, discount, 2000, patience.__le__)
    assert np.abs(values - truth).max() <= error + 1e-9
    assert patience < 2000 or error < 1e-7


def test_a_slowly_mixing_chain_is_solved():
    rng, size, discount = np.random.default_rng(0), 20_000, 0.9999
    targets = (np.arange(size)[:, None] + np.arange(-3, 4)) % size
    parts = np.full(7 * size, 1 / 7), targets.ravel(), 7 * np.arange(size + 1)
    chain, truth = sparse.csr_array(parts), np.cumsum(rng.normal(size=size))
    values = solve_discounted(chain, truth - discount * (chain @ truth), discount)
    assert values == pytest.approx(truth, abs=1e-4)
