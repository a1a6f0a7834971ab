"""Simulated runs, whose beliefs are where the lower bound is backed up."""

import numpy as np

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.planning.beliefs.motion import branches_of, load, push, successor
from shortmem.planning.beliefs.space import Scratch, Space, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.compiling import integer
from shortmem.planning.controllers.backups import Lookahead, hope
from shortmem.planning.controllers.library import Library, best, highest

# How a stretch of a run picks its actions: by the best vector, by the informed bound at the
# belief, by the informed bound at the hidden state, or at random.
GREEDY, HOPEFUL, INFORMED, RANDOM = range(4)
OTHER_HABITS = np.array([GREEDY, HOPEFUL, INFORMED, INFORMED])
MOST_RANDOM = 0.6  # the greatest share of a run's actions that are random
USUAL_RUN, LONGEST_RUN = 200, 20_000  # steps, unless a horizon or the discount says otherwise
FAR = 0.1  # the share of runs that outlast the discount, in case the only reward lies that far
BATCH_ENTRIES = 8_000_000


def simulate(
    space: Space,
    lookahead: Lookahead,
    actions: Ints,
    steps: int,
    closed: float,
    rng: np.random.Generator,
) -> Stack:
    """The beliefs of whole runs, about `steps` in all. `actions` go with the library's vectors.

    A run is greedy, but for one stretch of another habit and a sprinkling of random actions.
    """
    task = space.task
    longest = min(USUAL_RUN * (1 + rng.pareto(1)), LONGEST_RUN)
    length = task.horizon or int(
        min((20 if rng.random() < FAR else 3) * task.lookahead + 2, longest)
    )
    runs, times = steps // min(length, 10) + 1, np.arange(length)
    starts, lengths = length ** rng.random((2, runs, 1))
    throughout = rng.random(runs) < 0.15
    starts[throughout], lengths[throughout] = 0, length
    others = OTHER_HABITS[rng.integers(len(OTHER_HABITS), size=(runs, 1))]
    habits = np.where((times > starts - 2) & (times < starts + 2 * lengths), others, GREEDY)
    habits[rng.random(habits.shape) < MOST_RANDOM * rng.random((runs, 1)) ** 2] = RANDOM

    draws = rng.random((steps + length, 4))
    entries = min(
        len(draws) * int(space.sizes.max()), BATCH_ENTRIES + len(space.tables.cell_states)
    )
    beliefs = Stack(
        np.empty(len(draws), np.int64), np.zeros(len(draws) + 1, np.int64), np.empty(entries)
    )
    arguments = (actions, space.roots, habits, draws, closed, beliefs, space.scratch)
    return beliefs.part(
        slice(0, _walk(space.tables, lookahead.library, lookahead.bound, *arguments))
    )


@inline
def _draw(weights: Floats, draw: float) -> int:
    """An index in proportion to `weights`, which sum to 1."""
    chosen = 0
    for index in range(len(weights)):
        if weights[index] > 0 and draw >= 0:
            chosen = index
            draw -= weights[index]
    return chosen


@inline
def _step(tables: Tables, block: int, action: int, state: int, draws: Floats) -> tuple[int, int]:
    """Draw the next state and the branch. The branch is -1 past the horizon."""
    row = action * tables.rewards.shape[1] + state
    start, stop = tables.move_offsets[row], tables.move_offsets[row + 1]
    if start == stop:
        return state, -1
    cell = tables.move_cells[start + _draw(tables.move_chances[start:stop], draws[0])]
    first, width = branches_of(tables, block, action)
    chosen, left = -1, draws[1]
    for branch in range(first, first + width):
        own = cell - tables.cell_offsets[tables.branch_blocks[branch]]
        for entry in range(tables.entry_offsets[branch], tables.entry_offsets[branch + 1]):
            if tables.entry_cells[entry] == own and tables.entry_chances[entry] > 0 and left >= 0:
                chosen, left = branch, left - tables.entry_chances[entry]
    return integer(tables.cell_states[cell]), chosen


@kernel
def _walk(
    tables: Tables,
    library: Library,
    bound: Floats,
    actions: Ints,
    roots: Stack,
    habits: Ints,
    draws: Floats,
    closed: float,
    beliefs: Stack,
    scratch: Scratch,
) -> int:
    """Fill `beliefs` with runs, and return how many beliefs that made.

    Run r takes step t by `habits[r, t]`, and ends early where the bounds are within `closed` of
    each other. Each step uses a row of `draws`.
    """
    size = 0
    for run in range(len(habits)):
        if size + habits.shape[1] > len(draws):
            break
        entry, root = _draw(roots.data, draws[size, 3]), 0
        while roots.offsets[root + 1] <= entry:
            root += 1
        block = roots.blocks[root]
        state = integer(
            tables.cell_states[tables.cell_offsets[block] + entry - roots.offsets[root]]
        )
        count, mass = load(row_of(roots, root), scratch)
        for habit in habits[run]:
            end = (
                beliefs.offsets[size] + tables.cell_offsets[block + 1] - tables.cell_offsets[block]
            )
            if end > len(beliefs.data):
                return size
            holder, held = best(library, block, scratch, count, mass, integer(-1))
            if hope(tables, bound, block, scratch, count) <= held + closed * mass:
                break
            beliefs.blocks[size], beliefs.offsets[size + 1] = block, end
            belief, luck = row_of(beliefs, size), draws[size]
            size += 1
            for cell in range(len(belief)):
                belief[cell] = 0.0
            for entry in range(count):
                weight = scratch.weights[entry] / mass
                if weight > 1e-14:
                    belief[scratch.cells[entry]] = weight

            if habit == GREEDY:
                action = actions[holder]
            elif habit == RANDOM:
                action = int(luck[2] * len(tables.rewards))
            else:
                action = highest(scratch.hopes if habit == HOPEFUL else bound[state])
            state, branch = _step(tables, block, action, state, luck)
            if branch < 0:
                break
            push(tables, block, action, belief, scratch.arrived)
            count, mass = successor(tables, branch, scratch)
            block = tables.branch_blocks[branch]
            if count == 0:
                break
    return size
