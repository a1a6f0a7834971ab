import numpy as np
import pytest
from episodic.cases import FOG, STAY, best_over_histories, parity_memory
from scipy import sparse

import shortmem
from shortmem import InputError, TooLargeError, WindowPolicy
from shortmem.analysis import exact_value
from shortmem.analysis.episodic import ClassOnModel, least_window, own_class
from shortmem.models.episodic import episodic_model
from shortmem.models.episodic_problems import decodable, hadamard, linear_mdp, lock


def test_uniform_value_of_parity_memory():
    model = parity_memory()
    assert exact_value(model, WindowPolicy.uniform(model.interface)) == pytest.approx(0.3671875)
    assert model.return_range == (0, 1)


def test_rewards_of_both_kinds_add_up_and_the_first_observation_pays():
    model = episodic_model(
        [[sparse.eye_array(2), sparse.eye_array(2)]],
        [STAY, STAY],
        observation_rewards=[[1, 3], [10, 30]],
        rewards=[[[0, 0], [100, 100]], [[1000, 1000], [0, 0]]],
        start=[0.25, 0.75],
    )
    assert best_over_histories(model) == pytest.approx(2.5 + 25 + 100 + 1000)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"transitions": []}, "all but the last"),
        ({"transitions": [[np.eye(2, 3)]]}, r"transitions\[0\] must have the shape \(1, 2, 2\)"),
        ({"transitions": [[STAY / 2]]}, "state '0-0' sum to 0.5"),
        ({"emissions": [STAY, FOG]}, "need 2 columns"),
        ({"observation_rewards": [[0, 1]]}, r"shape \(2, 2\)"),
        ({"observation_rewards": None}, "give observation_rewards"),
        ({"rewards": [[[1, 2]]]}, "each of 2 levels"),
        ({"start": [1]}, "needs 2 probabilities"),
    ],
)
def test_bad_tables(change, complaint):
    tables = {"transitions": [[STAY]], "emissions": [STAY, STAY], "observation_rewards": STAY}
    with pytest.raises(InputError, match=complaint):
        episodic_model(**tables | change)


@pytest.mark.parametrize("memory", [1, 2, 3])
@pytest.mark.parametrize("problem", [lock, decodable, linear_mdp])
def test_built_ins_need_their_memory_and_bring_a_sound_class(problem, memory):
    sizes = {"states": 6, "observations": 6} if problem is linear_mdp else {}
    model = problem(memory=memory, seed=memory, **sizes)
    analysis = ClassOnModel(model, own_class(model))
    assert least_window(model).memory == memory
    assert analysis.realisable
    assert analysis.complete


@pytest.mark.parametrize(("win", "luck"), [(1.0, 0.0), (0.6, 0.5), (0.2, 0.5)])
def test_one_sequence_in_a_to_the_m_opens_the_lock(win, luck):
    model = lock(memory=3, actions=3, win=win, luck=luck)
    uniform = exact_value(model, WindowPolicy.uniform(model.interface))
    assert uniform == pytest.approx(luck + (win - luck) / 27)
    assert best_over_histories(model) == pytest.approx(max(win, luck))
    assert ClassOnModel(model, own_class(model)).realisable


def test_linear_mdp_meets_definition_4_2():
    model = linear_mdp(rank=3, states=12)
    pairs = zip(model.linear.features, model.linear.measures, strict=True)
    for level, (features, measures) in enumerate(pairs):
        here, there = (slice(*model.offsets[h : h + 2]) for h in (level, level + 1))
        moves = np.array([model.transition_matrix(a).toarray()[here, there] for a in range(2)])
        assert np.allclose(moves, features @ measures)
        assert np.linalg.norm(features, axis=2).max() <= 1 + 1e-12
        assert np.linalg.norm(np.abs(measures).sum(axis=1)) <= np.sqrt(3) + 1e-12


def test_bad_settings():
    with pytest.raises(InputError, match="power of 2"):
        hadamard(observations=12)
    with pytest.raises(InputError, match="multiple of rank"):
        linear_mdp(states=10)
    with pytest.raises(TooLargeError, match="functions at one level"):
        own_class(lock(memory=30))


def test_a_longer_horizon_adds_nothing():
    policy = shortmem.evaluate(parity_memory(), "uniform", horizon=9)
    assert policy.value == pytest.approx(0.3671875)
