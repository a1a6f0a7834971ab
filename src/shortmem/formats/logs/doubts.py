"""Logs that parse, but most likely do not mean what the layout would make of them."""

import numpy as np

from shortmem.compiled import Bools, Floats
from shortmem.errors import InputError
from shortmem.formats.files import quoted
from shortmem.formats.logs.table import Table, Words
from shortmem.formats.logs.timeline import Timeline
from shortmem.sources.records import UNKNOWN, Records


def check_not_episodes(name: str, column: Words | Floats) -> None:
    """Refuse an observation that holds each value for one run of rows, and never again."""
    values = column.codes if isinstance(column, Words) else column
    runs = values[np.append(True, values[1:] != values[:-1])]
    if 3 <= len(runs) <= len(values) / 3 and len(np.unique(runs)) == len(runs):
        raise InputError(
            f"{quoted(name)} looks like the name of an episode. Give it to --episode-column or, "
            "if the log is one trajectory, list the --observation-columns."
        )


def check_blanks(table: Table, k: int, paid: Floats, otherwise_whole: Bools) -> None:
    blank = otherwise_whole & np.isnan(paid)
    if blank.sum() > max(0.2 * otherwise_whole.sum(), 10) and not (paid == 0).any():
        raise InputError(
            f"{table.place(int(blank.argmax()))} and {blank.sum() - 1:,} more have no "
            f"{table.names[k]}, and none has 0. If a blank means 0, fill it in. If it means "
            "unknown, remove those rows and keep a step column."
        )


def check_resolution(name: str, readings: Floats) -> None:
    low, high = np.nanmin(readings), np.nanmax(readings)
    if 0 < high - low < 100 * np.spacing(np.float32(max(abs(low), abs(high)))):
        raise InputError(
            f"{quoted(name)} varies only from {low:.12g} to {high:.12g}, and observations keep 7 "
            "digits. Subtract a constant from it."
        )


def closing_rows(
    table: Table, line: Timeline, terminated: Bools, has_action: Bools, paid: Floats
) -> Bools:
    """If the log marks ends on a row of their own, move each mark to the step before that row.

    Returns which of the timeline's rows are such rows.
    """
    order = line.order
    closing = terminated[order] & ~has_action[order]
    if 2 * closing.sum() <= terminated.sum():
        return np.zeros(len(order), bool)
    if (paying := closing & (np.abs(paid[order]) > 0)).any():
        raise InputError(
            f"{table.place(order[paying.argmax()])} is paid, but has no action. Put each reward "
            "on the row of the action that earned it."
        )
    follows = (np.diff(line.episodes) == 0) & (np.diff(line.ages) == 1)
    terminated[order[:-1][follows & closing[1:]]] = True
    return closing


def paid_at_the_end(records: Records) -> bool:
    """Whether episodes often close with a reward far beyond any other, as if they had ended."""
    last, known = np.append(np.diff(records.episodes) != 0, True), records.actions != UNKNOWN
    finals, others = records.rewards[last & known], records.rewards[~last & known]
    if not len(others):
        return False
    beyond = np.abs(finals - np.clip(finals, others.min(), others.max())) > np.ptp(others)
    return bool(beyond.sum() >= 3)
