"""The style that all pictures share, and writing them. Matplotlib is imported only to draw."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortmem.errors import InputError
from shortmem.storage import FilePath, check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf")

# These stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8c6d31", "#6a51a3")
BLUE, ORANGE, GREEN = COLOURS[:3]
INK, MUTED, FAINT = "#1c2530", "#5d6875", "#d9dee4"

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 9.5,
    "grid.color": "#eef1f4",
    "legend.frameon": False,
    "svg.hashsalt": "shortmem",  # so that the same figure gives the same file
    "text.color": INK,
    "text.parse_math": False,  # Names come from users' files.
    "xtick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.color": FAINT,
    "ytick.labelcolor": MUTED,
}


def check_plot_path(path: FilePath) -> None:
    """Find out, before the work starts, whether a figure can be saved there."""
    if Path(path).suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"cannot draw to {path}: name it {', '.join(PLOT_SUFFIXES)}")
    check_writable(path)


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures inside this."""
    from matplotlib import rcsetup, style

    colours = {"axes.prop_cycle": rcsetup.cycler(color=COLOURS)}
    with style.context(["default", STYLE | colours]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that size in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def action_colour(action: int, n_actions: int) -> str:
    """An action's colour in every picture. Many actions take a ramp, as they are often a grid."""
    from matplotlib import colormaps, colors

    if n_actions <= len(COLOURS):
        return COLOURS[action]
    return colors.to_hex(colormaps["turbo"](0.05 + 0.9 * action / (n_actions - 1)))


def value_name(is_cost: bool) -> str:
    return "cost (lower is better)" if is_cost else "value"


def shortened(name: str, most: int = 22) -> str:
    """A user's name on one line, short enough to draw."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in name)
    return text if len(text) <= most else text[: most - 1] + "…"


def save_figure(figure: Figure, path: FilePath) -> None:
    check_plot_path(path)
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=160)


def as_svg(figure: Figure) -> str:
    """An `<svg>` element for a page. Its text stays text, in the page's font."""
    from matplotlib import rc_context

    text, unsaid = StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=unsaid)
    return "<svg" + text.getvalue().partition("<svg")[2]
