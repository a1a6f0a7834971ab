"""A window policy's actions against each reading, with the rest of the window as it was met.

A reading is moved by the same amount all through the window, so that its recent changes are kept.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shortmem.compiled import Floats, Ints
from shortmem.policies import WindowPolicy
from shortmem.reporting.figures import action_colour, new_figure, shortened
from shortmem.reporting.text import action_name
from shortmem.steps import Windows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TRIED = 24  # readings: those whose means differ most between actions
MOST_SHOWN = 6  # and of those, the ones that move the policy most
MOST_NAMED = 12  # actions
LEAST_CHANGE = 0.02  # in some action's chance, for a reading to be shown
POINTS = 33
WINDOWS = 200


def responses_figure(policy: WindowPolicy, windows: Windows, actions: Ints) -> Figure | None:
    """None if no reading moves the policy by itself."""
    interface, newest = policy.interface, windows.readings[:, -1].astype(float)
    means = np.array([newest[actions == action].mean(axis=0) for action in np.unique(actions)])
    tried = np.argsort(-means.std(axis=0) / (newest.std(axis=0) + 1e-30))[:MOST_TRIED]
    responses = {k: response(policy, windows, k) for k in tried}
    moving = [k for k in tried if np.ptp(responses[k][1], axis=0).max() >= LEAST_CHANGE]
    if not moving:
        return None
    shown = sorted(sorted(moving, key=lambda k: -responses[k][1].var(axis=0).sum())[:MOST_SHOWN])
    usage = sum(responses[k][1].sum(axis=0) for k in shown)
    used = np.flatnonzero(usage)

    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure = new_figure(8.2, 0.6 + 2.0 * rows)
    colours = [action_colour(action, interface.n_actions) for action in used.tolist()]
    for number, k in enumerate(shown):
        axes, (places, chances) = figure.add_subplot(rows, columns, number + 1), responses[k]
        bands = axes.stackplot(places, chances.T[used], colors=colours, alpha=0.7, linewidth=0)
        axes.set(xlabel=shortened(interface.readings[k], 36), xlim=places[[0, -1]], ylim=(0, 1))
        axes.set_yticks([0, 0.5, 1] if number % columns == 0 else [])
        axes.xaxis.set_major_locator(MaxNLocator(5, prune="both"))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(False)
    named = sorted(np.argsort(-np.take(usage, used))[:MOST_NAMED])
    names = [shortened(action_name(interface.actions[used[k]]), 25) for k in named]
    figure.legend(
        [bands[k] for k in named],
        names,
        loc="outside upper center",
        ncols=5 if max(map(len, names)) < 14 else 3,
    )
    return figure


def response(policy: WindowPolicy, windows: Windows, reading: int) -> tuple[Floats, Floats]:
    """Values across a reading's range, and the mean chance of each action at each."""
    low, high = np.quantile(windows.readings[:, -1, reading].astype(float), [0.005, 0.995])
    room = 0.0 if low < high else 1 + abs(low) / 2
    places = np.linspace(low - room, high + room, POINTS)
    some = np.linspace(0, len(windows) - 1, WINDOWS).astype(int)
    few = Windows(**{name: array[some] for name, array in vars(windows).items()})
    chances = []
    for place in places:
        moved = few.readings.copy()
        moved[:, :, reading] += place - moved[:, -1:, reading]
        chances.append(policy.probabilities(*replace(few, readings=moved).as_steps()).mean(axis=0))
    return places, np.array(chances)
