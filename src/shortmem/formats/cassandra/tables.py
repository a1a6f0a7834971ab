"""The `T:`, `O:` and `R:` statements, which share one grammar.

A statement gives an index or `*` for the first few axes of its table, with colons between them.
Then comes a number for each cell of the remaining axes, or a word that stands for those numbers.
All the statements of one form are read at once.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.formats.cassandra.preamble import Axis
from shortmem.formats.cassandra.tokens import Tokens
from shortmem.formats.files import Fault, at, quoted
from shortmem.formats.overrides import ANY, Rules, Table
from shortmem.models.limits import check_entries

SHORTHANDS = ("uniform", "identity", "reset")


class TableReader:
    """Reads the table called `letter`. `start` is the row that `reset` stands for."""

    def __init__(self, tokens: Tokens, letter: str, axes: Sequence[Axis], start: Floats) -> None:
        self._tokens, self._letter, self._axes, self._start = tokens, letter, axes, start
        self._shape = tuple(axis.size for axis in axes)

    def read(self, heads: Ints, ends: Ints) -> Table:
        parts = list(self._rules(heads, ends))
        with at(heads[0] if len(heads) else None):
            return Table(self._shape, parts)

    def _rules(self, heads: Ints, ends: Ints) -> Iterator[Rules]:
        tokens = self._tokens
        cells = np.full((len(heads), len(self._axes)), ANY, np.int32)
        for given, axis in enumerate(self._axes, start=1):
            fields = heads + 2 * given
            if (cut := heads[fields >= ends]).size:
                raise Fault(cut[0], f"the statement ends where it should name the {axis.noun}")
            cells[:, given - 1] = axis.indices(tokens, fields)
            colon = (fields + 1 < ends) & tokens.are(":", np.minimum(fields + 1, ends - 1))
            if given == len(self._axes):  # Some writers put a colon before the value too.
                yield from self._values(cells, given, fields + 1 + colon, ends)
            else:
                yield from self._values(cells[~colon], given, fields[~colon] + 1, ends[~colon])
                heads, ends, cells = heads[colon], ends[colon], cells[colon]

    def _values(self, cells: Ints, given: int, firsts: Ints, ends: Ints) -> Iterator[Rules]:
        """The rules of statements with `given` fields, whose values run from `firsts` to `ends`."""
        if given < len(self._axes) and self._letter != "R":
            lone = np.flatnonzero(ends - firsts == 1)
            words, which = self._tokens.distinct(firsts[lone])
            spelled_out = np.ones(len(cells), bool)
            for index, word in enumerate(words):
                if word.lower() in SHORTHANDS:
                    chosen = lone[which == index]
                    spelled_out[chosen] = False
                    yield from self._shorthand(word.lower(), cells[chosen], given, firsts[chosen])
            cells, firsts, ends = cells[spelled_out], firsts[spelled_out], ends[spelled_out]
        if len(cells):
            yield from self._numbers(cells, given, firsts, ends)

    def _numbers(self, cells: Ints, given: int, firsts: Ints, ends: Ints) -> Iterator[Rules]:
        size = prod(self._shape[given:])
        if (bad := np.flatnonzero(ends - firsts != size)).size:
            raise self._wrong_count(given, firsts[bad[0]], ends[bad[0]])
        places = (firsts[:, None] + np.arange(size)).ravel()
        values = self._tokens.numbers(places)
        if self._letter != "R" and (bad := places[values < 0]).size:
            raise Fault(bad[0], f"the probability {quoted(self._tokens[bad[0]])} is negative")
        if given == len(self._axes):
            yield Rules(cells, values, places)
            return
        yield Rules(cells, np.zeros(len(cells)), firsts - 1)
        kept = np.flatnonzero(values)
        entries = cells[kept // size]
        entries[:, given:] = np.transpose(np.unravel_index(kept % size, self._shape[given:]))
        yield Rules(entries, values[kept], places[kept])

    def _wrong_count(self, given: int, first: int, end: int) -> Fault:
        self._tokens.numbers(np.arange(first, end))  # A stray word is the likelier mistake.
        size = prod(self._shape[given:])
        each = " and ".join(axis.noun for axis in self._axes[given:])
        wanted = f"{size:,} numbers, one for each {each}" if each else "one number"
        return Fault(
            first - 1, f"this '{self._letter}:' needs {wanted}, but it has {end - first:,}"
        )

    def _shorthand(self, word: str, cells: Ints, given: int, places: Ints) -> Iterator[Rules]:
        width = self._shape[-1]
        yield Rules(cells, np.full(len(cells), 1 / width if word == "uniform" else 0.0), places)
        if word == "uniform":
            return
        values: Floats
        if word == "identity":
            if given > 1 or self._shape[1] != width:
                raise Fault(places[0], "'identity' can only stand for a square matrix")
            columns, values = np.arange(width), np.ones(width)
        else:
            if self._letter != "T":
                raise Fault(places[0], f"{quoted(word)} belongs in a 'T:' statement")
            columns = np.flatnonzero(self._start)
            values = self._start[columns]
        _, last = np.unique(cells[::-1], axis=0, return_index=True)  # Repeats would cost memory.
        cells, places = cells[::-1][last], places[::-1][last]
        with at(places[0]):
            check_entries(len(cells) * len(columns))
        entries = np.repeat(cells, len(columns), axis=0)
        entries[:, 1 if word == "identity" else 2 :] = np.tile(columns, len(cells))[:, None]
        yield Rules(entries, np.tile(values, len(cells)), np.repeat(places, len(columns)))
