"""The windows that some policy can reach in a model, and which follows which.

A window of length N is (y₀, u₀, …, y_N). The full ones are the leaves of a tree, whose roots are
the symbols that can occur and whose branches are the actions and observations that can follow.
They come first, in lexicographic order. The padded windows of the first N steps come after them.

What follows a window does not depend on its oldest observation and action. So windows share a
*stem*, the rest of them, and successors are listed once for each stem. This takes a few bytes a
window, where a `WindowGraph` takes a row of 3N numbers and a hashed entry for each move.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shortmem.analysis.finite_window.filtering import MAX_ENTRIES, Branches, Filter, conditioned
from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.features.basis import check_window
from shortmem.interface import positions
from shortmem.models import POMDP
from shortmem.policies import Policy, WindowPolicy
from shortmem.steps import PAD, Windows

ABSENT = -1
LEAST_ENTRIES = 4  # what a window counts for against the limit, however few the states
CHUNK = 50_000  # windows that are shown to a policy at once


class Level(NamedTuple):
    """One step of a walk down the tree."""

    branches: Branches
    nodes: Ints  # that each branch leads to
    beliefs: Floats


class WindowSpace:
    """The reachable windows of one length.

    - `n_full`: the number of full windows.
    - `first`: the window of each first symbol.
    - `successors[stems[window], action · observations + observation]`: the next window.

    `first` and `successors` hold ABSENT for what cannot happen.
    """

    def __init__(self, model: POMDP, length: int, max_entries: int = MAX_ENTRIES) -> None:
        check_window(length)
        self.model, self.length, self.max_entries = model, length, max_entries
        self.filter = Filter(model, max_entries)
        self._symbols, _, beliefs = conditioned(self.filter.default_prior())
        self.roots = _inverse(self._symbols, model.opening.shape[1])
        self._children: list[Ints] = []  # for each depth, (nodes, moves)
        self._defaults = [beliefs]  # for each depth, the filter from the default prior
        stems: Ints = np.zeros(len(beliefs), np.int32)
        onward = np.tile(self.roots[: model.n_observations], (1, model.n_actions))
        entries = 0
        for _ in range(length):
            branches = self.filter.branch(beliefs)
            entries += len(branches.parents) * max(model.n_states, LEAST_ENTRIES)
            self.filter.require_room(entries)
            stems = onward[stems[branches.parents], branches.moves]
            cells = branches.parents * self.filter.n_moves + branches.moves
            onward = _inverse(cells, len(beliefs) * self.filter.n_moves).reshape(len(beliefs), -1)
            beliefs = self.filter.update(beliefs, branches)
            self._children.append(onward)
            self._defaults.append(beliefs)
        self.n_full = len(beliefs)
        self.first, self.stems, self.successors = self.roots, stems, onward
        self._padded: list[tuple[Ints, Floats]] = []  # for each age, nodes and exact beliefs
        if length:
            self._add_padded_windows()

    def _add_padded_windows(self) -> None:
        symbols, _, beliefs = conditioned(self.filter.opening)
        nodes, count = self.roots[symbols], self.n_full + len(symbols)
        self.first = _inverse(symbols, len(self.roots), self.n_full)
        self._padded.append((nodes, beliefs))
        tables = [self.successors]
        for branches, nodes, reached in self.descend(symbols, beliefs, self.length - 1):
            cells = branches.parents * self.filter.n_moves + branches.moves
            table = _inverse(cells, branches.shape[0] * self.filter.n_moves, count)
            tables.append(table.reshape(branches.shape[0], -1))
            self._padded.append((nodes, reached))
            count += len(nodes)
        # The oldest padded windows are stems of the tree. Each younger one is a stem of its own.
        own = np.arange(len(tables[0]), sum(map(len, tables)), dtype=np.int32)
        self.stems = np.concatenate([self.stems, own, nodes])
        self.successors = np.vstack(tables)

    def __len__(self) -> int:
        return len(self.stems)

    def __repr__(self) -> str:
        return f"<WindowSpace of {self.model.name}: {len(self):,} windows of length {self.length}>"

    def descend(self, symbols: Ints, beliefs: Floats, steps: int) -> Iterator[Level]:
        """Follow the filter down the tree. After `length` steps the nodes are full windows."""
        nodes = self.roots[symbols]
        for children in self._children[:steps]:
            branches = self.filter.branch(beliefs)
            nodes = children[nodes[branches.parents], branches.moves]
            beliefs = self.filter.update(beliefs, branches)
            yield Level(branches, nodes, beliefs)

    def filtered(self, prior: ArrayLike | None = None) -> Floats:
        """(windows, states): the Bayes filter over each window from a fixed prior (equation 5).

        `prior` is the law of the state that shows the oldest observation, or their joint law. At
        an observation that it rules out, the filter goes over to the default prior. A padded
        window holds the whole history, so its belief is the exact one.
        """
        beliefs = self._defaults[-1]
        if prior is not None:
            symbols, _, known = conditioned(self.filter.joint_prior(prior))
            beliefs = self._defaults[0].copy()
            beliefs[self.roots[symbols]] = known
            for children, defaults in zip(self._children, self._defaults[1:], strict=True):
                branches = self.filter.branch(beliefs)
                known, beliefs = self.filter.update(beliefs, branches), defaults.copy()
                beliefs[children[branches.parents, branches.moves]] = known
        return np.vstack([beliefs, *(exact for _, exact in self._padded)])

    def count_by_oldest_symbol(self) -> Ints:
        """The number of full windows that begin with each symbol that can occur."""
        ends = np.arange(len(self._symbols) + 1)
        for cells in self._cells:
            ends = np.searchsorted(cells, ends * self.filter.n_moves)
        return np.diff(ends)

    @cached_property
    def possible_states(self) -> Bools:
        """(windows, states): which states can occur with each window."""
        return self.filtered() > 0

    def windows(self, which: Ints | None = None) -> Windows:
        """Some windows, by default all, as arrays."""
        which = np.arange(len(self)) if which is None else np.asarray(which)
        groups = [np.arange(self.n_full), *(nodes for nodes, _ in self._padded)]
        nodes = np.concatenate(groups)[which]
        ages = np.repeat([self.length, *range(self.length)], list(map(len, groups)))[which]
        observations = np.full((len(which), self.length + 1), PAD, np.int32)
        actions = np.full((len(which), self.length), PAD, np.int32)
        for depth in range(self.length, 0, -1):
            rows = np.flatnonzero(ages >= depth)
            slots = self.length - ages[rows] + depth
            nodes[rows], moves = np.divmod(self._cells[depth - 1][nodes[rows]], self.filter.n_moves)
            taken, seen = np.divmod(moves, self.model.n_observations)
            actions[rows, slots - 1], observations[rows, slots] = taken, seen
        observations[np.arange(len(which)), self.length - ages] = self._symbols[nodes]
        return Windows.of_symbols(observations, actions)

    @cached_property
    def _cells(self) -> list[Ints]:
        """For each depth, where each child stands in its parents' table."""
        return [np.flatnonzero(children != ABSENT) for children in self._children]

    def probabilities(self, policy: Policy | ArrayLike) -> Floats:
        """(windows, actions): the chance of each action, for a policy or for such a table."""
        model = self.model
        if not isinstance(policy, Policy):
            table = np.asarray(policy, float)
            check_distributions(table, (len(self), model.n_actions), "a policy's table")
            return table / table.sum(axis=1, keepdims=True)
        policy = checked_window_policy(policy, self.length)
        actions = positions(policy.interface.actions, model.actions, f"{model.name} has no action")
        table = np.zeros((len(self), model.n_actions))
        for begin in range(0, len(self), CHUNK):
            which = np.arange(begin, min(begin + CHUNK, len(self)))
            steps, rows = self.windows_for(policy, which).as_steps()
            table[which[:, None], actions] = policy.probabilities(steps, rows)
        return table

    def windows_for(self, policy: Policy, which: Ints | None = None) -> Windows:
        """The windows with their actions and observations numbered as the policy does."""
        windows, own, theirs = self.windows(which), self.model.interface, policy.interface
        if (own.actions, own.columns) == (theirs.actions, theirs.columns):
            return windows
        if len(theirs.columns) != 1 or theirs.readings:
            raise InputError(
                f"the policy reads several values a step, but {self.model.name} shows one"
            )
        names = [own.columns[0].labels[symbol] for symbol in self._symbols]
        complaint = "the policy has never heard of the"
        symbols = np.append(
            positions(names, theirs.columns[0].labels, f"{complaint} observation"), PAD
        )
        actions = np.append(positions(own.actions, theirs.actions, f"{complaint} action"), PAD)
        roots = np.append(self.roots, ABSENT)[windows.observations]
        return Windows.of_symbols(symbols[roots], actions[windows.actions])


def checked_window_policy(policy: Policy, length: int) -> WindowPolicy:
    """The policy, if it reads no more than a window of that length."""
    if not isinstance(policy, WindowPolicy):
        raise InputError(f"this needs a window policy, not a {type(policy).__name__}")
    if policy.reads_rewards or policy.basis.oldest_age > policy.window:
        raise InputError("this needs a policy that reads neither past rewards nor the step number")
    if policy.window > length:
        raise InputError(f"the policy reads {policy.window} past steps, but the window is {length}")
    return policy


def check_distributions(table: Floats, shape: tuple[int, int], what: str) -> None:
    if table.shape != shape:
        raise InputError(f"{what} has the shape {table.shape}, not {shape}: a row for each window")
    if not (table >= 0).all() or not np.allclose(table.sum(axis=1), 1):
        raise InputError(f"each row of {what} must hold probabilities that sum to 1")


def _inverse(cells: Ints, size: int, first: int = 0) -> Ints:
    """A table that numbers `cells` from `first`, and is ABSENT elsewhere."""
    table = np.full(size, ABSENT, np.int32)
    table[cells] = np.arange(first, first + len(cells), dtype=np.int32)
    return table
