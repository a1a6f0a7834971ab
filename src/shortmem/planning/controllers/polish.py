"""Local improvement of a controller, which never makes it worse.

Each node is backed up at its own occupancy. The gain is the first-order change in the controller's
value, so the changes with the greatest gains are tried, and kept only if the exact value rises.
"""

import numpy as np

from shortmem.compiled import Floats
from shortmem.planning.controllers.backups import Lookahead
from shortmem.planning.controllers.graphs import Graph, Valued
from shortmem.planning.controllers.library import Library
from shortmem.planning.deadline import Deadline

TRIES = 4
MOST_NODES = 400  # only this many of the busiest are backed up


def polished(
    valued: Valued, bound: Floats, error: float, rounds: int, deadline: Deadline
) -> Valued:
    """Improve for up to that many rounds. Values are computed to within `error`."""
    space, share = valued.space, 1.0
    for _ in range(rounds):
        if deadline.passed:
            break
        graph, (visits, _) = valued.graph, valued.occupancy(deadline)
        library = Library.of(space, valued.vectors)
        masses = visits.sums()
        busy = np.flatnonzero(masses >= np.sort(masses)[-MOST_NODES:][0])
        found = Lookahead.of(space, library, bound).back_up(space, visits.take(busy), deadline)
        gains = found.values - visits.dots(valued.vectors)[busy]
        order = np.argsort(-gains)[: np.count_nonzero(gains > 0.01 * error)]
        starts, values = library.best_at(space.roots, space.scratch)
        if deadline.passed or gains[order].sum() + values.sum() - valued.value <= error:
            break
        for _ in range(TRIES):
            changed = order[: int(np.ceil(share * len(order)))]
            actions, links = graph.actions[:, 0].copy(), graph.links[:, 0].copy()
            actions[busy[changed]], links[busy[changed]] = (
                found.actions[changed],
                found.links[changed],
            )
            proposal = Graph.deterministic(graph.blocks, actions, links, starts)
            tried = Valued.trimmed(space, proposal, valued.vectors, error, deadline, valued.value)
            if tried.proven > valued.value or len(changed) <= 1 or deadline.passed:
                break
            share /= 4
        if tried.proven <= valued.value:
            break
        valued, share = tried, min(2 * share, 1.0)
    return valued
