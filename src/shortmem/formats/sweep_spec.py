"""A sweep's TOML file: a grid of calls to `learn`."""

import hashlib
import json
import math
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from shortmem.errors import InputError, TooLargeError, unknown
from shortmem.formats.files import located, read_bytes

MAX_RUNS = 100_000
PLURALS = {"sources": "source", "methods": "method", "windows": "window", "seeds": "seed"}
WORDS, COUNTS, NUMBERS = ((str,), "words"), ((int,), "whole numbers"), ((int, float), "numbers")
KINDS = {
    **dict.fromkeys(("source", "method", "features"), WORDS),
    **dict.fromkeys(("window", "seed", "horizon"), COUNTS),
    **dict.fromkeys(("steps", "episodes", "seconds", "discount"), NUMBERS),
}
PATHS = ("source", "explore")  # the keywords that may name a file


@dataclass(frozen=True)
class Run:
    settings: dict[str, Any]  # as the file has them
    arguments: dict[str, Any]  # the same, with the full paths of files
    name: str  # changes with the settings, and with the contents of those files


def read_sweep(path: Path, keywords: Callable[[], Collection[str]]) -> list[Run]:
    """Each key is a keyword of `learn`, and each list is an axis of the grid.

    `keywords` lists them. That is slow, so it is asked only about a key outside KINDS.
    """
    data = read_bytes(path)
    try:
        axes = _axes(tomllib.loads(data.decode("utf-8-sig")), keywords)
    except (ValueError, RecursionError) as error:
        raise located(
            error if isinstance(error, InputError) else InputError(str(error)), path
        ) from error

    @cache
    def file_of(word: str) -> tuple[Path, str] | None:
        """The full path and the checksum, if the word names a file."""
        file = path.parent.resolve() / word
        with suppress(OSError, ValueError), file.open("rb") as stream:
            return file, hashlib.file_digest(stream, "sha256").hexdigest()
        with suppress(OSError):
            if Path(word).is_file():  # A path must not fall back on the current folder.
                return file, ""
        return None

    runs = {}
    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        named = (key for key in PATHS if key in settings)
        files = {key: found for key in named if (found := file_of(str(settings[key])))}
        identity = json.dumps([settings, [digest for _, digest in files.values()]], sort_keys=True)
        name = hashlib.sha256(identity.encode()).hexdigest()[:16]
        paths = {key: str(file) for key, (file, _) in files.items()}
        runs[name] = Run(settings, settings | paths, name)
    return list(runs.values())


def _axes(table: dict[str, Any], keywords: Callable[[], Collection[str]]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for written, value in table.items():
        plain = written.lower().replace("-", "_")
        key = PLURALS.get(plain, plain)
        if key not in KINDS and key not in keywords():
            raise unknown("key", written, dict.fromkeys([*PLURALS, *KINDS, *keywords()]))
        if key in axes:
            raise InputError(f"{key} is given twice")
        if plain == "seeds" and type(value) is int:
            value = list(range(min(value, MAX_RUNS + 1)))
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise InputError(f"{written} must be a word, a number, or a list of these")
        if key in KINDS and (odd := [each for each in values if type(each) not in KINDS[key][0]]):
            raise InputError(f"{written} takes {KINDS[key][1]}, not {odd[0]!r}")
        axes[key] = values
    if "source" not in axes:
        raise InputError('there are no sources. Add a line such as: sources = ["tiger"]')
    if math.prod(map(len, axes.values())) > MAX_RUNS:
        raise TooLargeError(f"the grid has more runs than the limit of {MAX_RUNS:,}")
    seeds = axes.pop("seed", [0])
    return {
        "source": axes.pop("source"),
        "method": axes.pop("method", ["auto"]),
        **axes,
        "seed": seeds,
    }
