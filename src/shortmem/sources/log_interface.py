"""How a log spells its observations and actions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.interface import START, Interface

LARGEST_READING = float(np.finfo(np.float32).max)


def label_of(value: Any) -> str:
    """The name of a category. A number has one name, however it was typed: 1, 1.0 and 1e0 are 1."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Real):
        return str(int(value)) if float(value).is_integer() else str(value)  # type: ignore[call-overload]
    return START if value is None else str(value).strip()


@dataclass(frozen=True, kw_only=True)
class LogInterface(Interface, kind="log-interface"):
    """An observation is a row of the log, and an action is one of its labels.

    A row is a mapping by column name, a sequence in the log's `order`, or a lone value. Actions
    are strings, or numbers if the log has only numbers.
    """

    order: tuple[str, ...]

    def encode(self, observation: Any, symbols: Ints, readings: Floats) -> None:
        row = self._by_name(observation)
        for k, column in enumerate(self.columns):
            symbols[k] = column.symbol(label_of(row[column.name]))
        for k, name in enumerate(self.readings):
            try:
                number = float(row[name])
            except (TypeError, ValueError):
                number = math.nan
            if not abs(number) <= LARGEST_READING:
                raise InputError(f"{name} must be a finite number, not {row[name]!r}")
            readings[k] = number

    def _by_name(self, observation: Any) -> Mapping[str, Any]:
        if hasattr(observation, "keys"):  # a dictionary, or a row of a data frame
            given = {str(key).casefold(): value for key, value in dict(observation).items()}
            if lacking := [name for name in self.order if name.casefold() not in given]:
                raise InputError(f"the observation lacks {lacking[0]!r}")
            return {name: given[name.casefold()] for name in self.order}
        values = list(observation) if np.iterable(observation) else [observation]
        values = [observation] if isinstance(observation, str) else values
        if len(values) != len(self.order):
            raise InputError(
                f"an observation has a value for each of {', '.join(self.order)}, "
                f"and {observation!r} does not"
            )
        return dict(zip(self.order, values, strict=True))

    @cached_property
    def _members(self) -> tuple[Any, ...]:
        for number in (int, float):
            try:
                members = tuple(map(number, self.actions))
            except ValueError:
                continue
            if tuple(map(label_of, members)) == self.actions:
                return members
        return self.actions

    def decode(self, action: int) -> Any:
        return self._members[action]
