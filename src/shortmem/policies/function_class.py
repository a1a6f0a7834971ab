"""Finite classes of candidate Q-functions, one set for each level of an episode.

Levels count from 0. A function at level h scores each action at a window of that age, by the
rewards from that step on. Give costs as their negatives.

A member of a *product* class takes any function at each level. A member of a *list* takes the
same position at every level. Either way a member is named by its positions, one a level.
A level may hold further functions, which make up the larger class G of Assumption 2.4.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features import Basis, Layout, tabular
from shortmem.features.basis import Features, check_window
from shortmem.features.custom import function_to_load
from shortmem.interface import Interface
from shortmem.models.checks import as_numbers
from shortmem.numbering import Numbering
from shortmem.policies.window import WindowPolicy
from shortmem.steps import PAD, Steps, Windows

MAX_LISTED = 500_000  # windows in the tables of one class

QFunction = Callable[[Windows], ArrayLike]
Member = tuple[int, ...]


class FiniteClass(ABC):
    """Build one with `from_tables` or `from_callables`."""

    def __init__(
        self, window: int, sizes: Sequence[int], totals: Sequence[int], product: bool
    ) -> None:
        check_window(window)
        if not sizes or min(sizes) < 1:
            raise InputError("a class needs at least one function at each level")
        if not product and len(set(sizes)) > 1:
            raise InputError(f"a list needs equally many functions at each level, not {sizes}")
        self.window = window
        self.sizes = tuple(sizes)  # |F_h|
        self.totals = tuple(totals)  # |G_h|, whose first functions are F_h
        self.product = product

    @staticmethod
    def from_tables(
        tables: Sequence[ArrayLike],
        windows: int | Sequence[Windows] = 0,
        *,
        product: bool = True,
        extra: Sequence[ArrayLike] | None = None,
    ) -> FiniteClass:
        """`tables[level]` is indexed by function, then by window, then by action.

        If `windows` is a length, a window takes one axis for each filled slot, oldest first:
        (observation, action, …, observation). Otherwise it is a position in `windows[level]`.
        `extra` holds, in the same form, the functions that G has beyond F.
        """
        if not isinstance(windows, Sequence):
            check_window(windows)
            windows = int(windows)
        own = [as_numbers(table, "a class's table") for table in tables]
        more = _one_a_level(extra, len(own))
        whole = []
        for level, (table, added) in enumerate(zip(own, more, strict=True)):
            added = as_numbers(added, "a class's table") if len(added) else table[:0]
            axes = 2 * min(level, windows) + 3 if isinstance(windows, int) else 3
            if table.ndim != axes or added.shape[1:] != table.shape[1:]:
                raise InputError(
                    f"the tables of level {level} need {axes} axes, for the function, the window "
                    f"and the action, and must agree. They have the shapes {table.shape} and "
                    f"{added.shape}."
                )
            whole.append(np.concatenate([table, added]) if len(added) else table)
        if isinstance(windows, int):
            windows = [_grid(table.shape[1:-1], windows, age) for age, table in enumerate(whole)]
        return _Tables(whole, windows, [len(table) for table in own], product)

    @staticmethod
    def from_callables(
        functions: Sequence[Sequence[QFunction]],
        window: int = 0,
        *,
        product: bool = True,
        extra: Sequence[Sequence[QFunction]] | None = None,
    ) -> FiniteClass:
        """Each of `functions[level]` maps `Windows` to an array (windows, actions)."""
        more = _one_a_level(extra, len(functions))
        whole = [[*own, *added] for own, added in zip(functions, more, strict=True)]
        return _Callables(whole, window, [len(own) for own in functions], product)

    @property
    def horizon(self) -> int:
        return len(self.sizes)

    def log_size(self, extra: bool = False) -> float:
        """ln |F|, or with `extra` ln |G|, which is always a product."""
        if extra:
            return sum(map(math.log, self.totals))
        return sum(map(math.log, self.sizes if self.product else self.sizes[:1]))

    @abstractmethod
    def values(self, level: int, windows: Windows, which: slice = slice(None)) -> Floats:
        """(windows, actions, functions): the values of `which` of G's functions at a level."""

    def member_values(self, member: Member, level: int, windows: Windows) -> Floats:
        """(windows, actions): one member's values."""
        return self.values(level, windows, slice(member[level], member[level] + 1))[..., 0]

    @abstractmethod
    def policy(self, interface: Interface, member: Member) -> WindowPolicy:
        """The member's greedy policy. A tie goes to the first action."""

    def identity(self) -> list[Any]:
        """What tells it from any other class. A checkpoint keeps its digest."""
        return [self.window, self.sizes, self.product]

    def check_fits(self, name: str, interface: Interface, horizon: int | None) -> None:
        if horizon != self.horizon:
            raise InputError(
                f"the class has {self.horizon} levels, but {name} has the horizon {horizon}"
            )

    def __repr__(self) -> str:
        kind = "product" if self.product else "list"
        return f"<FiniteClass: a {kind}, window {self.window}, sizes {self.sizes}>"


class _Tables(FiniteClass):
    def __init__(
        self, tables: list[Floats], windows: Sequence[Windows], sizes: list[int], product: bool
    ) -> None:
        windows = _one_a_level(windows, len(tables))
        length = windows[0].length if tables else 0
        super().__init__(length, sizes, [len(table) for table in tables], product)
        if sum(map(len, windows)) > MAX_LISTED:
            raise TooLargeError(f"a class may list {MAX_LISTED:,} windows. Use callables instead.")
        self._windows = windows
        self._tables, self._numberings = [], []
        for level, (table, listed) in enumerate(zip(tables, windows, strict=True)):
            flat = table.reshape(len(table), -1, table.shape[-1])
            numbering = Numbering(_keys(listed).shape[1])
            numbering.number(_keys(listed))
            if not flat.shape[1] == len(listed) == len(numbering) or listed.length != length:
                raise InputError(
                    f"level {level} needs {flat.shape[1]} different windows of length {length}, "
                    "one for each row of its table"
                )
            self._tables.append(np.ascontiguousarray(flat.transpose(1, 2, 0)))
            self._numberings.append(numbering)
        self._bases: dict[Interface, tuple[Basis, list[Ints]]] = {}

    def values(self, level: int, windows: Windows, which: slice = slice(None)) -> Floats:
        table, rows = self._tables[level], self._numberings[level].number(_keys(windows))
        if len(rows) and rows.max() >= len(table):
            missing = rows.argmax()
            raise InputError(
                f"level {level} of the class has no row for the observations "
                f"{windows.symbols[missing].ravel().tolist()} with the actions "
                f"{windows.actions[missing].tolist()}. List every window that can occur."
            )
        return table[rows, :, which]

    def policy(self, interface: Interface, member: Member) -> WindowPolicy:
        if interface not in self._bases:
            basis = tabular(Layout(interface, self.window, self.horizon))
            found = [basis.encode(*listed.as_steps(), grow=True) for listed in self._windows]
            self._bases[interface] = basis.snapshot(), [f.spelled_out()[0][:, 0] for f in found]
        shared, nodes = self._bases[interface]
        weights, listed = np.zeros((2, shared.size, interface.n_actions))
        for own, table, position in zip(nodes, self._tables, member, strict=True):
            weights[own], listed[own] = table[..., position], 1
        return WindowPolicy(interface, shared, shared.backed_off(weights, listed))

    def identity(self) -> list[Any]:
        return [*super().identity(), *self._tables, *map(_keys, self._windows)]

    def check_fits(self, name: str, interface: Interface, horizon: int | None) -> None:
        super().check_fits(name, interface, horizon)
        if interface.readings:
            raise InputError(f"{name} shows numbers, so give its class as callables, not tables")
        for level, (table, listed) in enumerate(zip(self._tables, self._windows, strict=True)):
            if (
                table.shape[1] != interface.n_actions
                or listed.symbols.shape[2] != len(interface.columns)
                or (listed.symbols >= interface.column_sizes).any()
                or (listed.actions >= interface.n_actions).any()
                or (listed.ages != level).any()
            ):
                raise InputError(
                    f"level {level} of the class does not fit {name}, which has "
                    f"{interface.n_actions} actions and {interface.column_sizes} symbols. "
                    f"Its windows must have the age {level}."
                )


class _Callables(FiniteClass):
    def __init__(
        self, functions: list[list[QFunction]], window: int, sizes: list[int], product: bool
    ) -> None:
        super().__init__(window, sizes, [len(own) for own in functions], product)
        if not all(callable(function) for own in functions for function in own):
            raise InputError("give a list of callables for each level")
        self._functions = functions

    def identity(self) -> list[Any]:
        return [*super().identity(), *self._functions]

    def values(self, level: int, windows: Windows, which: slice = slice(None)) -> Floats:
        windows.rewards[:] = 0  # A window of this paper holds no rewards.
        results = [function(windows) for function in self._functions[level][which]]
        values = as_numbers(results, f"the results of level {level}'s functions")
        if values.ndim != 3 or values.shape[1] != len(windows):
            raise InputError(
                f"a function of level {level} returned the shape {values.shape[1:]}, "
                f"not ({len(windows)}, actions)"
            )
        return values.transpose(1, 2, 0)

    def policy(self, interface: Interface, member: Member) -> WindowPolicy:
        basis = ClassMember(tuple(member), self.window, interface.n_actions, self)
        return WindowPolicy(interface, basis, np.eye(interface.n_actions))


@dataclass(eq=False, repr=False)
class ClassMember(Basis, kind="class-member"):
    """One feature for each action: its value under a member of a class of callables."""

    member: Member
    length: int
    n_actions: int
    functions: Any = field(default_factory=function_to_load.get)

    def __post_init__(self) -> None:
        functions = self.functions
        if not (
            isinstance(functions, FiniteClass)
            and (functions.window, functions.horizon) == (self.length, len(self.member))
            and all(0 <= own < size for own, size in zip(self.member, functions.sizes, strict=True))
        ):
            raise InputError(
                "it comes from a class of Python functions, and a file holds no code. Load it in "
                "Python with load_policy(path, features=that_class)."
            )

    @property
    def window(self) -> int:
        return self.length

    @property
    def size(self) -> int:
        return self.n_actions

    @property
    def oldest_age(self) -> int:
        return max(self.length, len(self.member))

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        ages, values = steps.ages[rows], np.zeros((len(rows), 1, self.n_actions))
        for level in np.unique(ages[ages < len(self.member)]):
            windows = steps.windows(rows[ages == level], self.length)
            scores = self.functions.member_values(self.member, level, windows)
            check_actions(scores, self.n_actions)
            values[ages == level, 0] = scores
        return Features(None, values)

    def stored_fields(self) -> dict[str, Any]:
        return {k: value for k, value in super().stored_fields().items() if k != "functions"}


def check_actions(values: Floats, n_actions: int) -> None:
    if values.shape[1] != n_actions:
        raise InputError(f"the class scores {values.shape[1]} actions, but there are {n_actions}")


def _one_a_level(items: Sequence[Any] | None, levels: int) -> Sequence[Any]:
    if items is not None and len(items) != levels:
        raise InputError(f"the class has {levels} levels, so it needs that many, not {len(items)}")
    return [()] * levels if items is None else items


def _keys(windows: Windows) -> Ints:
    _, slots, columns = windows.symbols.shape
    return np.hstack([windows.symbols.reshape(-1, slots * columns), windows.actions])


def _grid(shape: tuple[int, ...], length: int, age: int) -> Windows:
    """The windows that the axes of a table stand for."""
    slots = np.full((math.prod(shape), 2 * length + 1), PAD, np.int32)
    slots[:, -len(shape) :] = np.indices(shape).reshape(len(shape), -1).T
    return Windows.of_symbols(slots[:, ::2], slots[:, 1::2], ages=np.full(len(slots), age))
