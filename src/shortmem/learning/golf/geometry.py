"""The geometry of one level's observations: a metric, and nearest means.

With n observations in d dimensions, a mean is off by about d/n in squared distance, which can
exceed the gap between two states. So scores allow for that, and an observation is never compared
with a mean that it helped to form.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints

RANK = 48  # the most directions whose noise is scaled one by one
METRIC_ROWS = 1200
STEADY = 0.3  # the least squared mean deviation, over the variance; in a Gaussian it is 2/π
ROUNDING = 1e-9  # a smaller share of a variance is left by single precision alone
POWER_STEPS = 5
FAINTEST = 1e-3  # no noise counts as less than this share of the usual variance


class Metric(NamedTuple):
    """Whitens noise that is a few strong directions plus an even floor, after scaling each axis."""

    scale: Floats
    directions: Floats  # (width, rank), orthonormal
    shrinks: Floats

    @classmethod
    def fit(cls, points: Floats, labels: Ints, rng: np.random.Generator) -> Metric:
        """From the scatter within the clusters that `labels` give."""
        rows = some(np.arange(len(points)), METRIC_ROWS, rng)
        noise = points[rows]
        totals = np.einsum("ij,ij->j", noise, noise) / len(noise)
        overall = float(totals.mean()) or 1.0
        noise -= means_of(noise, labels[rows])[0][labels[rows]]
        count, width = noise.shape
        variances = np.einsum("ij,ij->j", noise, noise) / count
        variances *= variances > ROUNDING * totals
        usual = max(float(np.median(variances)), FAINTEST * min(variances.mean(), overall))
        usual = usual or FAINTEST * overall
        # Alike variances are pooled, so that chance adds no distortion. So is a small one that
        # comes from rare spikes, which scaling would turn into outliers.
        steady = np.abs(noise).mean(axis=0) ** 2 > STEADY * variances
        distinct = (variances > 3 * usual) | (
            steady & (variances > 1e-30) & (variances < usual / 3)
        )
        variances = np.where(distinct, variances, usual).astype(np.float32)
        scale = variances**-0.5
        noise *= scale
        rank = min(RANK, width - 1, count // 3)
        total = float(np.einsum("ij,ij", noise, noise)) / count
        edge = 1.3 * (1 + np.sqrt(width / count)) ** 2  # the most that chance makes of a floor
        strongest = np.var(noise @ main_direction(noise, rng))
        if rank == 0 or strongest <= 0.9 * edge * total / width:
            evened = scale * np.float32(max(total / width, FAINTEST) ** -0.5)
            return cls(evened, np.zeros((width, 0), np.float32), scale[:0])
        sketch = noise.T @ rng.standard_normal((count, rank), np.float32)
        sketch = np.linalg.qr(noise.T @ (noise @ sketch))[0]
        reduced = noise @ sketch
        strengths, mixtures = np.linalg.eigh(reduced.T @ reduced / count)
        strengths, mixtures = strengths[::-1], mixtures[:, ::-1]
        # Keep the most directions that stand clear of the floor that they leave.
        floors = (total - np.cumsum([0, *strengths])) / (width - np.arange(rank + 1))
        floors = np.maximum(floors, FAINTEST * total / width)
        clear = np.flatnonzero(strengths > edge * floors[1:])
        kept = clear[-1] + 1 if len(clear) else 0
        shrinks = (1 - np.sqrt(floors[kept] / strengths[:kept])).astype(np.float32)
        return cls(scale * np.float32(floors[kept] ** -0.5), sketch @ mixtures[:, :kept], shrinks)

    def whiten(self, points: Floats) -> Floats:
        return self._shrink(points * self.scale)

    def pull_back(self, weights: Floats) -> Floats:
        """Weights that score points as `weights` score the whitened points."""
        return self._shrink(weights.copy()) * self.scale

    def _shrink(self, points: Floats) -> Floats:
        if len(self.shrinks):
            points -= (points @ self.directions * self.shrinks) @ self.directions.T
        return points


def some(rows: Ints, most: int, rng: np.random.Generator) -> Ints:
    return rows if len(rows) <= most else rng.choice(rows, most, replace=False, shuffle=False)


def means_of(points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """The mean and the size of each cluster."""
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    counts = members.sum(axis=1)
    return members @ points / np.maximum(counts, 1)[:, None], counts


class Means(NamedTuple):
    """Clusters by their means. `noise` is the mean squared distance of a point from its own."""

    centres: Floats
    counts: Floats
    noise: float

    @classmethod
    def fit(cls, points: Floats, labels: Ints, norms: Floats) -> Means:
        centres, counts = means_of(points, labels)
        scatter = norms.sum(dtype=float) - counts @ np.einsum("ij,ij->i", centres, centres)
        return cls(centres, counts, max(float(scatter), 0) / max(len(points) - len(counts), 1))

    @property
    def biases(self) -> Floats:
        lengths = np.einsum("ij,ij->i", self.centres, self.centres)
        return (self.noise / np.maximum(self.counts, 1) - lengths) / 2

    @property
    def priors(self) -> Floats:
        """What a cluster's size adds to its score. Without it, small ones eat into large."""
        return self.noise / self.centres.shape[1] * np.log(np.maximum(self.counts, 1))

    def distances(self, points: Floats, labels: Ints, norms: Floats) -> Floats:
        """(points, clusters): squared distances, each point being left out of its own cluster."""
        distances = norms[:, None] - 2 * (points @ self.centres.T + self.biases)
        places, sizes = np.arange(len(points)), self.counts[labels]
        others = np.maximum(sizes - 1, 1e-3)
        plain = distances[places, labels] + self.noise / sizes
        left_out = plain * (sizes / others) ** 2 - self.noise / others
        distances[places, labels] = np.where(sizes > 1, left_out, np.inf)
        distances[:, self.counts == 0] = np.inf
        return distances


def squared_norms(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)


def settle(points: Floats, labels: Ints, norms: Floats, rounds: int) -> Ints:
    """Move points to their nearest means. The clusters that are left are renumbered."""
    for _ in range(rounds):
        if labels.min() == labels.max():
            break
        means = Means.fit(points, labels, norms)
        moved = (means.distances(points, labels, norms) - 2 * means.priors).argmin(axis=1)
        labels, before = moved, labels
        if (labels == before).all():
            break
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def main_direction(centred: Floats, rng: np.random.Generator) -> Floats:
    """The unit vector along which the points spread most, by the power method."""
    along: Floats = rng.standard_normal(len(centred), np.float32)
    for _ in range(POWER_STEPS):
        direction = along @ centred
        direction /= math.sqrt(np.square(direction, dtype=float).sum()) or 1
        along = centred @ direction
    return direction
