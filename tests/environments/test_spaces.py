"""Every supported space, from the environment to a saved policy and back."""

import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toy_environments import Sampler

import shortmem
from shortmem import InputError, TooLargeError, WindowPolicy
from shortmem.sources.environment import SpacesInterface, open_environment

TWO = spaces.Discrete(2)
OBSERVATIONS = [
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
    spaces.MultiBinary(3),
    spaces.Box(-np.inf, np.inf, (2,)),
    spaces.Box(-1, 1, ()),
    spaces.Box(0, 255, (12, 12, 3), np.uint8),
    spaces.Tuple([spaces.Discrete(3, start=1), TWO]),
    spaces.Dict(b=spaces.Box(0, 1, (2,)), a=spaces.Tuple([TWO, spaces.Box(0, 1, (1,), float)])),
]
ACTIONS = [
    (spaces.Discrete(3, start=5), 3),
    (spaces.MultiDiscrete([2, 3], start=[1, -1]), 6),
    (spaces.MultiBinary(2), 4),
    (spaces.Box(np.float32([-0.1, 0]), np.float32([0.7, 3])), 25),
    (spaces.Box(0, 2, (1,), int), 3),
    (spaces.Dict(gear=TWO, push=spaces.Box(-1, 1, (1,))), 10),
]


def collect(source, steps):
    stream = source.open(np.random.default_rng(0), 0)
    return stream.collect(WindowPolicy.uniform(source.interface), steps)


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_the_stream_and_the_agent_read_an_observation_alike(space):
    environment = Sampler(space, TWO)
    source = open_environment(environment)
    batch, interface = collect(source, 20), source.interface
    assert len(batch) == len(environment.shown)
    symbols, readings = np.empty_like(batch.symbols[0]), np.empty_like(batch.readings[0])
    for row, shown in enumerate(environment.shown):
        interface.encode(shown, symbols, readings)
        assert np.array_equal(symbols, batch.symbols[row])
        assert np.array_equal(readings, batch.readings[row])
        # Gymnasium's own flattening is one-hot for symbols, so its sum checks the readings.
        if not isinstance(space, spaces.MultiBinary):
            total = spaces.flatten(space, shown).sum(dtype=float) - len(symbols)
            assert readings.sum() == pytest.approx(total, abs=1e-5)
    assert (batch.symbols >= 0).all()
    assert (batch.symbols < interface.column_sizes).all()

    vector = SyncVectorEnv([lambda: Sampler(deepcopy(space), TWO)] * 2)
    batch = collect(open_environment(vector), 2)
    interface.encode(vector.envs[1].shown[1], symbols, readings)
    assert np.array_equal(symbols, batch.symbols[-1])
    assert np.array_equal(readings, batch.readings[-1])


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_auto_learns_saves_and_acts_on_any_observation(space, tmp_path):
    source = open_environment(Sampler(space, TWO))
    source.evaluation_steps = 10
    shortmem.learn(source, steps=300, out=tmp_path / "policy.npz")
    agent = shortmem.load_policy(tmp_path / "policy.npz").agent(0)
    assert agent.reset(space.sample()) in TWO
    assert agent.step(space.sample()) in TWO


@pytest.mark.parametrize(("space", "count"), ACTIONS, ids=str)
def test_every_action_is_a_distinct_member_of_its_space(space, count):
    environment = Sampler(TWO, space)
    collect(open_environment(environment), 300)
    assert len({tuple(spaces.flatten(space, action)) for action in environment.actions}) == count
    collect(open_environment(SyncVectorEnv([lambda: Sampler(TWO, space)] * 2)), 20)


def test_the_grid_spans_a_box_and_a_policy_brings_its_own():
    box = spaces.Box(-2, 2, (1,))
    coarse = open_environment(Sampler(TWO, box), action_levels=3).interface
    assert [coarse.decode(k)[0] for k in range(3)] == [-2, 0, 2]
    environment = Sampler(TWO, box)
    fine = open_environment(environment, action_levels=9).interface
    shortmem.evaluate(environment, WindowPolicy.uniform(fine), episodes=50)
    assert {action[0] for action in environment.actions} == set(np.linspace(-2, 2, 9))


def test_a_policy_brings_its_grid_beside_a_wider_discrete_axis():
    environment = Sampler(TWO, spaces.Tuple([spaces.Discrete(6), spaces.Box(-1, 1, (1,))]))
    interface = open_environment(environment, action_levels=4).interface
    assert open_environment(environment).aligned(interface).own == interface


def test_a_mask_with_two_readings_is_refused():
    interface = SpacesInterface.of(TWO, spaces.MultiDiscrete([2, 2]))
    assert interface.allowed([[0, 1], [1, 0]]).tolist() == [False, False, True, False]
    with pytest.raises(InputError, match="for each action or for each axis"):
        interface.allowed(np.array([0, 1, 1, 0]))


def test_a_mask_may_be_given_for_each_coordinate():
    interface = SpacesInterface.of(TWO, spaces.MultiDiscrete([2, 3]))
    allowed = interface.allowed((np.array([0, 1]), np.array([1, 0, 1])))
    assert [interface.decode(k).tolist() for k in np.flatnonzero(allowed)] == [[1, 0], [1, 2]]


@pytest.mark.parametrize(
    ("observations", "actions", "error", "message"),
    [
        (spaces.Text(5), TWO, InputError, "observation space Text.* is not supported"),
        (TWO, spaces.Sequence(TWO), InputError, "action space Sequence.* is not supported"),
        (TWO, spaces.Box(0, np.inf, (1,)), InputError, "no bounds"),
        (TWO, spaces.Box(0, 1, (17,)), TooLargeError, "10,000 actions"),
        (spaces.Discrete(10**12), TWO, TooLargeError, "symbols"),
        (spaces.Box(0, 1, (500, 500)), TWO, TooLargeError, "numbers"),
    ],
)
def test_a_space_that_cannot_be_used_is_named(observations, actions, error, message):
    with pytest.raises(error, match=message):
        shortmem.info(Sampler(observations, actions))


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (spaces.Discrete(2, start=1), 0, "never heard of the observation 0"),
        (TWO, 0.5, "never heard of"),
        (TWO, None, "does not fit"),
        (spaces.Tuple([TWO, TWO]), (0, "x"), "never heard of the observation_1 x"),
        (spaces.Box(0, 1, (2,)), np.float32([0, np.nan]), "not finite"),
        (spaces.Box(0, 1, (2,)), [0.5], "does not fit"),
        (spaces.Dict(a=TWO), {"b": 0}, "does not fit"),
    ],
)
def test_an_agent_refuses_what_is_not_an_observation(space, observation, message):
    agent = WindowPolicy.uniform(SpacesInterface.of(space, TWO)).agent(0)
    with pytest.raises(InputError, match=message):
        agent.reset(observation)


def test_a_saved_policy_loads_without_gymnasium(tmp_path):
    interface = SpacesInterface.of(OBSERVATIONS[-1], ACTIONS[-1][0])
    WindowPolicy.uniform(interface).save(tmp_path / "policy.npz")
    assert shortmem.load_policy(tmp_path / "policy.npz").interface == interface
    script = (
        "import sys, shortmem; sys.modules['gymnasium'] = None; "
        "shortmem.load_policy('policy.npz').interface.decode(0)['push']"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
