import itertools

import gymnasium
import numpy as np
import pytest
from scipy import linalg, stats

import shortmem
from shortmem.analysis.values import play
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import new_generator
from shortmem.sources.locks import aliased_lock, fog_lock, standard_lock


def unrotated(lock, readings):
    return readings @ linalg.hadamard(lock.size) / np.sqrt(lock.size)


class Keyholder(Policy):
    """Knows the secrets, and reads the state from the latest level within reach that shows it."""

    def __init__(self, lock, reach):
        super().__init__(lock.interface)
        self.lock, self.reach = lock, reach

    @property
    def window(self):
        return self.reach

    def act(self, steps, rows, memory, rng):
        level = steps.ages[rows[0]]
        lag = min(level % self.lock.memory, self.reach)
        first_state = unrotated(self.lock, steps.readings[rows - lag])[:, 0] > 0.5
        return self.lock.secrets[level, 1 - first_state]


def sample(lock, policy=None, episodes=2000):
    policy = policy or WindowPolicy.uniform(lock.interface)
    return lock.open(new_generator(0), policy.window).collect(policy, 10**7, episodes)


@pytest.mark.parametrize("lock", [standard_lock(), aliased_lock(), fog_lock(9, memory=3)])
def test_the_secrets_open_the_lock(lock):
    assert (sample(lock, Keyholder(lock, lock.memory - 1), 300).returns == 1).all()


def test_random_actions_open_it_by_chance_alone():
    returns = sample(standard_lock(3, actions=2), episodes=8000).returns
    assert stats.binomtest(int(returns.sum()), 8000, 1 / 8).pvalue > 1e-3


def test_falling_pays_a_decoy_half_the_time():
    returns = sample(standard_lock(decoy=True)).returns
    assert set(returns) == {0, 0.1}
    assert stats.binomtest(np.count_nonzero(returns), 2000).pvalue > 1e-3


def test_an_observation_is_a_rotated_state_level_and_bits_with_gaussian_noise():
    lock = aliased_lock(4, distractors=3, dimension=32, actions=2, noise=0.05)
    steps = sample(lock)
    seen = unrotated(lock, steps.readings)
    exact = seen.round()
    noise = (seen - exact).ravel() / 0.05
    assert stats.kstest(noise, "norm").pvalue > 1e-3
    assert stats.binomtest(np.sum(abs(noise) > 4), len(noise), 2 * stats.norm.sf(4)).pvalue > 1e-3
    assert np.abs(np.corrcoef((seen - exact).T) - np.eye(32)).max() < 0.06
    assert np.array_equal(exact[:, 3:8], np.eye(5)[steps.ages])
    assert (exact[steps.ages % 2 == 0, :3].sum(axis=1) == 1).all()
    assert not exact[steps.ages % 2 == 1, 1:3].any()
    bits = exact[:, 8:11].reshape(-1, 5, 3)
    assert (bits == bits[:, :1]).all()
    assert bits.mean() == pytest.approx(0.5, abs=0.03)
    assert not exact[:, 11:].any()


def test_digits_are_real_images_of_one_digit_for_each_state():
    from sklearn.datasets import load_digits
    from sklearn.metrics import pairwise_distances_argmin_min

    lock, (images, digits) = fog_lock(2, digits=True, noise=0), load_digits(return_X_y=True)
    steps = sample(lock, episodes=200)
    pixels = unrotated(lock, steps.readings)[:, :64]
    nearest, distances = pairwise_distances_argmin_min(pixels[steps.ages == 0], images / 16)
    assert distances.max() < 1e-3
    assert len(set(digits[nearest])) == 2
    assert len(set(nearest)) > 100
    assert np.abs(pixels[steps.ages == 1]).max() < 1e-4


@pytest.mark.parametrize("memory", [2, 3])
def test_fog_needs_a_window_of_one_less_than_its_memory(memory):
    """Every policy with a shorter window, on one block with no noise, wins half the time."""
    lock = fog_lock(memory, memory, actions=2, noise=0)
    assert (sample(lock, Keyholder(lock, memory - 1), 100).returns == 1).all()
    steps, short = sample(lock, episodes=4000), memory - 2
    rows = np.flatnonzero(steps.kinds)
    windows = steps.windows(rows, short)
    seen = np.hstack([windows.readings.reshape(len(rows), -1), windows.actions]).round(3)
    contexts = np.unique(seen, axis=0, return_inverse=True)[1].reshape(-1, memory)
    actions = steps.actions[rows].reshape(-1, memory)
    choices = map(np.array, itertools.product(range(2), repeat=contexts.max() + 1))
    values = [steps.returns[(table[contexts] == actions).all(axis=1)].mean() for table in choices]
    assert max(values) == pytest.approx(0.5, abs=0.06)
    returns = play(lock.open(new_generator(0), short), Keyholder(lock, short), 1000)
    assert returns.mean() == pytest.approx(0.5, abs=0.06)


def test_locks_are_registered_with_gymnasium():
    environment = gymnasium.make("shortmem.environments:shortmem/fog-lock-v0", horizon=4)
    assert environment.reset(seed=0)[0].shape == (8,)
    assert [environment.step(0)[2] for _ in range(4)] == [False, False, False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("dimension=24", "power of 2"),
        ("dimension=8", "from 14 up"),
        ("memory=0", "memory must be 1 or more"),
        ("noise=-1", "noise must be 0 or more"),
        ("horizon=0", "horizon"),
        ("horizon=100000", "at most"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(shortmem.InputError, match=message):
        shortmem.info(f"fog-lock:{settings}")
