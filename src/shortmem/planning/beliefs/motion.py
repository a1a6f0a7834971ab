"""The two linear maps that planning is made of.

`push` and `successor` carry a belief forward along a branch, and `pull` carries value vectors back.
Beliefs need not sum to 1: every value here is positively homogeneous in them.
"""

import numpy as np

from shortmem.compiled import Floats, Ints, inline
from shortmem.planning.beliefs.space import Scratch, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.compiling import integer


@inline
def branches_of(tables: Tables, block: int, action: int) -> tuple[int, int]:
    """The pair's first branch, and how many it has."""
    pair = block * len(tables.rewards) + action
    return tables.branch_offsets[pair], tables.branch_offsets[pair + 1] - tables.branch_offsets[
        pair
    ]


@inline
def _clear(tables: Tables, block: int, action: int, arrived: Floats) -> None:
    pair = block * len(tables.rewards) + action
    for entry in range(tables.reach_offsets[pair], tables.reach_offsets[pair + 1]):
        arrived[tables.reach_cells[entry]] = 0.0


@inline
def push(tables: Tables, block: int, action: int, belief: Floats, arrived: Floats) -> float:
    """Move a belief by an action into `arrived`, and return the reward that it earns."""
    _clear(tables, block, action, arrived)
    states, rewards = tables.cell_states[tables.cell_offsets[block] :], tables.rewards[action]
    starts = tables.move_offsets[action * len(rewards) :]
    ends, reward = starts[1:], 0.0
    for cell in range(len(belief)):
        mass, state = belief[cell], states[cell]
        if mass != 0:
            reward += mass * rewards[state]
            for move in range(starts[state], ends[state]):
                arrived[tables.move_cells[move]] += mass * tables.move_chances[move]
    return reward


@inline
def successor(tables: Tables, branch: int, scratch: Scratch) -> tuple[int, float]:
    """After `push`, put a branch's belief in `cells` and `weights`. Returns its length and mass."""
    count, mass = np.uint64(0), 0.0
    arrived = scratch.arrived[tables.cell_offsets[tables.branch_blocks[branch]] :]
    for entry in range(tables.entry_offsets[branch], tables.entry_offsets[branch + 1]):
        cell = tables.entry_cells[entry]
        weight = arrived[cell] * tables.entry_chances[entry]
        scratch.cells[count], scratch.weights[count] = cell, weight
        count += np.uint64(weight > 0)
        mass += weight
    return integer(count), mass


@inline
def add_shown(tables: Tables, branch: int, size: int, source: Floats, target: Floats) -> None:
    """Add `source` times a branch's chances to `target`, over its block of `size` cells."""
    start, stop = tables.entry_offsets[branch], tables.entry_offsets[branch + 1]
    chances = tables.entry_chances[start:stop]
    if len(chances) == size:
        for cell in range(size):
            target[cell] += chances[cell] * source[cell]
    else:
        for entry in range(start, stop):
            cell = tables.entry_cells[entry]
            target[cell] += tables.entry_chances[entry] * source[cell]


@inline
def load(belief: Floats, scratch: Scratch) -> tuple[int, float]:
    """Put a dense belief in `cells` and `weights`. Returns its length and mass."""
    count, mass = 0, 0.0
    for cell in range(len(belief)):
        if belief[cell] > 0:
            scratch.cells[count], scratch.weights[count] = cell, belief[cell]
            count += 1
            mass += belief[cell]
    return count, mass


@inline
def dot(scratch: Scratch, count: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(count):
        total += scratch.weights[entry] * vector[scratch.cells[entry]]
    return total


@inline
def pull(
    tables: Tables, block: int, action: int, links: Ints, vectors: Stack, scratch: Scratch
) -> None:
    """Put in `vector` the value of taking an action, then following `vectors[links[rank]]`."""
    arrived = scratch.arrived
    _clear(tables, block, action, arrived)
    first, count = branches_of(tables, block, action)
    for rank in range(count):
        following, target = row_of(vectors, links[rank]), tables.branch_blocks[first + rank]
        add_shown(
            tables, first + rank, len(following), following, arrived[tables.cell_offsets[target] :]
        )
    states = tables.cell_states[tables.cell_offsets[block] : tables.cell_offsets[block + 1]]
    rewards = tables.rewards[action]
    starts = tables.move_offsets[action * len(rewards) :]
    ends = starts[1:]
    for cell in range(len(states)):
        total, state = 0.0, states[cell]
        for move in range(starts[state], ends[state]):
            total += tables.move_chances[move] * arrived[tables.move_cells[move]]
        scratch.vector[cell] = rewards[state] + tables.discount * total
