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

from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.learning.golf.contexts import END, Contexts, Counts

NOVEL, HOPEFUL, CAUTIOUS = range(3)
LEAN = (0.05, 0.5, 1.0)  # how many visits a suffix's estimate counts for, under each aim
MOST_BORROWED = 100.0  # and how many more, where the longer windows seem alike
UNPLANNED = 0.01  # the weight, in a blend, of how often a window was seen under any policy


class Plan(NamedTuple):
    scores: Floats  # (nodes, actions)
    doubts: Floats  # (levels, depths): how much doubt the greedy policy meets there
    value: float
    chances: Floats  # of reaching each node


class Work(NamedTuple):
    """What backward induction fills in: a number for each cell, and last a value for each node."""

    means: Floats  # first the sum of the targets
    squares: Floats
    doubts: Floats
    scores: Floats
    children: Floats  # (nodes, actions, 3): over the longer cells, Σ 1, Σ n² and Σ n · mean²
    values: Floats


def make_plan(
    contexts: Contexts,
    aim: int,
    discount: float,
    tops: Floats,
    frontier: bool = False,
    blend: Floats | None = None,
) -> Plan:
    """`tops` is the most to hope for from each level on.

    With `frontier`, doubt counts for less where all the window's symbols are often seen. With
    `blend`, the policy may not read the oldest step of a window. The windows that differ only
    there share the action that is best when they are weighed by `blend`.
    """
    counts, window = contexts.counts(), contexts.tree.window
    totals, allowed = counts.visits.copy(), counts.allowed.copy()
    _sum_upward(counts.parents, totals, allowed)
    counts = counts._replace(allowed=allowed)
    weights = float(contexts.tree.n_actions) ** -np.maximum(counts.depths, 0) * (counts.depths >= 0)
    seen, newest = totals.sum(axis=1), counts.depths == 0
    if frontier:
        traffic = np.bincount(counts.marks[newest], seen[newest], contexts.n_marks + 1)
        rarities = (counts.depths >= 0) / (1 + traffic[counts.marks])
        for _ in range(window):
            rarities = np.maximum(rarities, rarities[counts.parents] * (counts.depths > 0))
        weights *= rarities
    shares = np.zeros(len(totals))
    if blend is not None:
        shares = (blend + UNPLANNED * seen / max(seen[0], 1)) * (counts.depths == window)
        shares /= np.maximum(np.bincount(counts.parents + 1, shares)[counts.parents + 1], 1e-300)

    means, squares, doubts, scores = np.zeros((4, *totals.shape))
    work = Work(means, squares, doubts, scores, np.zeros((*totals.shape, 3)), np.zeros(len(totals)))
    _induce(counts, totals, weights, shares, window, aim, LEAN[aim], discount, tops, work)
    chances, starts = np.zeros(len(totals)), counts.nodes[: counts.node_offsets[1]]
    chances[starts] = counts.visits[starts].sum(axis=1) / max(seen[0], 1)
    value, met = float(chances @ work.values), np.zeros((contexts.horizon, window + 1))
    _meet_doubts(counts, scores, totals, weights, chances, np.zeros(len(totals), np.int64), met)
    return Plan(scores, met, value, chances)


@kernel
def _sum_upward(parents: Ints, totals: Floats, allowed: Bools) -> None:
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            for action in range(totals.shape[1]):
                totals[parents[node], action] += totals[node, action]
                allowed[parents[node], action] |= allowed[node, action]


@kernel
def _induce(
    counts: Counts,
    totals: Floats,
    weights: Floats,
    shares: Floats,
    window: int,
    aim: int,
    lean: float,
    discount: float,
    tops: Floats,
    work: Work,
) -> None:
    n_actions = totals.shape[1]
    for level in range(len(tops) - 1, -1, -1):
        _sum_targets(counts, level, 0.0 if aim == NOVEL else 1.0, discount, work)
        if aim != NOVEL:
            _weigh_suffixes(counts, level, totals, work)
        count = total = square = 0.0
        for action in range(n_actions):  # The level's root gives the prior mean and variance.
            count += totals[level, action]
            total += work.means[level, action]
            square += work.squares[level, action]
        usual = total / max(count, 1.0)
        spread = max(square / max(count, 1.0) - usual**2, 0.0)

        for place in range(counts.node_offsets[level], counts.node_offsets[level + 1]):
            node = counts.nodes[place]
            parent, best = counts.parents[node], -np.inf
            # Only a window that was never seen stops short of a leaf.
            unseen = weights[node] / n_actions * (counts.depths[node] < min(window, level + 1))
            for action in range(n_actions):
                count, total = totals[node, action], work.means[node, action]
                prior, doubt, borrowed = usual, weights[node] / (count + 1), 0.0
                if parent >= 0:
                    prior, doubt = (
                        work.means[parent, action],
                        max(doubt, work.doubts[parent, action]),
                    )
                    borrowed = work.children[parent, action, 0] * (counts.depths[node] > 0)
                mean = (total + (lean + borrowed) * prior) / (count + lean + borrowed)
                scatter = max(work.squares[node, action] - total**2 / max(count, 1.0), 0.0)
                error = np.sqrt(scatter + spread) / (count + 1 + borrowed)
                if aim == NOVEL:
                    score = value = max(mean, doubt, unseen)
                elif aim == HOPEFUL:
                    value = min(mean + error, tops[level])
                    score = value = value + doubt * (tops[level] - value)
                else:  # Whole errors, summed over many levels, would hide a distant prize.
                    score, value = mean - error, mean - np.sqrt(spread) / (count + 1 + borrowed)
                work.means[node, action], work.doubts[node, action] = mean, doubt
                work.scores[node, action] = score
                if counts.allowed[node, action] and score > best:
                    best, work.values[node] = score, value
        _blend(counts, level, shares, work)


@inline
def _sum_targets(counts: Counts, level: int, paying: float, discount: float, work: Work) -> None:
    """Add each edge's reward and later value to its cell, and to those of its suffixes."""
    links, sums = counts.links, counts.sums
    for place in range(counts.edge_offsets[level], counts.edge_offsets[level + 1]):
        edge = counts.edges[place]
        node, action, following = links[edge, 0], links[edge, 1], links[edge, 2]
        later = 0.0 if following == END else work.values[following] * (discount if paying else 1)
        paid = paying * sums[edge, 1]
        total = paid + sums[edge, 0] * later
        square = paying * sums[edge, 2] + later * (paid + total)
        while node >= 0:
            work.means[node, action] += total
            work.squares[node, action] += square
            node = counts.parents[node]


@inline
def _weigh_suffixes(counts: Counts, level: int, totals: Floats, work: Work) -> None:
    """Leave in `children[cell, 0]` how many visits a cell's estimate is worth to the longer cells.

    It is the variance within them over that between them, by an analysis of variance.
    """
    children = work.children
    for place in range(counts.node_offsets[level + 1] - 1, counts.node_offsets[level] - 1, -1):
        node = counts.nodes[place]
        for action in range(totals.shape[1]):
            count, number = totals[node, action], children[node, action, 0]
            if count == 0:
                continue
            explained, worth = work.means[node, action] ** 2 / count, 0.0
            if 1 < number < count / 2:
                within = (work.squares[node, action] - children[node, action, 2]) / (count - number)
                excess = children[node, action, 2] - explained - (number - 1) * within
                others = count - children[node, action, 1] / count
                worth = others * within / max(excess, within, 1e-300)
            children[node, action, 0] = min(max(worth, 0.0), MOST_BORROWED)
            if counts.parents[node] >= 0:
                children[counts.parents[node], action, 0] += 1
                children[counts.parents[node], action, 1] += count**2
                children[counts.parents[node], action, 2] += explained


@inline
def _blend(counts: Counts, level: int, shares: Floats, work: Work) -> None:
    first, end = counts.node_offsets[level], counts.node_offsets[level + 1]
    for stage in range(3):  # Clear the parents' scores, add the children's, and adopt the choice.
        for place in range(first, end):
            node = counts.nodes[place]
            parent, best = counts.parents[node], -np.inf
            for action in range(work.scores.shape[1] if shares[node] else 0):
                if stage == 0:
                    work.scores[parent, action] = 0.0
                elif stage == 1:
                    work.scores[parent, action] += shares[node] * work.scores[node, action]
                elif counts.allowed[node, action] and work.scores[parent, action] > best:
                    best, work.values[node] = work.scores[parent, action], work.means[node, action]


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
    links, sums = counts.links, counts.sums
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
            node, action, following = links[edge, 0], links[edge, 1], links[edge, 2]
            if following != END and action == choices[node] and sums[edge, 0]:
                chances[following] += chances[node] * sums[edge, 0] / totals[node, action]
