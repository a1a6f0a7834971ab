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

from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.planning.beliefs.motion import branches_of, dot, load, successor
from shortmem.planning.beliefs.space import Scratch, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.bounds.packing import Mixture
from shortmem.planning.controllers.backups import hope
from shortmem.planning.controllers.library import FULL, Library, add

UNEXPANDED = NOBODY = -1
CRUMB = 1e-7  # a smaller share of an edge's mass is not worth tying to a corner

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
    visits: Ints  # by point
    lagging: Bools  # by point: whether a backup of the lower bound is due there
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


@inline
def add_point(
    tables: Tables,
    mesh: Mesh,
    bound: Floats,
    block: int,
    belief: Floats,
    shelved: bool,
    scratch: Scratch,
) -> int:
    """Returns the new point, or FULL. This overwrites the sparse belief in `scratch`."""
    point = FULL
    if mesh.points.used[0] < len(mesh.uppers):
        point = add(mesh.points, block, belief, shelved)
    if point != FULL:
        count, _ = load(belief, scratch)
        mesh.uppers[point] = hope(tables, bound, block, scratch, count)
        mesh.cornered[point] = dot(scratch, count, mesh.corners[tables.cell_offsets[block] :])
        mesh.supports[point], mesh.visits[point], mesh.lagging[point] = count, 0, False
        for action in range(len(scratch.hopes)):
            option = mesh.options[point, action]
            option.upper, option.first, option.count = scratch.hopes[action], UNEXPANDED, 0
    return point


@kernel
def add_points(
    tables: Tables, mesh: Mesh, bound: Floats, beliefs: Stack, shelved: bool, scratch: Scratch
) -> None:
    for index in range(len(beliefs.blocks)):
        add_point(
            tables, mesh, bound, beliefs.blocks[index], row_of(beliefs, index), shelved, scratch
        )


@inline
def expand(
    tables: Tables, mesh: Mesh, option: Any, block: int, action: int, scratch: Scratch
) -> None:
    """After `push`, give an action its edges if there is room. Each is due to be mixed."""
    first, width = branches_of(tables, block, action)
    if mesh.used[0] + width > len(mesh.edges):
        return
    option.first = mesh.used[0]
    for branch in range(first, first + width):
        if successor(tables, branch, scratch)[0]:
            edge = mesh.edges[mesh.used[0]]
            edge.branch, edge.twin = branch, NOBODY
            edge.start = edge.length = edge.room = 0
            edge.rest = edge.cap = edge.credit = np.inf
            mesh.used[0] += 1
    option.count = mesh.used[0] - option.first


@inline
def trim(scratch: Scratch, count: int, least: float, size: int) -> tuple[int, float]:
    """Normalise the belief's cells above `least` into `vector`. Returns their number and mass.

    A point has no tiny cells, since they would keep it out of most mixtures.
    """
    cells, mass = 0, 0.0
    for cell in range(size):
        scratch.vector[cell] = 0.0
    for entry in range(count):
        if scratch.weights[entry] > least:
            cells, mass = cells + 1, mass + scratch.weights[entry]
    for entry in range(count):
        if scratch.weights[entry] > least:
            scratch.vector[scratch.cells[entry]] = scratch.weights[entry] / mass
    return cells, mass


@inline
def tie(
    mesh: Mesh, edge: Any, first: int, scratch: Scratch, count: int, mixture: Mixture, length: int
) -> None:
    """After `interpolate`, give an edge the mixture, if that is its twin or lowers its bound.

    `first` is the first cell of the edge's block.
    """
    least = CRUMB * edge.mass if mesh.live_corners else np.inf
    value, rest = 0.0, 0.0
    for rank in range(length):
        value += mixture.weights[rank] * mesh.uppers[mixture.points[rank]]
    twinned = length == 1 and mixture.points[0] == edge.twin
    for entry in range(count):
        corner, left = first + scratch.cells[entry], scratch.vector[scratch.cells[entry]]
        if left > least:
            mixture.points[length], mixture.weights[length] = corner, left
            value, length = value + left * mesh.uppers[corner], length + 1
        else:
            rest += left * mesh.corners[corner]
    before = edge.rest + mixed(mesh, edge, mesh.uppers)
    edge.cap = min(edge.cap, before)
    if value + rest >= before and not twinned:
        return
    if length > edge.room:
        if mesh.used[1] + length > len(mesh.share_points):
            return
        edge.start, edge.room = mesh.used[1], length
        mesh.used[1] += length
    edge.rest, edge.length = rest, length
    for rank in range(length):
        mesh.share_points[edge.start + rank] = mixture.points[rank]
        mesh.share_weights[edge.start + rank] = mixture.weights[rank]


@kernel
def reprice(points: Stack, cell_offsets: Ints, corners: Floats, cornered: Floats) -> None:
    for point in range(len(points.blocks)):
        belief, prices = row_of(points, point), corners[cell_offsets[points.blocks[point]] :]
        total = 0.0
        for cell in range(len(belief)):
            total += belief[cell] * prices[cell]
        cornered[point] = total
