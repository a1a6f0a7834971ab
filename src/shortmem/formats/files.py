"""What the readers of model and controller files share."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite, nan
from pathlib import Path

from shortmem.errors import InputError, TooLargeError

MAX_FILE_BYTES = 1 << 30


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLargeError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


class Fault(InputError):
    """A mistake at some place in a file. What a place is depends on the format."""

    def __init__(self, place: int | None, message: str) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def at(place: int | None) -> Iterator[None]:
    """Give a place to any error that has none."""
    try:
        yield
    except InputError as error:
        if isinstance(error, Fault):
            raise
        raise Fault(place, str(error)) from error


def located(error: InputError, path: Path, line: int | None = None) -> InputError:
    """`error` with its file and line in front."""
    too_large = isinstance(error, TooLargeError) or isinstance(error.__cause__, TooLargeError)
    where = f"{path}" if line is None else f"{path}, line {line}"
    return (TooLargeError if too_large else InputError)(f"{where}: {error}")


def to_number(word: str) -> float:
    """The finite number that `word` spells, or NaN."""
    try:
        number = float(word)
    except ValueError:
        return nan
    return number if isfinite(number) and "_" not in word else nan


def to_count(word: str) -> int | None:
    """The whole number that `word` spells in at most 100 digits, or None."""
    return int(word) if word.isdecimal() and len(word) <= 100 else None


def quoted(word: str) -> str:
    return repr(word if len(word) <= 40 else word[:40] + "…")
