import numpy as np
import pytest
from dense_models import assert_same_model, tables

from shortmem.errors import InputError, TooLargeError
from shortmem.models.problems import machine_repair, random_model, t_maze, tiger


def test_tiger_has_the_known_values_of_blind_play():
    model = tiger()
    assert model.rewards.mean() / (1 - model.discount) == pytest.approx(-606.66667)
    assert model.rewards.mean(axis=1).max() / (1 - model.discount) == pytest.approx(-20)


@pytest.mark.parametrize("length", [1, 2, 7])
def test_the_maze_pays_for_following_the_sign(length):
    model = t_maze(length=length)
    moves, signals, _ = tables(model)
    for start in np.flatnonzero(model.start):
        sign = model.observations[model.opening[[start]].indices[0]]
        state, seen = start, []
        for _ in range(length):
            assert model.rewards[2, state] == 0
            state = moves[2, state].argmax()
            seen.append(model.observations[signals[2, state].argmax()])
        assert seen == ["corridor"] * (length - 1) + ["junction"]
        right = model.actions.index(sign.removeprefix("sign-"))
        assert (model.rewards[right, state], model.rewards[1 - right, state]) == (4, -0.1)

    values = np.zeros(model.n_states)
    for _ in range(length + 5):
        values = (model.rewards + model.discount * moves @ values).max(axis=0)
    assert model.start @ values == pytest.approx(4 * model.discount**length)


def test_a_long_maze_is_sparse():
    model = t_maze(length=20_000)
    assert model.transitions.nnz == model.emissions.nnz == 4 * model.n_states


def test_machine_repair_is_as_defined():
    model = machine_repair(failure=0.2, success=0.7, accuracy=0.9, broken_cost=3, repair_cost=2)
    moves, signals, _ = tables(model)
    np.testing.assert_allclose(moves, [[[0.8, 0.2], [0, 1]], [[1, 0], [0.7, 0.3]]])
    np.testing.assert_allclose([*signals, model.opening.toarray()], [[[0.9, 0.1], [0.1, 0.9]]] * 3)
    np.testing.assert_allclose(model.sign * model.rewards, [[0, 3], [2, 5]])


def test_random_models_follow_their_seed_and_branching():
    model = random_model(states=9, actions=2, observations=5, seed=1, branching=4)
    assert set(np.diff(model.transitions.indptr)) == {4}
    assert set(np.diff(model.emissions.indptr)) == {2}
    assert_same_model(model, random_model(9, 2, 5, 1, 4))
    assert not np.allclose(model.rewards, random_model(9, 2, 5, 2, 4).rewards)
    assert random_model(states=2, actions=1, observations=1).transitions.nnz == 4


@pytest.mark.parametrize(
    ("problem", "name", "value"),
    [
        (tiger, "accuracy", 1.1),
        (tiger, "discount", "high"),
        (t_maze, "length", 0),
        (t_maze, "length", 2.5),
        (machine_repair, "repair_cost", np.nan),
        (random_model, "seed", -1),
    ],
)
def test_bad_parameters_are_named(problem, name, value):
    with pytest.raises(InputError, match=name):
        problem(**{name: value})


def test_absurd_sizes_are_refused():
    with pytest.raises(TooLargeError):
        t_maze(length=10**12)
    with pytest.raises(TooLargeError):
        random_model(states=10**6, branching=10**5)
