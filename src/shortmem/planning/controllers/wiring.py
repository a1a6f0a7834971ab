"""Between graphs over blocks, and controllers whose nodes serve every block."""

import numpy as np

from shortmem.compiled import Ints, kernel
from shortmem.errors import TooLargeError
from shortmem.interface import Interface
from shortmem.numbering import Numbering
from shortmem.planning.beliefs.space import Space
from shortmem.planning.controllers.graphs import UNUSED, Graph, branch_table
from shortmem.policies import Controller

MOST_COMPARISONS = 2e8
MAX_LIFTED = 100_000_000  # links, and numbers in value vectors


def lifted(space: Space, starts: Ints, actions: Ints, successors: Ints) -> tuple[Graph, Ints]:
    """A graph with a node for each reachable pair of a controller's node and a block.

    `actions` is (nodes, choices), and `successors` (nodes, choices, symbols). Also returns the
    controller's node behind each of the graph's. The chances are left for the caller to fill in.
    """
    pairs, parts, done, size = Numbering(2), [], 0, 0
    firsts = pairs.number(np.column_stack([starts, space.roots.blocks]))
    while done < len(pairs):
        nodes, blocks = pairs.rows[done:].astype(np.int64).T
        size += int(space.sizes[blocks].sum()) + len(nodes) * actions.shape[1] * space.width
        if size > MAX_LIFTED:
            raise TooLargeError("the policy and the model are too large to follow together")
        done, links = len(pairs), branch_table(space, blocks[:, None], actions[nodes])
        used = np.nonzero(links != UNUSED)
        following = successors[nodes[used[0]], used[1], space.branch_symbols[links[used]]]
        links[used] = pairs.number(
            np.column_stack([following, space.tables.branch_blocks[links[used]]])
        )
        parts.append(links)
    nodes, blocks = pairs.rows.astype(np.int64).T.copy()
    choices = np.ascontiguousarray(actions[nodes], np.int64)
    return Graph(blocks, choices, np.zeros(choices.shape), np.concatenate(parts), firsts), nodes


def graph_of(space: Space, controller: Controller) -> Graph:
    """The graph of a controller that numbers actions and observations as the space does."""
    counts = np.diff(controller.offsets)[:, None]
    ranks = np.arange(counts.max())
    if controller.nodes * len(ranks) * controller.successors.shape[1] > MAX_LIFTED:
        raise TooLargeError("the controller is too large to lay out")
    choices = controller.offsets[:-1, None] + np.minimum(ranks, counts - 1)
    tables = (controller.actions[choices], controller.successors[choices])
    graph, nodes = lifted(space, controller.starts[space.root_symbols], *tables)
    return graph._replace(chances=(controller.probabilities[choices] * (ranks < counts))[nodes])


def merged(space: Space, graph: Graph) -> tuple[Ints, Ints, Ints]:
    """The actions, successors by observation and starts of a graph that acts just as this one.

    Nodes are merged if they act alike after every observation that both can meet.
    """
    actions, branches = graph.actions[:, 0], branch_table(space, graph.blocks, graph.actions[:, 0])
    successors = np.full((graph.nodes, space.task.emissions.shape[1]), UNUSED)
    used = branches != UNUSED
    successors[np.nonzero(used)[0], space.branch_symbols[branches[used]]] = graph.links[:, 0][used]
    starts = graph.starts
    while len(actions) ** 2 <= MOST_COMPARISONS:
        leaders = np.append(np.arange(len(actions)), UNUSED)
        _merge(actions, successors, leaders)
        kept, numbers = np.unique(leaders[:-1], return_inverse=True)
        if len(kept) == len(actions):
            break
        numbers = np.append(numbers, UNUSED)
        actions, successors, starts = actions[kept], numbers[successors[kept]], numbers[starts]
    return actions, successors, starts


def unblocked(space: Space, graph: Graph) -> Graph:
    """The same controller over `space.whole`."""
    actions, successors, starts = merged(space, graph)
    blocks = np.zeros(len(actions), np.int64)
    branches = branch_table(space.whole, blocks, actions)
    symbols = np.append(space.whole.branch_symbols, 0)[branches]
    links = np.take_along_axis(_completed(successors), symbols, axis=1)
    return Graph.deterministic(blocks, actions, np.where(branches == UNUSED, UNUSED, links), starts)


def controller_of(space: Space, graph: Graph, interface: Interface) -> Controller:
    if (graph.actions == graph.actions[0]).all():
        return Controller.deterministic(interface, graph.actions[0], [[0]])
    actions, successors, starts = merged(space, graph)
    firsts = np.full(interface.column_sizes[0], starts[0])
    firsts[space.root_symbols] = starts
    return Controller.deterministic(interface, actions, _completed(successors), firsts)


def _completed(successors: Ints) -> Ints:
    """An observation that cannot occur goes where another does, which keeps exports short."""
    return np.where(successors == UNUSED, successors.max(axis=1, initial=0)[:, None], successors)


@kernel
def _merge(actions: Ints, successors: Ints, leaders: Ints) -> None:
    """Point each node at a later one that can stand in for it, which takes over its links."""
    for node in range(len(actions) - 2, -1, -1):
        for other in range(node + 1, len(actions)):
            if actions[other] != actions[node] or leaders[other] != other:
                continue
            leaders[node] = other
            for symbol in range(successors.shape[1]):
                own, theirs = leaders[successors[node, symbol]], leaders[successors[other, symbol]]
                if own != theirs and own != UNUSED and theirs != UNUSED:
                    leaders[node] = node
                    break
            if leaders[node] == other:
                for symbol in range(successors.shape[1]):
                    successors[other, symbol] = max(
                        successors[other, symbol], successors[node, symbol]
                    )
                break
