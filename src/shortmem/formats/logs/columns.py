"""Which column is which, and whether it holds categories or numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from shortmem.compiled import Bools, Floats
from shortmem.errors import InputError, unknown
from shortmem.formats.files import quoted
from shortmem.formats.logs import ROLES
from shortmem.formats.logs.header import fold
from shortmem.formats.logs.table import ABSENT, Table, Words
from shortmem.interface import START
from shortmem.sources.log_interface import LARGEST_READING, label_of

FEW_VALUES = 16  # a column of whole numbers with no more is taken for categories
_TRUTH = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}
_UNNAMED = re.compile(r"|unnamed: \d+|index level \d+")  # the index of a saved data frame
_HINDSIGHT = re.compile(
    r"(is )?(done|terminal|terminated|termination|truncation|timeout|last)s?|next .*"
)

Names = str | Sequence[str] | None


def find(table: Table, name: str) -> int:
    places = [k for k, own in enumerate(table.names) if own == name] or [
        k for k, own in enumerate(table.names) if fold(own) == fold(name)
    ]
    if not places:
        raise unknown("column", name, filter(None, table.names))
    if len(places) > 1:
        raise InputError(f"two columns are called {quoted(name)}. Rename one.")
    return places[0]


def find_all(table: Table, names: Names) -> list[int]:
    """The columns in a list, or in a string with commas between the names."""
    if isinstance(names, str):
        names = [names] if names in table.names else list(filter(str.strip, names.split(",")))
    return list(dict.fromkeys(find(table, name.strip()) for name in names or ()))


@dataclass(frozen=True)
class Roles:
    """The position of each column that has a role, and of the observations."""

    places: dict[str, int]
    observations: list[int]

    @classmethod
    def of(cls, table: Table, named: dict[str, str], observation_names: Names) -> Roles:
        places = {role: find(table, name) for role, name in named.items()}
        observations = find_all(table, observation_names)
        taken = [*places.values(), *observations]
        if len(set(taken)) < len(taken):
            raise InputError(f"{quoted(table.names[max(taken, key=taken.count)])} has two roles")
        free = {fold(name) for k, name in enumerate(table.names) if k not in taken}
        if {"reward", "cost"} & set(named):
            free -= {"reward", "cost"}
        places |= {role: find(table, role) for role in ROLES if role in free - set(named)}

        listed = ", ".join(quoted(name) for name in table.names[:20] if name) or "none"
        for needed in (["action"], ["reward", "cost"]):
            flags = " or ".join(f"--{role}-column" for role in needed)
            if (count := len(set(needed) & set(places))) != 1:
                fault = "both a reward and a cost" if count else f"no {' or '.join(needed)} column"
                raise InputError(f"it has {fault}. Name one with {flags}. Its columns: {listed}.")
        if observation_names is None:
            observations = [
                find(table, name)
                for k, name in enumerate(table.names)
                if k not in places.values() and not _UNNAMED.fullmatch(fold(name))
            ]
            for name in (table.names[k] for k in observations):
                if _HINDSIGHT.fullmatch(fold(name)) or fold(name) in ("reward", "cost"):
                    raise InputError(
                        f"{quoted(name)} may not be known before acting. List what is with "
                        "--observation-columns, or give it a role, as with --terminated-column."
                    )
        return cls(places, observations)


def read_numbers(table: Table, k: int, times: bool = False) -> Floats:
    """A column of numbers, with NaN for what is missing. With `times`, dates are numbers too."""
    numbers = table.plain_numbers(k)
    if numbers is None and times:
        numbers = table.times(k)
    if numbers is None:
        words = table.words(k)
        numbers = _all_numbers(table, k, words, table.as_numbers(k, words), times)
    if (huge := np.abs(numbers) > LARGEST_READING).any():
        row = int(huge.argmax())
        raise InputError(
            f"{table.place(row)}: the {table.names[k]} {numbers[row]} is too large. Correct it, "
            "or leave the cell empty."
        )
    return numbers


def _all_numbers(table: Table, k: int, words: Words, numbers: Floats, times: bool) -> Floats:
    for text in (words.texts[place] for place in np.flatnonzero(np.isnan(numbers))):
        if not (text.isdecimal() or text.lower() in ("true", "false")):
            wanted = "a number or a date such as 2031-12-25" if times else "a number"
            raise InputError(
                f"{table.place(words.first_row(text))}: the {table.names[k]} {quoted(text)} is "
                f"not {wanted}. Correct it or leave the cell empty."
                + " If its thousands are grouped, name the decimal mark with --decimal."
                * bool(re.search(r"\d\D\d{3}(?!\d)", text) and not times)
            )
        numbers[words.texts.index(text)] = float(text if text.isdecimal() else _TRUTH[text.lower()])
    return words.spread(numbers, np.nan)


def read_categories(table: Table, k: int) -> Words:
    """A column of labels. Numbers are named by their value, and come in order of size."""
    numbers = table.plain_numbers(k)
    if numbers is not None and len(numbers) and (numbers == numbers.round()).all():
        low, high = numbers.min(), numbers.max()
        if -(2**53) < low <= high < min(low + 4 * len(numbers), 2**53):  # They can be counted off.
            offsets = (numbers - low).astype(np.int64)
            seen = np.bincount(offsets) > 0
            labels = list(map(str, (np.flatnonzero(seen) + int(low)).tolist()))
            return Words((np.cumsum(seen, dtype=np.int32) - 1)[offsets], labels)
    words = table.words(k)
    return _relabelled(words, table.as_numbers(k, words))


def _relabelled(words: Words, numbers: Floats) -> Words:
    # 1 and 1.0 are one label, but 1.1 and 1.10 are two.
    fractions = numbers[numbers % 1 > 0]
    if not (np.abs(numbers) < 2**53).all() or len(np.unique(fractions)) < len(fractions):
        truth = {text.lower() for text in words.texts} <= {"true", "false"}
        labels, places = words.texts, np.arange(len(words.texts))
        if truth:
            spelled, places = np.unique([text.lower() for text in labels], return_inverse=True)
            labels = spelled.tolist()
    else:
        values, places = np.unique(numbers, return_inverse=True)
        labels = [label_of(value) for value in values.tolist()]
    return Words(words.spread(places.astype(np.int32), ABSENT), labels)


def check_spelling(table: Table, k: int, words: Words) -> Words:
    """Refuse words that differ only in case, spacing or encoding, since they may be one."""
    spellings: dict[str, str] = {}
    for text in words.texts:
        other = spellings.setdefault(" ".join(normalize("NFKC", text).casefold().split()), text)
        if other != text and len(text) > 1:
            counts = {own: np.sum(words.codes == words.texts.index(own)) for own in (text, other)}
            rare, usual = sorted(counts, key=lambda own: counts[own])
            raise InputError(
                f"{table.place(words.first_row(rare))}: the {table.names[k]} {quoted(rare)} looks "
                f"like {quoted(usual)}. Spell them alike or, if they do differ, name the column "
                "in --category-columns."
            )
    return words


def read_observation(table: Table, k: int) -> Words | Floats:
    """Categories if the column holds text or a few whole numbers, and otherwise numbers."""
    name = table.names[k]
    # A lone column called `observation` is how models and discrete environments are logged.
    most = 4096 if fold(name) == "observation" else FEW_VALUES
    if table.plain_numbers(k) is None:
        words = table.words(k)
        numbers = table.as_numbers(k, words)
        texts = set(np.array(words.texts, object)[np.isnan(numbers)])
        count, fractions = len(numbers) - len(texts), (numbers % 1 > 0).any()
        mostly_numbers = count > len(texts) and (fractions or count > FEW_VALUES)
        if texts and not (mostly_numbers and texts != {START}):
            if len(texts) > max(most, np.count_nonzero(words.codes != ABSENT) / 2):
                raise InputError(
                    f"most rows have their own {quoted(name)}, such as {quoted(min(texts))}, which "
                    "is not a number. Leave it out by listing the --observation-columns, give it "
                    "a role, as with --step-column, or name it in --category-columns."
                )
            return check_spelling(table, k, _relabelled(words, numbers))
    numbers = read_numbers(table, k)
    known = numbers[~np.isnan(numbers)]
    if (known == known.round()).all() and all(
        len(np.unique(part)) <= most for part in (known[: 10 * most], known)
    ):
        return read_categories(table, k)
    return numbers


def read_flags(table: Table, k: int) -> Bools:
    """A column of true and false, in which an empty cell is false."""
    words = read_categories(table, k)
    for text in words.texts:
        if text.lower() not in _TRUTH:
            raise InputError(
                f"{table.place(words.first_row(text))}: {table.names[k]} must be true or false, "
                f"or 1 or 0, not {quoted(text)}"
            )
    return words.spread(np.array([_TRUTH[text.lower()] for text in words.texts], bool), False)
