"""Blocks of states that no belief straddles.

Two states share a block if one action and one observation can lead to both from the same block, or
from the same first belief. This is the finest such partition. It finds whatever the agent always
knows, such as its own position or the step number, without being told.
"""

import numpy as np

from shortmem.compiled import Ints, inline, kernel
from shortmem.planning.beliefs.task import Task
from shortmem.planning.compiling import integer

NONE = -1


def partition(task: Task) -> list[Ints]:
    """The blocks, nearest the start first. Together they hold each first belief too."""
    count, moves, signals = task.n_states, task.transitions, task.emissions
    firsts = [part for part in np.split(task.starts.indices, task.starts.indptr[1:-1]) if len(part)]
    leaders, rings, arrivals = np.arange(count), np.arange(count), np.full(count, NONE)
    _close(
        moves.indptr.astype(np.int32),
        moves.indices.astype(np.int32),
        signals.indptr.astype(np.int32),
        signals.indices.astype(np.int32),
        task.starts.indptr.astype(np.int32),
        task.starts.indices.astype(np.int32),
        leaders,
        rings,
        arrivals,
        np.full((2, signals.shape[1]), NONE),
        np.zeros((3, count + 1), np.int64),
    )
    reached = np.flatnonzero(arrivals != NONE)
    labels = arrivals[leaders[reached]]
    order = np.argsort(labels, kind="stable")
    blocks = np.split(reached[order], np.flatnonzero(np.diff(labels[order])) + 1)
    # A first belief that straddles blocks, or is never seen again, is a block of its own.
    apart = [
        np.sort(states)
        for states in firsts
        if arrivals[states[0]] == NONE or (leaders[states] != leaders[states[0]]).any()
    ]
    return apart + [block for block in blocks if len(block)]


@inline
def _leader(leaders: Ints, state: int) -> int:
    while leaders[state] != state:
        leaders[state] = leaders[leaders[state]]
        state = leaders[state]
    return state


@kernel
def _close(
    move_offsets: Ints,
    move_states: Ints,
    signal_offsets: Ints,
    signal_symbols: Ints,
    start_offsets: Ints,
    start_states: Ints,
    leaders: Ints,
    rings: Ints,
    arrivals: Ints,
    seen: Ints,
    work: Ints,
) -> None:
    """Union-find with a queue of the blocks that changed. `rings` links each block's states."""
    count = len(leaders)
    queue, waiting, members = work[0], work[1], work[2]
    first = head = tail = visit = arrived = 0
    while first + 1 < len(start_offsets) or head < tail:
        size = 0
        if first + 1 < len(start_offsets):
            for entry in range(start_offsets[first], start_offsets[first + 1]):
                members[size] = start_states[entry]
                size += 1
            first += 1
        else:
            state = leader = queue[head % len(queue)]
            head += 1
            waiting[leader] = 0
            while leaders[leader] == leader and (size == 0 or state != leader):
                members[size], state = state, rings[state]
                size += 1
        for shift in range(0, len(move_offsets) - 1, count):
            visit += 1
            for state in members[:size]:
                for move in range(move_offsets[shift + state], move_offsets[shift + state + 1]):
                    target = integer(move_states[move])
                    changed = arrivals[target] == NONE
                    if changed:
                        arrivals[target] = arrived
                        arrived += 1
                    leader, row = _leader(leaders, target), shift + target
                    for symbol in signal_symbols[signal_offsets[row] : signal_offsets[row + 1]]:
                        if seen[0, symbol] != visit:
                            seen[0, symbol], seen[1, symbol] = visit, target
                        other = _leader(leaders, seen[1, symbol])
                        if other != leader:
                            rings[leader], rings[other] = rings[other], rings[leader]
                            older = other if arrivals[other] < arrivals[leader] else leader
                            leaders[other] = leaders[leader] = older
                            leader, changed = older, True
                    if changed and not waiting[leader]:
                        queue[tail % len(queue)], waiting[leader] = leader, 1
                        tail += 1
    for state in range(count):
        leaders[state] = _leader(leaders, state)
