"""The rows of a log, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.interface import Column, Interface, positions
from shortmem.sources.log_interface import label_of

UNKNOWN = -1  # in place of an action that is missing, or whose reward is


@dataclass(frozen=True, eq=False)
class Records:
    """The rows that hold an observation, by episode and then by time."""

    symbols: Ints  # int32 (rows, columns)
    readings: Floats  # float32 (rows, readings)
    actions: Ints  # int32, or UNKNOWN
    rewards: Floats
    ages: Ints  # int32: steps since the episode's start, counting those that were not logged
    episodes: Ints  # int32, from 0 up
    terminated: Bools

    def take(self, rows: Any) -> Records:
        return Records(**{name: array[rows] for name, array in vars(self).items()})

    @property
    def paid_range(self) -> tuple[float, float]:
        paid = self.rewards[self.actions != UNKNOWN]
        return float(paid.min()), float(paid.max())

    def renumbered(self, own: Interface, policy: Interface) -> Records:
        """The rows as a policy reads them. An action that it lacks becomes UNKNOWN."""
        names, wanted = (
            [
                name.casefold()
                for name in (*(column.name for column in each.columns), *each.readings)
            ]
            for each in (own, policy)
        )
        places: Ints = np.zeros(1, np.int64)
        if len(names) != 1 or len(wanted) != 1:
            places = positions(wanted, names, "it lacks the policy's observation column")
        symbols = np.zeros((len(self.ages), len(policy.columns)), np.int32)
        readings = np.zeros((len(self.ages), len(policy.readings)), np.float32)
        for k, column in enumerate(policy.columns):
            symbols[:, k] = self._as_symbols(own, places[k], column)
        for k, place in enumerate(places[len(policy.columns) :]):
            readings[:, k] = self._as_readings(own, place)
        known = {action: k for k, action in enumerate(policy.actions)}
        actions = np.array([*(known.get(name, UNKNOWN) for name in own.actions), UNKNOWN], np.int32)
        if (actions == UNKNOWN).all():
            raise InputError(f"the policy has none of its actions, such as {own.actions[0]!r}")
        return replace(self, symbols=symbols, readings=readings, actions=actions[self.actions])

    def _as_symbols(self, own: Interface, place: int, column: Column) -> Ints:
        if place < len(own.columns):
            labels, codes = list(own.columns[place].labels), self.symbols[:, place]
        else:
            values, codes = np.unique(self._as_readings(own, place), return_inverse=True)
            labels = [label_of(value) for value in values[: len(column.labels) + 1]]
        complaint = f"the policy has never heard of the {column.name}"
        return positions(labels, column.labels, complaint)[codes]

    def _as_readings(self, own: Interface, place: int) -> Floats:
        if place >= len(own.columns):
            return self.readings[:, place - len(own.columns)]
        column = own.columns[place]
        try:
            return np.array(column.labels, np.float32)[self.symbols[:, place]]
        except ValueError as error:
            raise InputError(f"the policy reads {column.name} as a number, but {error}") from error
