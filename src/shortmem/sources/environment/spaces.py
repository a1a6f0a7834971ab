"""Gymnasium's spaces as plain data, so that a saved policy needs neither pickle nor Gymnasium.

A member of any supported space flattens to a list of numbers, its coordinates. Those of a Box are
readings, and the others are symbols. An action is one choice for each coordinate; a Box offers the
points of an even grid, which is Kara's quantisation of actions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError
from shortmem.models.limits import MAX_ACTIONS
from shortmem.storage import Storable

MAX_COORDINATES = 40_000
MAX_SYMBOLS = 2_000_000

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


def plain_space(space: Any, role: str) -> Space:
    """A Gymnasium space as a Space. `role` names it in messages."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict) and space.spaces:
        plain = Space(
            parts=tuple(plain_space(part, role) for part in space.values()), keys=tuple(space)
        )
    elif isinstance(space, spaces.Tuple) and space.spaces:
        plain = Space(parts=tuple(plain_space(part, role) for part in space))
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


def action_grid(space: Any, levels: int | None) -> Grid:
    """The actions of a Gymnasium space, with `levels` points along each axis of a Box."""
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
