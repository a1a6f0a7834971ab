from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import ndtr
from theory.brute_force import optimal_bracket

from shortmem import POMDP, InputError, WindowPolicy
from shortmem.analysis import exact_value, rollout_value
from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import as_printed
from shortmem.features import Layout
from shortmem.features.quantisers import Centres, Grid, quantised
from shortmem.models.continuous import GaussianPOMDP, machine_wear
from shortmem.sources.continuous import GaussianSource


class Ramps(NamedTuple):
    """Two states whose readings have the densities 2y and 2(1 − y) on [0, 1]."""

    hidden: POMDP

    def distribution(self, readings):
        inside = np.clip(readings, 0, 1)
        return np.array([inside**2, 1 - (1 - inside) ** 2])


def ramps(persistence, edges=(), first_observation=True):
    """Guess the state, at a cost of 1 for a miss."""
    moves = [[persistence, 1 - persistence], [1 - persistence, persistence]]
    hidden = POMDP.from_arrays(
        [moves] * 2,
        [[1], [1]],
        costs=1 - np.eye(2),
        discount=0.1,
        first_observation=first_observation,
    )
    return theory.Binning(Ramps(hidden), edges)


def greedy_loss(binning, window, warm_up):
    policy = WindowPolicy.uniform(binning.model.interface)
    return theory.Theorems(
        binning, policy, window, warm_up=warm_up, bracket=optimal_bracket
    ).greedy_loss()


def test_the_induced_model_and_the_channels_error():
    binning = ramps(0.5, [0.5])
    np.testing.assert_allclose(binning.model.opening.toarray(), [[0.25, 0.75], [0.75, 0.25]])
    for bins in (1, 2, 10, 5000):
        error = ramps(0.5, np.arange(1, bins) / bins).channel_error
        assert 0.5 / bins <= error <= 0.5001 / bins


def test_the_error_of_one_unbounded_bin():
    # Each of two Gaussians is half as far from their average as from the other.
    model = GaussianPOMDP.from_arrays([np.eye(2)], [999, 1001], 1, [[0, 1]], discount=0.5)
    assert 0 <= theory.Binning(model, []).channel_error - (2 * ndtr(1) - 1) < 1e-4


def test_theorem_4_as_printed_fails_with_one_bin_and_the_corrected_one_holds():
    binning, loss = ramps(0.5), (0.5 - 0.25) / 0.9
    stability = theory.filter_stability(theory.window_mdp(binning.model, 0))
    assert as_printed.theorem_4(binning.model, stability, 2, 1) == pytest.approx(0.2469, abs=1e-3)
    bound = greedy_loss(binning, 0, warm_up=False)
    assert bound.error[0] <= loss <= bound.error[1]
    assert 0.2469 < bound.error[0] < bound.discretisation == pytest.approx(0.3086, abs=1e-3)


def test_the_observations_of_a_warm_up_must_be_paid_for():
    padded, warm = (greedy_loss(ramps(0.999), 1, warm_up) for warm_up in (False, True))
    assert padded.error[0] < padded.discretisation < warm.error[0] < warm.discretisation


def test_with_no_first_observation_the_first_step_loses_nothing():
    bound = greedy_loss(ramps(0.5, first_observation=False), 0, warm_up=False)
    assert bound.error[0] == pytest.approx(0.1 * 0.25 / 0.9, abs=0.003)
    assert bound.error[0] < bound.discretisation < 1.3 * bound.error[0]


@pytest.mark.parametrize(
    "quantiser", [Grid(([0.3, 0.8],)), Centres(np.array([[0.2], [1], [2.2]]), np.array([2.0]))]
)
def test_a_policy_over_bins_is_worth_the_same_in_the_induced_model(quantiser):
    source = GaussianSource(machine_wear(discount=0.7))
    basis = quantised(Layout(source.interface, 1), quantiser, over="lags")
    rng = np.random.default_rng(0)
    policy = WindowPolicy(source.interface, basis, rng.normal(size=(basis.size, 2)))
    binning, over_bins = theory.binned(source.model, policy)
    np.testing.assert_allclose(binning.edges, [0.3, 0.8])
    sampled = rollout_value(source, policy, rng, episodes=4000)
    width = sampled.high - sampled.low
    assert exact_value(binning.model, over_bins) == pytest.approx(sampled.mean, abs=width)


def test_other_policies_are_refused():
    model = machine_wear()
    assert theory.binned(model, WindowPolicy.uniform(model.interface))[0].model.n_observations == 1
    with pytest.raises(InputError, match="a policy over bins"):
        theory.binned(model, WindowPolicy.uniform(model.hidden.interface))
    with pytest.raises(InputError, match="rising"):
        theory.Binning(model, [1, 0])
