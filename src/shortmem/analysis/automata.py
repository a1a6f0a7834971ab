"""A policy's memory as a finite automaton, explored as far as it is asked about."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from shortmem.arrays import expand, with_room
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features.custom import nearest_level
from shortmem.numbering import Numbering
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.steps import PAD, Windows

MAX_SLOTS = 50_000_000  # over all the windows that are listed
CHUNK = 10_000  # windows whose features are computed at once


class Choices(NamedTuple):
    """What can be done in each of a list of nodes."""

    origins: Ints  # the node's position in the list
    choices: Ints
    actions: Ints
    probabilities: Floats


class Automaton(ABC):
    @abstractmethod
    def first(self, symbols: Ints) -> Ints:
        """The node after each first symbol."""

    @abstractmethod
    def choices(self, nodes: Ints) -> Choices:
        """The choices that have a positive probability."""

    @abstractmethod
    def after(self, choices: Ints, symbols: Ints, rewards: Floats) -> Ints:
        """The node after each choice, given what followed it."""


class WindowGraph:
    """Numbers the windows of a model as they are reached.

    Ages up to `oldest_age` tell windows apart, and so do rewards if there are `reward_levels`.
    """

    def __init__(
        self, length: int, oldest_age: int = 0, reward_levels: Floats | None = None
    ) -> None:
        self.length = length
        self._oldest_age = max(oldest_age, length)
        self._levels = reward_levels
        # A window is a row: its age, then a (symbol, action, reward level) for each past step,
        # oldest first, then the newest symbol.
        self._windows = Numbering(3 * length + 2)
        self._moves = Numbering(4)
        self._targets = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._windows)

    def first(self, symbols: Ints) -> Ints:
        rows = np.full((len(symbols), 3 * self.length + 2), PAD, np.int32)
        rows[:, 0], rows[:, -1] = 0, symbols
        return self._windows.number(rows)

    def after(
        self, windows: Ints, actions: Ints, symbols: Ints, rewards: Floats | None = None
    ) -> Ints:
        """The window that follows each of `windows`."""
        moves = np.zeros((len(windows), 4), np.int32)
        moves[:, 0], moves[:, 1], moves[:, 3] = windows, actions, symbols
        if self._levels is not None and rewards is not None:
            moves[:, 2] = nearest_level(self._levels, rewards)
        known = len(self._moves)
        numbers = self._moves.number(moves)
        new = self._moves.rows[known:]
        if (len(self) + len(new)) * (3 * self.length + 2) > MAX_SLOTS:
            raise TooLargeError(f"there are too many windows of length {self.length} to list")
        rows = np.hstack([self._windows.rows[new[:, 0]], new[:, 1:]])
        rows[:, 3] = np.minimum(rows[:, 0] + 1, self._oldest_age)
        self._targets = with_room(self._targets, len(self._moves))
        self._targets[known : len(self._moves)] = self._windows.number(rows[:, 3:])
        return self._targets[numbers]

    def windows(self, which: Ints | slice = slice(None)) -> Windows:
        rows = self._windows.rows[which]
        levels = rows[:, 3::3]
        rewards = None if self._levels is None else np.where(levels == PAD, 0, self._levels[levels])
        return Windows.of_symbols(rows[:, 1::3], rows[:, 2::3], rewards, rows[:, 0])


class WindowAutomaton(Automaton):
    """Its nodes are windows, and a choice is window · actions + action."""

    def __init__(self, policy: WindowPolicy) -> None:
        basis = policy.basis
        self.policy = policy
        self.graph = WindowGraph(basis.window, basis.oldest_age, basis.remembered_rewards)

    def first(self, symbols: Ints) -> Ints:
        return self.graph.first(symbols)

    def choices(self, nodes: Ints) -> Choices:
        distinct, positions = np.unique(nodes, return_inverse=True)
        chunks = np.array_split(distinct, len(distinct) // CHUNK + 1)
        parts = [
            self.policy.probabilities(*self.graph.windows(chunk).as_steps()) for chunk in chunks
        ]
        table = np.concatenate(parts)[positions]
        origins, actions = np.nonzero(table)
        return Choices(
            origins, nodes[origins] * table.shape[1] + actions, actions, table[origins, actions]
        )

    def after(self, choices: Ints, symbols: Ints, rewards: Floats) -> Ints:
        windows, actions = np.divmod(choices, self.policy.interface.n_actions)
        return self.graph.after(windows, actions, symbols, rewards)


class ControllerAutomaton(Automaton):
    def __init__(self, controller: Controller) -> None:
        self.controller = controller

    def first(self, symbols: Ints) -> Ints:
        return self.controller.starts[symbols]

    def choices(self, nodes: Ints) -> Choices:
        origins, choices = expand(self.controller.offsets, nodes)
        possible = self.controller.probabilities[choices] > 0
        origins, choices = origins[possible], choices[possible]
        actions, probabilities = self.controller.actions, self.controller.probabilities
        return Choices(origins, choices, actions[choices], probabilities[choices])

    def after(self, choices: Ints, symbols: Ints, rewards: Floats) -> Ints:
        return self.controller.successors[choices, symbols]


def automaton_of(policy: Policy) -> Automaton:
    if isinstance(policy, Controller):
        return ControllerAutomaton(policy)
    if isinstance(policy, WindowPolicy):
        return WindowAutomaton(policy)
    raise TooLargeError(f"the memory of a {type(policy).__name__} cannot be listed")
