"""What a source of experience is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.interface import Interface
from shortmem.policies import Policy
from shortmem.steps import Steps

BATCH = 32_768  # steps in a batch, unless a learner wants fresher behaviour
UNLIMITED = 2**62


class Stream(ABC):
    """Episodes under way, side by side. They carry on from one batch to the next."""

    cut: int = 0  # the episodes so far that had no limit of their own, and were cut short

    @abstractmethod
    def collect(self, policy: Policy, steps: int, episodes: int = UNLIMITED) -> Steps:
        """Act by `policy` for at least one step and at most `steps`.

        No episode is started once `episodes` have ended in this batch or are under way.
        """


class Source(ABC):
    """A system to learn from. Subclass it, with a Stream, to add one."""

    name: str
    interface: Interface
    discount: float  # what learners discount by
    horizon: int | None = None  # if set, episodes end by then and policies see the step number
    sign: float = 1.0  # -1 if the user's values are costs; batches always hold rewards
    reward_range: tuple[float, float] | None = None  # of one step, if the source declares it
    thread_safe: bool = False  # whether its streams can run side by side in threads
    efficient_batch: int = 0  # below this many steps, a batch costs noticeably more a step
    evaluation_steps: int = 200_000  # spent on a final value by rollouts
    training_steps: int = 1_000_000  # the default budget

    @abstractmethod
    def open(self, rng: np.random.Generator, window: int, length: int | None = None) -> Stream:
        """Start a stream whose batches hold `window` steps of history.

        A system that runs for ever is restarted after `length` steps, or a length of its own
        choosing. UNLIMITED asks for one unbroken trajectory.
        """

    def aligned(self, interface: Interface) -> Source:
        """The source with its actions and observations numbered, by name, as in `interface`."""
        from shortmem.sources.renamed import Renamed  # It builds on this module.

        return self if interface == self.interface else Renamed(self, interface)

    def with_objective(self, discount: float | None, horizon: int | None) -> Source:
        """The source under `--discount` and `--horizon`."""
        if discount in (None, self.discount) and horizon in (None, self.horizon):
            return self
        raise InputError(f"{self.name} has a fixed discount and horizon")

    def describe(self) -> dict[str, Any]:
        """What `info` reports."""
        return {"actions": self.interface.n_actions, "horizon": self.horizon}

    def identity(self) -> list[Any]:
        """What tells it from any other source, as plain data. A checkpoint keeps its digest."""
        settings = [getattr(self, name) for name in getattr(self, "__dataclass_fields__", ())]
        return [self.interface, self.discount, self.horizon, self.name, *settings]

    def possible_rewards(self) -> Floats | None:
        """The rewards that can be paid, if the source declares them as it does its observations."""
        return None

    @property
    def endless(self) -> bool:
        """Whether episodes never end by themselves, so that returns are discounted sums."""
        return False

    @property
    def lookahead(self) -> float:
        """About how many steps' rewards a value adds up."""
        return min(1 / max(1 - self.discount, 1e-9), self.horizon or np.inf)

    def close(self) -> None:  # noqa: B027
        """Release whatever the source holds."""


def meet(source: Source, policy: Policy) -> tuple[Source, Policy]:
    """A source and a policy that number actions and observations alike, matched by name."""
    policy = policy.aligned(source.interface)
    return source.aligned(policy.interface), policy


def new_generator(seed: int | None) -> np.random.Generator:
    """The generator for a run. SFC64 is NumPy's fastest, and simulation is mostly random bits."""
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    return np.random.Generator(np.random.SFC64(seed))
