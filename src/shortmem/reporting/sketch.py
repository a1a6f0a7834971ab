"""A controller pruned to what is likely, so that a person can read it."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shortmem.analysis.conversion import as_controller
from shortmem.errors import InputError
from shortmem.formats.exports.dot import arrows
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.reporting.behaviour import BEGINNING, count_traffic
from shortmem.sources import Source

MOST_NODES = 10
MOST_ARROWS = 20
MOST_STARTS = 3
MOST_LINKS = 1_000_000  # between the windows of a policy that is to be shown as a graph
RARE = 0.1  # the share of a node's steps below which a pruned graph leaves an arrow out


class Link(NamedTuple):
    target: int
    labels: list[str]  # the observations, likeliest first. None are listed if any will do.
    chance: float


class Node(NamedTuple):
    number: int
    share: float  # of all steps
    actions: list[tuple[int, float]]  # each with its chance, likeliest first
    links: list[Link]  # likeliest first


@dataclass(frozen=True)
class Sketch:
    """`nodes` are all that were visited, busiest first. `drawn` holds a few, with fewer links."""

    controller: Controller
    nodes: list[Node]
    starts: list[Link]
    drawn: list[Node]
    whole: bool
    measured: bool  # on a source, and not on made-up observations

    @property
    def coverage(self) -> float:
        return sum(node.share for node in self.drawn)


def sketch_of(policy: Policy, source: Source | None, rng: np.random.Generator) -> Sketch | None:
    """The sketch of a controller, or of a window policy that has few enough windows to list."""
    if isinstance(policy, WindowPolicy) and _count_links(policy) <= MOST_LINKS:
        with suppress(InputError):
            policy = as_controller(policy)
    if not isinstance(policy, Controller):
        return None
    controller, traffic = count_traffic(policy, source, rng)
    owners = [*np.repeat(np.arange(controller.nodes), np.diff(controller.offsets)).tolist(), -1]
    visits, seen = Counter[int](), defaultdict[int, Counter[tuple[int, int]]](Counter)
    for (last, symbol, choice), count in traffic.items():
        visits[owners[choice]] += count
        seen[last][owners[choice], symbol] += count

    def links(choices: range, every: bool) -> list[Link]:
        """The ways on from some choices: `every` one, or only those that were taken."""
        names, counts = controller.interface.columns[0].labels, Counter[int]()
        labels: dict[int, list[str]] = {}
        for choice in choices:
            row = controller.starts if choice == BEGINNING else controller.successors[choice]
            possible = arrows(controller, row, choice == BEGINNING)
            taken = defaultdict[int, list[str]](list)
            for (target, symbol), count in seen[choice].most_common():
                counts[target] += count
                taken[target] += names[symbol : symbol + 1] if possible[target] else ()
            for target, own in (possible if every else taken).items():
                action = controller.interface.actions[controller.actions[choice]]
                after = [f"{action}, {label}" for label in own] or [action]
                labels.setdefault(target, []).extend(after if len(choices) > 1 else own)
        total = counts.total() or 1
        found = [Link(target, own, counts[target] / total) for target, own in labels.items()]
        return sorted(found, key=lambda link: -link.chance)

    def node(number: int, every: bool) -> Node:
        choices = range(*controller.offsets[number : number + 2])
        actions = [(int(controller.actions[k]), controller.probabilities[k]) for k in choices]
        actions.sort(key=lambda pair: -pair[1])
        return Node(number, visits[number] / visits.total(), actions, links(choices, every))

    beginning, measured = range(BEGINNING, 0), source is not None
    if controller.nodes <= MOST_NODES:
        nodes = sorted((node(k, True) for k in range(controller.nodes)), key=lambda n: -n.share)
        used = [link.chance > 0 or not measured for node in nodes for link in node.links]
        starts = links(beginning, True)
        if len(used) <= MOST_ARROWS and all(used) and len(starts) <= MOST_STARTS:
            return Sketch(controller, nodes, starts, nodes, True, measured)
    nodes, starts = [node(k, False) for k, _ in visits.most_common()], links(beginning, False)
    return Sketch(controller, nodes, starts, _pruned(nodes, starts), False, measured)


def _count_links(policy: WindowPolicy) -> int:
    """About how many there are, before alike windows are merged."""
    symbols = int(np.prod(policy.interface.column_sizes[:1]))
    choices = (
        1 if policy.rule == "greedy" and not policy.exploration else policy.interface.n_actions
    )
    ages = policy.basis.oldest_age - policy.window + 1
    return ages * symbols * (symbols * choices) ** (policy.window + 1)


def _pruned(nodes: list[Node], starts: list[Link]) -> list[Node]:
    """Grow from the likeliest starts along the busiest links, then add the busiest of the rest."""
    by_number = {node.number: node for node in nodes}
    kept, arrows_kept = [link.target for link in starts[:MOST_STARTS]], set[tuple[int, int]]()

    def flows() -> list[tuple[float, int, Link]]:
        own = (by_number[number] for number in kept)
        pairs = [(n.share * link.chance, n.number, link) for n in own for link in n.links]
        return sorted(pairs, key=lambda flow: -flow[0])

    while len(kept) < MOST_NODES and (ways := [f for f in flows() if f[2].target not in kept]):
        _, origin, link = ways[0]
        kept.append(link.target)
        arrows_kept.add((origin, link.target))
    for _, origin, link in flows():
        likely = link.chance >= RARE or len(kept) == len(nodes)
        if link.target in kept and likely and len(arrows_kept) < MOST_ARROWS:
            arrows_kept.add((origin, link.target))
    return [
        node._replace(links=[k for k in node.links if (node.number, k.target) in arrows_kept])
        for node in nodes
        if node.number in kept
    ]
