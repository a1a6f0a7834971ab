"""The command line and the figure style that the examples share."""

import argparse
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

# These colours stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#666666",
)

mpl.rcParams.update(
    {
        "axes.prop_cycle": mpl.cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlesize": "medium",
        "grid.alpha": 0.25,
        "legend.frameon": False,
    }
)


def arguments(description):
    """The output `folder`, and whether to run at a `small` size."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where to write the figure")
    parser.add_argument("--small", action="store_true", help="run at a size that takes a moment")
    return parser.parse_args()


def new_figure(title, panels=1):
    """A figure, and its one panel or its row of panels."""
    figure = Figure(figsize=(2 + 4.4 * panels, 4.2), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, panels)


def save(figure, folder, name):
    """Write `folder/name.png`, and say so."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.png"
    figure.savefig(path, dpi=130)
    print(f"wrote {path}")
