"""Taking nodes out of a controller, and putting new ones in. The caller judges the result."""

from __future__ import annotations

import numpy as np

from shortmem.compiled import Floats, Ints, kernel
from shortmem.planning.beliefs.motion import push, successor
from shortmem.planning.beliefs.space import Scratch, Tables
from shortmem.planning.beliefs.stacks import Stack, row_of
from shortmem.planning.controllers.backups import Lookahead
from shortmem.planning.controllers.graphs import Graph, Valued, branch_table
from shortmem.planning.controllers.library import Library
from shortmem.planning.deadline import Deadline

SAMPLED_LINKS = 64
CROWD = 600  # among more nodes, only the busier stand in for others, so that most can go at once


class Surgery:
    """A controller, with the occupancies that say what each of its nodes is for."""

    def __init__(self, valued: Valued, bound: Floats, error: float, deadline: Deadline) -> None:
        self.valued, self.bound, self.error, self.deadline = valued, bound, error, deadline
        self.space = valued.space
        visits, self.flows = valued.occupancy(deadline)
        # A node that is never visited is judged at the uniform belief, for next to nothing.
        self.visits = visits._replace(data=visits.data + 1e-30)
        self.library = Library.of(self.space, valued.vectors)

    def ranked(self, noise: Floats | float = 1.0, gently: bool = False) -> tuple[Ints, Floats]:
        """Nodes that can go together, the least missed first, and first-order losses for them.

        `gently` spares the busier nodes, whose true losses can be far above those.
        """
        library, masses = self.library, self.visits.sums()
        busy = masses >= np.quantile(masses, 0.7) if gently or len(masses) > CROWD else None
        if len(masses) > CROWD:
            library = Library.of(self.space, self.valued.vectors, busy)
        stand_ins, values = library.best_at(self.visits, self.space.scratch, True, self.deadline)
        losses = np.maximum(self.visits.dots(self.valued.vectors) - values, 0) * noise
        if gently:
            losses[busy] = np.inf
        needed, leaving = np.zeros((2, len(losses)), bool)
        order = np.argsort(losses, kind="stable")
        for node in order[: np.isfinite(losses).sum()].tolist():
            if not needed[node] and not leaving[stand_ins[node]]:
                leaving[node] = needed[stand_ins[node]] = True
        order = order[leaving[order]]
        return order, losses[order]

    def without(self, nodes: Ints) -> Valued:
        """Each link into those nodes goes to the best of the others for what flows along it."""
        space, graph = self.space, self.valued.graph
        staying = np.ones(graph.nodes + 1, bool)  # the last is for UNUSED
        staying[nodes] = False
        library = Library.of(space, self.valued.vectors, staying[:-1])
        links = graph.links[:, 0].copy()
        cut = np.flatnonzero(staying[:-1] & ~staying[links].all(axis=1))
        lookahead = Lookahead.of(space, library, self.bound)
        found = lookahead.back_up(space, self.visits.take(cut), None, graph.actions[cut, 0])
        links[cut] = np.where(staying[links[cut]], links[cut], found.links)
        starts = library.best_at(space.roots, space.scratch)[0]
        smaller = Graph.deterministic(graph.blocks, graph.actions, links, starts)
        return Valued.trimmed(space, smaller, self.valued.vectors, self.error, self.deadline)

    def with_more(self, count: int, rng: np.random.Generator) -> Valued:
        """Give up to `count` links a new node each. Links that gain more are the likelier."""
        space, graph, vectors = self.space, self.valued.graph, self.valued.vectors
        sources, ranks = np.divmod(
            _sample(self.flows.ravel(), SAMPLED_LINKS + count, rng), space.width
        )
        branches = branch_table(space, graph.blocks, graph.actions[:, 0])[sources, ranks]
        targets = graph.links[sources, 0, ranks]
        beliefs = space.zeros(graph.blocks[targets])
        arguments = (graph.actions[sources, 0], branches, beliefs, space.scratch)
        _follow(space.tables, self.visits.take(sources), *arguments)
        found = Lookahead.of(space, self.library, self.bound).back_up(space, beliefs, self.deadline)
        chosen = _sample(
            found.values - beliefs.dots(vectors.take(targets)) - self.error, count, rng
        )

        links = np.vstack([graph.links[:, 0], found.links[chosen]])
        links[sources[chosen], ranks[chosen]] = graph.nodes + np.arange(len(chosen))
        guess = vectors.take(np.append(np.arange(graph.nodes), targets[chosen]))
        actions = np.append(graph.actions, found.actions[chosen])
        larger = Graph.deterministic(guess.blocks, actions, links, graph.starts)
        return Valued.trimmed(space, larger, guess, self.error, self.deadline)


def _sample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` distinct positions, drawn in proportion to the weights that are positive."""
    positive = np.flatnonzero(weights > 1e-25)
    return positive[np.argsort(rng.exponential(size=len(positive)) / weights[positive])[:count]]


@kernel
def _follow(
    tables: Tables, sources: Stack, actions: Ints, branches: Ints, beliefs: Stack, scratch: Scratch
) -> None:
    for index in range(len(actions)):
        push(tables, sources.blocks[index], actions[index], row_of(sources, index), scratch.arrived)
        belief = row_of(beliefs, index)
        for entry in range(successor(tables, branches[index], scratch)[0]):
            belief[scratch.cells[entry]] = scratch.weights[entry]
