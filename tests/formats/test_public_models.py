import csv
from dataclasses import replace

import numpy as np
import pytest
from dense_models import assert_same_model
from scipy import sparse
from scipy.sparse.linalg import spsolve

from shortmem.errors import InputError
from shortmem.formats.models import load_model
from shortmem.models.problems import tiger


@pytest.fixture
def load(public_data):
    return lambda name: load_model(public_data / "models" / name)


def blind_values(model):
    """The values of acting uniformly and of the best fixed action, by a direct solve."""

    def value(moves, rewards):
        system = sparse.eye_array(model.n_states) - model.discount * moves
        return model.start @ spsolve(system.tocsc(), rewards)

    matrices = [model.transition_matrix(action) for action in range(model.n_actions)]
    uniform = value(sum(matrices) / model.n_actions, model.rewards.mean(axis=0))
    return uniform, max(map(value, matrices, model.rewards))


def test_every_reference_file_has_its_known_sizes_and_values(public_data, load):
    with (public_data / "models" / "reference.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["uniform_policy"]]
    assert rows
    columns = ("states", "actions", "observations", "uniform_policy", "best_fixed_action")
    for row in rows:
        model = load(row["file"])
        found = (model.n_states, model.n_actions, model.n_observations, *blind_values(model))
        wanted = [float(row[column]) for column in columns]
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-9, err_msg=row["file"])


def test_four_tigers_are_one(load):
    assert_same_model(load("tiger.95.pomdp"), tiger())
    assert_same_model(load("odd/jl_tiger.symbolic.pomdp"), tiger())
    assert_same_model(replace(load("sarsop_Tiger.pomdpx"), observations=tiger().states), tiger())


def test_hallway_is_the_same_in_both_formats(load):
    factored, flat = load("sarsop_Hallway.pomdpx"), load("hallway.pomdp")
    assert_same_model(factored, replace(flat, payoffs=None))  # The XML has expected rewards.


def test_factored_rock_sample_has_the_flat_files_blind_values(load):
    values = blind_values(load("sarsop_RockSample_7_8.pomdpx"))
    assert values == pytest.approx((-74.670964, 7.3509189))


def test_files_that_bend_the_format(load):
    assert load("odd/gym_4x4.pomdp").start.sum() == pytest.approx(1, abs=1e-15)
    assert list(load("odd/r_light_maze.pomdp").start[:3]) == [0.5, 0.5, 0]
    assert load("odd/ejs3.pomdp").rewards.tolist() == [[-4, 4], [0, 3]]
    assert load("odd/bridge-repair.pomdp").costs
    assert load("odd/gym_concert.pomdp").discount == 1
    assert load("odd/rsarsop_example.pomdp").n_states == 24
    with pytest.raises(InputError, match="line 41: 'OO:'"):
        load("odd/gym_floatreset.v0.pomdp")
    with pytest.raises(InputError, match="action 'paint' in state 'TERM' sum to 2"):
        load("odd/ld_paint.pomdp")
