import numpy as np
import pytest
from dense_models import assert_tables, generators, random_pomdp, random_tables, tables
from hypothesis import given
from scipy import sparse

from shortmem.errors import InputError, TooLargeError
from shortmem.interface import START, Column, Interface
from shortmem.models import POMDP
from shortmem.models.problems import tiger

STAY = np.eye(2)


def build(**changes):
    given = {"transitions": [STAY], "emissions": STAY, "rewards": [[0, 1]], "discount": 0.9}
    return POMDP.from_arrays(**given | changes)


@given(generators)
def test_dense_and_sparse_tables_survive_at_any_reward_depth(rng):
    moves, signals, rewards, spread = random_tables(rng)
    dense = POMDP.from_arrays(moves, signals, rewards, discount=0.9)
    listed = [[sparse.coo_array(part) for part in table] for table in (moves, signals)]
    costs = POMDP.from_arrays(*listed, costs=rewards, discount=0.9)
    assert_tables(dense, moves, signals, spread)
    assert_tables(costs, moves, signals, spread)
    np.testing.assert_allclose(costs.rewards, -dense.rewards)


@given(generators)
def test_outcomes_of_chosen_rows_are_the_joint_law(rng):
    moves, signals, rewards, spread = random_tables(rng)
    model = POMDP.from_arrays(moves, signals, rewards, discount=0.9)
    rows = rng.integers(model.rewards.size, size=5)
    each = model.outcomes(rows)
    assert model.count_outcomes(rows) == len(each.origins)
    a, s = np.divmod(rows[each.origins], model.n_states)
    after, seen = each.next_states, each.observations
    np.testing.assert_allclose(each.probabilities, moves[a, s, after] * signals[a, after, seen])
    np.testing.assert_allclose(each.rewards, spread[a, s, after, seen])
    np.testing.assert_allclose(np.bincount(each.origins, each.probabilities), 1)


@given(generators)
def test_aligning_only_renumbers(rng):
    model = random_pomdp(rng)
    actions = rng.permutation(model.n_actions)[: rng.integers(1, model.n_actions + 1)]
    order = rng.permutation(model.n_observations)
    labels = (*map(str, order), "never-shown", START)
    aligned = model.aligned(Interface(tuple(map(str, actions)), (Column("seen", labels),)))
    moves, signals, rewards = (table[actions] for table in tables(model))
    padded = [np.insert(t[..., order], [len(order)] * 2, 0, axis=-1) for t in (signals, rewards)]
    assert_tables(aligned, moves, *padded)
    assert set(aligned.opening.indices) == {labels.index(START)}


def test_aligning_names_what_is_missing():
    with pytest.raises(InputError, match="has no action 'sing'"):
        tiger().aligned(Interface(("sing",), tiger().interface.columns))
    with pytest.raises(InputError, match="never heard of the observation 'tiger-right'"):
        tiger().aligned(Interface(("listen",), (Column("seen", ("tiger-left", START)),)))


def test_rounding_is_mended_without_touching_the_callers_array():
    moves = sparse.csr_array([[0.333, 0.6665], [0, 1]])
    np.testing.assert_allclose(build(transitions=moves).transitions.sum(axis=1), 1, atol=1e-15)
    assert moves[0, 0] == 0.333


def test_a_first_observation_replaces_the_start_symbol():
    assert build().interface.columns[0].labels == ("0", "1", START)
    shown = build(first_observation=STAY[::-1])
    assert shown.interface.columns[0].labels == ("0", "1")
    np.testing.assert_array_equal(shown.opening.toarray(), STAY[::-1])


def test_a_horizon_makes_values_finite():
    episodic = build().with_objective(horizon=5)
    assert (episodic.discount, episodic.horizon) == (1, 5)
    episodic.require_finite_value()
    with pytest.raises(InputError, match="--horizon"):
        build(discount=1).require_finite_value()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [[[0.5, 0.4], [0, 1]]]}, "action '0' in state '0' sum to 0.9"),
        ({"transitions": [[[1, 0], [-1, 2]]]}, "state '1' include -1"),
        ({"transitions": [[[1, 0], [1]]]}, "rectangular"),
        ({"transitions": [[1, 0]] * 3}, r"\(actions, states, states\)"),
        ({"transitions": np.ones((2, 1, 2)) / 2}, r"\(actions, states, states\)"),
        ({"transitions": [sparse.eye_array(2), sparse.eye_array(3)]}, "differ in shape"),
        ({"emissions": np.eye(3)}, "emissions must have the shape"),
        ({"emissions": np.ones((2, 1, 1))}, "emissions must have the shape"),
        ({"rewards": [[0], [1]]}, "rewards have the shape"),
        ({"rewards": [[0, np.nan]]}, "finite"),
        ({"costs": [[0, 1]]}, "either rewards or costs"),
        ({"start": [1]}, "needs 2 probabilities"),
        ({"start": [1, 1]}, "sum to 2"),
        ({"states": ["a", "a"]}, "'a' is used twice"),
        ({"actions": ["a", "b"]}, "2 names"),
        ({"observations": ["a", START]}, "reserved"),
        ({"discount": 1.5}, "between 0 and 1"),
        ({"discount": np.nan}, "between 0 and 1"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"first_observation": np.eye(3)}, "first_observation"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        build(**changes)


def test_too_many_observations_are_refused():
    with pytest.raises(TooLargeError):
        build(emissions=sparse.csr_array((2, 10**9)))
