"""Finite-state controllers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.errors import InputError
from shortmem.interface import Interface, positions
from shortmem.policies.base import Policy
from shortmem.steps import Steps

NOWHERE = -1

Tables = tuple[Ints, Ints, Ints, Floats, Ints]


@dataclass(eq=False, repr=False)
class Controller(Policy, kind="controller"):
    """A graph whose node draws a choice, takes its action, and moves on by what is then seen.

    The choices of node n are `offsets[n]` up to `offsets[n + 1]`. `starts[symbol]` is the first
    node, and `successors[choice, symbol]` the next. Their last column, one past the interface's
    symbols, is the node for any other observation, or NOWHERE if that would be an error.
    """

    starts: Ints
    offsets: Ints
    actions: Ints
    probabilities: Floats
    successors: Ints

    def __post_init__(self) -> None:
        if len(self.interface.columns) != 1 or self.interface.readings:
            raise InputError("a controller reads one discrete observation a step")
        for name in ("starts", "offsets", "actions", "successors"):
            setattr(self, name, np.ascontiguousarray(getattr(self, name), np.int32))
        self.probabilities = np.ascontiguousarray(self.probabilities, np.float64)
        choices, width = len(self.actions), self.interface.column_sizes[0] + 1
        if not (
            self.starts.shape == (width,)
            and self.successors.shape == (choices, width)
            and self.probabilities.shape == self.actions.shape == (choices,)
            and self.nodes > 0
            and (self.offsets[0], self.offsets[-1]) == (0, choices)
            and (np.diff(self.offsets) > 0).all()
            and within(self.actions, 0, self.interface.n_actions)
            and all(
                within(links[..., :-1], 0, self.nodes) and within(links, NOWHERE, self.nodes)
                for links in (self.starts, self.successors)
            )
        ):
            raise InputError("the controller's tables do not fit together")
        sums = np.add.reduceat(self.probabilities, self.offsets[:-1])
        if not (np.abs(sums - 1) < 1e-9).all() or (self.probabilities < 0).any():
            raise InputError("the probabilities of a controller's node must sum to 1")

    @classmethod
    def deterministic(
        cls, interface: Interface, actions: ArrayLike, successors: ArrayLike, start: ArrayLike = 0
    ) -> Controller:
        """A controller with one action a node.

        `successors` is (nodes, observations), and `start` a node or one for each first symbol.
        Symbols past the end of either, such as `<start>`, lead to node 0.
        """
        links, size = np.asarray(successors), interface.column_sizes[0]
        table = np.zeros((len(links) + 1, size + 1), np.int32)
        table[1:, : links.shape[1]] = links
        table[0, : np.size(start) if np.ndim(start) else size] = start
        table[:, -1] = NOWHERE
        offsets = np.arange(len(links) + 1)
        return cls(
            interface, table[0], offsets, np.asarray(actions), np.ones(len(links)), table[1:]
        )

    @property
    def nodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def memory_size(self) -> int:
        return 1  # the last choice

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        actions = np.empty(len(rows), np.int32)
        _choose(
            self.tables, steps.symbols, steps.ages, rows, memory, rng.random(len(rows)), actions
        )
        if steps.allowed is not None and not steps.allowed[rows, actions].all():
            raise InputError("the controller chose an action that the action mask forbids")
        return actions

    @property
    def tables(self) -> Tables:
        """The argument of `next_choice`."""
        return self.starts, self.offsets, self.actions, self.probabilities, self.successors

    def aligned(self, interface: Interface) -> Controller:
        if interface == self.interface:
            return self
        if len(interface.columns) != 1 or interface.readings:
            raise InputError("a controller needs a source with one discrete observation a step")
        if type(interface) is Interface:  # a model's, which lists every observation
            self.interface.check_against(interface.columns[0].labels)
        known = {label: symbol for symbol, label in enumerate(self.interface.columns[0].labels)}
        symbols = [known.get(label, -1) for label in interface.columns[0].labels] + [-1]
        if NOWHERE in self.starts[symbols[:-1]] or NOWHERE in self.successors[:, symbols[:-1]]:
            return self
        used, actions = np.unique(self.actions, return_inverse=True)
        names = [self.interface.actions[action] for action in used]
        return replace(
            self,
            interface=interface,
            starts=self.starts[symbols],
            actions=positions(names, interface.actions, "the source has no action")[actions],
            successors=self.successors[:, symbols],
        )

    def __repr__(self) -> str:
        return f"<Controller with {self.nodes} nodes>"


@inline
def next_choice(
    tables: Tables, last_choice: int, symbol: int, age: int, draw: float
) -> tuple[int, int]:
    """The choice that is drawn at the next node, and its action."""
    starts, offsets, actions, probabilities, successors = tables
    node = starts[symbol] if age == 0 else successors[last_choice, symbol]
    choice = offsets[node]
    while choice + 1 < offsets[node + 1] and draw >= probabilities[choice]:
        draw -= probabilities[choice]
        choice += 1
    return choice, actions[choice]


@kernel
def _choose(
    tables: Tables,
    symbols: Ints,
    ages: Ints,
    rows: Ints,
    choices: Ints,
    draws: Floats,
    actions: Ints,
) -> None:
    for lane, row in enumerate(rows):
        choices[lane, 0], actions[lane] = next_choice(
            tables, choices[lane, 0], symbols[row, 0], ages[row], draws[lane]
        )
