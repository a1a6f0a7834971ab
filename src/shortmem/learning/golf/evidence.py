"""Whether two sets of a level's observations differ in any way that matters for control.

They do if they are reached by different cells, or lead to different outcomes. A view sorts the
observations into classes, within strata: by the cell before them, or by the reward and symbol that
end a run of steps from them, within each such run. Noise and distractors are independent of these.

The evidence is the log of a likelihood ratio. One side says that each stratum has a single share of
the two sets. The other says that in some classes the odds differ by a factor of e² or more, so a
slight dependence earns nothing, however much data there is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, allocating_kernel
from shortmem.learning.golf.archive import Archive
from shortmem.numbering import Numbering
from shortmem.steps import PAD

SHIFTS = (-8.0, -4.0, -2.0, 2.0, 4.0, 8.0)  # of the log odds, in a class that differs
SHARES = (0.7, 0.1, 0.01, 0.001)  # of the classes, that differ
REWARD_BINS = 8
LONGEST_RUN = 4
ABSENT = -1  # the side of an observation that is in neither set


class View(NamedTuple):
    rows: Ints  # the observations that it sorts
    classes: Ints  # the class of each
    strata: Ints  # the stratum of each class


def views_of(archive: Archive, level: int) -> list[View]:
    window, views = archive.window, []
    for other, slot in archive.readers(level):
        shelf = archive.steps[other]
        if not len(shelf) or other - level > LONGEST_RUN:
            continue
        symbols, actions, rows = archive.symbols(other), shelf["actions"], shelf["slots"][:, slot]
        if other < level:
            going = np.flatnonzero(rows != PAD)
            symbols, actions, rows = symbols.take(going, 0), actions.take(going, 0), rows[going]
            for first in sorted({max(window - depth, 0) for depth in (0, 1, 2, window)}):
                views.append(_view(rows, [], [*symbols.T[first:-1], *actions.T[first:]]))
        else:
            run = [*symbols.T[slot + 1 : -1], *actions.T[slot:]]
            views.append(_view(rows.copy(), run, [symbols[:, -1], _bins(shelf["reward"])]))
    return views


def _view(rows: Ints, strata: list[Ints], classes: list[Ints]) -> View:
    columns = np.stack(strata + classes, axis=1, dtype=np.int32)
    numbering = Numbering(columns.shape[1])
    numbers = numbering.number(columns)
    return View(rows, numbers, Numbering(len(strata)).number(numbering.rows[:, : len(strata)]))


def _bins(rewards: Floats) -> Ints:
    """Each reward's own bin if there are few values, and otherwise a half of their range."""
    values = np.unique(rewards)
    if len(values) <= REWARD_BINS:
        return np.searchsorted(values, rewards)
    return (rewards > (values[0] + values[-1]) / 2) * 2 + (rewards > np.median(rewards))


def evidence(views: list[View], sides: Ints) -> float:
    """The most that any view says for a difference between the sides 0 and 1."""
    return max((_weigh(*view, sides) for view in views), default=0.0)


@allocating_kernel
def _weigh(rows: Ints, classes: Ints, strata: Ints, sides: Ints) -> float:
    within, overall = np.zeros((len(strata), 2)), np.zeros((len(strata), 2))
    for place, row in enumerate(rows):
        if sides[row] != ABSENT:
            within[classes[place], sides[row]] += 1
            overall[strata[classes[place]], sides[row]] += 1
    totals = np.zeros(len(SHARES))
    for group, stratum in enumerate(strata):
        count = within[group, 0] + within[group, 1]
        whole = overall[stratum, 0] + overall[stratum, 1]
        if count == 0 or count == whole or min(overall[stratum, 0], overall[stratum, 1]) == 0:
            continue
        share, top, ratio = overall[stratum, 1] / whole, 0.0, 0.0
        for shift in SHIFTS:
            gain = shift * within[group, 1] - count * np.log(1 + share * (np.exp(shift) - 1))
            if gain > top:
                ratio, top = ratio * np.exp(top - gain), gain
            ratio += np.exp(gain - top) / len(SHIFTS)
        for k, differing in enumerate(SHARES):
            totals[k] += top + np.log(differing * ratio + (1 - differing) * np.exp(-top))
    best = totals[0]
    for total in totals:
        best = max(best, total)
    return best
