"""Drawing a sketch: a box for each node, and an arrow, as thick as it is busy, for each link.

Points are complex numbers, in inches.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyBboxPatch, Polygon

from shortmem.reporting.figures import INK, MUTED, action_colour, shortened
from shortmem.reporting.placement import place
from shortmem.reporting.sketch import MOST_STARTS, Node, Sketch
from shortmem.reporting.text import action_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARGIN = np.array([0.95, 0.7])
LETTER, LINE = 0.078, 0.165  # the room for a character of a node's name
SMALL = 0.82  # the size of an arrow's label, beside that
BEND = 0.24  # how far each of two opposite arrows bows out
AROUND = np.exp(2j * np.pi * np.arange(8) / 8)


class Box(NamedTuple):
    centre: complex
    half: complex  # half its width and height

    @classmethod
    def around(cls, centre: complex, text: str, scale: float, padding: float) -> Box:
        lines = text.split("\n")
        size = complex(LETTER * max(map(len, lines)), LINE * len(lines))
        return cls(centre, size * scale / 2 + padding * (1 + 0.8j))

    def gap(self, points: Any, half: complex = 0j) -> Any:
        """How far outside the box are boxes of that size at `points`. An overlap is negative."""
        offsets, reach = points - self.centre, self.half + half
        return np.maximum(abs(offsets.real) - reach.real, abs(offsets.imag) - reach.imag)


def graph_size(sketch: Sketch) -> tuple[float, float]:
    """A width and a height that leave it room."""
    count, links = len(sketch.drawn), sum(len(node.links) for node in sketch.drawn)
    return (5.6, 2.2) if count <= 2 else (6.4, 3.6) if count <= 6 and links <= 8 else (8.6, 5.4)


def draw_graph(axes: Axes, sketch: Sketch) -> None:
    """The axes should be about as large as `graph_size`."""
    size, names = np.array(graph_size(sketch)), sketch.controller.interface.actions
    order = {node.number: k for k, node in enumerate(sketch.drawn)}
    links = [(node, link) for node in sketch.drawn for link in node.links]
    pairs = [(order[node.number], order[link.target]) for node, link in links]
    starts = sketch.starts[:MOST_STARTS]
    placed = place(len(order), pairs, order[starts[0].target], size - 2 * MARGIN)
    points = (placed + MARGIN) @ [1, 1j]
    boxes = [
        _draw_node(axes, node, point, names, numbered=not sketch.whole)
        for node, point in zip(sketch.drawn, points, strict=True)
    ]

    curves = _curves(pairs, boxes)
    taken = list(boxes)
    for link in starts:
        taken.append(_draw_start(axes, boxes[order[link.target]], link.labels, taken, curves))

    busiest = max((node.share * link.chance for node, link in links), default=0) or 1
    for (node, link), curve in zip(links, curves, strict=True):
        traffic = node.share * link.chance / busiest if sketch.measured else 0.3
        _draw_arrow(axes, curve, 0.8 + 1.5 * traffic)
        if text := "\n".join(_lines(link.labels)):
            half = Box.around(0, text, SMALL, 0.02).half
            spots = curve[(len(curve) * np.array([0.5, 0.4, 0.6, 0.3, 0.7])).astype(int)]
            if node.number == link.target:  # A loop's label goes beyond its tip.
                way = np.sign((spots[0] - points[order[node.number]]).imag)
                spots = spots[:1] + 1.3j * way * half.imag
            overlap = sum(np.minimum(box.gap(spots, half), 0) for box in taken)
            taken.append(_draw_label(axes, spots[np.argmax(overlap)], text))
    axes.set(xlim=(0, size[0]), ylim=(0, size[1]))
    axes.set_axis_off()


def _curves(pairs: list[tuple[int, int]], boxes: list[Box]) -> list[Any]:
    """The points along each arrow. Loops are placed last, where the others leave room."""
    curves: dict[int, Any] = {}
    for k, (tail, head) in sorted(enumerate(pairs), key=lambda pair: pair[1][0] == pair[1][1]):
        origin, span = boxes[tail].centre, boxes[head].centre - boxes[tail].centre
        if tail == head:
            way = _freest(boxes[tail], boxes, list(curves.values()), AROUND[2::4])
            curve = _bezier(origin + way * np.array([0, 0.62 - 0.5j, 0.62 + 0.5j, 0]))
        else:
            bow = 1j * span / abs(span) * (BEND if (head, tail) in pairs else 0.04) * 4 / 3
            curve = _bezier(origin + np.array([0, span / 3 + bow, 2 * span / 3 + bow, span]))
        outside = (boxes[tail].gap(curve) > 0.02) & (boxes[head].gap(curve) > 0.03)
        curves[k] = curve[outside] if outside.sum() > 1 else curve
    return [curves[k] for k in range(len(pairs))]


def _draw_start(
    axes: Axes, box: Box, labels: list[str], taken: list[Box], curves: list[Any]
) -> Box:
    way = _freest(box, taken, curves, AROUND[[4, 2, 6, 0, 3, 5, 1, 7]])
    ray = box.centre + way * np.linspace(2, 0, 200)
    ray = ray[(box.gap(ray) > 0.03) & (box.gap(ray) < 0.3)]
    _draw_arrow(axes, ray, 1.1)
    text = "\n".join(["start", *_lines(labels)])
    half = Box.around(0, text, SMALL, 0.03).half
    centre = ray[0] + complex(round(way.real) * half.real, round(way.imag) * half.imag)
    return _draw_label(axes, centre, text, style="italic")


def _draw_node(axes: Axes, node: Node, at: complex, names: tuple[str, ...], numbered: bool) -> Box:
    likely = [pair for pair in node.actions[:3] if pair[1] >= 0.005] or node.actions[:1]
    text = "\n".join(
        shortened(action_name(names[action])) + f" {chance:.0%}" * (len(node.actions) > 1)
        for action, chance in likely
    )
    box = Box.around(at, text, 1, 0.11)
    colour = action_colour(likely[0][0], len(names))
    corner = at - box.half
    patch = FancyBboxPatch(
        (corner.real, corner.imag),
        2 * box.half.real,
        2 * box.half.imag,
        boxstyle="round,pad=0,rounding_size=0.12",
        facecolor=tuple(0.86 + 0.14 * np.array(to_rgb(colour))),
        edgecolor=colour,
        linewidth=1.4,
        zorder=3,
        clip_on=False,
    )
    axes.add_patch(patch)
    axes.text(at.real, at.imag, text, size=10, color=INK, ha="center", va="center", zorder=4)
    if numbered:
        badge = {"boxstyle": "round,pad=0.22,rounding_size=0.6", "fc": colour, "lw": 0}
        top = corner.real + 0.03, at.imag + box.half.imag
        axes.text(
            *top,
            str(node.number),
            size=7,
            color="white",
            ha="center",
            va="center",
            bbox=badge,
            zorder=5,
        )
    return box


def _draw_arrow(axes: Axes, curve: Any, width: float) -> None:
    tip, length = curve[-1], 0.085 + 0.018 * width
    shaft = curve[: np.flatnonzero(abs(curve - tip) > 0.8 * length).max(initial=0) + 1]
    back = length * np.exp(1j * np.angle(shaft[-1] - tip))
    head = tip + back * np.array([0, 1 + 0.38j, 1 - 0.38j])
    axes.plot(shaft.real, shaft.imag, color="#8793a1", linewidth=width, clip_on=False)
    axes.add_patch(Polygon(np.column_stack([head.real, head.imag]), color="#8793a1", linewidth=0))


def _draw_label(axes: Axes, at: complex, text: str, **font: Any) -> Box:
    ground = {"boxstyle": "round,pad=0.15", "fc": "white", "lw": 0}
    font |= {"size": 10 * SMALL, "color": MUTED, "ha": "center", "va": "center"}
    axes.text(at.real, at.imag, text, bbox=ground, zorder=2.5, **font)
    return Box.around(at, text, SMALL, 0.02)


def _lines(labels: list[str]) -> list[str]:
    """The first few labels, on one line if they are short."""
    count = 3 if len(labels) <= 3 else 2
    shown = [*map(shortened, labels[:count]), *[f"+{len(labels) - count} more"] * (count == 2)]
    return [", ".join(shown)] if 0 < len(", ".join(shown)) <= 15 else shown


def _bezier(controls: Any) -> Any:
    t = np.linspace(0, 1, 160)[:, None]
    return (np.array([1, 3, 3, 1]) * t ** np.arange(4) * (1 - t) ** np.arange(3, -1, -1)) @ controls


def _freest(box: Box, boxes: list[Box], curves: list[Any], ways: Any) -> complex:
    """The first of `ways` that leaves most room beside the box."""
    obstacles = np.hstack([*curves, [other.centre for other in boxes if other is not box], [99]])
    spots = box.centre + ways.real * (box.half.real + 0.3) + 1j * ways.imag * (box.half.imag + 0.3)
    return ways[abs(spots[:, None] - obstacles).min(axis=1).clip(0, 0.5).argmax()]
