"""The result of `memory` as a curve: in the terminal, and as a figure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from shortmem.reporting.figures import BLUE, GREEN, ORANGE, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 48


def _columns(result: Mapping[str, Any]) -> Any:
    """The windows, their measures, and the ends of their intervals. An unknown end is NaN."""
    rows = [
        [point["window"], point.get("value", point.get("error")), *point["interval"]]
        for point in result["curve"]
    ]
    return np.array(rows, float).T


def memory_chart(result: Mapping[str, Any]) -> str:
    """A line for each window, in plain characters: `o` at its measure, on its interval."""
    windows, *figures = _columns(result)
    optimal = result.get("optimal", [])
    least, most = (end([*np.ravel(figures), *optimal]) for end in (np.nanmin, np.nanmax))

    def line(label: str, mark: str, middle: float, low: float, high: float) -> str:
        shares = np.nan_to_num((np.array([middle, low, high]) - least) / (most - least or 1))
        at, first, last = np.rint(shares * (WIDTH - 1)).astype(int)
        cells = [mark if k == at else "-" if first <= k <= last else " " for k in range(WIDTH)]
        return f"{label:>9} |{''.join(cells)}|"

    lines = [
        line(f"window {window:.0f}", "o", *own) + "  <- use this" * bool(window == result["window"])
        for window, *own in zip(windows, *figures, strict=True)
    ]
    if optimal:
        lines.append(line("optimal", "*", np.mean(optimal), *optimal))
    left = f"{least:.4g}"
    return "\n".join([*lines, f"{'':10}{left}{most:>{WIDTH + 2 - len(left)}.4g}"])


def memory_figure(result: Mapping[str, Any]) -> Figure:
    from matplotlib.ticker import MaxNLocator

    windows, middles, lows, highs = _columns(result)
    figure = new_figure(6.4, 3.8)
    axes = figure.subplots()
    if "optimal" in result:
        axes.axhspan(*result["optimal"], color=GREEN, alpha=0.3, lw=1.5, label="optimal")
    if (lows < highs).any():
        axes.fill_between(windows, lows, highs, color=BLUE, alpha=0.15, lw=0, label="95% interval")
    axes.plot(windows, middles, "o-", color=BLUE)
    chosen = windows == result["window"]
    label = f"recommended: window {result['window']}, or {result['frames']} stacked"
    axes.plot(
        windows[chosen], middles[chosen], "o", ms=13, mfc="none", mec=ORANGE, mew=2, label=label
    )
    title = f"Memory for {result['source']}" + " (still rising)" * result["still_rising"]
    axes.set(title=title, xlabel="window", ylabel=result["measure"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure
