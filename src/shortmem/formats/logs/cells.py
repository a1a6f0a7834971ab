"""What the text of a cell means, and how to write text so that it stays text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # `sweep` needs `guarded`, and must start without Numba.
    from shortmem.compiled import Floats

NAMELIKE = frozenset({"NA", "N/A", "n/a", "NULL", "null"})  # missing, unless they are labels
MISSING = frozenset({"", "#N/A", "NaN", "nan", "<NA>"}) | NAMELIKE

_PLAIN = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_NO_NAME = re.compile(r"(?i)[^a-z]*\d[-+\d:.,etz ]*|true|false|t|f|yes|no|y|n|<start>")
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}([{0} \u00a0\u202f'][0-9]{{3}})+({1}[0-9]*)?"
_THOUSANDS = {
    ".": re.compile(_GROUPED.format(",", r"\.")),
    ",": re.compile(_GROUPED.format(".", ",")),
}


def guarded(text: str) -> str:
    """`text`, after an apostrophe if it would be taken for a formula or a missing value."""
    return "'" + text if _is_risky(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_risky(text) else text


def _is_risky(text: str) -> bool:
    bare = text.lstrip("'").strip()
    return bare in MISSING or (bare[0] in "=+-@" and not _PLAIN.fullmatch(bare))


def to_numbers(texts: Sequence[str], decimal: str | None) -> Floats:
    """The number that each text spells, or NaN. A leading zero, as in 007, marks a label.

    Either a point or a comma may be the decimal mark. If `decimal` says which, the other one, or
    a space, may group thousands.
    """

    def number(text: str) -> float:
        text = text.replace("−", "-")
        if decimal is not None and _THOUSANDS[decimal].fullmatch(text):
            text = re.sub(f"[^-0-9{decimal}]", "", text)
        foreign = decimal is not None and ",."[decimal == ","] in text
        return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) and not foreign else math.nan

    return np.array([number(text) for text in texts], float)


def are_names(texts: Sequence[str]) -> bool:
    """Whether most of these distinct texts are words, and not numbers, dates, or true and false."""
    names = sum(not _NO_NAME.fullmatch(text) for text in texts)
    return 2 * names > len(texts)


def evident_decimal(texts: Sequence[str]) -> str | None:
    """The decimal mark, if some text such as 1,234.5 shows it beside grouped thousands."""
    for mark, grouped in _THOUSANDS.items():
        if any(mark in text and grouped.fullmatch(text) for text in texts):
            return mark
    return None


def ambiguous_number(texts: Sequence[str], separator: str) -> str | None:
    """A text such as 1,234 that nothing else in its column shows to be small or large.

    In a file of semicolons a comma is a decimal mark, so there the doubt is about 1.234.
    """
    usual, other = ",." if separator == ";" else ".,"
    marked = [text for text in texts if other in text]
    doubtful = [text for text in marked if _THOUSANDS[usual].fullmatch(text)]
    settled = len(doubtful) < len(marked) and not any(usual in text for text in texts)
    return doubtful[0] if doubtful and not settled else None
