"""The picture of a sweep: a panel for each source, with values and their intervals."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from shortmem.reporting.figures import (
    COLOURS,
    new_figure,
    save_figure,
    shortened,
    styled,
    value_name,
)
from shortmem.storage import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 24
MOST_TICKS = 12
MARKERS = "osD^"  # With the colours, these tell the lines apart.
MOST_LINES = len(MARKERS) * len(COLOURS)
MEASURED = ("source", "seeds", "value", "interval")

Row = dict[str, Any]


def plot_sweep(summary: list[Row], costs: Collection[str], path: FilePath) -> None:
    """The window, or else the last setting that varies, runs across. The others make the lines."""
    settings = [key for row in summary[:1] for key in row if key not in MEASURED]
    across = "window" if "window" in settings else settings[-1] if settings else "seeds"
    lined = [key for key in settings if key != across]
    panels = defaultdict[str, defaultdict[str, list[Row]]](lambda: defaultdict(list))
    for row in summary:
        name = ", ".join(f"{key} " * (key != "method") + str(row[key]) for key in lined)
        panels[row["source"]][name].append(row)
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    title = "Mean over seeds, with 95% intervals" if summary else "No run has a value"
    if len(panels) > MOST_PANELS or len(names) > MOST_LINES:
        title += "\nThe table has more than is drawn here."
    sources, names = list(panels)[:MOST_PANELS], names[:MOST_LINES]

    columns = 2 if len(sources) == 4 else min(max(len(sources), 1), 3)
    rows, width = max(math.ceil(len(sources) / columns), 1), max(4.0 * columns, 6)
    labels = {name: shortened(name, 60) for name in names}
    abreast = max(int(width / (0.7 + 0.07 * max(map(len, labels.values()), default=0))), 1)
    with styled():
        figure = new_figure(width, 0.4 + 3.0 * rows + 0.22 * math.ceil(len(names) / abreast))
        figure.suptitle(title)
        handles: dict[str, Any] = {}
        for number, source in enumerate(sources, 1):
            axes = figure.add_subplot(rows, columns, number)
            handles |= _draw_lines(axes, panels[source], names, across)
            axes.set(title=shortened(source, 40), ylabel=value_name(source in costs))
        if len(handles) > 1:
            texts = [labels[name] for name in handles]
            figure.legend(handles.values(), texts, loc="outside lower center", ncols=abreast)
        save_figure(figure, path)


def _draw_lines(
    axes: Axes, lines: dict[str, list[Row]], names: list[str], across: str
) -> dict[str, Any]:
    """A line's place in `names` fixes its look in every panel."""
    ticks = list(dict.fromkeys(row[across] for points in lines.values() for row in points))
    ordered = not any(isinstance(tick, str | bool) for tick in ticks)
    places = {tick: k for k, tick in enumerate(sorted(ticks) if ordered else ticks)}
    handles = {}
    for k, name in enumerate(names):
        if points := sorted(lines.get(name, ()), key=lambda row: places[row[across]]):
            values = np.array([row["value"] for row in points])
            handles[name] = axes.errorbar(
                [places[row[across]] + 0.3 * ((k + 0.5) / len(names) - 0.5) for row in points],
                values,
                abs(np.array([row["interval"] for row in points], float).T - values),
                fmt=MARKERS[k // len(COLOURS)] + "-" * ordered,
                color=COLOURS[k % len(COLOURS)],
                markersize=5,
                capsize=3,
            )
    every = math.ceil(len(places) / MOST_TICKS)
    texts = [shortened(str(tick)) for tick in places][::every]
    crowded = len(texts) * max(map(len, texts)) > 40
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(range(0, len(places), every), texts, **slant)
    axes.set(xlabel=across, xlim=(-0.5, len(places) - 0.5))
    return handles
