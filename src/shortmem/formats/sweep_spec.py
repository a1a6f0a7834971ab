"""A sweep's TOML file: a grid of calls to `learn`."""

import hashlib
import json
import math
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from shortmem.errors import InputError, TooLargeError, unknown
from shortmem.formats.files import located, read_bytes

MAX_RUNS = 100_000
PLURALS = {"sources": "source", "methods": "method", "windows": "window", "seeds": "seed"}
PATHS = ("source", "explore")  # the keywords that may name a file


@dataclass(frozen=True)
class Run:
    settings: dict[str, Any]  # as the file has them
    arguments: dict[str, Any]  # the same, with the full paths of files
    name: str  # changes with the settings, and with the contents of those files


def read_sweep(path: Path, keywords: Collection[str]) -> list[Run]:
    """Each key is one of `learn`'s `keywords`, and each list is an axis of the grid."""
    data = read_bytes(path)
    try:
        axes = _axes(tomllib.loads(data.decode("utf-8-sig")), keywords)
    except (ValueError, RecursionError) as error:
        raise located(
            error if isinstance(error, InputError) else InputError(str(error)), path
        ) from error

    @cache
    def digest(file: Path) -> str:
        if not file.is_file():
            return ""
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    runs = {}
    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        named = {
            key: path.parent.resolve() / str(settings[key]) for key in PATHS if key in settings
        }
        # Whatever is plainly a path is fixed here, so that it cannot mean a file elsewhere.
        files = {
            key: file
            for key, file in named.items()
            if file.is_file() or Path(str(settings[key])).is_file()
        }
        identity = json.dumps([settings, [*map(digest, files.values())]], sort_keys=True)
        name = hashlib.sha256(identity.encode()).hexdigest()[:16]
        runs[name] = Run(settings, settings | {key: str(file) for key, file in files.items()}, name)
    return list(runs.values())


def _axes(table: dict[str, Any], keywords: Collection[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for written, value in table.items():
        plain = written.lower().replace("-", "_")
        key = PLURALS.get(plain, plain)
        if key not in keywords:
            raise unknown("key", written, [*PLURALS, *keywords])
        if key in axes:
            raise InputError(f"{key} is given twice")
        if plain == "seeds" and type(value) is int:
            value = list(range(min(value, MAX_RUNS + 1)))
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise InputError(f"{written} must be a word, a number, or a list of these")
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
