"""Trials through the mesh, which spend effort where it narrows the bracket most.

The gap between the bounds at a point is the discounted sum of its best action's edges' gaps. An
edge inherits part of its gap from the points in its mixture. The remainder leaks in there, because
a mixture tells the agent which point it is at. A trial follows the inherited gaps at random, so it
meets each edge as often as that edge matters, and credits it with its share of the leak. An edge
with enough credit is mixed afresh and, if that does not help, is given a point of its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.planning.beliefs.motion import push, successor
from shortmem.planning.beliefs.space import Scratch, Tables
from shortmem.planning.beliefs.stacks import row_of
from shortmem.planning.bounds.mesh import (
    NOBODY,
    UNEXPANDED,
    Mesh,
    add_point,
    backed_up,
    expand,
    mixed,
    tie,
    trim,
)
from shortmem.planning.bounds.packing import Mixture, Packing, interpolate, measure, pack
from shortmem.planning.compiling import boolean, integer, view
from shortmem.planning.controllers.backups import hope
from shortmem.planning.controllers.library import FULL, Library, best, highest

STEPS_A_JOB = 4  # the credit that an edge needs adapts, to keep this ratio
ADAPTATION = 1e-3
STALE = 0.3  # every edge is taken to leak at least this share of what a step's discount costs
HELPS = 0.5  # mixing afresh has helped if it leaves less than this share of the leak
LAG = 0.1  # a backup of the lower bound is due if it would gain this share of a step's discount
FIRST_BACKUP = 8  # and at this visit


class Trials(NamedTuple):
    roots: Ints  # their points
    chances: Floats  # by root
    threshold: Floats  # one number: the credit that an edge needs
    path: Ints
    gaps: Floats  # scratch (2, width): each edge's gap, and the inherited part


@inline
def _best_option(mesh: Mesh, point: int, discount: float) -> int:
    """Back up at a point, and return its most hopeful action."""
    options, fresh = mesh.options[point], -1
    while True:
        top = max(fresh, 0)
        for action in range(len(options)):
            top = action if options[action].upper > options[top].upper else top
        if top == fresh:
            mesh.uppers[point] = min(mesh.uppers[point], options[top].upper)
            return top
        options[top].upper, fresh = backed_up(mesh, options[top], discount, mesh.uppers), top


@inline
def _gaps(mesh: Mesh, index: int) -> tuple[float, float]:
    """An edge's gap, and how much of it is inherited."""
    edge = mesh.edges[index]
    if edge.twin != NOBODY:
        edge.lower = max(edge.lower, edge.mass * mesh.lowers[edge.twin])
    upper = mixed(mesh, edge, mesh.uppers)
    gap = max(min(edge.cap, edge.rest + upper) - edge.lower, 0.0)
    return gap, min(max(upper - mixed(mesh, edge, mesh.lowers), 0.0), gap)


@inline
def _draw(mesh: Mesh, points: Ints, weights: Floats, draw: float) -> int:
    """One of `points`, in proportion to its weight times its gap."""
    total, chosen = 0.0, NOBODY
    for rank in range(len(points)):
        total += weights[rank] * max(mesh.uppers[points[rank]] - mesh.lowers[points[rank]], 0.0)
    total *= draw
    for rank in range(len(points)):
        gap = weights[rank] * (mesh.uppers[points[rank]] - mesh.lowers[points[rank]])
        if gap > 0 and total >= 0:
            chosen, total = integer(points[rank]), total - gap
    return chosen


@view
def _mend(
    tables: Tables,
    mesh: Mesh,
    library: Library,
    bound: Floats,
    index: int,
    leak: float,
    tiny: float,
    scratch: Scratch,
    work: Packing,
    mixture: Mixture,
) -> None:
    """After `push`, mix an edge afresh. If most of its `leak` remains, tie it to its own point."""
    edge = mesh.edges[index]
    block = tables.branch_blocks[edge.branch]
    first, size = (
        tables.cell_offsets[block],
        tables.cell_offsets[block + 1] - tables.cell_offsets[block],
    )
    for pinning in range(2):
        count, mass = successor(tables, edge.branch, scratch)
        cells, kept = trim(scratch, count, tiny * mass, size)
        length = integer(0)
        if pinning:
            if edge.twin == NOBODY:
                edge.twin = add_point(
                    tables, mesh, bound, block, scratch.vector[:size], boolean(True), scratch
                )
                if edge.twin == FULL:
                    break
                mesh.lowers[edge.twin] = edge.lower / mass
                successor(tables, edge.branch, scratch)
            mixture.points[0], mixture.weights[0], length = edge.twin, mass, 1
        else:
            edge.mass, edge.credit = mass, 0.0
            edge.cap = min(edge.cap, hope(tables, bound, block, scratch, count))
            edge.lower = best(library, block, scratch, count, mass, integer(NOBODY))[1]
            if cells == 1 and mesh.live_corners:
                edge.twin = first + highest(scratch.vector[:size])
            elif mass > 1e-20 and edge.cap - edge.lower > 1e-12 * abs(edge.lower):
                least = 0.01 * tiny * mass
                rows, nearest, fit = measure(
                    mesh.points, mesh.supports, block, scratch, count, least, work
                )
                edge.twin = nearest if fit > kept * (1 - 1e-6) else NOBODY
                length = pack(mesh.points, mesh.cornered, mesh.uppers, block, rows, work, mixture)
        interpolate(mesh.points, block, scratch, count, mixture, length)
        tie(mesh, edge, first, scratch, count, mixture, length)
        gap, inherited = _gaps(mesh, index)
        if gap - inherited <= max(HELPS * leak, STALE * (1 - tables.discount) * gap):
            break


@inline
def _follow(
    mesh: Mesh, trials: Trials, point: int, option: Any, discount: float, draw: float
) -> int:
    """Credit an action's edges with their leaks, and draw the next point, if there is one."""
    total, lower, gaps = 1e-300, 0.0, trials.gaps
    for rank in range(option.count):
        gaps[0, rank], gaps[1, rank] = _gaps(mesh, option.first + rank)
        total += gaps[0, rank]
        lower += mesh.edges[option.first + rank].lower
    mesh.visits[point] += 1
    lag = option.reward + discount * lower - mesh.lowers[point]
    mesh.lagging[point] |= lag > LAG * (1 - discount) * total or mesh.visits[point] == FIRST_BACKUP

    left, following = draw * total, NOBODY
    for rank in range(option.count):
        edge, gap, inherited = mesh.edges[option.first + rank], gaps[0, rank], gaps[1, rank]
        edge.credit += max(gap - inherited, STALE * (1 - discount) * gap) / total
        if 0 <= left < inherited:
            start, stop = edge.start, edge.start + edge.length
            points, weights = mesh.share_points[start:stop], mesh.share_weights[start:stop]
            following = _draw(mesh, points, weights, left / inherited)
        left -= inherited
    return following


@kernel
def run(
    tables: Tables,
    mesh: Mesh,
    library: Library,
    bound: Floats,
    trials: Trials,
    draws: Floats,
    jobs: int,
    tiny: float,
    scratch: Scratch,
    work: Packing,
    mixture: Mixture,
) -> None:
    """Run trials until `draws` or `jobs` run out. A job is the mending of one edge."""
    discount, path, threshold, stack = (
        tables.discount,
        trials.path,
        trials.threshold,
        mesh.points.stack,
    )
    point, depth = integer(NOBODY), 0
    for draw in draws:
        if point == NOBODY or depth == len(path) or jobs <= 0:
            for step in range(depth - 1, -1, -1):
                _best_option(mesh, path[step], discount)
            point, depth = _draw(mesh, trials.roots, trials.chances, draw), 0
            if point == NOBODY or jobs <= 0:
                break
            continue
        here, block, action = point, stack.blocks[point], _best_option(mesh, point, discount)
        option = mesh.options[here, action]
        pushed = fresh = option.first == UNEXPANDED
        if pushed:
            option.reward = push(tables, block, action, row_of(stack, here), scratch.arrived)
            expand(tables, mesh, option, block, action, scratch)
            point = NOBODY if option.first == UNEXPANDED else here
        else:
            path[depth], point = here, _follow(mesh, trials, here, option, discount, draw)
            depth += 1
            threshold[0] /= 1 + ADAPTATION / STEPS_A_JOB
        for rank in range(option.count):
            if mesh.edges[option.first + rank].credit > threshold[0]:
                if not pushed:
                    push(tables, block, action, row_of(stack, here), scratch.arrived)
                leak = np.inf if fresh else trials.gaps[0, rank] - trials.gaps[1, rank]
                _mend(
                    tables,
                    mesh,
                    library,
                    bound,
                    option.first + rank,
                    leak,
                    tiny,
                    scratch,
                    work,
                    mixture,
                )
                pushed, jobs = True, jobs - 1
                threshold[0] *= 1 + ADAPTATION
