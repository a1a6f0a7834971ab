"""The space of beliefs, cut into blocks, with the model's tables laid out to match.

A belief or a value vector is dense over the states of one block, which are its cells. A pair of a
block and an action has a branch for each observation that can follow, and it leads into one block.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.arrays import expand, owners_of
from shortmem.compiled import Floats, Ints
from shortmem.planning.beliefs.partition import partition
from shortmem.planning.beliefs.stacks import Stack, offsets_of
from shortmem.planning.beliefs.task import Task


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

        actions, moves = np.arange(task.n_actions), task.transitions
        pairs = (owners[:, None] * task.n_actions + actions).ravel()
        rows = (states[:, None] + actions * task.n_states).ravel()
        shape = (len(blocks) * task.n_actions, moves.shape[0])
        reach = sparse.csr_array((np.ones(len(rows)), (pairs, rows)), shape=shape) @ moves
        branch_pairs, branch_symbols, by_state = _branches(task, reach)
        branch_blocks = owners[homes[by_state.indices[by_state.indptr[:-1]]]]
        cells = (homes - cell_offsets[owners[homes]])[by_state.indices]
        sizes = np.diff(cell_offsets)[branch_blocks]
        shown = _padded(owners_of(by_state.indptr), cells, by_state.data, sizes)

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
        weights, vector = np.zeros((2, size))
        return Scratch(
            arrived, np.zeros(size, np.uint32), weights, vector, np.zeros(self.task.n_actions)
        )

    def zeros(self, blocks: Ints) -> Stack:
        offsets = offsets_of(self.sizes[blocks])
        return Stack(blocks, offsets, np.zeros(offsets[-1]))

    def cells(self, blocks: Ints) -> Ints:
        """The cell of each number in a stack over `blocks`."""
        return expand(self.tables.cell_offsets, blocks)[1]


def _branches(task: Task, reach: sparse.csr_array) -> tuple[Ints, Ints, sparse.csr_array]:
    """Each branch's pair and observation, and a row with that observation's chance by state."""
    pairs, symbols = owners_of(reach.indptr), task.emissions.shape[1]
    shown = task.emissions[pairs % task.n_actions * task.n_states + reach.indices]
    lengths = np.diff(shown.indptr)
    keys = np.repeat(pairs * symbols, lengths) + shown.indices
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    parts = (
        shown.data[order],
        np.repeat(reach.indices, lengths)[order],
        np.append(firsts, len(keys)),
    )
    by_state = sparse.csr_array(parts, shape=(len(firsts), task.n_states))
    return keys[firsts] // symbols, keys[firsts] % symbols, by_state


def _padded(branches: Ints, cells: Ints, chances: Floats, sizes: Ints) -> sparse.csr_array:
    """A row for each branch. One that fills most of its block is padded, so loops vectorise."""
    lengths = np.bincount(branches, minlength=len(sizes))
    offsets = offsets_of(np.where((2 * lengths > sizes) & (lengths < sizes), sizes, 0))
    blanks = owners_of(offsets)
    places = np.append(branches, blanks), np.append(cells, np.arange(len(blanks)) - offsets[blanks])
    shape = (len(sizes), sizes.max(initial=1))
    return sparse.csr_array((np.append(chances, np.zeros(len(blanks))), places), shape=shape)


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
