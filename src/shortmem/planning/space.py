"""The space of beliefs, cut into blocks, and the two linear maps that planning is made of.

A belief or a value vector is dense over the states of one block, which are its cells. A pair of a
block and an action has a branch for each observation that can follow, into one block. `push` and
`successor` carry a belief forward along a branch, and `pull` carries value vectors back.
Beliefs need not sum to 1: every value here is positively homogeneous in them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from shortmem.arrays import expand, owners_of
from shortmem.compiled import Floats, Function, Ints, inline, kernel
from shortmem.planning.partition import partition
from shortmem.planning.task import Task


def view(function: Function) -> Function:
    """Like `inline`, for a helper that returns part of an array, which Numba must paste in."""
    return njit(function, inline="always")


def helper(function: Function) -> Function:
    """Like `inline`, for a helper that is too large to copy to each call."""
    return njit(
        function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class Stack(NamedTuple):
    """A list of beliefs or of value vectors. Each is as long as its block."""

    blocks: Ints
    offsets: Ints
    data: Floats

    def take(self, which: Ints) -> Stack:
        offsets = offsets_of(self.offsets[which + 1] - self.offsets[which])
        taken = Stack(self.blocks[which], offsets, np.empty(offsets[-1]))
        _copy_rows(self.offsets[which], self.data, offsets, taken.data)
        return taken

    @classmethod
    def joined(cls, stacks: list[Stack]) -> Stack:
        offsets = offsets_of(np.concatenate([np.diff(stack.offsets) for stack in stacks]))
        blocks = np.concatenate([stack.blocks for stack in stacks])
        return cls(blocks, offsets, np.concatenate([stack.data for stack in stacks]))

    def part(self, which: slice) -> Stack:
        """Some vectors in a row, for a kernel. They share this stack's data."""
        return Stack(self.blocks[which], self.offsets[which.start : which.stop + 1], self.data)

    def sums(self) -> Floats:
        return np.add.reduceat(self.data, self.offsets[:-1])

    def dots(self, other: Stack) -> Floats:
        return np.add.reduceat(self.data * other.data, self.offsets[:-1])

    def normalised(self) -> Stack:
        masses = np.repeat(np.maximum(self.sums(), 1e-300), np.diff(self.offsets))
        return self._replace(data=self.data / masses)


class Tables(NamedTuple):
    """A pair is block · actions + action. Indices are unsigned, which spares Numba a check."""

    discount: float
    rewards: Floats  # (actions, states)
    cell_offsets: Ints  # by block
    cell_states: Ints
    move_offsets: Ints  # by action · states + state
    move_cells: Ints
    move_chances: Floats
    reach_offsets: Ints  # by pair: the cells that its moves can reach
    reach_cells: Ints
    branch_offsets: Ints  # by pair
    branch_blocks: Ints
    entry_offsets: Ints  # by branch: the cells that can show its observation, in order
    entry_cells: Ints  # counted from the start of the branch's block
    entry_chances: Floats


class Scratch(NamedTuple):
    arrived: Floats  # by cell, over all blocks
    cells: Ints  # with `weights`, a sparse belief
    weights: Floats
    vector: Floats  # by cell
    hopes: Floats  # by action


@dataclass(frozen=True, eq=False)
class Space:
    """`roots` are the first beliefs, each scaled by the chance of its one of `root_symbols`."""

    task: Task
    tables: Tables
    branch_symbols: Ints
    roots: Stack
    root_symbols: Ints

    @classmethod
    def of(cls, task: Task, blocks: list[Ints] | None = None) -> Space:
        """Where `blocks` overlap, a branch leads into the last that holds its states."""
        blocks = partition(task) if blocks is None else blocks
        cell_offsets = offsets_of(np.array([len(block) for block in blocks]))
        states, owners = np.concatenate(blocks), owners_of(cell_offsets)
        homes = np.zeros(task.n_states, np.int64)
        np.maximum.at(homes, states, np.arange(len(states)))

        actions, moves, signals = np.arange(task.n_actions), task.transitions, task.emissions
        pairs = (owners[:, None] * task.n_actions + actions).ravel()
        rows = (states[:, None] + actions * task.n_states).ravel()
        shape = (len(blocks) * task.n_actions, moves.shape[0])
        reach = sparse.csr_array((np.ones(len(rows)), (pairs, rows)), shape=shape) @ moves
        pairs = owners_of(reach.indptr)
        which, entries = expand(
            signals.indptr, pairs % task.n_actions * task.n_states + reach.indices
        )
        keys, branches = np.unique(
            pairs[which] * signals.shape[1] + signals.indices[entries], return_inverse=True
        )
        branch_pairs, branch_symbols = np.divmod(keys, signals.shape[1])
        targets, branch_blocks = homes[reach.indices][which], np.zeros(len(keys), np.int64)
        branch_blocks[branches] = owners[targets]
        # A branch that fills most of its block is padded with zeros, so that its loops vectorise.
        sizes = np.diff(cell_offsets)[branch_blocks]
        lengths = np.bincount(branches, minlength=len(keys))
        padded = np.where((2 * lengths > sizes) & (lengths < sizes), sizes, 0)
        blanks, blank_cells = expand(offsets_of(padded), np.arange(len(keys)))
        places = (
            np.append(branches, blanks),
            np.append(
                targets - cell_offsets[owners[targets]], blank_cells - offsets_of(padded)[blanks]
            ),
        )
        chances = np.append(signals.data[entries], np.zeros(len(blanks)))
        shown = sparse.csr_array((chances, places), shape=(len(keys), np.diff(cell_offsets).max()))

        tables = Tables(
            discount=task.discount,
            rewards=np.array(task.rewards, float, order="C"),
            cell_offsets=cell_offsets,
            cell_states=states.astype(np.uint32),
            move_offsets=moves.indptr.astype(np.uint32),
            move_cells=homes.astype(np.uint32)[moves.indices],
            move_chances=moves.data,
            reach_offsets=reach.indptr.astype(np.uint32),
            reach_cells=homes.astype(np.uint32)[reach.indices],
            branch_offsets=np.searchsorted(branch_pairs, np.arange(shape[0] + 1)),
            branch_blocks=branch_blocks,
            entry_offsets=shown.indptr.astype(np.uint32),
            entry_cells=shown.indices.astype(np.uint32),
            entry_chances=shown.data,
        )
        return cls(task, tables, branch_symbols, *_roots(task.starts, blocks))

    @cached_property
    def whole(self) -> Space:
        """The same task as one block, in which a node of a controller can serve any state."""
        return (
            self
            if len(self.sizes) == 1
            else Space.of(self.task, [np.unique(self.tables.cell_states)])
        )

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.tables.cell_offsets)

    @cached_property
    def width(self) -> int:
        """The most branches that a pair has."""
        return max(int(np.diff(self.tables.branch_offsets).max()), 1)

    @cached_property
    def scale(self) -> float:
        """A positive bound on the size of any value."""
        return float(np.abs(self.task.rewards).max() or 1.0) * self.task.lookahead

    @property
    def precision(self) -> float:
        """An error in a value that is too small to matter."""
        return 1e-10 * self.scale

    @property
    def entries(self) -> int:
        """The work of one step from each block by each action."""
        return len(self.tables.move_cells) + len(self.tables.entry_cells)

    @cached_property
    def scratch(self) -> Scratch:
        size = self.sizes.max()
        arrived = np.zeros(len(self.tables.cell_states))
        return Scratch(
            arrived, np.zeros(size, np.uint32), *np.zeros((2, size)), np.zeros(self.task.n_actions)
        )

    def zeros(self, blocks: Ints) -> Stack:
        offsets = offsets_of(self.sizes[blocks])
        return Stack(blocks, offsets, np.zeros(offsets[-1]))

    def cells(self, blocks: Ints) -> Ints:
        """The cell of each number in a stack over `blocks`."""
        return expand(self.tables.cell_offsets, blocks)[1]


def _roots(starts: sparse.csr_array, blocks: list[Ints]) -> tuple[Stack, Ints]:
    """Put each first belief into the smallest block that holds it."""
    sizes = np.array([len(block) for block in blocks])
    parts = (np.ones(sizes.sum()), np.concatenate(blocks), offsets_of(sizes))
    members = sparse.csr_array(parts, shape=(len(blocks), starts.shape[1]))
    symbols = np.flatnonzero(np.diff(starts.indptr))
    firsts = starts[symbols]
    overlaps = sparse.csr_array((firsts > 0) @ members.T)
    homes, beliefs = [], []
    for root in range(len(symbols)):
        own, near = (slice(*table.indptr[root : root + 2]) for table in (firsts, overlaps))
        holders = overlaps.indices[near][overlaps.data[near] == own.stop - own.start]
        homes.append(holders[sizes[holders].argmin()])
        beliefs.append(np.zeros(sizes[homes[-1]]))
        beliefs[-1][np.searchsorted(blocks[homes[-1]], firsts.indices[own])] = firsts.data[own]
    roots = Stack(np.array(homes, np.int64), offsets_of(sizes[homes]), np.concatenate(beliefs))
    return roots, symbols


@kernel
def _copy_rows(starts: Ints, data: Floats, offsets: Ints, copies: Floats) -> None:
    for index in range(len(starts)):
        source, copy = data[starts[index] :], copies[offsets[index] : offsets[index + 1]]
        for cell in range(len(copy)):
            copy[cell] = source[cell]


@view
def row_of(stack: Stack, index: int) -> Floats:
    return stack.data[stack.offsets[index] : stack.offsets[index + 1]]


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
    return np.int64(count), mass  # type: ignore[return-value]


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
