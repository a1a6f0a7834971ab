"""The picture of a sweep: a panel for each source, with values and their intervals."""

import math
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

MOST_PANELS = 24
MEASURED = ("source", "seeds", "value", "interval")


def sweep_figure(summary: list[dict[str, Any]]) -> Figure:
    """The window, or else the last setting that varies, runs across. The others make the lines."""
    sources = list(dict.fromkeys(row["source"] for row in summary))[:MOST_PANELS]
    settings = [key for row in summary[:1] for key in row if key not in MEASURED]
    across = "window" if "window" in settings else settings[-1] if settings else "source"
    columns = max(min(len(sources), 3), 1)
    rows = max(math.ceil(len(sources) / columns), 1)
    figure = Figure(figsize=(1 + 4 * columns, 0.6 + 3.2 * rows), layout="constrained")
    figure.suptitle("Mean value over seeds, with 95% intervals" if summary else "Every run failed")

    def line_of(row: dict[str, Any]) -> str:
        parts = (
            f"{row[key]}" if key == "method" else f"{key} {row[key]}"
            for key in settings
            if key != across
        )
        return ", ".join(parts)

    names = list(dict.fromkeys(map(line_of, summary)))
    handles: dict[str, Any] = {}
    for number, source in enumerate(sources, 1):
        own = [row for row in summary if row["source"] == source]
        ticks = list(dict.fromkeys(row[across] for row in own))
        panel, lines = figure.add_subplot(rows, columns, number), defaultdict(list)
        for row in own:
            lines[line_of(row)].append(row)
        for name, points in lines.items():
            shift = 0.25 * (names.index(name) - (len(names) - 1) / 2) / len(names)
            handles[name] = panel.errorbar(
                [ticks.index(row[across]) + shift for row in points],
                [row["value"] for row in points],
                [[abs(row["interval"][end] - row["value"]) for row in points] for end in (0, 1)],
                fmt="o" if isinstance(ticks[0], str) else "o-",
                color=f"C{names.index(name)}",
                capsize=3,
            )
        panel.set_title(source, parse_math=False)
        panel.set_xticks(range(len(ticks)), list(map(str, ticks)), parse_math=False)
        panel.set(xlabel=across, ylabel="value", xlim=(-0.5, len(ticks) - 0.5))
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    if len(handles) > 1:
        legend = figure.legend(
            handles.values(), handles, loc="outside lower center", ncols=3, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure
