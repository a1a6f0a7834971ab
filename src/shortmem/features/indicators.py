"""Indicator bases over discrete windows: tabular, by lag and by suffix.

A sum of these is one trie with several paths, so it runs inside the compiled rollout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints, kernel
from shortmem.errors import InputError
from shortmem.features.basis import MAX_WINDOW, Basis, Features, Layout
from shortmem.features.recent import RecentWindows
from shortmem.features.trie import (
    CLOCK,
    FROZEN,
    GROW,
    NOTHING,
    OPENING,
    REWARD,
    SPROUT,
    TOKEN_BITS,
    Level,
    Trie,
    fill_slots,
    walk_rows,
    walkers,
)
from shortmem.interface import Interface
from shortmem.numbering import EMPTY
from shortmem.steps import Steps

# A trie stops growing at this many contexts, or weights. Later windows use a known suffix.
MAX_CONTEXTS = 2_000_000
MAX_WEIGHTS = 32_000_000
MAX_DIRECT_TOKENS = 2**14  # a first level with more tokens is hashed like the others

Path = Sequence[Level]


@dataclass(eq=False, repr=False)
class Indicators(Basis, kind="indicators"):
    """One feature for each context that has been seen along each of some paths."""

    paths: tuple[Path, ...]
    column_sizes: tuple[int, ...]
    n_actions: int
    horizon: int
    reward_levels: Floats
    keys: Ints | None = None

    def __post_init__(self) -> None:
        self.paths = tuple(self._rooted([Level(*level) for level in path]) for path in self.paths)
        levels = np.array([level for path in self.paths for level in path], np.int32)
        ends = np.cumsum([0, *map(len, self.paths)])
        roots = np.cumsum([0, *(self._count_tokens(path[0]) for path in self.paths)])
        keys = np.full(roots[-1], -1) if self.keys is None else self.keys.astype(np.int64)
        parents = keys >> TOKEN_BITS
        if not (
            within(levels[:, 0], OPENING, len(self.column_sizes))
            and within(levels[:, 1:], 0, MAX_WINDOW + 1)
            and len(keys) >= roots[-1]
            and (parents < np.arange(len(keys))).all()
        ):
            raise InputError("the tables of an indicator basis do not fit together")
        self.keys = None  # `trie.keys` holds them from here on
        self.width = len(self.paths) + sum(level.kept for path in self.paths for level in path[:-1])
        self._size = len(keys)
        self._window = int(levels[:, 1:3].max())
        self._limit = len(keys) + min(MAX_CONTEXTS, MAX_WEIGHTS // self.n_actions)
        self.trie = Trie(
            levels=levels,
            paths=np.column_stack([ends[:-1], ends[1:], roots[:-1]]),
            slots=_slots_for(keys),
            keys=keys,
            reward_levels=np.asarray(self.reward_levels, float),
            n_actions=self.n_actions,
            horizon=self.horizon,
        )

    def _count_tokens(self, level: Level) -> int:
        others = {
            NOTHING: 0,
            OPENING: 0,
            CLOCK: self.horizon,
            REWARD: max(len(self.reward_levels), 1),
        }
        symbols = others[level.reads] if level.reads < 0 else self.column_sizes[level.reads]
        return (symbols + 1) * (self.n_actions + 1 if level.action_lag else 1)

    def _rooted(self, path: Path) -> Path:
        direct = self._count_tokens(path[0]) <= MAX_DIRECT_TOKENS
        return tuple(path) if direct else (Level(NOTHING), *path)

    @property
    def window(self) -> int:
        return self._window

    @property
    def size(self) -> int:
        return self._size

    def parents(self, first: int = 0) -> Ints:
        """For each context from `first` on, the one that is a level shorter, or -1."""
        return self.trie.keys[first : self.size] >> TOKEN_BITS

    @cached_property
    def grows(self) -> bool:
        return any(len(path) > 1 or path[0].reads == OPENING for path in self.paths)

    @property
    def one_hot(self) -> bool:
        return self.width == 1

    @property
    def is_table(self) -> bool:
        """Whether the one feature is the window's longest known suffix."""
        return self.one_hot and self.paths[0][0].reads != OPENING

    @property
    def remembered_rewards(self) -> Floats | None:
        return self.reward_levels if REWARD in self.trie.levels[:, 0] else None

    @property
    def oldest_age(self) -> int:
        openings = [path[0].lag + 1 for path in self.paths if path[0].reads == OPENING]
        return max(self.window, self.horizon, *openings)

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        return Features(self._walk(steps, rows, GROW if grow else FROZEN), None)

    def encode_batch(self, steps: Steps) -> Features:
        if self._recent is None:
            return super().encode_batch(steps)
        return Features(
            self._recent.look_up(steps, lambda rows: self._walk(steps, rows, GROW)), None
        )

    @cached_property
    def _recent(self) -> RecentWindows | None:
        plain = self.one_hot and len(self.column_sizes) == 1 and (self.trie.levels[:, 0] == 0).all()
        return (
            RecentWindows.fitting(self.column_sizes[0], self.n_actions, self.window)
            if plain
            else None
        )

    def sprout(self, steps: Steps, rows: Ints) -> None:
        """Extend each row's longest known contexts by one level, so frequent ones grow deep."""
        self._walk(steps, rows, SPROUT)

    def _walk(self, steps: Steps, rows: Ints, growth: int) -> Ints:
        found = np.empty((len(rows), self.width), np.int32)
        history = (steps.symbols, steps.actions, steps.rewards, steps.ages)
        space = walkers(min(len(rows) + 1, 128))
        while True:
            self._size = walk_rows(self.trie, *history, rows, space, found, self._size, growth)
            if growth == FROZEN or self._size < len(self.trie.keys) or self._size >= self._limit:
                return found
            keys = np.full(min(2 * self._size, self._limit), -1)
            keys[: self._size] = self.trie.keys
            self.trie = self.trie._replace(keys=keys, slots=_slots_for(keys))

    def fits(self, interface: Interface) -> bool:
        return (self.column_sizes, self.n_actions) == (interface.column_sizes, interface.n_actions)

    def stored_fields(self) -> dict[str, Any]:
        return super().stored_fields() | {"keys": self.trie.keys[: self.size]}

    def snapshot(self) -> Indicators:
        return Indicators(**self.stored_fields())

    def backed_off(self, weights: Floats, visits: Floats) -> Floats:
        """In a table, what was never tried takes the average over its longest suffix that was."""
        if not self.is_table:
            return weights
        weights, visits = np.array(weights, order="C"), np.array(visits, order="C")
        _back_off(self.parents(), weights, weights * visits, visits, visits.copy())
        return weights

    def __add__(self, other: Indicators) -> Indicators:
        """A new, empty basis with the paths of both."""
        return replace(self, paths=tuple(dict.fromkeys(self.paths + other.paths)), keys=None)


def tabular(layout: Layout) -> Indicators:
    """One indicator for each whole window."""
    return _indicators(layout, [_clock(layout) + _suffix_path(layout, kept=0)])


def suffixes(layout: Layout) -> Indicators:
    """One indicator for each of the window's suffixes, from the newest observation alone up."""
    path = _suffix_path(layout, kept=1)
    return _indicators(layout, [path, _clock(layout) + path] if layout.horizon else [path])


def lags(layout: Layout) -> Indicators:
    """One indicator for each lag and column: its observation, with the action that led to it."""
    paths = [_clock(layout)] if layout.horizon else []
    for lag in range(layout.window + 1):
        action_lag = lag + 1 if lag < layout.window else 0
        paths += [[Level(column, lag, action_lag)] for column in _columns(layout)]
        if lag and layout.reward_levels is not None:
            paths.append([Level(REWARD, lag, lag)])
    return _indicators(layout, paths)


def openings(layout: Layout) -> Indicators:
    """One indicator for each way that an episode can begin, for as long as it fits the window.

    These are suffixes too, but they grow from the start, so a long one costs a single node.
    """
    return _indicators(layout, [[Level(OPENING, layout.window)]])


def _columns(layout: Layout) -> Sequence[int]:
    return range(len(layout.interface.columns)) or [NOTHING]


def _clock(layout: Layout) -> list[Level]:
    return [Level(CLOCK)] if layout.horizon else []


def _suffix_path(layout: Layout, kept: int) -> list[Level]:
    first, *others = _columns(layout)
    path = []
    for lag in range(layout.window + 1):
        path += [Level(first, lag, lag), *(Level(column, lag) for column in others)]
        if lag and layout.reward_levels is not None:
            path.append(Level(REWARD, lag))
    longer = [
        level._replace(kept=kept * (level.lag < after.lag)) for level, after in pairwise(path)
    ]
    return [*longer, path[-1]]


def _indicators(layout: Layout, paths: Sequence[Path]) -> Indicators:
    interface = layout.interface
    rewards = np.zeros(0) if layout.reward_levels is None else layout.reward_levels
    horizon = layout.horizon or 0
    return Indicators(tuple(paths), interface.column_sizes, interface.n_actions, horizon, rewards)


def _slots_for(keys: Ints) -> Ints:
    slots = np.full(1 << max(3 * len(keys), 2**13).bit_length(), EMPTY, np.int32)
    fill_slots(slots, keys)
    return slots


@kernel
def _back_off(parents: Ints, weights: Floats, sums: Floats, own: Floats, below: Floats) -> None:
    for action in range(weights.shape[1]):
        total, count = 0.0, 0.0
        for node in range(len(parents) - 1, -1, -1):
            if parents[node] >= 0:
                sums[parents[node], action] += sums[node, action]
                below[parents[node], action] += below[node, action]
            else:
                total += sums[node, action]
                count += below[node, action]
        for node in range(len(parents)):
            if own[node, action] > 0:
                continue
            if below[node, action] > 0:
                weights[node, action] = sums[node, action] / below[node, action]
            elif parents[node] >= 0:
                weights[node, action] = weights[parents[node], action]
            else:
                weights[node, action] = total / count if count else -np.inf
