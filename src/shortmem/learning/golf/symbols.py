"""Learning one level's symbols: split clusters where that matters, and merge those that are alike.

A level starts as one cluster. Cuts are proposed around outliers, along principal directions, by a
user's clusterer, and along the direction that best tells a view's classes apart. That last kind is
found on half the data and judged on the other half. A cut stands if there is evidence for it, or if
the gap is far wider than the noise. Clusters then share a symbol unless the same test parts them.
The thresholds are practical ones.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.features.decoded import MAX_CLUSTERS, Clusters
from shortmem.learning.golf.boundaries import sharpen
from shortmem.learning.golf.cuts import blind_cuts, gap, guided_cut, plain_groups
from shortmem.learning.golf.evidence import ABSENT, View, evidence
from shortmem.learning.golf.geometry import Means, Metric, settle, squared_norms

TO_SPLIT = 12.0  # the evidence that a new cut needs
TO_STAY = 6.0  # and that keeps two clusters' symbols apart
WIDE_GAP, STILL_WIDE = 8.0, 7.0  # the same for a gap, in deviations of the noise
FEW_SYMBOLS = 6  # past this, a wide gap alone parts only clusters that are too small to judge
FEW_CLUSTERS, VAST_GAP = 7, 30.0  # past so many, a cut with no evidence needs a gap like this
TOO_SMALL = 30
FEWEST = 4  # observations in a cluster that is worth cutting
PASSES = 3

Clusterer = Callable[[Floats, np.random.Generator], Ints]


class Alphabet:
    """One level's clusters and symbols."""

    def __init__(self, width: int, rng: np.random.Generator, clusterer: Clusterer | None) -> None:
        self.clusters = Clusters.single(width)
        self.rng = rng
        self.clusterer = clusterer
        self._metric: Metric | None = None
        self._metric_rows = 0
        self.overlapping = False  # if so the boundaries were tuned, which a quick refit would undo
        self._unit = np.float32(1)  # keeps single precision in range, whatever the user's units

    @property
    def n_symbols(self) -> int:
        return len(set(self.clusters.symbols.tolist()))

    def revise(
        self, vectors: Floats, views: Callable[[], list[View]], thorough: bool, stuck: bool
    ) -> Ints:
        """Refit the clusters, and return the symbol of each of `vectors`.

        A `thorough` search adds the costly cuts. When learning is `stuck`, a few plain groups
        become symbols with no evidence, since some matter only together with another level's.
        """
        labels = self.clusters.assign(vectors)
        former = self.clusters.symbols[labels]
        if len(vectors) < FEWEST:
            return former
        centre = vectors[:64].mean(axis=0)
        raw = vectors - centre
        if self._metric is None:
            self._unit = np.float32(1 / (float(np.abs(raw).max()) or 1.0))
        raw *= self._unit
        groups = plain_groups(raw, FEW_SYMBOLS, self.rng) if stuck and thorough else None
        if groups is not None and groups.max() > labels.max():
            labels, self._metric_rows = groups, 0
        if self._metric is None or len(raw) > 3 * self._metric_rows:
            self._metric, self._metric_rows = Metric.fit(raw, labels, self.rng), len(raw)
        white = self._metric.whiten(raw)
        norms = squared_norms(white)
        labels = settle(white, labels, norms, 1)
        unsettled = list(range(labels.max() + 1))
        for _ in range(PASSES):
            parts = []
            for cluster in unsettled:
                rows, fresh = np.flatnonzero(labels == cluster), labels.max() + 1
                if len(rows) >= FEWEST and fresh < MAX_CLUSTERS:
                    wide = WIDE_GAP if fresh < FEW_CLUSTERS else VAST_GAP
                    leaving = self._cut(raw, white, rows, views, thorough, stuck, wide)
                    labels[leaving] = fresh
                    parts += [cluster, fresh] * bool(len(leaving))
            if not (unsettled := parts):
                break
            self._metric, self._metric_rows = Metric.fit(raw, labels, self.rng), len(raw)
            white = self._metric.whiten(raw)
            norms = squared_norms(white)
            labels = settle(white, labels, norms, 3)

        means = Means.fit(white, labels, norms)
        groups = _merge(labels, means, views)
        if len(groups) > FEW_CLUSTERS + 3:
            labels, groups = _prune(means.distances(white, labels, norms), labels, groups)
            means = Means.fit(white, labels, norms)
        symbols = _name(groups, groups[labels], former)
        if self.overlapping and not thorough and set(symbols) == set(self.clusters.symbols):
            return former
        scores = means.centres, means.biases + means.priors
        sharper = sharpen(white, *scores, groups, views) if thorough else None
        (weights, biases), self.overlapping = sharper or scores, sharper is not None
        weights = self._metric.pull_back(weights) * self._unit
        self.clusters = Clusters(weights, biases - weights @ centre.astype(float), symbols)
        return symbols[self.clusters.assign(vectors)]

    def _cut(
        self,
        raw: Floats,
        white: Floats,
        rows: Ints,
        views: Callable[[], list[View]],
        thorough: bool,
        stuck: bool,
        wide: float,
    ) -> Ints:
        """Those of a cluster's `rows` that should leave it, which may be none."""
        points, plain = white.take(rows, 0), raw.take(rows, 0) if len(rows) < len(raw) else raw
        points -= np.full(len(rows), 1 / len(rows), np.float32) @ points
        proposals = list(blind_cuts(points, plain, self.rng))
        if self.clusterer is not None and thorough:
            found = self.clusterer(plain, self.rng)
            proposals += [found == label for label in np.unique(found)[:MAX_CLUSTERS]]
        sides = np.full(len(white), ABSENT, np.int8)
        for proposal in sorted(proposals, key=lambda cut: abs(cut.mean() - 0.5)):
            if 2 <= np.count_nonzero(proposal) <= len(rows) - 2:
                sides[rows] = proposal
                if gap(points, proposal, stuck) > wide or evidence(views(), sides) > TO_SPLIT:
                    return rows[proposal]
        if not thorough or len(rows) < TOO_SMALL:
            return rows[:0]

        fitting = self.rng.random(len(rows)) < 0.5
        places = np.full(len(white), -1)
        places[rows[fitting]] = np.flatnonzero(fitting)
        guided = guided_cut(points, places, views(), self.rng)
        if guided is None:
            return rows[:0]
        sides[rows] = np.where(fitting, ABSENT, guided)
        return rows[guided] if evidence(views(), sides) > TO_SPLIT else rows[:0]


def _merge(labels: Ints, means: Means, views: Callable[[], list[View]]) -> Ints:
    """A group for each cluster. The two groups with the least between them are joined first."""
    groups = np.arange(len(means.counts))
    # Squared distances between the means, less what their own errors add.
    biases = means.biases
    wide = -2 * (biases[:, None] + biases + means.centres @ means.centres.T) > STILL_WIDE**2

    def weigh(pair: tuple[int, int]) -> float:
        first, second = groups == pair[0], groups == pair[1]
        few = len(set(groups.tolist())) <= FEW_SYMBOLS
        small = min(means.counts @ first, means.counts @ second) < TOO_SMALL
        if (few or small) and wide[first][:, second].all():
            return np.inf
        return evidence(views(), (ABSENT + first + 2 * second).astype(np.int8)[labels])

    weights = {pair: weigh(pair) for pair in combinations(groups.tolist(), 2)}
    while weights and weights[pair := min(weights, key=weights.__getitem__)] < TO_STAY:
        groups[groups == pair[1]] = pair[0]
        weights = {
            other: weigh(other) if pair[0] in other else weight
            for other, weight in weights.items()
            if pair[1] not in other
        }
    return groups


def _prune(distances: Floats, labels: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """Drop the smallest clusters whose points would all go to others of the same group."""
    labels, kept = labels.copy(), np.ones(len(groups), bool)
    for cluster in np.argsort(np.bincount(labels), kind="stable").tolist():
        rows = np.flatnonzero(labels == cluster)
        kept[cluster] = False
        nearest = np.where(kept, distances[rows], np.inf).argmin(axis=1)
        if kept.sum() >= FEW_CLUSTERS and (groups[nearest] == groups[cluster]).all():
            labels[rows] = nearest
        else:
            kept[cluster] = True
    return (np.cumsum(kept) - 1)[labels], groups[kept]


def _name(groups: Ints, members: Ints, former: Ints) -> Ints:
    """A symbol for each cluster. Groups take over the former symbols that they overlap most."""
    overlaps = np.bincount(members * MAX_CLUSTERS + former)
    names: dict[int, int] = {}
    for place in np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps)].tolist():
        group, symbol = divmod(place, MAX_CLUSTERS)
        if group not in names and symbol not in names.values():
            names[group] = symbol
    for group in groups.tolist():
        names.setdefault(group, min(set(range(MAX_CLUSTERS + 1)) - set(names.values())))
    return np.array([names[group] for group in groups.tolist()])
