"""Putting a log's rows in order: which episode each belongs to, and how far into it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.formats.logs.table import ABSENT
from shortmem.steps import MAX_AGE

LONGEST_GAP = 1_000_000


class Timeline(NamedTuple):
    order: Ints  # the rows that can be placed, by episode and then by time
    episodes: Ints
    ages: Ints
    gaps: int


def timeline(
    rows: Ints, episodes: Ints, times: Floats | None, ends: Bools, place: Callable[[int], str]
) -> Timeline:
    """Order `rows`. An episode also ends after a row in `ends`.

    Without `times`, the rows are consecutive steps, and one without an episode leaves a gap.
    """
    clock = np.arange(len(rows), dtype=float) if times is None else times[rows]
    placed = (episodes[rows] != ABSENT) & ~np.isnan(clock)
    if not placed.any():
        raise InputError("no row says which episode and step it is")
    order, clock = rows[placed], clock[placed]
    owners = episodes[order]
    if times is None:
        _check_unbroken(owners, order, place)
    change = np.diff(owners)
    if (change < 0).any() or ((change == 0) & (np.diff(clock) < 0)).any():
        ranks = _ranks(owners, clock)
        order, clock, owners = order[ranks], clock[ranks], owners[ranks]

    continues = np.append(False, np.diff(owners) == 0)
    waits = np.diff(clock, prepend=clock[0])
    if (twice := continues & (waits == 0)).any():
        earlier, later = sorted(order[twice.argmax() - 1 :][:2])
        raise InputError(
            f"{place(later)} has the same episode and step as {place(earlier)}. "
            "Remove one, or name the column that tells them apart with --episode-column."
        )
    tick = 1.0 if times is None else _tick(waits[continues])
    origins = clock[~continues]
    # If most episodes begin at the same step, the others have lost their first rows.
    shared_origin = times is not None and 2 * np.sum(origins == origins.min()) > len(origins)
    waits[~continues] = origins - origins.min() if shared_origin else 0
    strides = np.clip(np.rint(waits / tick), continues, LONGEST_GAP).astype(np.int64)
    restarts = continues & np.roll(ends[order], 1)
    strides -= restarts
    continues &= ~restarts

    numbers = np.cumsum(~continues, dtype=np.int32) - 1
    ages = np.cumsum(strides)
    ages -= (ages - strides)[~continues][numbers]
    if ages.max() >= MAX_AGE:
        raise InputError(f"an episode spans over {MAX_AGE:,} steps. Check the step column.")
    return Timeline(order, numbers, ages.astype(np.int32), int(np.sum(strides > continues)))


def _ranks(owners: Ints, clock: Floats) -> Ints:
    """The order by owner and then by clock. One key, where it is exact, sorts far faster."""
    span = np.ptp(clock) + 1
    if span * (int(owners.max()) + 1) < 2**53 and (clock == clock.round()).all():
        return np.argsort(owners * span + (clock - clock.min()))
    return np.lexsort((clock, owners))


def _tick(waits: Floats) -> float:
    """The time between consecutive steps: the shortest wait that is common."""
    return float(np.quantile(waits, 0.1, method="lower")) if len(waits) else 1.0


def _check_unbroken(owners: Ints, order: Ints, place: Callable[[int], str]) -> None:
    openings = np.flatnonzero(np.diff(owners, prepend=ABSENT))
    firsts = np.unique(owners[openings], return_index=True)[1]
    if len(firsts) < len(openings):
        again = np.delete(openings, firsts)[0]
        raise InputError(
            f"{place(order[again])} goes back to an earlier episode. If episodes are interleaved, "
            "add a step column or name it with --step-column. If not, give each its own name."
        )
