"""A file as an array of tokens, cut into statements. A place is a position in that array.

Each distinct word is stored and interpreted once, and everything else is array arithmetic. Lines
are counted only when a message needs one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.formats.files import Fault, quoted, to_number

CHUNK = 1 << 16  # characters split at a time, so that their words stay in the cache
COMMENT = re.compile("#.*")


class Tokens:
    """Token i is `vocabulary[codes[i]]`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._code_of: dict[str, int] = defaultdict(count().__next__)
        chunks = [np.zeros(0, np.int32)]
        for words in map(_split, _chunks(text)):
            chunks.append(np.fromiter(map(self._code_of.__getitem__, words), np.int32, len(words)))
        self.codes = np.concatenate(chunks)
        self.vocabulary = list(self._code_of)
        self._numbers = np.fromiter(map(to_number, self.vocabulary), float)

    def __getitem__(self, place: int) -> str:
        return self.vocabulary[self.codes[place]]

    def words(self, places: Ints) -> list[str]:
        return [self.vocabulary[code] for code in self.codes[places].tolist()]

    def are(self, word: str, places: Ints | slice = slice(None)) -> Bools:
        return self.codes[places] == self._code_of.get(word, -1)

    def distinct(self, places: Ints) -> tuple[list[str], Ints]:
        """The different words at `places`, and which of them stands at each."""
        codes = self.codes[places]
        used = np.zeros(len(self.vocabulary), bool)
        used[codes] = True
        words = [self.vocabulary[code] for code in np.flatnonzero(used).tolist()]
        return words, (np.cumsum(used) - 1)[codes]

    def are_numbers(self, places: Ints) -> Bools:
        return ~np.isnan(self._numbers[self.codes[places]])

    def numbers(self, places: Ints) -> Floats:
        if (bad := places[~self.are_numbers(places)]).size:
            raise Fault(bad[0], f"expected a number, but found {quoted(self[bad[0]])}")
        return self._numbers[self.codes[places]]

    def statements(self) -> tuple[Ints, Ints]:
        """The place of each statement's keyword, and the place just past its end.

        A keyword has a colon after it and none before it, so an action may be called `R`.
        """
        colons = np.concatenate([[False], self.are(":"), [False]])
        heads = np.flatnonzero(colons[2:] & ~colons[1:-1] & ~colons[:-2])
        firsts = heads.copy()
        words, which = self.distinct(heads)
        qualifiers = np.array([word.lower() in ("include", "exclude") for word in words], bool)
        for statement in np.flatnonzero(qualifiers[which] & (heads > 0)):
            firsts[statement] -= self[heads[statement] - 1].lower() == "start"
        if not len(self.codes):
            raise Fault(None, "the file holds no model")
        if not len(heads) or firsts[0] > 0:
            raise Fault(
                0,
                f"expected a statement such as 'discount:', but found {quoted(self[0])}. "
                "A comment begins with #.",
            )
        return heads, np.append(firsts[1:], len(self.codes))

    def line(self, place: int) -> int:
        number = 1
        for chunk in _chunks(self._text):
            if place < (size := len(_split(chunk))):
                sizes = np.cumsum([len(_split(line)) for line in chunk.split("\n")])
                return number + int(np.searchsorted(sizes, place, side="right"))
            place -= size
            number += chunk.count("\n")
        return number


def _chunks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def _split(text: str) -> list[str]:
    return COMMENT.sub("", text).replace(":", " : ").split()
