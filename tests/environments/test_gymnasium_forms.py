"""Our problems and our window, as other Gymnasium tools meet them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toy_environments import Counter, Sampler

import shortmem
from shortmem.commands.inputs import PROBLEMS
from shortmem.environments import WindowWrapper, as_environment
from shortmem.models.continuous import machine_wear, noisy_tiger
from shortmem.sources.continuous import GaussianSource, Pendulum

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_built_in_problem_passes_gymnasiums_checks(name):
    check_env(gym.make(f"shortmem/{name}-v0").unwrapped)


def test_a_model_with_no_first_observation_starts_with_an_extra_symbol():
    tiger = as_environment("tiger", length=3)
    assert (tiger.observation_space.n, tiger.reset(seed=0)[0]) == (3, 2)
    results = [tiger.step(0) for _ in range(3)]
    assert all(shown < 2 and reward == -1 for shown, reward, *_ in results)
    assert [result[2:4] for result in results] == [(False, False), (False, False), (False, True)]


def test_settings_reach_the_problem():
    tiger = gym.make("shortmem/tiger-v0", accuracy=1.0, horizon=2)
    tiger.reset(seed=0)
    heard = tiger.step(0)[0]
    assert tiger.step(2 - heard)[1:4] == (10, True, False)


def test_a_policy_is_worth_the_same_on_a_model_and_on_its_environment():
    learned = shortmem.learn("machine-repair", horizon=6, method="q-learning", steps=50_000)
    environment = as_environment("machine-repair", horizon=6)
    low, high = shortmem.evaluate(lambda: environment, learned.policy, episodes=1000).interval
    assert low <= -learned.value <= high


def test_the_window_wrapper_tells_padding_from_zeros():
    wrapped = WindowWrapper(Counter(), 2)
    first, _ = wrapped.reset(seed=1)
    assert Counter.length(first["observations"][-1, 1]) >= 3
    shown = [first] + [wrapped.step(action)[0] for action in (0, 2, 1)]
    assert [each["filled"].tolist() for each in shown] == [[0, 0, 1], [0, 1, 1], [1] * 3, [1] * 3]
    assert [each["actions"].tolist() for each in shown] == [[0, 0], [0, 0], [0, 2], [2, 1]]
    assert shown[3]["observations"][:, 0].tolist() == [1, 2, 3]
    assert wrapped.reset()[0]["filled"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("window", [0, 2])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=2),
        spaces.Box(1, 2, (2,)),
        spaces.Dict(a=spaces.MultiBinary(2), b=spaces.MultiDiscrete([2, 3])),
    ],
    ids=str,
)
def test_the_window_wrapper_passes_gymnasiums_checks(space, window):
    check_env(WindowWrapper(Sampler(space, spaces.Discrete(2, start=1)), window))


def test_readings_follow_the_stated_distribution():
    source = GaussianSource(model := machine_wear(noise=0.2))
    uniform = shortmem.WindowPolicy.uniform(source.interface)
    batch = source.open(np.random.default_rng(0), 0, 1).collect(uniform, 20_000)
    starts, points = np.flatnonzero(batch.kinds), np.linspace(-0.5, 1.5, 9)
    repaired = starts[batch.actions[starts] == 1] + 1
    for rows, belief in [(starts, model.hidden.start), (repaired, np.eye(4)[0])]:
        shares = (batch.readings[rows] <= points).mean(axis=0)
        assert shares == pytest.approx(belief @ model.distribution(points), abs=0.02)
    slopes = (model.distribution(points + 1e-6) - model.distribution(points - 1e-6)) / 2e-6
    assert model.density(points) == pytest.approx(slopes, abs=1e-6)


def test_a_blind_policy_is_worth_the_same_with_and_without_readings():
    low, high = shortmem.evaluate(noisy_tiger(discount=0.5), "uniform", episodes=20_000).interval
    assert low <= (-1 - 45 - 45) / 3 / (1 - 0.5) <= high


def test_the_pendulum_keeps_its_energy_when_it_coasts():
    environment = as_environment(Pendulum(noise=0))
    environment.reset(seed=3)
    angles = np.unwrap([np.arctan2(*environment.step(1)[0][::-1]) for _ in range(140)])
    energies = ((angles[2:] - angles[:-2]) / 0.1) ** 2 / 2 + 15 * np.cos(angles[1:-1])
    assert np.ptp(angles) > 1
    assert np.ptp(energies) < 0.5
