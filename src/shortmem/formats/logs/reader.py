"""Reading a log, with an account of how each column was taken and what was left out."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.formats.files import located, quoted
from shortmem.formats.logs import columns, doubts
from shortmem.formats.logs.columns import Names, Roles
from shortmem.formats.logs.table import ABSENT, Table, Words, connected
from shortmem.formats.logs.timeline import timeline
from shortmem.interface import Column
from shortmem.sources.log import LogSource
from shortmem.sources.log_interface import LogInterface
from shortmem.sources.records import UNKNOWN, Records
from shortmem.specs import Range, given, read_range

MAX_ACTIONS = 256
SHOWN_LABELS = 6


def read_log(
    source: Any,
    discount: float | None = None,
    horizon: int | None = None,
    jobs: int = 1,
    *,
    episode_column: str | None = None,
    step_column: str | None = None,
    action_column: str | None = None,
    reward_column: str | None = None,
    cost_column: str | None = None,
    terminated_column: str | None = None,
    truncated_column: str | None = None,
    observation_columns: Names = None,
    category_columns: Names = None,
    number_columns: Names = None,
    decimal: str | None = None,
    missing: Names = None,
    reward_range: Range | None = None,
) -> LogSource:
    """Read a CSV, TSV or Parquet file, a data frame, or a dictionary of columns.

    `reward_range` is the least and the most that any step could be paid or, for costs, charged.
    """
    name = str(source) if isinstance(source, str | PathLike) else "the data frame"
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be a point or a comma, not {decimal!r}")
    named = given(
        episode=episode_column,
        step=step_column,
        action=action_column,
        reward=reward_column,
        cost=cost_column,
        terminated=terminated_column,
        truncated=truncated_column,
    )
    try:
        with connected(jobs) as connection:
            table = Table(connection, source, action_column or "action", decimal, missing)
            roles = Roles.of(table, named, observation_columns)
            table.literal = columns.find_all(table, category_columns)
            seen = _observations(table, roles, category_columns, number_columns)
            actions = columns.read_categories(table, place := roles.places["action"])
            if place not in table.literal:
                columns.check_spelling(table, place, actions)
            if observation_columns is None:
                seen = {k: column for k, column in seen.items() if _present(column).any()}
                if "episode" not in roles.places and len(seen) > 1:
                    for k, column in seen.items():
                        doubts.check_not_episodes(table.names[k], column)
            log = _assemble(Path(name).name, table, roles, seen, actions)
        log.reward_range = _checked_range(log, reward_range)
    except InputError as error:
        raise located(error, Path(name)) from error
    except (duckdb.Error, csv.Error, OSError, UnicodeError) as error:
        reason = str(error).splitlines()[0]
        if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
            reason = "it is not UTF-8 text. Save it as CSV UTF-8."
        raise InputError(f"cannot read {name}: {reason}") from error
    return log.with_objective(discount, horizon)


def _observations(
    table: Table, roles: Roles, category_names: Names, number_names: Names
) -> dict[int, Words | Floats]:
    readers: dict[int, Any] = dict.fromkeys(roles.observations, columns.read_observation)
    labelled = roles.places["action"], roles.places.get("episode")
    chosen = ((category_names, columns.read_categories), (number_names, columns.read_numbers))
    for names, reader in chosen:
        for k in columns.find_all(table, names):
            if k in labelled and reader is columns.read_categories:
                continue
            if readers.get(k) is not columns.read_observation:
                raise InputError(
                    "--category-columns and --number-columns take observation columns, once "
                    f"each, and so not {quoted(table.names[k])}"
                )
            readers[k] = reader
    return {k: reader(table, k) for k, reader in readers.items()}


def _present(column: Words | Floats) -> Any:
    return column.codes != ABSENT if isinstance(column, Words) else ~np.isnan(column)


def _assemble(
    name: str, table: Table, roles: Roles, seen: dict[int, Words | Floats], actions: Words
) -> LogSource:
    places = roles.places
    payment = "cost" if "cost" in places else "reward"
    paid = columns.read_numbers(table, places[payment])
    if len(actions.texts) > MAX_ACTIONS:
        raise TooLargeError(
            f"it has {len(actions.texts):,} different actions, and the limit is {MAX_ACTIONS}. "
            "Round them to a few levels."
        )
    episodes: Ints = np.zeros(table.length, np.int32)
    if "episode" in places:
        episodes = columns.read_categories(table, places["episode"]).codes
    times = columns.read_numbers(table, places["step"], times=True) if "step" in places else None
    terminated, truncated = (
        columns.read_flags(table, places[role]) if role in places else np.zeros(table.length, bool)
        for role in ("terminated", "truncated")
    )

    shown = [_present(column) for column in seen.values()]
    observed = np.logical_and.reduce([np.ones(table.length, bool), *shown])
    acted = _present(actions) & _present(paid)
    if not (observed & acted).any():
        raise InputError(f"no row has all of its observations, an action and a {payment}")
    doubts.check_blanks(table, places[payment], paid, observed & _present(actions))
    labelled = [episodes != ABSENT] if "episode" in places else []
    filled = np.logical_or.reduce([_present(actions), _present(paid), *shown, *labelled])
    line = timeline(np.flatnonzero(filled), episodes, times, terminated | truncated, table.place)
    closing = doubts.closing_rows(table, line, terminated, _present(actions), paid)
    kept = observed[line.order] & ~closing
    order, numbers = line.order[kept], line.episodes[kept]
    if not acted[order].any():
        raise InputError("no complete row says which episode and step it is")

    words = {k: column for k, column in seen.items() if isinstance(column, Words)}
    readings = {k: column for k, column in seen.items() if not isinstance(column, Words)}
    for k, column in readings.items():
        doubts.check_resolution(table.names[k], column)
    sign = -1.0 if payment == "cost" else 1.0
    records = Records(
        symbols=_side_by_side([column.codes for column in words.values()], order, np.int32),
        readings=_side_by_side(list(readings.values()), order, np.float32),
        actions=np.where(acted, actions.codes, np.int32(UNKNOWN))[order],
        rewards=np.where(acted, sign * paid, 0.0)[order],
        ages=line.ages[kept],
        episodes=np.cumsum(np.diff(numbers, prepend=numbers[0]) != 0, dtype=np.int32),
        terminated=terminated[order],
    )
    interface = LogInterface(
        tuple(actions.texts),
        tuple(Column(table.names[k], tuple(column.texts)) for k, column in words.items()),
        tuple(table.names[k] for k in readings),
        order=tuple(table.names[k] for k in seen),
    )
    log = LogSource(name, interface, records, sign)
    log.seems_to_end = "terminated" not in places and doubts.paid_at_the_end(records)
    steps = int(np.count_nonzero(records.actions != UNKNOWN))
    read = {places["action"]: actions, places[payment]: paid} | seen
    log.summary = {
        "steps": steps,
        "episodes": log.n_episodes,
        "terminated_episodes": int(records.terminated.sum()),
        "incomplete_rows": int(filled.sum() - closing.sum()) - steps,
        "gaps": line.gaps,
        "actions": interface.n_actions,
        "observations": interface.column_sizes[0] if len(seen) == len(words) == 1 else None,
        "objective": payment,
        "step_range": sorted(sign * end + 0.0 for end in log.paid_range),
        "columns": _account(table, roles, read, filled),
    }
    return log


def _side_by_side(arrays: list[Any], order: Ints, dtype: Any) -> Any:
    table = np.empty((len(order), len(arrays)), dtype)
    for k, array in enumerate(arrays):
        table[:, k] = array[order]
    return table


def _account(table: Table, roles: Roles, read: dict[int, Any], filled: Any) -> list[dict[str, Any]]:
    """A line for each column: its role, and what was found in it."""
    role_of = dict.fromkeys(read, "observation") | {k: role for role, k in roles.places.items()}
    lines = []
    for k, name in enumerate(table.names):
        line = {"column": name, "role": role_of.get(k, "ignored"), "read_as": "", "values": ""}
        column = read.get(k)
        if isinstance(column, Words):
            more = ", …" if len(column.texts) > SHOWN_LABELS else ""
            values = ", ".join(column.texts[:SHOWN_LABELS]) + more
            line |= {"read_as": f"{len(column.texts):,} categories", "values": values}
        elif column is not None:
            values = f"{np.nanmin(column) + 0.0:.6g} to {np.nanmax(column) + 0.0:.6g}"
            line |= {"read_as": "numbers", "values": values}
        missing = None if column is None else int(np.sum(filled & ~_present(column)))
        if name:
            lines.append(line | {"missing": missing})
    return lines


def _checked_range(log: LogSource, declared: Range | None) -> tuple[float, float] | None:
    bounds = read_range(declared, "--reward-range", log.sign)
    least, most = log.records.paid_range
    if bounds and not bounds[0] <= least <= most <= bounds[1]:
        least, most = log.summary["step_range"]
        raise InputError(f"its steps are paid from {least:g} to {most:g}. Widen --reward-range.")
    return bounds
