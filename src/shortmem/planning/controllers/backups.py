"""Point-based backups: the best action at a belief, and the best vector after each observation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.planning.beliefs.motion import branches_of, load, pull, push, successor
from shortmem.planning.beliefs.space import Scratch, Space, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.compiling import boolean, integer
from shortmem.planning.controllers.graphs import UNUSED
from shortmem.planning.controllers.library import COUNT, FULL, Library, add, best, highest
from shortmem.planning.deadline import Deadline, batches

ANY = -1  # an action that the backup is to choose


class Backups(NamedTuple):
    """The outcome at each of some beliefs."""

    actions: Ints
    links: Ints  # (beliefs, width)
    values: Floats
    holders: Ints  # the best vector at the belief itself, which may be a new one

    @classmethod
    def blank(cls, space: Space, count: int) -> Backups:
        links = np.empty((count, space.width), np.int64)
        return cls(np.full(count, ANY), links, np.full(count, -np.inf), np.empty(count, np.int64))


class Lookahead(NamedTuple):
    """A library of value vectors, with what backups against it need."""

    library: Library
    bound: Floats  # (states, actions): upper bounds, which rule actions out
    defaults: Ints  # (branches, 2): a link for a branch of no mass, and the shelf's count then
    trial: Ints  # scratch: links

    @classmethod
    def of(cls, space: Space, library: Library, bound: Floats) -> Lookahead:
        defaults = np.zeros((len(space.branch_symbols), 2), np.int64)
        return cls(library, bound, defaults, np.zeros(space.width, np.int64))

    def back_up(
        self, space: Space, beliefs: Stack, deadline: Deadline | None, actions: Ints | None = None
    ) -> Backups:
        """Back up at each belief, under its own one of `actions` if they are given.

        Beliefs for which there is no time get the value −∞.
        """
        found = Backups.blank(space, len(beliefs.blocks))
        if actions is not None:
            found.actions[:] = actions
        for part in batches(len(beliefs.blocks), deadline):
            back_up(
                space.tables, self, beliefs, part.start, part.stop, np.inf, found, space.scratch
            )
        return found


@inline
def hope(tables: Tables, bound: Floats, block: int, scratch: Scratch, count: int) -> float:
    """The informed bound of each action at the sparse belief in `scratch`, and the highest."""
    states, hopes = tables.cell_states[tables.cell_offsets[block] :], scratch.hopes
    for action in range(len(hopes)):
        hopes[action] = 0.0
    for entry in range(count):
        weight, state = scratch.weights[entry], states[scratch.cells[entry]]
        for action in range(len(hopes)):
            hopes[action] += weight * bound[state, action]
    return hopes[highest(hopes)]


@inline
def _default_link(tables: Tables, lookahead: Lookahead, branch: int, scratch: Scratch) -> int:
    """The best vector if nothing were known but the branch's observation."""
    block, known = tables.branch_blocks[branch], lookahead.defaults[branch]
    shelved = lookahead.library.shelves[block, COUNT]
    if shelved > 1.2 * known[1]:
        count, mass = integer(0), 0.0
        for entry in range(tables.entry_offsets[branch], tables.entry_offsets[branch + 1]):
            scratch.cells[count] = tables.entry_cells[entry]
            scratch.weights[count] = tables.entry_chances[entry]
            count, mass = count + 1, mass + tables.entry_chances[entry]
        known[0], known[1] = (
            best(lookahead.library, block, scratch, count, mass, integer(-1))[0],
            shelved,
        )
    return known[0] if known[1] else UNUSED


@kernel
def back_up(
    tables: Tables,
    lookahead: Lookahead,
    beliefs: Stack,
    start: int,
    stop: int,
    margin: float,
    found: Backups,
    scratch: Scratch,
) -> None:
    """Back up at beliefs `stop` − 1 down to `start`. Gains above `margin` join the library."""
    library, hopes, trial, nobody = (
        lookahead.library,
        scratch.hopes,
        lookahead.trial,
        integer(-1),
    )
    for index in range(stop - 1, start - 1, -1):
        block, belief, links = beliefs.blocks[index], row_of(beliefs, index), found.links[index]
        count, mass = load(belief, scratch)
        holder, held = nobody, np.inf
        if margin < np.inf:
            holder, held = best(library, block, scratch, count, mass, nobody)
        chosen, value = found.actions[index], -np.inf
        if chosen == ANY:
            hope(tables, lookahead.bound, block, scratch, count)
        else:
            for action in range(len(hopes)):
                hopes[action] = np.inf if action == chosen else -np.inf
        for _ in range(len(hopes)):
            action = highest(hopes)
            if hopes[action] <= value:
                break
            hopes[action] = -np.inf
            worth = push(tables, block, action, belief, scratch.arrived)
            first, width = branches_of(tables, block, action)
            for rank in range(width):
                count, chance = successor(tables, first + rank, scratch)
                trial[rank] = UNUSED
                if chance > 1e-200:
                    target = tables.branch_blocks[first + rank]
                    trial[rank], following = best(library, target, scratch, count, chance, nobody)
                    worth += tables.discount * following
            if worth > value or value == -np.inf:
                chosen, value = action, worth
                for rank in range(len(links)):
                    links[rank] = trial[rank] if rank < width else UNUSED
        first, width = branches_of(tables, block, chosen)
        for rank in range(width):
            if links[rank] == UNUSED:
                links[rank] = _default_link(tables, lookahead, first + rank, scratch)
        if value > held + margin * mass:
            pull(tables, block, chosen, links, library.stack, scratch)
            vector = scratch.vector[: len(belief)]
            number = add(library, block, vector, boolean(True))
            if number != FULL:
                holder = number
        found.actions[index], found.values[index], found.holders[index] = chosen, value, holder
