"""Bases that the user supplies: a matrix with a row for each window, or a function."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Basis, Features, Layout
from shortmem.interface import START, Interface
from shortmem.steps import MAX_AGE, Steps, Windows

MAX_LISTED_WINDOWS = 10_000_000

FeatureFunction = Callable[[Windows], ArrayLike]

# Files hold no code, so `load_policy` passes the user's function to the basis through this.
function_to_load: ContextVar[FeatureFunction | None] = ContextVar("function", default=None)


def count_observations(interface: Interface) -> int:
    """The number of real observations of a source with one discrete column."""
    if len(interface.columns) != 1 or interface.readings:
        raise InputError("a table by window needs one discrete observation a step")
    labels = interface.columns[0].labels
    return len(labels) - (labels[-1] == START)


def all_windows(interface: Interface, length: int) -> Windows:
    """Every full window, sorted by (oldest observation, oldest action, …, newest observation)."""
    observations = count_observations(interface)
    count = observations * (observations * interface.n_actions) ** length
    if count > MAX_LISTED_WINDOWS:
        raise TooLargeError(f"there are over {MAX_LISTED_WINDOWS:,} windows of length {length}")
    slots = np.zeros((count, 2 * length + 1), np.int32)
    rest = np.arange(count)
    for slot in reversed(range(2 * length + 1)):
        rest, slots[:, slot] = np.divmod(rest, interface.n_actions if slot % 2 else observations)
    return Windows.of_symbols(slots[:, ::2], slots[:, 1::2])


@dataclass(eq=False, repr=False)
class Matrix(Basis, kind="matrix"):
    """Features listed for `all_windows`, as `table[window, 1 or actions, feature]`.

    A window that is not full takes the average over the windows that end as it does.
    """

    table: Floats
    n_observations: int
    n_actions: int
    length: int

    def __post_init__(self) -> None:
        count = self.n_observations * (self.n_observations * self.n_actions) ** self.length
        if len(self.table) != count:
            raise InputError(
                f"the feature matrix has {len(self.table)} rows, but there are {count} windows of "
                f"length {self.length}. Give one row for each, or another window."
            )
        self.table = _checked(self.table, count, self.n_actions, "the feature matrix")

    @classmethod
    def over(cls, layout: Layout, table: ArrayLike) -> Matrix:
        observations, actions = count_observations(layout.interface), layout.interface.n_actions
        return cls(
            np.atleast_1d(_numbers(table, "the feature matrix")),
            observations,
            actions,
            layout.window,
        )

    @property
    def window(self) -> int:
        return self.length

    @property
    def size(self) -> int:
        return self.table.shape[2]

    @cached_property
    def one_hot(self) -> bool:
        single = np.isin(self.table, (0, 1)).all() and (self.table.sum(axis=2) == 1).all()
        return bool(single) and not self.reads_action

    @property
    def reads_action(self) -> bool:
        return self.table.shape[1] > 1

    def fits(self, interface: Interface) -> bool:
        sizes = count_observations(interface), interface.n_actions
        return sizes == (self.n_observations, self.n_actions)

    @cached_property
    def _by_suffix(self) -> tuple[Floats, Ints]:
        """A table for each number of known slots, end to end, and where each one begins."""
        radices = [self.n_observations, self.n_actions] * self.length + [self.n_observations]
        counts = np.cumprod([1, *radices])
        tables = [self.table.reshape(-1, count, *self.table.shape[1:]).mean(0) for count in counts]
        return np.concatenate(tables), np.cumsum(counts) - counts

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        table, beginnings = self._by_suffix
        ages = steps.ages[rows]
        codes, known = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        radix = 1
        for slot in range(2 * self.length + 1):  # from the newest
            lag = (slot + 1) // 2
            origin, count = (
                (steps.actions, self.n_actions)
                if slot % 2
                else (steps.symbols[:, 0], self.n_observations)
            )
            digits = origin[np.maximum(rows - lag, 0)]
            filled = (lag <= ages) & (digits < count)
            codes += digits * filled * radix
            known += filled
            radix *= count
        return Features(None, table[beginnings[known] + codes])


@dataclass(eq=False, repr=False)
class Function(Basis, kind="function"):
    """A function from `Windows` to an array (windows, features) or (windows, actions, features)."""

    name: str
    length: int
    n_actions: int
    n_features: int
    per_action: bool
    last_age: int
    reward_levels: Floats | None
    function: FeatureFunction | None = field(default_factory=function_to_load.get)

    def __post_init__(self) -> None:
        if self.function is None:
            raise InputError(
                f"its features come from the Python function {self.name}, and a file holds no "
                f"code. Load it in Python with load_policy(path, features={self.name})."
            )

    @classmethod
    def over(cls, layout: Layout, function: FeatureFunction) -> Function:
        name, actions = getattr(function, "__name__", "function"), layout.interface.n_actions
        trial = Steps.blank(layout.interface, 1).windows(np.zeros(2, np.int64), layout.window)
        shape = _checked(function(trial), 2, actions, f"the result of {name}").shape
        last_age = min(max(layout.window, layout.horizon or 0), MAX_AGE)
        rewards = layout.reward_levels
        return cls(
            name, layout.window, actions, shape[2], shape[1] > 1, last_age, rewards, function
        )

    @property
    def window(self) -> int:
        return self.length

    @property
    def size(self) -> int:
        return self.n_features

    @property
    def reads_action(self) -> bool:
        return self.per_action

    @property
    def remembered_rewards(self) -> Floats | None:
        return self.reward_levels

    @property
    def oldest_age(self) -> int:
        return self.last_age

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        assert self.function is not None
        windows = steps.windows(rows, self.length)
        # The function is shown no more than the policy is said to remember.
        np.minimum(windows.ages, self.last_age, out=windows.ages)
        if self.reward_levels is None:
            windows.rewards[:] = 0
        else:
            rounded = self.reward_levels[nearest_level(self.reward_levels, windows.rewards)]
            windows.rewards[:] = rounded * windows.filled[:, :-1]
        what = f"the result of {self.name}"
        values = _checked(self.function(windows), len(rows), self.n_actions, what)
        if values.shape[1:] != (self.n_actions if self.per_action else 1, self.size):
            raise InputError(f"{what} changed its shape: it had {self.size} features")
        return Features(None, values)

    def fits(self, interface: Interface) -> bool:
        return self.n_actions == interface.n_actions

    def stored_fields(self) -> dict[str, Any]:
        return {k: value for k, value in super().stored_fields().items() if k != "function"}


def nearest_level(levels: Floats, rewards: Floats) -> Ints:
    return np.searchsorted(levels[:-1] + levels[1:], 2 * rewards)


def _numbers(values: ArrayLike, what: str) -> Floats:
    try:
        return np.ascontiguousarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers") from error


def _checked(values: ArrayLike, count: int, n_actions: int, what: str) -> Floats:
    table = _numbers(values, what)
    shape = table.shape
    table = table[:, None] if table.ndim == 2 else table
    if (
        table.ndim != 3
        or len(table) != count
        or table.shape[1] not in (1, n_actions)
        or not shape[-1]
    ):
        raise InputError(
            f"{what} has the shape {shape}, not ({count}, features) or "
            f"({count}, {n_actions}, features)"
        )
    if not np.isfinite(table).all():
        raise InputError(f"{what} holds a NaN or an infinity")
    return table
