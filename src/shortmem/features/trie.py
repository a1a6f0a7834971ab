"""The compiled walk that finds a window's indicators.

A path is a list of levels, and each level reads one token from the window. The first token
indexes a node directly. Each later one leads to a child, kept in a hash table under the key
(parent, token). So only contexts that were seen take memory, no window length can overflow, and
a walk that meets an unknown token stops at the longest known context.
"""

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.features.basis import END
from shortmem.numbering import EMPTY, GOLDEN_RATIO
from shortmem.steps import MAX_AGE

# What a level reads, besides the columns of symbols, which count from 0.
NOTHING, CLOCK, REWARD, OPENING = -1, -2, -3, -4
TOKEN_BITS = 40
# What a walk adds to each path: nothing, one level, or all that are missing.
FROZEN, SPROUT, GROW = range(3)


class Level(NamedTuple):
    reads: int
    lag: int = 0
    action_lag: int = 0  # if not 0, the token includes the action taken that many steps ago
    kept: int = 0  # 1 if its node is a feature even when the walk goes deeper


class Trie(NamedTuple):
    levels: Ints  # (levels, 4): the fields of Level
    paths: Ints  # (paths, 3): the first level, the end of the levels, the first direct node
    slots: Ints  # the hash table, whose length is a power of 2
    keys: Ints  # for each node, parent << TOKEN_BITS | token; -1 for a direct node
    reward_levels: Floats
    n_actions: int
    horizon: int


class Walkers(NamedTuple):
    """Working space for a group of rows. They take each level together, in one tight loop."""

    rows: Ints
    ages: Ints
    ends: Ints  # where each one's next indicator goes in the flattened output
    nodes: Ints
    tokens: Ints


def walkers(count: int) -> Ints:
    return np.empty((len(Walkers._fields), count), np.int64)


@inline
def _plain_token(
    symbols: Ints, actions: Ints, row: int, column: int, lag: int, action_lag: int, radix: int
) -> int:
    token = (symbols[np.uint64(row - lag), np.uint64(column)] + 1) * radix
    return token + actions[np.uint64(row - action_lag)] + 1 if action_lag else token


@inline
def _read_tokens(
    trie: Trie,
    level: int,
    symbols: Ints,
    actions: Ints,
    rewards: Floats,
    group: Walkers,
    count: int,
    youngest: int,
) -> None:
    """0 stands for padding, so real symbols and actions count from 1."""
    reads, lag, action_lag = trie.levels[level, 0], trie.levels[level, 1], trie.levels[level, 2]
    rows, ages, _, _, tokens = group
    radix, known = trie.n_actions + 1 if action_lag else 1, trie.reward_levels
    if reads >= 0 and max(lag, action_lag) <= youngest:  # The usual case, with no padding.
        for i in range(count):
            tokens[i] = _plain_token(symbols, actions, rows[i], reads, lag, action_lag, radix)
        return
    for i in range(count):
        token = 0
        if lag <= ages[i]:
            if reads >= 0:
                token = symbols[np.uint64(rows[i] - lag), np.uint64(reads)] + 1
            elif reads == CLOCK:
                token = min(ages[i], trie.horizon)
            elif reads == REWARD:
                doubled, token = 2 * rewards[rows[i] - lag], 1
                while token < len(known) and doubled > known[token - 1] + known[token]:
                    token += 1
            token *= radix
            if 0 < action_lag <= ages[i]:
                token += actions[np.uint64(rows[i] - action_lag)] + 1
        tokens[i] = token


@inline
def _slot(slots: Ints, keys: Ints, key: int) -> int:
    """Where `key` is, or else where it would go."""
    mask = np.uint64(len(slots) - 1)
    digest = np.uint64(key ^ (key >> 27)) * GOLDEN_RATIO
    slot = (digest >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)
    while slots[slot] != EMPTY and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@inline
def _follow_opening(
    trie: Trie, symbols: Ints, actions: Ints, root: int, row: int, age: int, size: int, growth: int
) -> tuple[int, int]:
    """The node of the whole episode so far, read oldest first, or else `root`; and the new size."""
    node, action = root, 0
    for past in range(row - age, row + 1):
        for column in range(symbols.shape[1]):
            key = node << TOKEN_BITS | symbols[past, column] * trie.n_actions + action
            slot = _slot(trie.slots, trie.keys, key)
            if trie.slots[slot] == EMPTY:
                if growth == FROZEN or size == len(trie.keys):
                    return root, size
                trie.slots[slot], trie.keys[size] = size, key
                size += 1
                growth = GROW if growth == GROW else FROZEN
            node = trie.slots[slot]
        action = actions[past]
    return node, size


@inline
def walk(
    trie: Trie,
    symbols: Ints,
    actions: Ints,
    rewards: Floats,
    ages: Ints,
    space: Ints,
    count: int,
    found: Ints,
    first_line: int,
    spacing: int,
    size: int,
    growth: int,
) -> int:
    """Find the indicators of the rows `space[0, :count]`, and return the trie's new size.

    They go to evenly spaced lines of `found`. If `growth` is SPROUT or GROW, unknown contexts are
    added while `keys` has room.
    """
    group = Walkers(space[0], space[1], space[2], space[3], space[4])
    rows, own_ages, ends, nodes, tokens = group
    width, output, slots, keys = found.shape[1], found.flat, trie.slots, trie.keys
    youngest = MAX_AGE
    for i in range(count):
        own_ages[i], ends[i] = ages[np.uint64(rows[i])], (first_line + i * spacing) * width
        youngest = min(youngest, own_ages[i])
    for path in range(len(trie.paths)):
        first, end, root = trie.paths[path, 0], trie.paths[path, 1], trie.paths[path, 2]
        reads, lag, action_lag = trie.levels[first, 0], trie.levels[first, 1], trie.levels[first, 2]
        if end == first + 1 and reads >= 0 and max(lag, action_lag) <= youngest:
            radix = trie.n_actions + 1 if action_lag else 1
            for i in range(count):  # Lags are most of a basis, so they skip the working space.
                token = _plain_token(symbols, actions, rows[i], reads, lag, action_lag, radix)
                output[np.uint64(ends[i])] = root + token
                ends[i] += 1
            continue
        _read_tokens(trie, first, symbols, actions, rewards, group, count, youngest)
        if trie.levels[first, 0] == OPENING:
            for i in range(count):
                if own_ages[i] <= trie.levels[first, 1]:
                    node, size = _follow_opening(
                        trie, symbols, actions, root, rows[i], own_ages[i], size, growth
                    )
                    tokens[i] = node - root
        for i in range(count):
            output[np.uint64(ends[i])] = nodes[i] = root + tokens[i]
            ends[i] += 1
        for level in range(first + 1, end):
            _read_tokens(trie, level, symbols, actions, rewards, group, count, youngest)
            last_lag, keep_last, walking = trie.levels[level - 1, 1], trie.levels[level - 1, 3], 0
            for i in range(count):
                if nodes[i] == END or last_lag > own_ages[i]:
                    continue
                key = nodes[i] << TOKEN_BITS | tokens[i]
                slot = _slot(slots, keys, key)
                child = nodes[i] = slots[slot]
                if child == EMPTY:
                    if growth == FROZEN or size == len(keys):
                        continue
                    child = slots[slot] = size
                    keys[size], nodes[i] = key, END if growth == SPROUT else size
                    size += 1
                ends[i] += keep_last
                output[np.uint64(ends[i] - 1)] = child
                walking += 1
            if not walking:
                break
    for i in range(count):
        for unused in range(ends[i], (first_line + i * spacing + 1) * width):
            output[np.uint64(unused)] = END
    return size


@kernel
def walk_rows(
    trie: Trie,
    symbols: Ints,
    actions: Ints,
    rewards: Floats,
    ages: Ints,
    rows: Ints,
    space: Ints,
    found: Ints,
    size: int,
    growth: int,
) -> int:
    for first in range(0, len(rows), space.shape[1]):
        count = min(space.shape[1], len(rows) - first)
        for i in range(count):
            space[0, i] = rows[first + i]
        size = walk(
            trie, symbols, actions, rewards, ages, space, count, found, first, 1, size, growth
        )
    return size


@kernel
def fill_slots(slots: Ints, keys: Ints) -> None:
    for node in range(len(keys)):
        if keys[node] >= 0:
            slots[_slot(slots, keys, keys[node])] = node
