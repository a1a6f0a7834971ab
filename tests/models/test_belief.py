from itertools import product

import numpy as np
import pytest
from dense_models import generators, random_pomdp, tables
from hypothesis import given

from shortmem.errors import InputError
from shortmem.models.belief import (
    ImpossibleEvidenceError,
    belief_after,
    observation_probabilities,
    start_belief,
    update_belief,
)
from shortmem.models.problems import machine_repair, t_maze, tiger


@given(generators)
def test_the_filter_agrees_with_summing_over_all_paths(rng):
    model = random_pomdp(rng)
    moves, signals, _ = tables(model)
    history = [(rng.integers(model.n_actions), rng.integers(model.n_observations)) for _ in "abc"]
    joint = np.zeros(model.n_states)
    for path in product(range(model.n_states), repeat=4):
        joint[path[-1]] += model.start[path[0]] * np.prod(
            [
                moves[a, *path[t : t + 2]] * signals[a, path[t + 1], o]
                for t, (a, o) in enumerate(history)
            ]
        )
    if not joint.any():
        with pytest.raises(ImpossibleEvidenceError):
            belief_after(model, history)
        return
    np.testing.assert_allclose(belief_after(model, history), joint / joint.sum())
    chances = [
        observation_probabilities(model, belief_after(model, history[:t]), action)[seen]
        for t, (action, seen) in enumerate(history)
    ]
    assert np.prod(chances) == pytest.approx(joint.sum())


def test_two_growls_multiply_the_odds():
    left, right = belief_after(tiger(), [("listen", "tiger-left")] * 2)
    assert left / right == pytest.approx((0.85 / 0.15) ** 2)


def test_a_first_observation_counts():
    np.testing.assert_allclose(start_belief(machine_repair(), "looks-broken"), [0.2, 0.8])


def test_impossible_evidence_names_its_step():
    history = [("east", "corridor"), ("east", "junction")]
    with pytest.raises(ImpossibleEvidenceError, match=r"step 2: .*'junction' cannot follow 'east'"):
        belief_after(t_maze(), history, "sign-north")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: start_belief(tiger(), 0), "shows no observation"),
        (lambda: start_belief(t_maze()), "give it"),
        (lambda: start_belief(t_maze(), "done"), "cannot come first"),
        (lambda: update_belief(tiger(), [1, 0], "lisen", 0), "Did you mean 'listen'"),
        (lambda: update_belief(tiger(), [1, 0], 0, -1), "index below 2"),
        (lambda: update_belief(tiger(), [1, 1], 0, 0), "sum to 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
