"""Pictures of a policy: its learning curve, its value and its graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import EngFormatter

from shortmem.policies import Policy
from shortmem.reporting.figures import (
    BLUE,
    GREEN,
    MUTED,
    ORANGE,
    new_figure,
    save_figure,
    shortened,
    styled,
    value_name,
)
from shortmem.reporting.graph import draw_graph, graph_size
from shortmem.reporting.sketch import Sketch, sketch_of
from shortmem.sources import Source, new_generator
from shortmem.storage import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EARLY = 0.1  # a wild value in this first share of a run may fall off the curve's scale
FEW_POINTS = 12  # so few are each marked, and all kept in view


def plot_policy(policy: Policy, path: FilePath, source: Source | None = None) -> None:
    """What `--plot` draws: the learning curve or else the value, beside any readable graph."""
    sketch, notes = sketch_of(policy, source, new_generator(0)), policy.notes
    with styled():
        if sketch is not None and (sketch.whole or source is not None):
            width, height = graph_size(sketch)
            beside = 4.0 if has_curve(notes) else 2.2
            figure = new_figure(width + beside + 0.6, max(height, 3) + 0.4)
            left, axes = figure.subplots(1, 2, width_ratios=[width, beside])
            draw_graph(left, sketch)
            count = sketch.controller.nodes
            shown = "" if sketch.whole else ", pruned to the likely arrows"
            if len(sketch.drawn) < count:
                shown = f", pruned to {len(sketch.drawn)}"
            left.set_title(f"A controller with {count:,} node{'s' * (count > 1)}{shown}")
        else:
            figure = new_figure(6.4, 3.8)
            axes = figure.subplots()
        (draw_curve if has_curve(notes) else draw_value)(axes, notes)
        activity = "Learning" if has_curve(notes) else "Cost" if is_cost(notes) else "Value"
        axes.set_title(f"{activity} on {shortened(notes.get('source', 'its source'), 40)}")
        save_figure(figure, path)


def has_curve(notes: Mapping[str, Any]) -> bool:
    return len(notes.get("curve", ())) > 1


def is_cost(notes: Mapping[str, Any]) -> bool:
    return notes.get("objective") == "cost"


def draw_curve(axes: Axes, notes: Mapping[str, Any]) -> None:
    """The learner's running figure is rough, so the final policy's value is marked too."""
    steps, values = np.array(notes["curve"], float).T
    line = ".-" if len(steps) <= FEW_POINTS else "-"
    axes.plot(steps, values, line, color=BLUE, linewidth=1.6, label="while learning")
    if notes.get("optimal") and None not in notes["optimal"]:
        axes.axhspan(*notes["optimal"], color=GREEN, alpha=0.25, lw=1.5, label="optimal")
    if notes.get("value") is not None:
        style: dict[str, Any] = {"fmt": "o", "color": ORANGE, "capsize": 3, "zorder": 3}
        last = notes.get("steps", steps[-1])
        axes.errorbar(last, notes["value"], _reach(notes), label="final policy", **style)
    axes.set(xlabel="steps of experience", ylabel=value_name(is_cost(notes)))
    axes.set_xlim(left=0)
    later = values[steps >= EARLY * steps[-1]]
    room, (low, high) = 1.2 * max(np.ptp(later), abs(later[-1])), axes.get_ylim()
    if len(later) > FEW_POINTS and 0 < 5 * room < high - low:
        marks = np.array([notes.get("value"), *notes.get("optimal", ())], float)
        shown = np.append(values.clip(later.min() - room, later.max() + room), marks)
        axes.set_ylim(np.nanmin(shown) - room / 10, np.nanmax(shown) + room / 10)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="best")


def draw_value(axes: Axes, notes: Mapping[str, Any]) -> None:
    """The value with its interval, beside whatever it was compared with."""
    marks = []
    if notes.get("logged_value") is not None:
        marks.append(("logged behaviour", notes["logged_value"], None, MUTED))
    if notes.get("value") is not None:
        marks.append(("this policy", notes["value"], _reach(notes), ORANGE))
    for place, (_, value, reach, colour) in enumerate(marks):
        axes.errorbar(place, value, reach, fmt="o", color=colour, capsize=3, zorder=3)
        axes.annotate(f"{value:.5g}", (place, value), (9, 4), textcoords="offset points")
    if notes.get("optimal") and None not in notes["optimal"]:
        low, high = notes["optimal"]
        axes.axhspan(low, high, color=GREEN, alpha=0.25, lw=1.5, label="where the optimum lies")
        room = max(high - low, 0.05 * abs(high), 1e-3)
        axes.update_datalim([(0, low - room), (0, high + room)])
        axes.legend(loc="lower center")
    axes.margins(y=0.12)
    axes.set_xticks(range(len(marks)), [mark[0] for mark in marks])
    axes.set(xlim=(-0.6, len(marks) - 0.4), ylabel=value_name(is_cost(notes)))


def _reach(notes: Mapping[str, Any]) -> Any:
    """How far the interval reaches each way from the value, unless that is exact."""
    reach = abs(np.array(notes.get("interval", (np.nan,) * 2), float) - notes["value"])
    return reach[:, None] if (reach > 0).any() else None


def curve_figure(notes: Mapping[str, Any]) -> Figure:
    figure = new_figure(8.2, 3.1)
    draw_curve(figure.subplots(), notes)
    return figure


def graph_figure(sketch: Sketch) -> Figure:
    figure = new_figure(*graph_size(sketch))
    draw_graph(figure.subplots(), sketch)
    return figure
