"""An environment's steps reach the learner exactly as they happened."""

import os
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toy_environments import Counter, Echo, Faulty, Fork, Homesick

import shortmem
from shortmem import InputError, SourceError, WindowPolicy
from shortmem.sources.batches import joined
from shortmem.sources.environment import open_environment
from shortmem.steps import IDLE, STEP, TERMINATED, TRUNCATED

WINDOW = 3
FORMS = {
    "object": lambda make: make(),
    "factory": lambda make: make,
    "factory of one object": lambda make: partial(lambda only: only, make()),
    **{
        mode.name: lambda make, mode=mode: SyncVectorEnv([make] * 4, False, autoreset_mode=mode)
        for mode in AutoresetMode
    },
}


def batches(environment, sizes, seed=0, **settings):
    source = open_environment(environment, **settings)
    stream = source.open(np.random.default_rng(seed), WINDOW)
    try:
        return [stream.collect(WindowPolicy.uniform(source.interface), size) for size in sizes]
    finally:
        source.close()


def check_counter(batch, last_kind):
    rows = np.flatnonzero(batch.kinds)
    ages, tags, _ = batch.readings[rows].T
    actions = batch.actions[rows]
    assert (batch.ages[rows] == ages).all()
    assert (batch.readings[rows + 1] == np.column_stack([ages + 1, tags, actions])).all()
    assert np.allclose(batch.rewards[rows], ages + actions / 10)
    assert (batch.kinds[rows] == np.where(ages + 1 == Counter.length(tags), last_kind, STEP)).all()
    windows = batch.windows(rows, WINDOW)
    filled = windows.filled
    assert (windows.readings[..., 1] == tags[:, None])[filled].all()
    assert (windows.readings[..., 0] == ages[:, None] - np.arange(WINDOW, -1, -1))[filled].all()
    assert (windows.readings[:, 1:, 2] == windows.actions)[filled[:, :-1]].all()
    assert len(batch.returns) == batch.n_episodes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ending", ["terminated", "truncated", "both"])
def test_every_row_is_a_real_transition(form, ending):
    sizes = [1, 2, 3, 50, 7, 1, 1, 200, 5]
    collected = batches(FORMS[form](partial(Counter, ending)), sizes)
    for batch, size in zip(collected, sizes, strict=True):
        assert 1 <= batch.n_steps <= size
        check_counter(batch, TRUNCATED if ending == "truncated" else TERMINATED)
    assert sum(batch.n_episodes for batch in collected) > 30


def test_a_batch_longer_than_a_lane_holds_is_whole():
    environment = Counter()
    [batch] = batches(environment, [3000])
    check_counter(batch, TERMINATED)
    assert batch.n_steps == environment.taken == 3000


@pytest.mark.parametrize("form", FORMS)
def test_an_action_mask_is_honoured_and_recorded(form):
    batch = joined(batches(FORMS[form](partial(Counter, masked=True)), [3, 100, 100]))
    rows = np.unique(batch.anchors)
    banned = batch.readings[rows, :2].sum(axis=1).astype(int) % 3
    assert (batch.allowed[rows] == (np.arange(3) != banned[:, None])).all()


@pytest.mark.parametrize("method", ["auto", "fitted-q", "search", "sarsa"])
def test_no_learner_takes_a_masked_action(method):
    source = open_environment(partial(Counter, masked=True))
    source.evaluation_steps = 200
    assert shortmem.learn(source, method=method, steps=3000).value is not None


@pytest.mark.parametrize("form", FORMS)
def test_exactly_the_episodes_asked_for_are_played(form):
    source = open_environment(FORMS[form](Counter))
    stream, uniform = (
        source.open(np.random.default_rng(0), 0),
        WindowPolicy.uniform(source.interface),
    )
    for episodes in (1, 9, 2):
        batch = stream.collect(uniform, 10_000, episodes)
        assert len(batch.returns) == np.count_nonzero((batch.ages == 0) & (batch.kinds != IDLE))
        assert len(batch.returns) == episodes
        assert batch.returns.sum() == pytest.approx(batch.rewards[batch.kinds != IDLE].sum())


def test_streams_that_share_one_object_do_not_mix_their_episodes():
    source = open_environment(Counter())
    streams = [source.open(np.random.default_rng(seed), WINDOW) for seed in (0, 1)]
    for stream in streams * 10:
        check_counter(stream.collect(WindowPolicy.uniform(source.interface), 3), TERMINATED)


@pytest.mark.parametrize("method", ["q-learning", "fitted-q"])
@pytest.mark.parametrize(
    ("flags", "best"), [((False, True), 0), ((True, False), 1), ((True, True), 1)]
)
def test_the_future_counts_after_truncation_alone(method, flags, best):
    source = open_environment(partial(Fork, *flags), discount=0.8)
    source.evaluation_steps = 50
    policy = shortmem.learn(source, method=method, window=0, steps=2000).policy
    assert policy.agent().reset(0) == best


@pytest.mark.parametrize("form", FORMS)
def test_a_horizon_terminates_episodes(form):
    batch = joined(batches(FORMS[form](partial(Echo, 0)), [100, 100], horizon=4))
    rows = np.flatnonzero(batch.kinds)
    assert ((batch.kinds[rows] == TERMINATED) == (batch.ages[rows] == 3)).all()
    assert batch.ages.max() == 4


def test_a_value_says_when_episodes_with_no_limit_were_cut(monkeypatch):
    monkeypatch.setattr("shortmem.sources.environment.source.LONGEST_EPISODE", 20)
    [batch] = batches(Echo(0), [50])
    assert batch.kinds[19] == TRUNCATED
    assert shortmem.evaluate(Echo(0), "uniform", episodes=7).as_dict()["cut_episodes"] == 7
    learned = shortmem.learn(partial(Echo, 0), method="q-learning", steps=100, jobs=1)
    assert learned.cut_episodes == learned.value_episodes
    for ending in (Echo(0, length=19), gym.wrappers.TimeLimit(Echo(0), 20)):
        assert "cut_episodes" not in shortmem.evaluate(ending, "uniform", episodes=7).as_dict()


def test_the_discount_does_not_change_the_value():
    always = partial(Faulty, Echo(0, length=10), 0, lambda shown, _, *rest: (shown, 1.0, *rest))
    assert shortmem.evaluate(always(), "uniform", discount=0.5, episodes=5).value == 10


@pytest.mark.parametrize("form", ["object", "factory", "NEXT_STEP"])
def test_one_seed_fixes_everything(form):
    def readings(seed):
        return joined(batches(FORMS[form](Counter), [100, 100], seed)).readings

    assert np.array_equal(readings(1), readings(1))
    assert not np.array_equal(readings(1)[:50], readings(2)[:50])


@pytest.mark.parametrize(("make", "workers"), [(Counter, 1), (partial(Homesick, os.getpid()), 0)])
def test_a_slow_environment_is_shared_between_processes_with_the_same_result(make, workers):
    slow = partial(make, masked=True, pause=1e-4)
    source = open_environment(slow, jobs=2)
    stream = source.open(np.random.default_rng(0), WINDOW)
    shared = stream.collect(WindowPolicy.uniform(source.interface), 600)
    assert max(stream.lanes._homes.values()) == workers
    source.close()
    [alone] = batches(slow, [600], jobs=1)
    for name in ("readings", "rewards", "kinds", "allowed", "returns"):
        assert np.array_equal(getattr(shared, name), getattr(alone, name))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda shown, *rest: (shown * [1, np.nan, 1], *rest), "nan as observation_1"),
        (lambda shown, *rest: (shown - [np.inf, 0, 0], *rest), "-inf as observation_0"),
        (lambda shown, _, *rest: (shown, np.nan, *rest), "reward of nan"),
        (lambda _, *rest: (0.5, *rest), "gave the observation 0.5"),
        (lambda shown, _, *rest: (shown, [1, 2], *rest), "one number"),
        (lambda shown, _, *rest: (shown, np.inf, *rest), "reward of inf"),
        (lambda *result: (*result[:4], {"action_mask": [0, 0, 0]}), "allows nothing"),
        (lambda *result: (*result[:4], {"action_mask": [1, 1]}), "has 2 entries"),
    ],
)
def test_faulty_output_is_named(fault, message):
    with pytest.raises(InputError, match=message):
        batches(Faulty(Counter(), 20, fault), [100])


def test_a_symbol_outside_the_space_is_named():
    with pytest.raises(InputError, match="gave 2 as observation, which is outside"):
        batches(Faulty(Echo(0), 5, lambda _, *rest: (2, *rest)), [100])


def test_the_best_policy_survives_an_environment_that_raises(tmp_path):
    def burn(*_):
        raise OSError("the rig caught fire")

    with pytest.raises(SourceError, match="OSError: the rig caught fire") as raised:
        shortmem.learn(Faulty(Echo(2), 9000, burn), out=tmp_path / "kept.npz")
    assert raised.value.result.value is None
    assert shortmem.evaluate(partial(Echo, 2), tmp_path / "kept.npz", episodes=10).value == 28


def test_an_unknown_id_is_named():
    with pytest.raises(InputError, match=r"gym:CartPol-v1.*Did you mean.*CartPole"):
        shortmem.info("gym:CartPol-v1")
    with pytest.raises(InputError, match="No module named 'nowhere'"):
        shortmem.info("gym:nowhere:Thing-v0")
    with pytest.raises(InputError, match="made a str, not a Gymnasium environment"):
        shortmem.info(lambda: "CartPole-v1")


def test_only_environments_that_we_made_are_closed():
    made, closed = [], []

    class Closing(Counter):
        def __init__(self):
            super().__init__()
            made.append(self)

        def close(self):
            closed.append(self)

    shortmem.evaluate(Closing, "uniform", episodes=20)
    assert len(made) > 2
    assert sorted(map(id, made)) == sorted(map(id, closed))
    shortmem.evaluate(Closing(), "uniform", episodes=20)
    assert made[-1] not in closed


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_vector_environments_own_time_limit_is_reported(mode):
    vector = gym.make_vec("CartPole-v1", 2, mode, max_episode_steps=1000)
    assert shortmem.info(vector).details["longest_episode"] == 1000


def test_a_native_vector_environment_agrees_with_the_single_one():
    single = shortmem.evaluate("gym:CartPole-v1", "uniform", episodes=400)
    vector = shortmem.evaluate(gym.make_vec("CartPole-v1", 16), "uniform", episodes=400)
    assert single.interval[0] < vector.interval[1]
    assert vector.interval[0] < single.interval[1]
