"""A finite set of beliefs, the points, tied into a Markov decision process that bounds the optimum.

An action at a point has an edge for each observation. The edge's belief is written as a mixture of
points plus a rest, which is priced at the corners. By convexity, the Bellman operator of this
process keeps upper bounds true, and its fixed point is one.

Points, actions and edges exist only where the search has needed them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.planning.backups import Lookahead, hope
from shortmem.planning.library import FULL, Library, add, best
from shortmem.planning.packing import Packing, interpolate, measure, pack
from shortmem.planning.space import Scratch, Tables, branches_of, dot, load, push, row_of, successor

UNEXPANDED = NOBODY = -1

# An action at a point: a bound on its value, its reward, and its edges.
OPTION = np.dtype([("upper", "f8"), ("reward", "f8"), ("first", "i4"), ("count", "i4")])
# An edge's values are scaled by its `mass`. Its bound is the lower of `cap` and the value of
# its `length` shares plus `rest`. Its `twin` is the point, if any, at its very belief.
EDGE = np.dtype(
    [(name, "f8") for name in ("cap", "rest", "lower", "mass", "credit")]
    + [(name, "i4") for name in ("branch", "twin", "start", "length", "room", "padding")]
)


class Mesh(NamedTuple):
    points: Library
    corners: Floats  # by cell: an upper bound
    live_corners: bool  # whether the corners are the first points, so that their bounds can fall
    uppers: Floats  # by point
    lowers: Floats  # by point; these only guide the search
    cornered: Floats  # by point: the bound that `corners` alone give it
    supports: Ints  # by point: its number of cells with mass
    options: NDArray[Any]  # (points, actions)
    edges: NDArray[Any]
    share_points: Ints
    share_weights: Floats
    used: Ints  # edges, shares


@inline
def mixed(mesh: Mesh, edge: Any, values: Floats) -> float:
    total, start = 0.0, np.uint32(edge.start)
    for share in range(start, start + np.uint32(edge.length)):
        total += mesh.share_weights[share] * values[mesh.share_points[share]]
    return total


@inline
def backed_up(mesh: Mesh, option: Any, discount: float, uppers: Floats) -> float:
    if option.first == UNEXPANDED:
        return option.upper
    total = 0.0
    for index in range(option.first, option.first + option.count):
        edge = mesh.edges[index]
        total += min(edge.cap, edge.rest + mixed(mesh, edge, uppers))
    return min(option.upper, option.reward + discount * total)


@kernel
def sweep(
    mesh: Mesh, discount: float, order: Ints, uppers: Floats, repeats: int
) -> tuple[float, float]:
    rise = fall = 0.0
    for _ in range(repeats):
        rise = fall = 0.0
        for point in order:
            options, top = mesh.options[point], 0
            for action in range(len(options)):
                top = action if options[action].upper > options[top].upper else top
            value = -np.inf
            for turn in range(len(options)):
                option = options[(top + turn) % len(options)]
                if option.upper > value:
                    value = max(value, backed_up(mesh, option, discount, uppers))
            value = min(value, mesh.uppers[point])
            rise, fall = max(rise, value - uppers[point]), max(fall, uppers[point] - value)
            uppers[point] = value
    return rise, fall


@kernel
def add_point(
    tables: Tables,
    mesh: Mesh,
    lookahead: Lookahead,
    block: int,
    belief: Floats,
    shelved: bool,
    scratch: Scratch,
) -> int:
    """Returns the new point, or FULL. This overwrites the sparse belief in `scratch`."""
    if mesh.points.used[0] == len(mesh.uppers):
        return FULL
    point = add(mesh.points, block, belief, shelved)
    if point == FULL:
        return FULL
    count, mass = load(belief, scratch)
    mesh.uppers[point] = hope(tables, lookahead.bound, block, scratch, count, lookahead.hopes)
    mesh.lowers[point] = best(lookahead.library, block, scratch, count, mass, np.int64(-1))[1]
    mesh.cornered[point] = dot(scratch, count, mesh.corners[tables.cell_offsets[block] :])
    mesh.supports[point] = count
    for action in range(len(lookahead.hopes)):
        option = mesh.options[point, action]
        option.upper, option.first = lookahead.hopes[action], UNEXPANDED
    return point


@kernel
def tie(
    mesh: Mesh, edge: Any, block: int, scratch: Scratch, count: int, length: int, work: Packing
) -> None:
    """Give an edge the mixture in `work`, if that lowers its bound or the mixture is its twin."""
    interpolate(mesh.points, block, scratch, count, length, work)
    first, least = mesh.points.cell_offsets[block], 1e-7 * edge.mass
    value, rest, needed = 0.0, 0.0, length
    for rank in range(length):
        value += work.weights[rank] * mesh.uppers[work.points[rank]]
    for cell in scratch.cells[:count]:
        if mesh.live_corners and scratch.vector[cell] > least:
            value += scratch.vector[cell] * mesh.uppers[first + cell]
            needed += 1
        else:
            rest += scratch.vector[cell] * mesh.corners[first + cell]
    twinned = length == 1 and work.points[0] == edge.twin
    if not twinned and value + rest >= edge.rest + mixed(mesh, edge, mesh.uppers):
        return
    if needed > edge.room:
        if mesh.used[1] + needed > len(mesh.share_points):
            return
        edge.start, edge.room = mesh.used[1], needed
        mesh.used[1] += needed
    edge.rest, edge.length = rest, needed
    points, weights = mesh.share_points[edge.start :], mesh.share_weights[edge.start :]
    for rank in range(length):
        points[rank], weights[rank] = work.points[rank], work.weights[rank]
    for cell in scratch.cells[:count]:
        if mesh.live_corners and scratch.vector[cell] > least:
            points[length], weights[length] = first + cell, scratch.vector[cell]
            length += 1


@kernel
def refresh(
    tables: Tables,
    mesh: Mesh,
    lookahead: Lookahead,
    edge: Any,
    tiny: float,
    scratch: Scratch,
    work: Packing,
) -> int:
    """After `push`, find an edge's bounds afresh. Returns the length of its belief in `scratch`.

    A point has no cells below `tiny`, which would keep it out of most mixtures.
    """
    block = tables.branch_blocks[edge.branch]
    count, mass = successor(tables, edge.branch, scratch)
    edge.mass, edge.credit = mass, 0.0
    informed = hope(tables, lookahead.bound, block, scratch, count, lookahead.hopes)
    edge.cap = min(edge.cap, informed)
    edge.lower = best(lookahead.library, block, scratch, count, mass, np.int64(-1))[1]
    kept, cells, last = 0.0, 0, 0
    for entry in range(count):
        if scratch.weights[entry] > tiny * mass:
            kept, cells, last = kept + scratch.weights[entry], cells + 1, scratch.cells[entry]
    length = 0
    if cells == 1 and mesh.live_corners:
        edge.twin = tables.cell_offsets[block] + last
    elif mass > 1e-20 and edge.cap - edge.lower > 1e-12 * abs(edge.lower):
        least = 0.01 * tiny * mass
        rows, nearest, fit = measure(mesh.points, mesh.supports, block, scratch, count, least, work)
        edge.twin = nearest if fit > kept * (1 - 1e-6) else NOBODY
        length = pack(mesh.points, mesh.cornered, mesh.uppers, block, rows, work)
    tie(mesh, edge, block, scratch, count, length, work)
    return count


@inline
def pin(
    tables: Tables,
    mesh: Mesh,
    lookahead: Lookahead,
    edge: Any,
    count: int,
    tiny: float,
    scratch: Scratch,
    work: Packing,
) -> None:
    """After `refresh`, tie an edge to its twin, which is made if need be."""
    block, bound = tables.branch_blocks[edge.branch], edge.rest + mixed(mesh, edge, mesh.uppers)
    if edge.twin == NOBODY:
        belief = scratch.vector[: tables.cell_offsets[block + 1] - tables.cell_offsets[block]]
        for cell in range(len(belief)):
            belief[cell] = 0.0
        kept = 0.0
        for weight in scratch.weights[:count]:
            kept += weight * (weight > tiny * edge.mass)
        for entry in range(count):
            if scratch.weights[entry] > tiny * edge.mass:
                belief[scratch.cells[entry]] = scratch.weights[entry] / kept
        edge.twin = add_point(tables, mesh, lookahead, block, belief, np.bool_(True), scratch)
        if edge.twin == FULL:
            return
        count, _ = successor(tables, edge.branch, scratch)
    work.points[0], work.weights[0] = edge.twin, edge.mass
    tie(mesh, edge, block, scratch, count, np.int64(1), work)
    # The old bound still holds for this edge, though it will not fall any further.
    edge.cap = min(edge.cap, bound)


@inline
def expand(
    tables: Tables,
    mesh: Mesh,
    lookahead: Lookahead,
    point: int,
    action: int,
    tiny: float,
    scratch: Scratch,
    work: Packing,
) -> int:
    """Give an action its edges, and count them. Returns FULL if there is no room."""
    block, option = mesh.points.stack.blocks[point], mesh.options[point, action]
    first, width = branches_of(tables, block, action)
    if mesh.used[0] + width > len(mesh.edges):
        return FULL
    option.reward = push(tables, block, action, row_of(mesh.points.stack, point), scratch.arrived)
    option.first = mesh.used[0]
    for branch in range(first, first + width):
        if successor(tables, branch, scratch)[0]:
            edge = mesh.edges[mesh.used[0]]
            edge.branch, edge.twin, edge.rest, edge.cap = branch, NOBODY, np.inf, np.inf
            refresh(tables, mesh, lookahead, edge, tiny, scratch, work)
            mesh.used[0] += 1
    option.count = mesh.used[0] - option.first
    return option.count
