"""Writing steps as a log that reads back the same."""

import csv
import io
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from shortmem.errors import InputError
from shortmem.formats.logs import LOG_SUFFIXES, ROLES
from shortmem.formats.logs.cells import guarded
from shortmem.formats.logs.header import fold
from shortmem.formats.logs.table import connected
from shortmem.interface import Interface
from shortmem.sources.records import Records
from shortmem.storage import FilePath, check_writable, replacing


def check_log_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in LOG_SUFFIXES:
        raise InputError(
            f"cannot write a log to {path}: end its name with {', '.join(LOG_SUFFIXES)}"
        )
    check_writable(path)


def write_log(
    path: FilePath, interface: Interface, sign: float, parts: Iterable[Records]
) -> tuple[int, int]:
    """Write the parts as one log, in order. Returns its numbers of steps and of episodes."""
    separator = {".csv": ",", ".tsv": "\t"}.get(Path(path).suffix.lower())
    spell = guarded if separator else str
    observed = [column.name for column in interface.columns] + list(interface.readings)
    names = [
        "episode",
        "step",
        *(f"observed {name}" if fold(name) in ROLES else name for name in observed),
        "action",
        "reward" if sign > 0 else "cost",
        "terminated",
    ]
    labels = {2 + k: column.labels for k, column in enumerate(interface.columns)}
    labels[len(names) - 3] = interface.actions

    with connected() as connection, TemporaryDirectory() as folder:
        for number, part in enumerate(parts):
            arrays = [part.episodes, part.ages, *part.symbols.T, *part.readings.T, part.actions]
            arrays += [sign * part.rewards + 0.0, part.terminated]
            connection.register("part", {f"c{k}": array.copy() for k, array in enumerate(arrays)})
            connection.execute(
                ("INSERT INTO log" if number else "CREATE TABLE log AS") + " FROM part"
            )
        cells = [f"$l{k}[c{k} + 1]" if k in labels else f"c{k}" for k in range(len(names))]
        rows = connection.sql(
            f"SELECT {', '.join(f'{cell} AS d{k}' for k, cell in enumerate(cells))} "
            "FROM log ORDER BY c0, c1",
            params={f"l{k}": list(map(spell, texts)) for k, texts in labels.items()},
        )
        draft = Path(folder) / "log"
        try:
            if separator:
                rows.write_csv(str(draft), sep=separator, header=False)
            else:
                rows.select(*_named(names)).write_parquet(str(draft))
        except duckdb.IOException as error:
            raise InputError(f"cannot write {path}: {error}") from error
        with replacing(path) as file, draft.open("rb") as body:
            if separator:
                header = io.StringIO()
                csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
                    map(spell, names)
                )
                file.write(header.getvalue().encode())
            shutil.copyfileobj(body, file)
        return connection.sql("SELECT count(*), count(DISTINCT c0) FROM log").fetchall()[0]


def _named(names: Sequence[str]) -> list[Any]:
    return [duckdb.ColumnExpression(f"d{k}").alias(name) for k, name in enumerate(names)]
