"""Batches, windows and bases, against windows that are spelled out as tuples."""

import numpy as np
import pytest
from dense_models import generators, random_pomdp
from hypothesis import given
from hypothesis import strategies as st

from shortmem import InputError, TooLargeError, WindowPolicy
from shortmem.features import Layout, all_windows, build_basis, indicators
from shortmem.models.problems import random_model, tiger
from shortmem.sources import ModelSource, new_generator
from shortmem.steps import IDLE, PAD, TRUNCATED


def random_batches(model, window, sizes, length=7):
    stream = ModelSource(model).open(new_generator(0), window, length)
    return [stream.collect(WindowPolicy.uniform(model.interface), size) for size in sizes]


def spelled(batch, row, window, rewards=False):
    """The window as a tuple, newest first. It is shorter if the episode is younger."""
    lags = range(1, min(window, batch.ages[row]) + 1)
    past = [
        (batch.symbols[row - k, 0], batch.actions[row - k], rewards * batch.rewards[row - k])
        for k in lags
    ]
    return (batch.symbols[row, 0], *past)


def same_partition(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


@given(generators, st.integers(0, 40), st.booleans())
def test_a_table_has_one_indicator_for_each_window(rng, window, rewards):
    model = random_pomdp(rng, first_observation=False)
    levels = ModelSource(model).possible_rewards() if rewards else None
    basis = build_basis("tabular", Layout(model.interface, window, reward_levels=levels))
    nodes, windows = [], []
    for batch in random_batches(model, window, [3, 5, 200, 2, 900], length=50):
        rows = np.unique(batch.anchors)
        found = basis.encode_batch(batch).indices[rows]
        np.testing.assert_array_equal(found, basis.encode(batch, rows).indices)
        nodes += found[:, 0].tolist()
        windows += [spelled(batch, row, window, rewards) for row in rows]
    assert same_partition(nodes, windows)


@pytest.mark.parametrize("features", ["suffixes", "lags", "openings"])
def test_each_indicator_stands_for_one_part_of_the_window(features):
    model = random_model(states=4, actions=2, observations=3, seed=1)
    (batch,) = random_batches(model, 3, [2000])
    basis = build_basis(features, Layout(model.interface, 3))
    found = basis.encode_batch(batch).indices
    windows = [spelled(batch, row, 3) for row in range(len(batch))]

    def part(window, age, k):
        if features == "suffixes":
            return window[: k + 1] if k <= age + 1 else None
        if features == "openings":
            return window if age <= 3 else None
        steps = [(window[0],), *window[1:], (None, None), (None, None), (None, None), (None, None)]
        return steps[k][0], steps[k + 1][1]

    for k in range(found.shape[1]):
        assert same_partition(
            found[:, k], [part(*pair, k) for pair in zip(windows, batch.ages, strict=True)]
        )


def test_windows_stop_at_the_start_of_an_episode_and_run_across_batches():
    first, second, third = random_batches(tiger(), 3, [5, 4, 7])
    assert (first.n_steps, second.n_steps, second.kinds[-2]) == (5, 2, TRUNCATED)
    assert (second.kinds[:3] == IDLE).all()
    before, after = first.windows(np.array([5]), 3), second.windows(np.array([3]), 3)
    np.testing.assert_array_equal(before.observations, after.observations)
    np.testing.assert_array_equal(before.actions, after.actions)
    young = third.windows(np.array([1]), 3)
    assert young.observations[0, :3].tolist() == [PAD, PAD, 2]  # 2 is <start>
    assert young.actions[0].tolist() == [PAD, PAD, third.actions[0]]


def test_a_full_table_stops_growing_and_uses_suffixes(monkeypatch):
    monkeypatch.setattr(indicators, "MAX_CONTEXTS", 500)
    model = random_model(states=10, actions=5, observations=20, seed=0)
    basis = build_basis("tabular", Layout(model.interface, 12))
    direct = basis.size
    for batch in random_batches(model, 12, [3000, 3000], length=60):
        found = basis.encode_batch(batch).indices
    assert basis.size == direct + 500
    assert 0 <= found.min() <= found.max() < basis.size


def test_a_matrix_is_read_oldest_first_and_averaged_while_the_window_fills():
    model = tiger()
    table = np.random.default_rng(0).normal(size=(12, 2))
    basis = build_basis(table, Layout(model.interface, 1))
    np.testing.assert_array_equal(
        basis.encode(*all_windows(model.interface, 1).as_steps()).values[:, 0], table
    )
    (batch,) = random_batches(model, 1, [7])
    young = basis.encode(batch, np.array([0, 1])).values[:, 0]
    np.testing.assert_allclose(young[0], table.mean(axis=0))
    ending_alike = table.reshape(2, 3, 2, 2)[:, batch.actions[0], batch.symbols[1, 0]]
    np.testing.assert_allclose(young[1], ending_alike.mean(axis=0))


def test_a_sum_holds_the_features_of_its_parts():
    model = tiger()
    layout = Layout(model.interface, 2)
    (batch,) = random_batches(model, 2, [300])
    parts = ["suffixes", lambda windows: windows.observations * 0.5, "lags:1"]

    def gram(features):
        basis = build_basis(features, layout)
        matrix = basis.encode_batch(batch).matrix(basis.size)
        return (matrix @ matrix.T).toarray()

    np.testing.assert_allclose(gram(parts), sum(map(gram, parts)))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("tabuler", "Did you mean 'tabular'"),
        ("lags:3", "the window is 1"),
        ("lags:-1", "whole number"),
        ("lags:depth=2", "setting 'depth'"),
        (np.ones((5, 2)), "there are 12 windows"),
        (np.full((12, 2), np.nan), "NaN"),
        (lambda windows: np.ones(3), "has the shape"),
        ([[1, 2], [3]], "rectangular"),
        (build_basis("lags", Layout(random_model().interface, 1)), "other observations"),
        (["lags", np.ones((12, 3, 1))], "cannot be added"),
    ],
)
def test_bad_features_are_named(features, message):
    with pytest.raises(InputError, match=message):
        build_basis(features, Layout(tiger().interface, 1))


def test_an_absurd_window_is_refused():
    with pytest.raises(TooLargeError, match="limit"):
        Layout(tiger().interface, 10**9)
