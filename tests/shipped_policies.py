"""Policies of every exportable kind with random weights, and scripts of input to run them on."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from shortmem import Controller, WindowPolicy
from shortmem.features import Layout, build_basis
from shortmem.interface import START, Column, Interface
from shortmem.sources.environment.interface import SpacesInterface
from shortmem.sources.log_interface import LogInterface
from shortmem.steps import IDLE, STEP, Steps

HOSTILE = (
    "<script>alert(1)</script>",
    "*/ /* ??/",
    '""" \' \\',
    "=1+1",
    "{{ 7 * 7 }} $x^$ &lt; \\N",
    "naïve\n日本",
)

MODEL = Interface(("wait", "push", "pull"), (Column("observation", ("low", "high", START)),))
NAMED = Interface(HOSTILE, (Column("observation", (*HOSTILE[::-1], START)),))
SENSORS = SpacesInterface.of(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (2,)), 3)
MIXED = SpacesInterface.of(
    spaces.Dict(
        angle=spaces.Box(-9, 9, (1, 2)),
        flags=spaces.Tuple((spaces.Discrete(3, start=-1), spaces.MultiBinary(1))),
    ),
    spaces.Dict(gear=spaces.Discrete(2, start=5), valves=spaces.MultiDiscrete([2])),
)
CARDS = SpacesInterface.of(spaces.Discrete(3, start=7), spaces.Discrete(2))
LOG = LogInterface(
    ("0.5", "1", "2"),
    (Column(HOSTILE[0], HOSTILE), Column("Shift", ("1", "2"))),
    (HOSTILE[1],),
    order=(HOSTILE[0], HOSTILE[1], "Shift"),
)


class Event(NamedTuple):
    first: bool
    observation: Any
    symbols: list[int]  # as the C header takes them
    readings: list[float]
    reward: float
    mask: list[int] | None


def script(interface, count, masked=False, seed=1):
    """Random input, in episodes that are both shorter and longer than a window."""
    rng, events = np.random.default_rng(seed), []
    sizes = [len(set(column.labels) - {START}) for column in interface.columns]
    symbols = rng.integers(0, sizes, (count, len(sizes))).tolist()
    readings = (2 * rng.standard_t(4, (count, len(interface.readings)))).tolist()
    rewards = rng.choice([-1, -0.5, 0, 0.3, 1, 2], count).tolist()
    masks = rng.random((count, interface.n_actions)) < 0.6
    masks[np.arange(count), rng.integers(0, interface.n_actions, count)] = True
    for step, first in enumerate([True, *(rng.random(count - 1) < 0.1)]):
        own, numbers = symbols[step], readings[step]
        if isinstance(interface, SpacesInterface):
            own = [symbol + start for symbol, start in zip(own, interface.starts, strict=True)]
            coordinates = np.zeros(len(interface.discrete))
            coordinates[interface.discrete], coordinates[~interface.discrete] = own, numbers
            seen = interface.observation_space.assemble(coordinates)
        elif isinstance(interface, LogInterface):
            row = HOSTILE[own[0]], numbers[0], own[1] + 1.0
            seen = dict(zip(map(str.upper, interface.order), row, strict=True)) if step % 2 else row
        elif first:
            seen, own = None, [interface.columns[0].labels.index(START)]
        else:
            seen = interface.columns[0].labels[own[0]] if step % 2 else own[0]
        mask = masks[step].astype(int).tolist() if masked else None
        events.append(Event(bool(first), seen, own, numbers, rewards[step], mask))
    return events


def play(agent, events):
    return [
        agent.reset(event.observation, action_mask=event.mask)
        if event.first
        else agent.step(event.observation, event.reward, action_mask=event.mask)
        for event in events
    ]


def sample(interface, count=400):
    rng, steps = np.random.default_rng(2), Steps.blank(interface, count)
    for row, event in enumerate(script(interface, count, seed=3)):
        interface.encode(event.observation, steps.symbols[row], steps.readings[row])
        steps.ages[row] = 0 if event.first else steps.ages[row - 1] + 1
        steps.rewards[row] = event.reward
    steps.actions[:] = rng.integers(0, interface.n_actions, count)
    steps.kinds[:] = np.where(np.roll(steps.ages, -1) > 0, STEP, IDLE)
    return steps


def window_policy(interface, features, window, *rule, horizon=None, rewards=False):
    """It has met too few windows to know them all, so it must often back off."""
    steps, levels = sample(interface), np.array([-1.0, 0.0, 2.0]) if rewards else None
    basis = build_basis(features, Layout(interface, window, horizon, levels, lambda: steps))
    return with_weights(interface, basis, *rule)


def with_weights(interface, basis, *rule):
    basis.encode_batch(sample(interface))
    weights = np.random.default_rng(4).standard_normal((basis.size, interface.n_actions))
    if basis.grows:
        weights = weights.round(1)  # for ties
    if "proportional" in rule:
        weights = weights.clip(0)
    return WindowPolicy(interface, basis.snapshot(), weights, *rule)


def controller(interface, nodes, choices):
    rng, width = np.random.default_rng(5), interface.column_sizes[0] + 1
    links = rng.integers(0, nodes, (nodes * choices + 1, width))
    links[:, -1] = -1
    return Controller(
        interface,
        starts=links[0],
        offsets=np.arange(nodes + 1) * choices,
        actions=rng.permutation(nodes * choices) % interface.n_actions,
        probabilities=rng.dirichlet(np.ones(choices), nodes).ravel(),
        successors=links[1:],
    )
