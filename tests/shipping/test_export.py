import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from shipped_policies import (
    CARDS,
    HOSTILE,
    LOG,
    MIXED,
    MODEL,
    NAMED,
    SENSORS,
    controller,
    play,
    script,
    window_policy,
    with_weights,
)

import shortmem
from shortmem.features import Layout, tabular
from shortmem.features.decoded import MAX_CLUSTERS, Codebook, Decoded, Percept
from shortmem.formats.exports import program
from shortmem.interface import Column, Interface

STEPS = 10_000
SEED = 7


def decoded():
    rng, percept = np.random.default_rng(6), Percept.over(MIXED)
    tables = rng.normal(size=(7, 2)), rng.normal(size=7), rng.integers(0, 3, 7)
    codes = Column("code", tuple(map(str, range(percept.n_codes * MAX_CLUSTERS))))
    inner = tabular(Layout(Interface(MIXED.actions, (codes,)), 1, horizon=3))
    return with_weights(MIXED, Decoded(Codebook(percept, np.array([0, 3, 4, 7]), *tables), inner))


def never_tried():
    policy = window_policy(CARDS, "tabular", 4, "softmax")
    policy.weights[policy.weights < -0.3] = -np.inf
    return policy


def counts(windows):
    highs = (windows.observations == 1).sum(axis=1)
    return np.column_stack([highs, windows.actions[:, -1] - 0.5, windows.ages % 2])


CASES = {
    "controller": lambda: controller(NAMED, 40, 1),
    "stochastic controller": lambda: controller(CARDS, 9, 3),
    "lags and suffixes": lambda: window_policy(MODEL, "lags:8+suffixes:3", 8),
    "openings, softmax": lambda: window_policy(MODEL, "openings+lags:1", 24, "softmax", 0.3),
    "clock and rewards": lambda: window_policy(NAMED, "suffixes+lags", 2, horizon=5, rewards=True),
    "table, proportional": lambda: window_policy(MODEL, "tabular", 3, "proportional", 1.0, 0.1),
    "never tried, masked": never_tried,
    "function": lambda: window_policy(MODEL, counts, 2, horizon=5),
    "matrix": lambda: window_policy(MODEL, np.random.default_rng(8).normal(size=(12, 3, 4)), 1),
    "readings": lambda: window_policy(MIXED, "readings", 3, horizon=6, rewards=True),
    "fourier": lambda: window_policy(SENSORS, "fourier:count=40", 2),
    "tiles, masked": lambda: window_policy(SENSORS, "tiles:tiles=5", 2, "greedy", 1.0, 0.2),
    "quantisers": lambda: window_policy(MIXED, "quantile:bins=3+kmeans:bins=5+rbf:count=9", 1),
    "log": lambda: window_policy(LOG, "uniform:over=lags+readings:inputs=predictive", 2, "softmax"),
    "decoded": decoded,
}

DRIVER = r"""
#include <stdio.h>
#include "my policy.h"
#include "my policy.h"

int main(void)
{
    my_policy_agent agent;
    my_policy_observation seen;
    uint8_t mask[MY_POLICY_ACTIONS];
    double line[4 + MY_POLICY_COLUMNS + MY_POLICY_READINGS + MY_POLICY_ACTIONS];
    int k;
    while (fread(line, sizeof line, 1, stdin)) {
        const double *next = line + 4;
        for (k = 0; k < MY_POLICY_COLUMNS; k++) seen.symbols[k] = (int32_t)*next++;
        for (k = 0; k < MY_POLICY_READINGS; k++) seen.readings[k] = (float)*next++;
        for (k = 0; k < MY_POLICY_ACTIONS; k++) mask[k] = (uint8_t)*next++;
        seen.allowed = line[3] ? mask : NULL;
        printf("%d ", (int)(line[0] ? my_policy_reset(&agent, &seen, line[1])
                                    : my_policy_step(&agent, &seen, line[2], line[1])));
    }
    return 0;
}
"""


@cache
def played(case):
    """A policy, its input, and the actions that the library takes."""
    policy = CASES[case]()
    events = script(policy.interface, STEPS, masked="masked" in case)
    actions = list(map(str, play(policy.agent(SEED), events)))
    assert len(set(actions)) > 1
    return policy, events, actions


def exported(policy, folder):
    shortmem.export(policy, format="python", out=folder / "policy.py")
    return runpy.run_path(str(folder / "policy.py"))


def run_c(folder, source, given=b""):
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler named cc")
    (folder / "main.c").write_text(source)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
    subprocess.run([compiler, *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    return subprocess.run([folder / "main"], input=given, capture_output=True, check=True).stdout


def c_actions(policy, events, folder):
    shortmem.export(policy, format="c", out=folder / "my policy.h")
    draws, unmasked = (
        np.random.default_rng(SEED).random(len(events)),
        [0] * len(policy.interface.actions),
    )
    lines = [
        [e.first, draw, e.reward, bool(e.mask), *e.symbols, *e.readings, *(e.mask or unmasked)]
        for e, draw in zip(events, draws, strict=True)
    ]
    return list(map(int, run_c(folder, DRIVER, np.array(lines, float).tobytes()).split()))


@pytest.mark.parametrize("case", CASES)
def test_python_takes_the_librarys_actions(case, tmp_path):
    policy, events, expected = played(case)
    assert list(map(str, play(exported(policy, tmp_path)["Agent"](SEED), events))) == expected


@pytest.mark.parametrize("case", CASES)
def test_c_takes_the_librarys_actions(case, tmp_path):
    policy, events, expected = played(case)
    names = [str(policy.interface.decode(action)) for action in range(policy.interface.n_actions)]
    assert [names[action] for action in c_actions(policy, events, tmp_path)] == expected
    assert not re.search("alloc|free", (tmp_path / "my policy.h").read_text().partition("*/")[2])


def test_the_caller_can_supply_the_random_numbers(tmp_path):
    policy, events, expected = played("openings, softmax")
    make = exported(policy, tmp_path)["Agent"]
    agent = make(uniform=np.random.default_rng(SEED).random)
    assert list(map(str, play(agent, events[:200]))) == expected[:200]
    assert list(map(str, play(make(SEED + 1), events[:200]))) != expected[:200]


def test_a_discrete_greedy_policy_needs_only_the_standard_library(tmp_path):
    policy = played("lags and suffixes")[0]
    exported(policy, tmp_path)
    code = "import policy; print(policy.Agent().reset())"
    output = subprocess.check_output([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path)
    assert int(output) == policy.agent().reset()


def test_a_built_in_problem_with_readings_takes_plain_numbers(tmp_path):
    policy, events, _ = played("fourier")
    plain = replace(policy, interface=Interface(SENSORS.actions, readings=SENSORS.readings))
    actions = play(exported(plain, tmp_path)["Agent"](), events[:200])
    assert [str(SENSORS.decode(action)) for action in actions] == played("fourier")[2][:200]


def test_a_controller_from_json_keeps_its_names_and_otherwise(tmp_path):
    (tmp_path / "c.json").write_text(
        '{"start": 0, "nodes": [[{"action": "a", "next": {"x": 1}, "otherwise": 0}],'
        '[{"action": "b", "otherwise": 0}]]}'
    )
    agent = exported(tmp_path / "c.json", tmp_path)["Agent"]()
    assert [agent.reset(), *map(agent.step, ["new", "x", "x"])] == ["a", "a", "b", "a"]
    with pytest.raises(ValueError, match="by name"):
        agent.step(0)


@pytest.mark.parametrize(
    ("case", "change"),
    [
        ("clock and rewards", {"observation": 9, "symbols": [9]}),
        ("clock and rewards", {"observation": None, "symbols": [len(HOSTILE)]}),
        ("clock and rewards", {"reward": np.nan}),
        ("fourier", {"observation": [0, np.inf], "readings": [0, np.inf]}),
        ("never tried, masked", {"observation": 6, "symbols": [6]}),
        ("never tried, masked", {"mask": [0, 0]}),
    ],
)
def test_bad_input_is_refused_and_leaves_the_agent_as_it_was(case, change, tmp_path):
    policy, events, _ = played(case)
    policy, events = replace(policy, rule="greedy"), events[:30]
    bad = events[2]._replace(first=False, **change)
    agent = exported(policy, tmp_path)["Agent"]()
    before = play(agent, events[:2])
    with pytest.raises(ValueError, match=r"heard of|follow an action|rewards|finite|action_mask"):
        play(agent, [bad])
    assert str(before + play(agent, events[2:])) == str(play(policy.agent(), events))
    clean = c_actions(policy, events, tmp_path)
    assert c_actions(policy, [*events[:2], bad, *events[2:]], tmp_path) == [
        *clean[:2],
        -1,
        *clean[2:],
    ]


def test_names_stay_text_in_code(tmp_path):
    policy = played("controller")[0]
    module = exported(policy, tmp_path)
    assert (*module["ACTION_NAMES"], *module["LABELS"]) == HOSTILE + NAMED.columns[0].labels
    assert shortmem.export(policy, out=tmp_path / "2*.h").prefix == "policy_2"
    source = """#include <stdio.h>
    #include "2*.h"
    int main(void) {
        const char *name;
        for (int k = 0; (name = policy_2_action_name(k)); k++)
            printf("%s|%d|", name, (int)policy_2_symbol(0, name));
        return policy_2_symbol(0, "unheard of") != -1;
    }
    """
    expected = "".join(f"{name}|{len(HOSTILE) - 1 - k}|" for k, name in enumerate(HOSTILE))
    assert run_c(tmp_path, source).decode() == expected


def test_dot_has_every_link_and_names_stay_text(tmp_path):
    policy = controller(NAMED, 40, 1)
    shortmem.export(policy, out=tmp_path / "policy.dot")
    text = (tmp_path / "policy.dot").read_text(encoding="utf-8")
    statements = re.findall(r'^  (\d+)(?: -> (\d+))? \[label="((?:[^"\\]|\\.)*)"\];$', text, re.M)
    assert len(statements) == text.count("\n") - 7

    def lines(label):
        parts = label.replace("\\\\", "\0").replace('\\"', '"').replace("&amp;", "&").split("\\n")
        return [part.replace("\0", "\\") for part in parts]

    shown = [name.replace("\n", "\\n") for name in HOSTILE]
    links = np.full((40, len(HOSTILE)), -1)
    for node, target, label in statements:
        if target:
            links[int(node), [shown[::-1].index(line) for line in lines(label)]] = int(target)
        else:
            assert lines(label) == [shown[policy.actions[int(node)]]]
    assert (links == policy.successors[:, : len(HOSTILE)]).all()


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    def sines(windows):
        return np.sin(windows.readings[:, 0])

    refusals = [
        (window_policy(SENSORS, sines, 1), "p.h", r"\(sines\) are computed by Python code"),
        (window_policy(MODEL, counts, 30), "p.py", "too many windows to list"),
        (window_policy(SENSORS, "readings", 0), "p.dot", "shortmem report"),
        (controller(MODEL, 2, 1), "p.txt", "give --format"),
        (controller(MODEL, 2, 1), "missing/p.py", "cannot write"),
        (controller(MODEL, 5000, 1), "p.py", "past the limit"),
    ]
    monkeypatch.setattr(program, "MAX_NUMBERS", 10_000)
    for policy, name, message in refusals:
        with pytest.raises(shortmem.InputError, match=message):
            shortmem.export(policy, out=tmp_path / name)
    assert not list(tmp_path.iterdir())
