"""Gymnasium's spaces as plain data, so that a saved policy needs neither pickle nor Gymnasium.

A member of any supported space flattens to a list of numbers, its coordinates. Those of a Box are
readings, and the others are symbols. An action is one choice for each coordinate; a Box offers the
points of an even grid, which is Kara's quantisation of actions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import Column, Interface
from shortmem.models.limits import MAX_ACTIONS
from shortmem.storage import Storable

MAX_COORDINATES = 40_000
MAX_SYMBOLS = 2_000_000
LARGEST_READING = float(np.finfo(np.float32).max)
NUMBERS = (int, float, np.integer, np.bool_)

Grid = tuple[tuple[float, ...], ...]  # the values that each coordinate of an action may take


@dataclass(frozen=True)
class Space(Storable, kind="space"):
    """An array, or else a tuple or dictionary of `parts`."""

    shape: tuple[int, ...] = ()
    dtype: str = ""
    starts: tuple[int, ...] = ()  # the lowest symbol of each coordinate; empty for a Box
    sizes: tuple[int, ...] = ()
    parts: tuple[Space, ...] = ()
    keys: tuple[str | int, ...] = ()  # empty for a tuple

    def leaves(self, name: str) -> Iterator[tuple[str, Space]]:
        """The arrays inside, in order, each with a name."""
        if not self.parts:
            yield name, self
        for key, part in zip(self._keys, self.parts, strict=True):
            yield from part.leaves(f"{name}_{key}")

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts) if self.parts else math.prod(self.shape)

    @cached_property
    def _keys(self) -> tuple[str | int, ...]:
        return self.keys or tuple(range(len(self.parts)))

    @cached_property
    def scalars(self) -> bool:
        """Whether this is a tuple of Discrete spaces."""
        return (
            bool(self.parts) and not self.keys and all(p.sizes and not p.shape for p in self.parts)
        )

    @cached_property
    def plain(self) -> tuple[tuple[int], Any] | None:
        """The shape and type of a member, if it is a vector."""
        return ((self.width,), np.dtype(self.dtype)) if len(self.shape) == 1 else None

    def flatten(self, member: Any, out: Floats) -> None:
        """Write a member's coordinates. A mismatch raises LookupError, TypeError or ValueError."""
        if not self.parts:
            values = np.asarray(member)
            if values.size != self.width or values.dtype.kind not in "biuf":
                raise ValueError(f"expected numbers of shape {self.shape}")
            out[:] = values.ravel()
        first = 0
        for key, part in zip(self._keys, self.parts, strict=True):
            part.flatten(member[key], out[first : first + part.width])
            first += part.width

    def flatten_many(self, members: Any) -> Floats:
        """(members, coordinates), from members stacked as a vector environment stacks them."""
        if not self.parts:
            return np.reshape(members, (-1, self.width))
        pairs = zip(self._keys, self.parts, strict=True)
        return np.hstack([part.flatten_many(members[key]) for key, part in pairs])

    def assemble(self, coordinates: Floats) -> Any:
        """The member with these coordinates or, for a table of them, the stacked members."""
        if not self.parts:
            member = coordinates.reshape(coordinates.shape[:-1] + self.shape).astype(self.dtype)
            return int(member) if self.sizes and not member.ndim else member
        ends = np.cumsum([part.width for part in self.parts])[:-1]
        members = map(Space.assemble, self.parts, np.split(coordinates, ends, axis=-1))
        return dict(zip(self.keys, members, strict=True)) if self.keys else tuple(members)


@dataclass(frozen=True, kw_only=True)
class SpacesInterface(Interface, kind="spaces-interface"):
    """Observations and actions are members of an environment's spaces."""

    observation_space: Space
    action_space: Space
    grid: Grid

    @classmethod
    def of(cls, observations: Any, actions: Any, levels: int | None = None) -> SpacesInterface:
        """The interface of two Gymnasium spaces, with `levels` points along each axis of a Box."""
        observation_space = _plain(observations, "observation")
        action_space = _plain(actions, "action")
        columns: list[Column] = []
        readings: list[str] = []
        for name, leaf in observation_space.leaves("observation"):
            names = [f"{name}_{k}" for k in range(leaf.width)] if leaf.shape else [name]
            if leaf.sizes:
                columns += map(_column, names, leaf.starts, leaf.sizes)
            else:
                readings += names
        grid = _grid(actions, levels)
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


def _plain(space: Any, role: str) -> Space:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict) and space.spaces:
        plain = Space(parts=tuple(_plain(part, role) for part in space.values()), keys=tuple(space))
    elif isinstance(space, spaces.Tuple) and space.spaces:
        plain = Space(parts=tuple(_plain(part, role) for part in space))
    else:
        plain = _plain_array(space, role)
    if not plain.width:
        raise InputError(f"the {role} space {space} is empty. Use Discrete(1) for a blank one.")
    if plain.width > MAX_COORDINATES or sum(plain.sizes) > MAX_SYMBOLS:
        raise TooLargeError(
            f"the {role} space {space} is past the limit of {MAX_COORDINATES:,} numbers or "
            f"{MAX_SYMBOLS:,} symbols. Shrink it with a wrapper."
        )
    return plain


def _plain_array(space: Any, role: str) -> Space:
    from gymnasium import spaces

    starts: Any
    sizes: Any
    match space:
        case spaces.Discrete():
            starts, sizes = space.start, space.n
        case spaces.MultiDiscrete():
            starts, sizes = space.start, space.nvec
        case spaces.MultiBinary():
            starts, sizes = np.zeros(space.shape, int), np.full(space.shape, 2)
        case spaces.Box():
            starts, sizes = (), ()
        case _:
            raise InputError(
                f"the {role} space {space} is not supported. Wrap the environment so that it uses "
                "Discrete, MultiDiscrete, MultiBinary or Box, or a Tuple or Dict of these."
            )
    starts, sizes = (tuple(np.ravel(values).tolist()) for values in (starts, sizes))
    return Space(tuple(map(int, space.shape or ())), np.dtype(space.dtype).name, starts, sizes)


def _grid(space: Any, levels: int | None) -> Grid:
    from gymnasium import spaces

    def arrays(space: Any) -> list[Any]:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            parts = space.values() if isinstance(space, spaces.Dict) else space
            return [array for part in parts for array in arrays(part)]
        return [space]

    axes = sum(array.low.size for array in arrays(space) if isinstance(array, spaces.Box))
    if levels is not None and not axes:
        raise InputError(f"--action-levels is for Box actions, and these are {space}")
    if levels is not None and not 2 <= levels <= MAX_ACTIONS:
        raise InputError(f"--action-levels must be from 2 to {MAX_ACTIONS:,}, not {levels}")
    levels = levels or (5 if axes <= 2 else 3 if 3**axes <= MAX_ACTIONS else 2)

    grid: list[Any] = []
    for array in arrays(space):
        if not isinstance(array, spaces.Box):
            plain = _plain_array(array, "action")
            grid += [range(a, a + n) for a, n in zip(plain.starts, plain.sizes, strict=True)]
        elif array.is_bounded():
            points = np.linspace(array.low.ravel(), array.high.ravel(), levels, axis=1, dtype=float)
            points = points if array.low.dtype.kind == "f" else points.round()
            grid += [np.unique(axis.astype(array.dtype)).tolist() for axis in points]
        else:
            raise InputError(
                f"the action space {array} has no bounds to lay a grid between. Give it some, "
                "for example with gymnasium.wrappers.TransformAction."
            )
    if math.prod(map(len, grid)) > MAX_ACTIONS:
        raise TooLargeError(
            f"the action space {space} makes more than the limit of {MAX_ACTIONS:,} actions. "
            "Offer fewer with a wrapper" + (", or lower --action-levels." if axes else ".")
        )
    return tuple(map(tuple, grid))
