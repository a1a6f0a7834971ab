"""Models as plain dense arrays, for tests that want an answer that is obviously right."""

import numpy as np
from hypothesis import strategies as st

from shortmem.models import POMDP


def tables(model):
    """T[a, s, s'], O[a, s', o], and R[a, s, s', o] in the model's units, 0 where impossible."""
    shape = (model.n_actions, model.n_states)
    rewards = np.zeros((*shape, model.n_states, model.n_observations))
    for row, after, seen, _, reward in zip(*model.outcomes(), strict=True):
        rewards[row // model.n_states, row % model.n_states, after, seen] = model.sign * reward
    moves, signals = (t.toarray().reshape(*shape, -1) for t in (model.transitions, model.emissions))
    return moves, signals, rewards


def assert_tables(model, moves, signals, rewards):
    chances = moves[..., None] * signals[:, None]
    for found, wanted in zip(tables(model), (moves, signals, rewards * (chances > 0)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
    expected = (chances * rewards).sum(axis=(2, 3))
    np.testing.assert_allclose(model.sign * model.rewards, expected, atol=1e-9)


def assert_same_model(model, other):
    assert_tables(model, *tables(other))
    np.testing.assert_allclose(model.start, other.start, atol=1e-12)
    for field in ("states", "actions", "observations", "discount", "costs", "horizon"):
        assert getattr(model, field) == getattr(other, field)


def random_rows(rng, *shape):
    """Distributions along the last axis, about half of whose entries are 0."""
    weights = rng.random(shape) * (rng.random(shape) < 0.5)
    weights += np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
    return weights / weights.sum(axis=-1, keepdims=True)


generators = st.integers(0, 2**32).map(np.random.default_rng)


def random_tables(rng):
    """T, O, and rewards of any depth, both as given and spread over all four axes."""
    actions, states, observations = rng.integers(1, 5, 3)
    shape = (actions, states, states, observations)
    rewards = rng.normal(size=shape[: rng.integers(2, 5)])
    spread = np.broadcast_to(rewards.reshape(rewards.shape + (1,) * (4 - rewards.ndim)), shape)
    moves = random_rows(rng, actions, states, states)
    return moves, random_rows(rng, actions, states, observations), rewards, spread


def random_pomdp(rng, **options):
    moves, signals, rewards, _ = random_tables(rng)
    options[rng.choice(["rewards", "costs"])] = rewards
    start = random_rows(rng, moves.shape[1])
    return POMDP.from_arrays(moves, signals, discount=rng.random(), start=start, **options)
