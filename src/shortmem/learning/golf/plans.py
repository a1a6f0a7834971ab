"""Backward induction over the counts, for three aims.

A cell's estimate leans on that of its shorter suffix, so a long window costs little where a short
one would do. Its doubt is the largest A^−d / (n_d + 1) over its suffixes of depth d, which gives
each depth about the same number of episodes.

- novel: reach the most doubtful cell. Rewards play no part, so decoys cannot mislead it.
- hopeful: the estimate plus a standard error, moved toward the best return by the doubt.
- cautious: the estimate less a standard error. This is the policy that is handed over.

The constants are practical ones, and these are not proven bounds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, kernel
from shortmem.learning.golf.contexts import END, Contexts, Counts

NOVEL, HOPEFUL, CAUTIOUS = range(3)
LEAN = (0.05, 0.5, 1.0)  # how many visits a suffix's estimate counts for, under each aim


class Plan(NamedTuple):
    scores: Floats  # (nodes, actions)
    doubts: Floats  # (levels, depths): how much doubt the greedy policy meets there
    value: float


def make_plan(
    contexts: Contexts, aim: int, discount: float, tops: Floats, frontier: bool = False
) -> Plan:
    """`tops` is the most to hope for from each level on.

    With `frontier`, doubt counts for less where all the window's symbols are often seen.
    """
    counts = contexts.counts()
    totals, allowed = counts.visits.copy(), counts.allowed.copy()
    _sum_upward(counts.parents, totals, allowed)
    counts = counts._replace(allowed=allowed)
    weights = float(contexts.tree.n_actions) ** -np.maximum(counts.depths, 0)
    seen, newest = totals.sum(axis=1), counts.depths == 0
    if frontier:
        traffic = np.bincount(counts.marks[newest], seen[newest], contexts.n_marks + 1)
        rarities = (counts.depths >= 0) / (1 + traffic[counts.marks])
        for _ in range(contexts.tree.window):
            rarities = np.maximum(rarities, rarities[counts.parents] * (counts.depths > 0))
        weights *= rarities
    weights[counts.depths < 0] = 0
    means, squares, doubts, scores = np.zeros((4, *totals.shape))
    values, chances = np.zeros((2, len(totals)))
    _induce(
        counts, aim, LEAN[aim], discount, tops, totals, weights, contexts.tree.window,
        means, squares, doubts, scores, values,
    )  # fmt: skip
    starts = counts.nodes[: counts.node_offsets[1]]
    chances[starts] = counts.visits[starts].sum(axis=1) / max(seen[0], 1)
    met = np.zeros((contexts.horizon, contexts.tree.window + 1))
    value = float(chances @ values)
    _meet_doubts(counts, scores, totals, weights, chances, np.zeros(len(totals), np.int64), met)
    return Plan(scores, met, value)


@kernel
def _sum_upward(parents: Ints, totals: Floats, allowed: Floats) -> None:
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            for action in range(totals.shape[1]):
                totals[parents[node], action] += totals[node, action]
                allowed[parents[node], action] |= allowed[node, action]


@kernel
def _induce(
    counts: Counts,
    aim: int,
    lean: float,
    discount: float,
    tops: Floats,
    totals: Floats,
    weights: Floats,
    window: int,
    means: Floats,
    squares: Floats,
    doubts: Floats,
    scores: Floats,
    values: Floats,
) -> None:
    n_actions = totals.shape[1]
    for level in range(len(tops) - 1, -1, -1):
        for place in range(counts.edge_offsets[level], counts.edge_offsets[level + 1]):
            edge = counts.edges[place]
            node, action, following = (
                counts.links[edge, 0],
                counts.links[edge, 1],
                counts.links[edge, 2],
            )
            count, paid = counts.sums[edge, 0], counts.sums[edge, 1]
            later = 0.0 if following == END else values[following]
            if aim == NOVEL:
                total, square = count * later, 0.0
            else:
                later *= discount
                total = paid + count * later
                square = counts.sums[edge, 2] + later * (paid + total)
            while node >= 0:
                means[node, action] += total
                squares[node, action] += square
                node = counts.parents[node]

        # The level's root gives the prior mean and variance.
        count = total = square = 0.0
        for action in range(n_actions):
            count += totals[level, action]
            total += means[level, action]
            square += squares[level, action]
        usual = total / max(count, 1.0)
        spread = max(square / max(count, 1.0) - usual**2, 0.0)

        for place in range(counts.node_offsets[level], counts.node_offsets[level + 1]):
            node = counts.nodes[place]
            parent, best = counts.parents[node], -np.inf
            # Only a window that was never seen stops short of a leaf.
            unseen = weights[node] / n_actions * (counts.depths[node] < min(window, level + 1))
            for action in range(n_actions):
                count, total = totals[node, action], means[node, action]
                prior = usual if parent < 0 else means[parent, action]
                mean = means[node, action] = (total + lean * prior) / (count + lean)
                doubt = weights[node] / (count + 1)
                if parent >= 0:
                    doubt = max(doubt, doubts[parent, action])
                doubts[node, action] = doubt
                if aim == NOVEL:
                    score = value = max(mean, doubt, unseen)
                else:
                    scatter = max(squares[node, action] - total**2 / max(count, 1.0), 0.0)
                    error = np.sqrt(scatter + spread) / (count + 1)
                    if aim == HOPEFUL:
                        value = min(mean + error, tops[level])
                        score = value = value + doubt * (tops[level] - value)
                    else:
                        score, value = mean - error, mean - np.sqrt(spread) / (count + 1)
                scores[node, action] = score
                if counts.allowed[node, action] and score > best:
                    best, values[node] = score, value


@kernel
def _meet_doubts(
    counts: Counts,
    scores: Floats,
    totals: Floats,
    weights: Floats,
    chances: Floats,
    choices: Ints,
    met: Floats,
) -> None:
    """Follow the greedy policy forward from `chances`, and add up the doubts of its contexts."""
    for level in range(len(met)):
        for place in range(counts.node_offsets[level], counts.node_offsets[level + 1]):
            node = suffix = counts.nodes[place]
            if chances[node] == 0:
                continue
            best = -np.inf
            for action in range(scores.shape[1]):
                if counts.allowed[node, action] and scores[node, action] > best:
                    best, choices[node] = scores[node, action], action
            while counts.depths[suffix] >= 0:
                fewest = np.inf
                for action in range(scores.shape[1]):
                    if counts.allowed[node, action]:
                        fewest = min(fewest, totals[suffix, action])
                met[level, counts.depths[suffix]] += chances[node] * weights[suffix] / (fewest + 1)
                suffix = counts.parents[suffix]
        for place in range(counts.edge_offsets[level], counts.edge_offsets[level + 1]):
            edge = counts.edges[place]
            node, action, following = (
                counts.links[edge, 0],
                counts.links[edge, 1],
                counts.links[edge, 2],
            )
            if following != END and action == choices[node] and counts.sums[edge, 0]:
                chances[following] += chances[node] * counts.sums[edge, 0] / totals[node, action]
