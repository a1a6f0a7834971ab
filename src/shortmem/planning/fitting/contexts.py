"""The suffixes of a window that a policy tells apart, as an automaton.

A context of depth d is the newest observation and the d steps before it, together with the step
number if there is a horizon. The set is closed under dropping its oldest step and its newest, so
the longest context after a step depends only on the longest context before it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features import Layout, tabular
from shortmem.models import POMDP
from shortmem.numbering import Numbering
from shortmem.planning.beliefs.space import Space
from shortmem.planning.controllers.graphs import Graph
from shortmem.planning.controllers.wiring import lifted
from shortmem.policies import WindowPolicy
from shortmem.steps import PAD, Windows

MAX_LINKS = 40_000_000  # contexts × actions × observations
NONE = -1
# The columns of `Contexts.rows`. A context is `PREFIX`, then `ACTION`, then `SYMBOL`.
PREFIX, ACTION, SYMBOL, SUFFIX, DEPTH, STEP = range(6)


class Contexts:
    """It starts with each observation alone, at each step. Contexts keep their numbers."""

    def __init__(self, model: POMDP, space: Space, window: int) -> None:
        self.model, self.space, self.window = model, space, window
        self._symbols, self._steps = model.interface.column_sizes[0], model.horizon or 1
        count = self._symbols * self._steps
        if count * model.n_actions * self._symbols > MAX_LINKS:
            raise TooLargeError(
                f"{model.name} has too many observations or steps to plan over windows"
            )
        self.rows = np.full((count, 6), NONE)
        self.rows[:, STEP], self.rows[:, SYMBOL] = np.divmod(np.arange(count), self._symbols)
        self.rows[:, DEPTH] = 0
        self.starts = space.root_symbols
        if window and model.first_emissions is not None and model.horizon is None:
            # The padding before a first observation tells it from later ones.
            padded = self.rows[self.starts]
            padded[:, SUFFIX], padded[:, DEPTH] = self.starts, 1
            self.rows, self.starts = np.vstack([self.rows, padded]), count + np.arange(len(padded))

    def __len__(self) -> int:
        return len(self.rows)

    def successors(self) -> Ints:
        """(contexts, actions, symbols): the next context."""
        rows = self.rows
        table = np.empty((len(rows), self.model.n_actions, self._symbols), np.int64)
        shortest = np.flatnonzero(rows[:, DEPTH] == 0)
        firsts = np.minimum(rows[shortest, STEP] + 1, self._steps - 1) * self._symbols
        table[shortest] = firsts[:, None, None] + np.arange(self._symbols)
        for depth in range(1, rows[:, DEPTH].max() + 1):
            level = np.flatnonzero(rows[:, DEPTH] == depth)
            longer = level[rows[level, PREFIX] != NONE]
            table[rows[longer, PREFIX], rows[longer, ACTION], rows[longer, SYMBOL]] = longer
            table[level] = table[rows[level, SUFFIX]]
        return table

    def graph(self) -> tuple[Graph, Ints]:
        """A node for each context and block that some policy reaches together, and its context."""
        actions = np.broadcast_to(
            np.arange(self.model.n_actions), (len(self), self.model.n_actions)
        )
        return lifted(self.space, self.starts, actions, self.successors())

    def deepen(self, graph: Graph, owners: Ints, flows: Floats, most: int) -> int:
        """Lengthen the contexts that the busiest links lead to. Returns how many were added."""
        used = np.nonzero(flows > 1e-9)
        rows, sources, targets = self.rows, owners[used[0]], owners[graph.links[used]]
        depths = rows[targets, DEPTH]
        short = (depths <= rows[sources, DEPTH]) & (depths < self.window)
        for _ in range(self.window):
            sources = np.where(rows[sources, DEPTH] > depths, rows[sources, SUFFIX], sources)
        proposals = Numbering(3)
        numbers = proposals.number(np.column_stack([sources, used[1], targets])[short])
        busiest = np.argsort(-np.bincount(numbers, flows[used][short]), kind="stable")
        room = MAX_LINKS // (self.model.n_actions * self._symbols) - len(self)
        prefixes, actions, suffixes = proposals.rows[busiest[: max(min(most, room), 0)]].T
        longer = rows[suffixes]
        longer[:, PREFIX], longer[:, ACTION], longer[:, SUFFIX] = prefixes, actions, suffixes
        longer[:, DEPTH] += 1
        self.rows = np.vstack([rows, longer])
        return len(longer)

    def suffixes_among(self, count: int) -> Ints:
        """Each context's longest suffix among the first `count` contexts, which may be itself."""
        sources = np.arange(len(self))
        while (new := sources >= count).any():
            sources[new] = self.rows[sources[new], SUFFIX]
        return sources

    def extended(self, table: Floats) -> Floats:
        """A table by context, in which the contexts added since copy their suffixes."""
        return table[self.suffixes_among(len(table))]

    def policy(self, chances: Floats) -> WindowPolicy:
        """The policy with those chances by context. It holds only the contexts that matter."""
        rows, interface = self.rows, self.model.interface
        needed = (rows[:, DEPTH] == 0) | (chances != chances[rows[:, SUFFIX]]).any(axis=1)
        for depth in range(rows[:, DEPTH].max(), 0, -1):
            needed[rows[needed & (rows[:, DEPTH] == depth), SUFFIX]] = True
        keys, features, contexts = None, [], []
        for depth in sorted({*rows[needed, DEPTH].tolist(), self.window}):
            empty = tabular(Layout(interface, depth, self.model.horizon))
            basis = replace(empty, keys=keys)
            contexts.append(np.flatnonzero(needed & (rows[:, DEPTH] == depth)))
            encoded = basis.encode(*self._windows(contexts[-1], depth).as_steps(), grow=True)
            features.append(encoded.spelled_out()[0][:, 0])
            keys = basis.stored_fields()["keys"]
        weights = np.zeros((basis.size, interface.n_actions))
        weights[np.concatenate(features)] = chances[np.concatenate(contexts)]
        rule = "greedy" if np.isin(chances, (0, 1)).all() else "proportional"
        return WindowPolicy(interface, basis.snapshot(), weights, rule)

    def _windows(self, contexts: Ints, depth: int) -> Windows:
        symbols, actions = np.full((2, len(contexts), depth + 1), PAD)
        steps = self.rows[contexts, STEP] if self.model.horizon else None
        for slot in range(depth, -1, -1):
            inside = contexts != NONE
            rows = self.rows[contexts[inside]]
            symbols[inside, slot] = rows[:, SYMBOL]
            actions[inside, slot] = np.where(rows[:, PREFIX] == NONE, PAD, rows[:, ACTION])
            contexts = np.where(inside, self.rows[contexts, PREFIX], NONE)
        return Windows.of_symbols(symbols, actions[:, 1:], ages=steps)
