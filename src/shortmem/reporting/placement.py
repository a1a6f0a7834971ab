"""Placing a small graph's nodes in a rectangle. It is a heuristic, and needs no Graphviz.

Stress majorisation, from several random starts, sets distances on the page by distances in the
graph. Each result is turned and stretched to fill the rectangle, and the least cluttered is kept.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from shortmem.compiled import Floats, Ints

STARTS = 16
ROUNDS = 80
TURNS = 24
NODE_ROOM = np.array([1.7, 0.95])  # inches across and up between nodes, with a label between
ARROW_ROOM = np.array([0.7, 0.4])  # and between a node and an arrow that passes it


def place(count: int, arrows: list[tuple[int, int]], first: int, size: Floats) -> Floats:
    """(count, 2): points from 0 to `size`, with the node `first` toward the left in a tie."""
    pairs = np.array(sorted({(min(a), max(a)) for a in arrows if a[0] != a[1]}), int).reshape(-1, 2)
    if count <= 2:
        across = np.roll([0.15, 0.85], first) if count == 2 else [0.5]
        return np.column_stack([across, np.full(count, 0.5)]) * size
    joined = np.zeros((count, count))
    joined[pairs[:, 0], pairs[:, 1]] = 1
    distances = np.minimum(shortest_path(joined, directed=False), count / 2)
    candidates = []
    for points in _relaxed(distances):
        for turn in np.exp(2j * np.pi * np.arange(TURNS) / TURNS) / _direction(points):
            turned = np.column_stack([(points * turn).real, (points * turn).imag])
            turned -= (turned.max(axis=0) + turned.min(axis=0)) / 2
            spans = np.ptp(turned, axis=0)
            candidates.append((turned / np.maximum(spans, spans.max() / 3) + 0.5) * size)
    return min(candidates, key=lambda points: _clutter(points, pairs) + 0.02 * points[first, 0])


def _relaxed(distances: Floats) -> Floats:
    """(starts, nodes): points as complex numbers."""
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    points = np.random.default_rng(0).standard_normal((STARTS, len(distances), 2)) @ [1, 1j]
    for _ in range(ROUNDS):
        gaps = points[:, :, None] - points[:, None]
        wanted = points[:, None] + distances * gaps / np.maximum(abs(gaps), 1e-9)
        points = (points + (weights * wanted).sum(axis=2) / weights.sum(axis=1)) / 2
    return points


def _direction(points: Floats) -> complex:
    """The way in which the points spread most."""
    return np.exp(0.5j * np.angle(((points - points.mean()) ** 2).sum()))


def _clutter(points: Floats, pairs: Ints) -> float:
    """A cost for crowded nodes, for arrows that cross or graze a node, and for uneven lengths."""
    apart = np.linalg.norm((points[:, None] - points) / NODE_ROOM, axis=2) + np.eye(len(points))
    crowding = ((1 - apart).clip(0) ** 2).sum()
    if not len(pairs):
        return crowding
    tails, spans = points[pairs[:, 0]], points[pairs[:, 1]] - points[pairs[:, 0]]
    offsets, lengths = points - tails[:, None], np.linalg.norm(spans, axis=1) + 1e-9
    along = ((offsets * spans[:, None]).sum(axis=2) / lengths[:, None] ** 2).clip(0, 1)
    gaps = np.linalg.norm((offsets - along[..., None] * spans[:, None]) / ARROW_ROOM, axis=2)
    sides = spans[:, None, 0] * offsets[..., 1] - spans[:, None, 1] * offsets[..., 0]
    np.put_along_axis(gaps, pairs, 1, axis=1)
    np.put_along_axis(sides, pairs, 0, axis=1)
    straddles = sides[:, pairs[:, 0]] * sides[:, pairs[:, 1]] < 0
    crossings = (straddles & straddles.T).sum() / 2
    uneven = lengths.std() / lengths.mean()
    return 20 * crowding + 4 * (1 - gaps).clip(0).sum() + crossings + 2 * uneven
