"""Trials through the mesh, which spend effort where it narrows the bracket most.

The gap between the bounds at a point is the discounted sum of its best action's edges' gaps. An
edge inherits part of its gap from the points in its mixture. The remainder leaks in there, because
a mixture tells the agent which point it is at. A trial follows the inherited gaps at random, so it
meets each edge as often as that edge matters, and credits it with its share of the leak. An edge
with enough credit is mixed afresh and, if that does not help, is given a point of its own.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.planning.backups import Lookahead
from shortmem.planning.library import FULL
from shortmem.planning.mesh import NOBODY, UNEXPANDED, Mesh, backed_up, expand, mixed, pin, refresh
from shortmem.planning.packing import Packing
from shortmem.planning.space import Scratch, Tables, push, row_of


def P(n, d):
    return float(os.environ.get(n, d))


STEPS_A_JOB = P("SPJ", 4)  # the threshold of credit adapts to keep this ratio
STALE = P(
    "STALE", 0.3
)  # an edge with no leak is credited as if this share of a step's discount leaked
HELPS = P("HELPS", 0.5)  # mixing afresh has helped if it leaves less than this share of the leak
LAG = P("LAG", 0.1)


class Trials(NamedTuple):
    roots: Ints  # their points
    chances: Floats  # by root
    threshold: Floats  # one number: the credit that an edge needs
    path: Ints
    lagging: Bools  # by point: whether a backup of the lower bound is due there
    visits: Ints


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
            chosen, total = np.int64(points[rank]), total - gap
    return chosen


@kernel
def run(
    tables: Tables,
    mesh: Mesh,
    lookahead: Lookahead,
    trials: Trials,
    draws: Floats,
    jobs: int,
    tiny: float,
    gaps: Floats,
    scratch: Scratch,
    work: Packing,
) -> int:
    """Run trials until `draws` or `jobs` run out, and return the jobs left. A job mixes an edge."""
    discount, path, threshold, depth = tables.discount, trials.path, trials.threshold, 0
    point = NOBODY
    for draw in draws:
        if point == NOBODY or depth == len(path) or jobs <= 0:
            for step in range(depth - 1, -1, -1):
                _best_option(mesh, path[step], discount)
            point, depth = _draw(mesh, trials.roots, trials.chances, draw), 0
            if point == NOBODY or jobs <= 0:
                break
            continue
        path[depth] = point
        depth += 1
        threshold[0] *= 1 - 1e-3 / STEPS_A_JOB

        action = _best_option(mesh, point, discount)
        option = mesh.options[point, action]
        if option.first == UNEXPANDED:
            edges = expand(tables, mesh, lookahead, point, action, tiny, scratch, work)
            jobs, depth = jobs - max(edges, 1), depth - 1
            threshold[0] *= 1.001 ** max(edges, 0)
            point = NOBODY if edges == FULL else point
            continue

        total, lower = 1e-300, 0.0
        for rank in range(option.count):
            gaps[0, rank], gaps[1, rank] = _gaps(mesh, option.first + rank)
            total += gaps[0, rank]
            lower += mesh.edges[option.first + rank].lower
        lag = option.reward + discount * lower - mesh.lowers[point]
        trials.visits[point] += 1
        if lag > LAG * (1 - discount) * total or trials.visits[point] == 8:
            trials.lagging[point] = True

        here, left, point = point, draw * total, NOBODY
        for rank in range(option.count):
            edge, gap, inherited = mesh.edges[option.first + rank], gaps[0, rank], gaps[1, rank]
            edge.credit += max(gap - inherited, STALE * (1 - discount) * gap) / total
            if 0 <= left < inherited:
                shares = slice(edge.start, edge.start + edge.length)
                point = _draw(
                    mesh, mesh.share_points[shares], mesh.share_weights[shares], left / inherited
                )
            left -= inherited
            if edge.credit > threshold[0]:
                stack = mesh.points.stack
                push(tables, stack.blocks[here], action, row_of(stack, here), scratch.arrived)
                count = refresh(tables, mesh, lookahead, edge, tiny, scratch, work)
                after, kept = _gaps(mesh, option.first + rank)
                leak = after - kept
                if leak > max(HELPS * (gap - inherited), STALE * (1 - discount) * after):
                    pin(tables, mesh, lookahead, edge, count, tiny, scratch, work)
                jobs -= 1
                threshold[0] *= 1.001
    return jobs
