"""An interface whose observations and actions are members of an environment's spaces."""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.interface import Column, Interface
from shortmem.sources.environment.spaces import Grid, Space, action_grid, plain_space

LARGEST_READING = float(np.finfo(np.float32).max)
NUMBERS = (int, float, np.integer, np.bool_)


@dataclass(frozen=True, kw_only=True)
class SpacesInterface(Interface, kind="spaces-interface"):
    observation_space: Space
    action_space: Space
    grid: Grid

    @classmethod
    def of(cls, observations: Any, actions: Any, levels: int | None = None) -> SpacesInterface:
        """The interface of two Gymnasium spaces, with `levels` points along each axis of a Box."""
        observation_space = plain_space(observations, "observation")
        action_space = plain_space(actions, "action")
        columns: list[Column] = []
        readings: list[str] = []
        for name, leaf in observation_space.leaves("observation"):
            names = [f"{name}_{k}" for k in range(leaf.width)] if leaf.shape else [name]
            if leaf.sizes:
                columns += map(_column, names, leaf.starts, leaf.sizes)
            else:
                readings += names
        grid = action_grid(actions, levels)
        return cls(
            tuple(" ".join(f"{value:.9g}" for value in point) for point in product(*grid)),
            tuple(columns),
            tuple(readings),
            observation_space=observation_space,
            action_space=action_space,
            grid=grid,
        )

    @cached_property
    def discrete(self) -> Bools:
        """Which coordinates of an observation are symbols."""
        leaves = [leaf for _, leaf in self.observation_space.leaves("")]
        return np.repeat([bool(leaf.sizes) for leaf in leaves], [leaf.width for leaf in leaves])

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The number that stands for each column's first symbol."""
        return sum((leaf.starts for _, leaf in self.observation_space.leaves("")), ())

    @cached_property
    def points(self) -> Floats:
        """(actions, coordinates): what each action is."""
        return np.array(list(product(*self.grid)), float)

    @cached_property
    def members(self) -> list[Any]:
        """Each action as a member of the action space. Copy one before an environment gets it."""
        return [self.action_space.assemble(point) for point in self.points]

    def encode(self, observation: Any, symbols: Ints, readings: Floats) -> None:
        space = self.observation_space
        # An agent calls this at every step, so the usual forms avoid the general route.
        if isinstance(observation, int | np.integer) and len(space.sizes) == 1:
            discrete = [int(observation)]
        elif space.scalars and isinstance(observation, tuple) and len(observation) == space.width:
            discrete = list(observation)
        else:
            discrete = self._split(observation, readings)
        for k, value in enumerate(discrete):
            column = self.columns[k]
            symbol = float(value) - self.starts[k] if isinstance(value, NUMBERS) else -1.0
            if not (0 <= symbol < len(column.labels) and symbol.is_integer()):
                raise InputError(f"the policy has never heard of the {column.name} {value}")
            symbols[k] = symbol

    def _split(self, observation: Any, readings: Floats) -> list[Any]:
        """Write the readings, and return the discrete coordinates."""
        space, values = self.observation_space, observation
        if not (isinstance(values, np.ndarray) and (values.shape, values.dtype) == space.plain):
            values = np.empty(space.width)
            try:
                space.flatten(observation, values)
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"the observation {observation!r} does not fit: {error}"
                ) from error
        if not self.readings:
            return values.tolist()
        own = values[~self.discrete] if self.columns else values
        if not (math.hypot(*own.tolist()) if len(own) < 50 else abs(own).max()) <= LARGEST_READING:
            raise InputError(f"the observation {observation!r} is not finite")
        readings[:] = own
        return values[self.discrete].tolist() if self.columns else []

    def decode(self, action: int) -> Any:
        member = self.members[action]
        if isinstance(member, int):
            return member
        return member.copy() if isinstance(member, np.ndarray) else deepcopy(member)

    def allowed(self, mask: Any) -> Bools:
        """Read an `action_mask`: an entry for each action, or for each value of each coordinate."""
        lengths = [len(values) for values in self.grid]
        by_axis = len(lengths) > 1 and [np.size(part) for part in mask] == lengths
        flat = np.hstack(list(mask)) if by_axis else np.ravel(mask)
        if len(flat) == self.n_actions == sum(lengths) and len(lengths) > 1:
            if not by_axis or isinstance(mask, np.ndarray):
                raise InputError(
                    "the action_mask could be read for each action or for each axis. Give a tuple "
                    "with an array for each axis."
                )
        elif len(flat) == self.n_actions:
            return flat != 0
        if len(flat) != sum(lengths):
            raise InputError(
                f"the action_mask has {len(flat)} entries, but there are {self.n_actions} actions"
            )
        parts = np.split(flat != 0, np.cumsum(lengths)[:-1])
        return np.logical_and.reduce(np.meshgrid(*parts, indexing="ij")).ravel()


def _column(name: str, start: int, size: int) -> Column:
    return Column(name, tuple(map(str, range(start, start + size))))
