"""The errors that shortmem raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class ShortmemError(Exception):
    """A failure whose message is written for the user, and needs no traceback."""


class InputError(ShortmemError, ValueError):
    """A file, an argument or a combination of them that cannot be used."""


class TooLargeError(InputError):
    """The job is past a stated limit of size."""


class DivergenceError(ShortmemError):
    """A learner's values left the range that the rewards allow."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the likely mend."""
    choices = list(choices)
    close = get_close_matches(name, choices[:1000], n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    listed = ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")
    return InputError(f"unknown {what} {name!r}. {hint}The choices are: {listed or 'none'}.")


class SourceError(ShortmemError):
    """The system that was being run failed. `result` holds what had been learned, if anything."""

    result: Any = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run early. `result` holds the best policy so far."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result
