"""An environment as a source of experience.

An ID or a function lets many copies run side by side, which shares the cost of choosing actions.
An object is never copied, since it may stand for something real, so its streams take turns.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from shortmem.compiled import Ints
from shortmem.interface import Interface, positions
from shortmem.models.limits import check_objective
from shortmem.sources.base import Source
from shortmem.sources.environment.interface import SpacesInterface
from shortmem.sources.environment.lanes import Copies, Lanes, Vector
from shortmem.sources.environment.reader import Reader, reader_for
from shortmem.sources.environment.stream import EnvironmentStream
from shortmem.sources.environment.workers import SharedCopies, Workers
from shortmem.steps import MAX_AGE

PREFIX = "gym:"
DISCOUNT = 0.99
COPIES = 64
LONGEST_EPISODE = 10_000  # where episodes are cut, if the environment declares no limit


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
        return reader_for(self.own, self.interface, self.name)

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
