"""Opening an environment: by its ID, as an object, or from a function that makes one.

An ID or a function lets many copies run side by side, which shares the cost of choosing actions.
An object is never copied, since it may stand for something real, so its streams take turns.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, ShortmemError
from shortmem.interface import Column, Interface, positions
from shortmem.models.limits import check_objective
from shortmem.sources.base import Source
from shortmem.sources.environment.lanes import Copies, Lanes, Vector
from shortmem.sources.environment.recording import Reader
from shortmem.sources.environment.spaces import LARGEST_READING, MAX_SYMBOLS, SpacesInterface
from shortmem.sources.environment.stream import EnvironmentStream
from shortmem.sources.environment.workers import SharedCopies, Workers
from shortmem.steps import MAX_AGE

PREFIX = "gym:"
DISCOUNT = 0.99
COPIES = 64
LONGEST_EPISODE = 10_000  # where episodes are cut, if the environment declares no limit


def is_environment(source: Any) -> bool:
    """Whether this is `gym:ID`, an environment, or a function that may make one."""
    if isinstance(source, str):
        return source.lower().startswith(PREFIX)
    return callable(source) or _is_instance(source)


def open_environment(
    environment: Any,
    discount: float | None = None,
    horizon: int | None = None,
    jobs: int = 1,
    *,
    action_levels: int | None = None,
) -> EnvironmentSource:
    """The source for an ID, a single or vector environment, or a function that makes either.

    Box actions are laid on a grid with `action_levels` points along each axis.
    """
    if _is_instance(environment):
        return EnvironmentSource(environment, None, jobs, action_levels).with_objective(
            discount, horizon
        )
    first, make = _by_id(environment) if isinstance(environment, str) else _by_call(environment)
    try:
        return EnvironmentSource(first, make, jobs, action_levels).with_objective(discount, horizon)
    except ShortmemError:
        first.close()
        raise


class EnvironmentSource(Source):
    """Its values are mean episode returns. The discount only shapes what learners aim at."""

    efficient_batch = 4096
    evaluation_steps = 50_000
    training_steps = 500_000

    def __init__(
        self, first: Any, make: Callable[[], Any] | None, jobs: int, action_levels: int | None
    ) -> None:
        self._vector = hasattr(first, "num_envs")
        prefix = "single_" if self._vector else ""
        self._spaces = [
            getattr(first, f"{prefix}{role}_space", None) for role in ("observation", "action")
        ]
        self.own = _named(
            SpacesInterface.of(self._spaces[0], self._spaces[1], action_levels), first
        )
        self.interface = self.own
        self.name = PREFIX + first.spec.id if first.spec else type(first.unwrapped).__name__
        self.discount = DISCOUNT
        self.chose_discount = True  # false once the user gives one
        self.time_limit = _time_limit(first)
        self._first = first
        self._closers: list[Callable[[], Any]] = [first.close] if make else []
        self._workers = None
        if make and not self._vector and _makes_copies(make, first):
            self._workers = Workers(make, jobs)
            self._closers.append(self._workers.close)
        self._shared: dict[Any, Lanes] = {}

    def open(
        self, rng: np.random.Generator, window: int, length: int | None = None
    ) -> EnvironmentStream:
        # A declared limit is the environment's to keep, so this only stops one that never ends.
        longest = max(self.time_limit or 0, LONGEST_EPISODE)
        length = min(length or self.horizon or longest, MAX_AGE)
        return EnvironmentStream(self, rng, window, length)

    def lanes_for(self, stream: EnvironmentStream) -> Lanes:
        """Copies that last as long as the stream does, if the environment can be copied."""
        if self._workers is None:
            return self._only_lanes()
        lanes = SharedCopies(self.own, COPIES, self._workers)
        self._closers.append(weakref.finalize(stream, lanes.close))
        return lanes

    @property
    def longest_episode(self) -> int:
        return self.horizon or self.time_limit or LONGEST_EPISODE

    @property
    def guard(self) -> int | None:
        """The length at which episodes are cut, if nobody has set a limit."""
        return None if self.horizon or self.time_limit else LONGEST_EPISODE

    def _only_lanes(self) -> Lanes:
        grid, first = self.own.grid, self._first
        if grid not in self._shared:
            self._shared[grid] = (
                Vector(self.own, first)
                if self._vector
                else Copies(self.own, 1, lambda: first, owned=False)
            )
        return self._shared[grid]

    def with_objective(self, discount: float | None, horizon: int | None) -> EnvironmentSource:
        source = copy(self)
        if horizon is not None:
            source.horizon = horizon
            source.discount = 1.0 if self.chose_discount else self.discount
        if discount is not None:
            source.discount, source.chose_discount = discount, False
        check_objective(source.discount, source.horizon)
        return source

    def aligned(self, interface: Interface) -> EnvironmentSource:
        if interface == self.interface:
            return self
        source = copy(self)
        source.interface = interface
        if isinstance(interface, SpacesInterface) and interface.grid != self.own.grid:
            # The policy may have been learned on another grid over the same Box.
            leaves = [leaf for _, leaf in self.own.action_space.leaves("")]
            boxed = [not leaf.sizes for leaf in leaves for _ in range(leaf.width)]
            if levels := max(map(len, compress(interface.grid, boxed)), default=0):
                source.own = SpacesInterface.of(self._spaces[0], self._spaces[1], max(levels, 2))
        for name in ("reader", "own_actions"):
            vars(source).pop(name, None)
            getattr(source, name)  # A mismatch is reported now, and not at the first step.
        return source

    @cached_property
    def own_actions(self) -> Ints:
        """The environment's number for each action of `interface`."""
        return positions(self.interface.actions, self.own.actions, f"{self.name} has no action")

    @cached_property
    def reader(self) -> Reader:
        """A log does not say which whole numbers are symbols, so either kind is read as either."""
        own, wanted = self.own, self.interface
        if len(own.discrete) != len(wanted.columns) + len(wanted.readings):
            raise InputError(
                f"the policy reads {len(wanted.columns)} symbols and {len(wanted.readings)} "
                f"numbers, but {self.name} shows {len(own.columns)} and {len(own.readings)}"
            )
        names = [*(column.name for column in wanted.columns), *wanted.readings]
        own_names = [*(column.name for column in own.columns), *own.readings]
        ranks = np.argsort(np.argsort(~own.discrete, kind="stable"))
        targets = positions(own_names, names, "the policy has never heard of")[ranks]
        starts, offsets, symbols = np.zeros(len(ranks), np.int64), [0], []
        for k, (rank, target) in enumerate(zip(ranks, targets.tolist(), strict=True)):
            if target >= len(wanted.columns):
                targets[k] -= len(wanted.columns)
            else:
                column = wanted.columns[target]
                if own.discrete[k]:
                    starts[k], labels = own.starts[rank], own.columns[rank].labels
                else:
                    values = _span(column)
                    starts[k], labels = values.start, tuple(map(str, values))
                known = {label: symbol for symbol, label in enumerate(column.labels)}
                symbols += [known.get(label, -1) for label in labels]
            offsets.append(len(symbols))
        return Reader(targets, starts, np.array(offsets), np.array(symbols, np.int32))

    def complaint(self, values: Floats, position: int) -> str:
        """What is wrong with one number among some observations, laid end to end."""
        own, value = self.own, values[position]
        coordinate = position % len(own.discrete)
        rank = np.count_nonzero(own.discrete[:coordinate] == own.discrete[coordinate])
        if not own.discrete[coordinate]:
            if abs(value) <= LARGEST_READING:
                return f"the policy has never heard of the {own.readings[rank]} {value:g}"
            return (
                f"{self.name} gave {value} as {own.readings[rank]}. Readings must be finite: mend "
                "the environment, or wrap it in gymnasium.wrappers.TransformObservation."
            )
        column = own.columns[rank]
        if value - own.starts[rank] in range(len(column.labels)):
            label = column.labels[int(value) - own.starts[rank]]
            return f"the policy has never heard of the {column.name} {label!r} of {self.name}"
        return f"{self.name} gave {value:g} as {column.name}, which is outside its own space"

    def describe(self) -> dict[str, Any]:
        sizes = self.own.column_sizes
        return {
            "observation_space": str(self._spaces[0]),
            "action_space": str(self._spaces[1]),
            "actions": self.own.n_actions,
            "observations": sizes[0] if len(sizes) == 1 and not self.own.readings else None,
            "discrete_columns": len(sizes),
            "readings": len(self.own.readings),
            "horizon": self.horizon,
            "longest_episode": self.longest_episode,
        }

    def close(self) -> None:
        while self._closers:
            self._closers.pop()()


def _span(column: Column) -> range:
    """The whole numbers from a column's least label to its greatest."""
    values = [int(label) for label in column.labels if label.removeprefix("-").isdecimal()]
    if not values or max(values) - min(values) >= MAX_SYMBOLS:
        raise InputError(f"the policy reads {column.name} as a symbol, but it is a number")
    return range(min(values), max(values) + 1)


def _is_instance(source: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # Without it loaded, there can be no environment.
    return gymnasium is not None and isinstance(source, gymnasium.Env | gymnasium.vector.VectorEnv)


def _by_id(name: str) -> tuple[Any, Callable[[], Any]]:
    import gymnasium

    name = name[len(PREFIX) :] if name.lower().startswith(PREFIX) else name
    try:
        first: Any = gymnasium.make(name, disable_env_checker=True)
    except Exception as error:
        raise InputError(
            f"cannot make {PREFIX}{name}: {str(error).rstrip('.')}. An environment that another "
            f"package registers is written {PREFIX}PACKAGE:ID."
        ) from error
    return first, partial(gymnasium.make, first.spec)


def _by_call(make: Callable[[], Any]) -> tuple[Any, Callable[[], Any]]:
    try:
        first = make()
    except Exception as error:
        raise InputError(f"cannot make the environment: {type(error).__name__}: {error}") from error
    if not _is_instance(first):
        raise InputError(f"the function made a {type(first).__name__}, not a Gymnasium environment")
    return first, make


def _makes_copies(make: Callable[[], Any], first: Any) -> bool:
    """Whether a second call gives a second environment. `lambda: env` does not, nor a busy port."""
    try:
        second = make()
    except Exception:
        return False
    if second.unwrapped is first.unwrapped:
        return False
    second.close()
    return True


def _named(own: SpacesInterface, environment: Any) -> SpacesInterface:
    """With a problem's own names, if this is one of ours, so that policies carry over."""
    names = getattr(environment.unwrapped, "interface", None)
    if not isinstance(names, Interface) or (
        names.n_actions,
        names.column_sizes,
        len(names.readings),
    ) != (own.n_actions, own.column_sizes, len(own.readings)):
        return own
    return replace(own, actions=names.actions, columns=names.columns, readings=names.readings)


def _time_limit(environment: Any) -> int | None:
    """The limit in force, which a vector environment's `spec` may not hold."""
    inner, spec = environment.unwrapped, environment.spec
    for holder in (environment, *getattr(inner, "envs", ())[:1]):
        if hasattr(holder, "has_wrapper_attr") and holder.has_wrapper_attr("_max_episode_steps"):
            return int(holder.get_wrapper_attr("_max_episode_steps"))
    limit = spec and (spec.kwargs.get("max_episode_steps") or spec.max_episode_steps)
    return int(limit) if limit else None
