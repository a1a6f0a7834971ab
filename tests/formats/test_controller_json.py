import json
from pathlib import Path

import numpy as np
import pytest
from dense_models import generators, random_rows
from hypothesis import given

from shortmem.errors import InputError
from shortmem.formats.controller_json import read_controller, write_controller
from shortmem.formats.policies import load_policy
from shortmem.models.problems import machine_repair, t_maze, tiger
from shortmem.policies.controller import NOWHERE, Controller

LAMP = Path(__file__).parent / "samples" / "lamp.json"


def one_node(**choice):
    return {"start": 0, "nodes": [[{"action": "listen", "otherwise": 0} | choice]]}


@pytest.mark.parametrize("model", [tiger(), machine_repair(), t_maze()], ids=repr)
@given(generators)
def test_a_written_controller_reads_back_the_same(saved, model, rng):
    nodes, width = rng.integers(1, 5), model.interface.column_sizes[0] + 1
    sizes = rng.integers(1, 3, nodes)
    links = rng.integers(nodes, size=(sizes.sum() + 1, width))
    links[:, -1] = rng.choice([NOWHERE, 0])
    controller = Controller(
        model.interface,
        links[0],
        np.cumsum([0, *sizes]),
        rng.integers(model.n_actions, size=sizes.sum()),
        np.concatenate([random_rows(rng, size) for size in sizes]),
        links[1:],
    )
    write_controller(controller, path := saved("", "controller.json"))
    again = read_controller(path).aligned(model.interface)
    first, later = np.unique(model.opening.indices), slice(model.n_observations)
    assert again.interface == model.interface
    np.testing.assert_array_equal(again.starts[first], controller.starts[first])
    np.testing.assert_array_equal(again.successors[:, later], controller.successors[:, later])
    np.testing.assert_array_equal(again.offsets, controller.offsets)
    np.testing.assert_array_equal(again.actions, controller.actions)
    np.testing.assert_allclose(again.probabilities, controller.probabilities)


def test_the_commonest_successor_becomes_otherwise(saved):
    controller = Controller.deterministic(t_maze().interface, [2, 0], [[1, 1, 0, 1, 1], [0] * 5])
    write_controller(controller, path := saved("", "controller.json"))
    assert json.loads(path.read_text()) == {
        "start": 0,
        "nodes": [
            [{"action": "east", "probability": 1, "next": {"corridor": 0}, "otherwise": 1}],
            [{"action": "north", "probability": 1, "next": {}, "otherwise": 0}],
        ],
    }


def test_a_complete_next_needs_no_otherwise(saved):
    document = one_node(otherwise=None, next={"tiger-right": 0, "tiger-left": 0.0})
    controller = read_controller(saved(json.dumps(document), "full.json"))
    assert controller.aligned(tiger().interface).interface == tiger().interface
    with pytest.raises(InputError, match="never heard of the observation 'roar'"):
        controller.agent().reset("roar")


def test_an_agent_goes_by_names_even_after_saving(tmp_path):
    read_controller(LAMP).save(tmp_path / "lamp.npz")
    agent = load_policy(tmp_path / "lamp.npz").agent(seed=0)
    assert {agent.reset("bright") for _ in range(30)} == {"wait"}
    assert {agent.reset("dark") for _ in range(30)} == {"wait", "replace"}
    with pytest.raises(InputError, match="by name, such as 'dark'"):
        agent.step(0)


def test_names_that_are_numbers_serve_as_indices(saved):
    nodes = [[{"action": action, "next": {"3": 1}, "otherwise": 0}] for action in "52"]
    agent = read_controller(saved(json.dumps({"start": 0, "nodes": nodes}), "c.json")).agent()
    assert [agent.reset(None), agent.step(3), agent.step(0)] == [5, 2, 5]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"start": 0,\n"nodes": [}', "line 2: the JSON is broken"),
        ('{"start": 0, "start": 1}', "'start' is used twice"),
        pytest.param("[" * 100_000, "cannot be read", id="nested"),
        (b"\xff\x00\xfe", "cannot be read"),
        ([], "must be an object"),
        ({"start": 0}, 'has no "nodes"'),
        ({"start": 0, "nodes": []}, "at least one node"),
        ({"start": 0, "nodes": [{"action": "a"}]}, r"nodes\[0\] must be a list of choices"),
        (one_node() | {"start": 1}, "start must be the number of a node, from 0 to 0"),
        (one_node() | {"start": {}}, "start leads nowhere"),
        (one_node(nxt={}), "Did you mean 'next'"),
        (one_node(action=1), r"nodes\[0\]\[0\]\.action must be a name"),
        (one_node(probability=0.5), r"nodes\[0\] sum to 0\.5"),
        (one_node(probability=float("nan")), "between 0 and 1"),
        (one_node(otherwise=False), r"\.otherwise must be the number of a node"),
        (one_node(otherwise=0.5), "not 0.5"),
        (one_node(next=[0]), "maps observations to nodes"),
        (one_node(next={"a": -1}), r"next\['a'\] must be the number of a node"),
        (one_node(next={"a": 0}) | {"start": {"next": {"b": 0}}}, "no next node for .* 'a'"),
    ],
)
def test_a_malformed_controller_is_explained(saved, document, message):
    content = document if isinstance(document, str | bytes) else json.dumps(document)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        read_controller(saved(content, "bad.json"))
