"""A file or a data frame as columns of arrays, read by DuckDB.

Columns are renamed c0, c1, … by position, so no name of the user's is ever part of a query.
"""

from __future__ import annotations

import csv
import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, islice
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

import duckdb
import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.formats.files import quoted
from shortmem.formats.logs.cells import (
    MISSING,
    NAMELIKE,
    ambiguous_number,
    are_names,
    evident_decimal,
    to_numbers,
    unguarded,
)
from shortmem.formats.logs.header import find_header

MAX_ROWS = 500_000_000
MAX_COLUMNS = 2000
COMMON = 0.05  # a share of the rows
ABSENT = -1

_NUMERIC = ("int", "float", "double", "decimal")


@dataclass(frozen=True, eq=False)
class Words:
    """A column as its distinct `texts`, and each row's place among them or ABSENT."""

    codes: Ints
    texts: list[str]

    def spread(self, values: Any, absent: float) -> Any:
        """Each row's value, given one for each text."""
        return np.append(values, np.array(absent, values.dtype))[self.codes]

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.codes == self.texts.index(text)))


@contextmanager
def connected(jobs: int = 1) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database in memory that fetches nothing and leaves no files."""
    config: Any = {"autoinstall_known_extensions": False, "temp_directory": "", "threads": jobs}
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection


class Table:
    """`landmark` is the name of a column, by which a CSV file's header and separator are found.

    `missing` lists more marks of a missing value. In the `literal` columns, words are as written.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        source: Any,
        landmark: str,
        decimal: str | None,
        missing: str | Sequence[str] | None,
    ) -> None:
        self._connection = connection
        self._decimal = decimal
        marks = missing.split(",") if isinstance(missing, str) else missing or ()
        self._missing = [str(mark).strip() for mark in marks]
        self.literal: list[int] = []
        self._latest: tuple[int, Floats | None] = -1, None  # A column is asked for several times.
        self._separator = ""
        self._header_line = 0
        path = self._path = Path(source) if isinstance(source, str | PathLike) else None
        if path is None:
            if isinstance(source, dict):
                source = {str(name): _as_array(values) for name, values in source.items()}
                shapes = {values.shape for values in source.values()}
                if len(shapes) != 1 or len(shapes.pop()) != 1:
                    raise InputError("its columns must be equally long, with one value in each row")
            connection.register("frame", source)
            self._view(connection.view("frame"))
        elif not path.is_file():
            raise InputError("there is no such file")
        elif path.suffix.lower() == ".parquet":
            self._view(connection.read_parquet(_literally(path), hive_partitioning=False))
        else:
            self._load_text(path, landmark)
        relation = connection.sql("FROM cells")
        self._types = [kind.id for kind in relation.types]
        self.length = int(self._one("count(*)"))
        if self.length > MAX_ROWS:
            raise TooLargeError(f"it has {self.length:,} rows, and the limit is {MAX_ROWS:,}")

    def _view(self, relation: duckdb.DuckDBPyRelation) -> None:
        self._set_names(relation.columns)
        renamed = ", ".join(f"#{k + 1} AS c{k}" for k in range(len(self.names)))
        relation.project(renamed).create_view("cells")

    def _set_names(self, names: list[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise TooLargeError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.names = [unguarded(name.strip()) for name in names]

    def _load_text(self, path: Path, landmark: str) -> None:
        self._header_line, self._separator, names = find_header(path, landmark)
        self._set_names(names)
        width = len(names)
        self._connection.read_csv(
            _literally(path),
            auto_detect=False,
            header=False,
            skiprows=self._header_line,
            sep=self._separator,
            quotechar='"',
            escapechar='"',
            columns={f"c{k}": "VARCHAR" for k in range(width + 1)},  # The last must stay empty.
            null_padding=True,
            strict_mode=False,
            parallel=False,
            hive_partitioning=False,
        ).create("cells")
        if (row := self._one(f"min(rowid) FILTER (trim(c{width}) <> '')")) is not None:
            raise InputError(
                f"{self.place(row)} has more cells than the header's {width}. Put quotes around "
                f"any value that holds a {self._separator!r}."
            )
        swallowed = " OR ".join(
            f"contains(c{k}, chr(10)) AND len(split(c{k}, chr({ord(self._separator)}))) >= {width}"
            for k in range(width)
        )
        if width and (row := self._one(f"min(rowid) FILTER ({swallowed})")) is not None:
            raise InputError(f"{self.place(row)} opens a quote that takes in later rows. Close it.")

    def _one(self, aggregate: str) -> Any:
        return self._connection.sql(f"SELECT {aggregate} FROM cells").fetchall()[0][0]

    def _fetch(self, expression: str) -> Any:
        return self._connection.sql(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def place(self, row: int) -> str:
        """Where a row is, as the user would look for it."""
        if self._path is None or not self._separator:
            return f"row {row + 1:,}"
        with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(islice(file, self._header_line, None), delimiter=self._separator)
            cells: list[str] = next(islice(filter(None, reader), row, None), [])
            breaks = "".join(cells).removesuffix("\n").count("\n")
            return f"line {self._header_line + reader.line_num - breaks:,}"

    def plain_numbers(self, k: int) -> Floats | None:
        """The column, with NaN for what is missing, if it can be taken as numbers at a glance."""
        if self._latest[0] != k:
            self._latest = k, self._plain_numbers(k)
        return self._latest[1]

    def _plain_numbers(self, k: int) -> Floats | None:
        if not self._types[k].endswith(_NUMERIC) and self._types[k] not in ("integer", "uinteger"):
            odd = f"try_cast(c{k} AS DOUBLE) IS NULL OR regexp_matches(c{k}, '^ *0[0-9]|[_iI]')"
            query = f"SELECT 1 FROM cells WHERE c{k} <> '' AND ({odd}) LIMIT 1"
            if (
                self._types[k] != "varchar"
                or self._separator == ";"
                or self._decimal == ","
                or self._connection.sql(query).fetchall()
            ):
                return None
        numbers = self._fetch(f"coalesce(try_cast(c{k} AS DOUBLE), 'nan'::DOUBLE)")
        if self._missing:
            numbers = np.where(np.isin(numbers, to_numbers(self._missing, None)), np.nan, numbers)
        return numbers

    def times(self, k: int) -> Floats | None:
        """The column in seconds, if it holds only ISO dates and times."""
        moment = f"try_cast(c{k}::VARCHAR AS TIMESTAMPTZ)"
        if self._types[k].startswith(("date", "timestamp")):
            moment = f"c{k}"
        elif self._one(f"count({moment}) < count(nullif(trim(c{k}::VARCHAR), ''))"):
            return None
        self._connection.execute("SET TimeZone = 'UTC'")
        return self._fetch(f"coalesce(epoch({moment}), 'nan'::DOUBLE)")

    def words(self, k: int) -> Words:
        """The column as text. Whole numbers are in order of size, before anything else."""
        if self._types[k] in ("list", "array", "struct", "map"):
            raise InputError(
                f"each cell of {quoted(self.names[k])} holds several values. Give each a column."
            )
        self._connection.execute(
            f"CREATE OR REPLACE TYPE words AS ENUM (SELECT word FROM (SELECT DISTINCT c{k}::VARCHAR"
            f" AS word FROM cells WHERE c{k} IS NOT NULL)"
            " ORDER BY try_cast(word AS DOUBLE), trim(word))"
        )
        codes = self._fetch(f"coalesce(enum_code(c{k}::VARCHAR::words)::INTEGER, {ABSENT})")
        spelled = self._connection.sql("SELECT enum_range(NULL::words)").fetchall()[0][0]
        texts = _one_encoding([text.strip() for text in spelled])
        absent = self._absent(k, texts, codes)
        spell = unguarded if self._separator else str  # A typed column needs no guards.
        known: dict[str, int] = {}
        places = [
            ABSENT if text in absent else known.setdefault(spell(text), len(known))
            for text in texts
        ]
        return Words(np.array([*places, ABSENT], np.int32)[codes], list(known))

    def _absent(self, k: int, texts: list[str], codes: Ints) -> set[str]:
        """Which of a column's texts stand for a missing value."""
        absent = {"", *self._missing}
        if np.isfinite(marks := to_numbers(self._missing, None)).any():
            absent.update(compress(texts, np.isin(to_numbers(texts, None), marks)))
        if not self._separator:  # A typed column has nulls of its own.
            return absent
        doubtful, absent = NAMELIKE.intersection(texts) - absent, absent | MISSING
        others = [text for text in texts if text not in absent] if doubtful else []
        if not are_names(others):
            return absent
        for mark in sorted(doubtful):
            rows = np.isin(codes, [place for place, text in enumerate(texts) if text == mark])
            if k in self.literal or self._is_a_name(k, mark, rows, others):
                absent.remove(mark)
        return absent

    def _is_a_name(self, k: int, mark: str, rows: Bools, others: list[str]) -> bool:
        """Whether NA or its like, among words, is one of them. The signs must agree."""
        fits_in = rows.mean() >= COMMON or (mark == "NA" and all(map(str.isupper, others)))
        among_numbers = " OR ".join(
            f"bool_or(trim(c{j}) = '{mark}') AND count(try_cast(replace(c{j}, ',', '.') AS DOUBLE))"
            f" = count(*) FILTER (trim(c{j}) NOT IN ('', '{mark}'))"
            for j in range(len(self.names))
        )
        if fits_in == bool(self._one(among_numbers)):
            raise InputError(
                f"{self.place(int(rows.argmax()))}: the {self.names[k]} {quoted(mark)} may be a "
                "name or a missing value. If it is a name, list the column in --category-columns. "
                f"If not, give --missing {mark}."
            )
        return bool(fits_in)

    def as_numbers(self, k: int, words: Words) -> Floats:
        """The number that each of a column's texts spells, or NaN."""
        decimal = self._decimal or evident_decimal(words.texts)
        doubtful = None if decimal else ambiguous_number(words.texts, self._separator)
        if doubtful is not None:
            raise InputError(
                f"{self.place(words.first_row(doubtful))}: the {self.names[k]} {quoted(doubtful)} "
                "may have its thousands grouped. Name the decimal mark: --decimal . or --decimal ,"
            )
        return to_numbers(words.texts, decimal)


def _one_encoding(texts: list[str]) -> list[str]:
    """An accent can be encoded in two ways. Where a column has both, keep the composed one."""
    present = set(texts)
    return [own if (own := normalize("NFC", text)) in present else text for text in texts]


def _as_array(values: Any) -> Any:
    """A list of words and NaN keeps its NaN, which NumPy would spell out."""
    array = np.asarray(values)
    return np.asarray(values, object) if array.dtype.kind == "U" and array is not values else array


def _literally(path: Path) -> str:
    return glob.escape(str(path.resolve()))
