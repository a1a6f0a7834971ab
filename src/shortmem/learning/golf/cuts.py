"""Ways to cut a cluster in two. Each first asks, cheaply, whether there is anything to find."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.learning.golf.evidence import View
from shortmem.learning.golf.geometry import Means, main_direction, settle, some, squared_norms

FITTED = 256  # observations that propose a cut, besides the outliers
OUTLIERS = 32
STRAY = 4.4  # deviations by which an outlier's distance exceeds the usual one
TWO_HUMPS = 0.72  # the share of the variance that a cut must explain; in a Gaussian it is 2/π
VALLEY = 0.04  # the most points within 0.15 deviations of a cut; in a Gaussian it is 12%
TIGHT = 0.35  # a group's reach, over the distance between groups
TELLING = 1.15  # times what chance would give


def blind_cuts(points: Floats, raw: Floats, rng: np.random.Generator) -> Iterator[Bools]:
    """Cuts from the observations alone: around an outlier, and across their main direction.

    `points` are whitened and centred. Whitening hides a gap that it took for noise, so the `raw`
    observations are tried too.
    """
    norms = squared_norms(points)
    if norms.max() < 1e-3:
        return
    fitted = some(np.arange(len(points)), FITTED, rng)
    if len(strays := _strays(points, norms)):
        rows = np.union1d(fitted, strays)
        yield _extend(points, rows, settle(points[rows], np.isin(rows, strays) * 1, norms[rows], 3))
    for space in (raw, points):
        sample = space[fitted]
        sample -= sample.mean(axis=0)
        direction = main_direction(sample, rng)
        along = space @ direction
        threshold, explained = best_cut(along)
        near = np.count_nonzero(np.abs(along - threshold) < 0.15 * along.std())
        if explained > TWO_HUMPS or near < VALLEY * len(along):
            sides = (along[fitted] > threshold) * 1
            yield _extend(space, fitted, settle(sample, sides, squared_norms(sample), 2))


def _strays(points: Floats, norms: Floats) -> Ints:
    """Some points that lie far out in one direction, or none.

    In few dimensions their distance gives them away, and in many the angle between them.
    """
    order = np.argsort(norms)
    farthest = order[-min(OUTLIERS, len(norms) // 2) :]
    # The cube root of a squared distance is close to Gaussian, and outliers spare its lower half.
    lower, middle = norms[order[[len(norms) // 6, len(norms) // 2]]] ** (1 / 3)
    far = norms[farthest] > (middle + STRAY * (middle - lower)) ** 3
    overlaps = np.triu(points[farthest] @ points[farthest].T, 1)
    first, second = np.unravel_index(overlaps.argmax(), overlaps.shape)
    overlap, lengths = overlaps[first, second], norms[farthest[first]] * norms[farthest[second]]
    if not (far[first] and far[second]) and overlap**2 * points.shape[1] <= STRAY**2 * lengths:
        return farthest[:0]
    return farthest[points[farthest] @ points[farthest[second]] >= 0.7 * overlap]


def plain_groups(raw: Floats, most: int, rng: np.random.Generator) -> Ints | None:
    """Labels, if the observations fall into `most` or fewer tight groups and nothing else varies.

    Centres are picked farthest first, until the reach of all of them drops sharply.
    """
    sample = raw[some(np.arange(len(raw)), FITTED, rng)]
    sample -= sample.mean(axis=0)
    directions = sample.T @ rng.standard_normal((len(sample), most), np.float32)
    for _ in range(2):
        directions = np.linalg.qr(sample.T @ (sample @ directions))[0]
    reduced = raw @ directions
    distances = squared_norms(reduced - reduced[0])[None]
    for _ in range(most - 1):
        nearest = distances.min(axis=0)
        distances = np.vstack([distances, squared_norms(reduced - reduced[nearest.argmax()])])
        if np.quantile(distances.min(axis=0), 0.99) < TIGHT**2 * nearest.max():
            return distances.argmin(axis=0)
    return None


def guided_cut(
    points: Floats, places: Ints, views: list[View], rng: np.random.Generator
) -> Bools | None:
    """A cut along the direction in which some view's classes differ most within their strata.

    `places` gives each of the level's observations its row in `points`, or -1 to hold it out.
    """
    best, chosen = TELLING, None
    for view in views:
        contrasts = np.zeros((len(view.strata), points.shape[1]), np.float32)
        shared = np.zeros((view.strata.max() + 1, points.shape[1]), np.float32)
        sizes = np.zeros((2, len(view.strata)))
        count, freedom = _contrast(points, places, *view, contrasts, shared, sizes)
        if freedom:
            direction = main_direction(contrasts[:count], rng)
            chance = (freedom**0.5 + points.shape[1] ** 0.5) ** 2 * np.var(points @ direction)
            between = np.sum((contrasts[:count] @ direction) ** 2)
            if between > best * chance > 0:
                best, chosen = between / chance, direction
    if chosen is None:
        return None
    fitted = places[places >= 0]
    sample = points[fitted]
    along = sample @ chosen
    sides = settle(sample, (along > best_cut(along)[0]) * 1, squared_norms(sample), 2)
    return _extend(points, fitted, sides)


def gap(points: Floats, sides: Bools, loose: bool = False) -> float:
    """How far apart two sides lie, in deviations along the line between them, or of the noise.

    If `loose`, a few points that all lie far out need not be alike: they may be several states.
    """
    labels, norms = sides * 1, squared_norms(points)
    means = Means.fit(points, labels, norms)
    distances = means.distances(points, labels, norms)
    along = (distances[:, 0] - distances[:, 1]) / 2
    length = np.linalg.norm(means.centres[0] - means.centres[1])
    inner, outer = along[~sides], along[sides]
    deviation = max(inner.std(), length, 1e-9)
    width = (outer.mean() - inner.mean()) / max(deviation, outer.std())
    if loose and len(outer) <= OUTLIERS:
        width = max(width, (outer.min() - inner.mean()) / deviation)
    return float(width)


def best_cut(values: Floats) -> tuple[float, float]:
    """The threshold that explains the largest share of the variance, and that share."""
    ordered = np.sort(values).astype(float)
    centred, below = ordered - ordered.sum() / len(ordered), np.arange(1, len(ordered))
    gains = np.cumsum(centred)[:-1] ** 2 / (below * below[::-1])
    place = gains.argmax()
    explained = gains[place] * len(ordered) / (centred @ centred or 1)
    return float(ordered[place] + ordered[place + 1]) / 2, float(explained)


def _extend(points: Floats, fitted: Ints, sides: Ints) -> Bools:
    """Extend two sides of some points to them all."""
    if sides.min() == sides.max():
        return np.zeros(len(points), bool)
    sample = points[fitted]
    means = Means.fit(sample, sides, squared_norms(sample))
    biases = means.biases + means.priors
    extended = points @ (means.centres[1] - means.centres[0]) > biases[0] - biases[1]
    extended[fitted] = sides
    return extended


@kernel
def _contrast(
    points: Floats,
    places: Ints,
    rows: Ints,
    classes: Ints,
    strata: Ints,
    contrasts: Floats,
    shared: Floats,
    sizes: Floats,
) -> tuple[int, int]:
    """List √n · (a class's mean − its stratum's). Returns their number, and how many are free."""
    for entry, row in enumerate(rows):
        place, group = places[row], classes[entry]
        if place >= 0:
            sizes[0, group] += 1
            sizes[1, strata[group]] += 1
            for k in range(points.shape[1]):
                contrasts[group, k] += points[place, k]
                shared[strata[group], k] += points[place, k]
    count, freedom = 0, 0.0
    for group, stratum in enumerate(strata):
        size, whole = sizes[0, group], sizes[1, stratum]
        if 0 < size < whole:
            share, scale = np.float32(size / whole), np.float32(size**-0.5)
            for k in range(points.shape[1]):
                contrasts[count, k] = (contrasts[group, k] - share * shared[stratum, k]) * scale
            count += 1
            freedom += 1 - size / whole
    return count, int(freedom + 0.5)
