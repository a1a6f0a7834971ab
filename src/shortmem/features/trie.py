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

# What a level reads, besides the columns of symbols, which count from 0.
NOTHING, CLOCK, REWARD = -1, -2, -3
TOKEN_BITS = 40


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


@inline
def _token(
    trie: Trie, level: int, symbols: Ints, actions: Ints, rewards: Floats, row: int, age: int
) -> int:
    """0 stands for padding, so real symbols and actions count from 1."""
    reads, lag, action_lag = trie.levels[level, 0], trie.levels[level, 1], trie.levels[level, 2]
    if lag > age:
        return 0
    token = 0
    if reads >= 0:
        token = symbols[np.uint64(row - lag), np.uint64(reads)] + 1
    elif reads == CLOCK:
        token = min(age, trie.horizon)
    elif reads == REWARD:
        known = trie.reward_levels
        token = 1
        while token < len(known) and 2 * rewards[row - lag] > known[token - 1] + known[token]:
            token += 1
    if action_lag:
        token *= trie.n_actions + 1
        if action_lag <= age:
            token += actions[np.uint64(row - action_lag)] + 1
    return token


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
def walk(
    trie: Trie,
    symbols: Ints,
    actions: Ints,
    rewards: Floats,
    row: int,
    age: int,
    found: Ints,
    line: int,
    size: int,
    growth: int,
) -> int:
    """Write the row's indicators to `found[line]`, and return the trie's new size.

    Each path may gain `growth` nodes, while `keys` has room.
    """
    count = 0
    for path in range(len(trie.paths)):
        level, end = np.int64(trie.paths[path, 0]), np.int64(trie.paths[path, 1])
        node = trie.paths[path, 2] + _token(trie, level, symbols, actions, rewards, row, age)
        added = 0
        while level + 1 < end and trie.levels[level, 1] <= age:
            token = _token(trie, level + 1, symbols, actions, rewards, row, age)
            key = node << TOKEN_BITS | token
            slot = _slot(trie.slots, trie.keys, key)
            if trie.slots[slot] == EMPTY:
                if added == growth or size == len(trie.keys):
                    break
                trie.slots[slot], trie.keys[size] = size, key
                size += 1
                added += 1
            if trie.levels[level, 3]:
                found[np.uint64(line), np.uint64(count)] = node
                count += 1
            node = np.int64(trie.slots[slot])
            level += 1
        found[np.uint64(line), np.uint64(count)] = node
        count += 1
    while count < found.shape[1]:
        found[line, count] = END
        count += 1
    return size


@kernel
def walk_rows(
    trie: Trie,
    symbols: Ints,
    actions: Ints,
    rewards: Floats,
    ages: Ints,
    rows: Ints,
    found: Ints,
    size: int,
    growth: int,
) -> int:
    for line in range(len(rows)):
        row = rows[line]
        age = ages[np.uint64(row)]
        size = walk(trie, symbols, actions, rewards, row, age, found, line, size, growth)
    return size


@kernel
def fill_slots(slots: Ints, keys: Ints) -> None:
    for node in range(len(keys)):
        if keys[node] >= 0:
            slots[_slot(slots, keys, keys[node])] = node
