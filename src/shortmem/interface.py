"""What a source shows and what it accepts, by name. A policy carries one too."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import index
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.storage import Storable

START = "<start>"  # the first symbol of a source that has no first observation


@dataclass(frozen=True)
class Column(Storable, kind="column"):
    """One discrete part of an observation. Its symbols are positions in `labels`."""

    name: str
    labels: tuple[str, ...]

    @cached_property
    def _symbols(self) -> dict[str, int]:
        return {label: symbol for symbol, label in enumerate(self.labels)}

    def symbol(self, label: str) -> int:
        if label in self._symbols:
            return self._symbols[label]
        if label == START:
            raise InputError("this policy needs a first observation, not None")
        raise InputError(f"the policy has never heard of the {self.name} {label!r}")


@dataclass(frozen=True)
class Interface(Storable, kind="interface"):
    """An observation is a symbol for each of `columns` and a number for each of `readings`.

    A subclass says how its kind of source spells observations and actions. This class is for
    models, where both are indices, or where an observation is its readings.
    """

    actions: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    readings: tuple[str, ...] = ()

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def column_sizes(self) -> tuple[int, ...]:
        return tuple(len(column.labels) for column in self.columns)

    def encode(self, observation: Any, symbols: Ints, readings: Floats) -> None:
        """Write a user's observation into one row of symbols and one of readings."""
        if self.readings:
            try:
                readings[:] = np.asarray(observation, float).reshape(len(self.readings))
            except (TypeError, ValueError):
                readings[:] = np.nan
            if not np.isfinite(readings).all():
                count = len(self.readings)
                raise InputError(f"an observation is {count} finite numbers, not {observation!r}")
            return
        column = self.columns[0]
        if observation is None or isinstance(observation, str):
            symbols[0] = column.symbol(START if observation is None else observation)
            return
        try:
            symbol = index(observation)
        except TypeError:
            symbol = -1
        if not 0 <= symbol < len(column.labels):
            raise InputError(f"the policy has never heard of the observation {observation!r}")
        symbols[0] = symbol

    def check_against(self, observations: Sequence[str]) -> None:
        """Refuse names that a model with these observations shows to be mistakes."""

    def allowed(self, mask: Any) -> Bools:
        """Read an `action_mask` as the user's system writes it."""
        return np.asarray(mask) != 0

    def decode(self, action: int) -> Any:
        """An action as the user's system takes it."""
        return action


def positions(names: Sequence[str], among: Sequence[str], complaint: str) -> Ints:
    """Where each of `names` stands in `among`. A missing name follows `complaint` in the error."""
    known = {name: position for position, name in enumerate(among)}
    for name in names:
        if name not in known:
            raise InputError(f"{complaint} {name!r}")
    return np.array([known[name] for name in names], np.int64)


def check_names(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"the {what} name {Counter(names).most_common(1)[0][0]!r} is used twice")
