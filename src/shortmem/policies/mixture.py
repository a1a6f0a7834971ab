"""A policy that draws one of its members at the start of each episode."""

from dataclasses import dataclass

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.policies.base import Policy
from shortmem.steps import Steps


@dataclass(eq=False, repr=False)
class Mixture(Policy, kind="mixture"):
    """`best` is the position of the member that is thought to be the best on its own."""

    members: tuple[Policy, ...]
    probabilities: Floats
    best: int = 0

    def __post_init__(self) -> None:
        chances = self.probabilities = np.asarray(self.probabilities, float)
        if (
            chances.shape != (len(self.members),)
            or (chances < 0).any()
            or not np.isclose(chances.sum(), 1)
        ):
            raise InputError(
                "a mixture needs a probability for each member, and they must sum to 1"
            )
        if any(member.interface != self.interface for member in self.members):
            raise InputError("the members of a mixture must share its observations and actions")
        if not 0 <= self.best < len(self.members):
            raise InputError(f"the mixture has no member {self.best}")
        self._window = max(member.window for member in self.members)
        self._cumulative = np.cumsum(chances)[:-1]

    @property
    def best_member(self) -> Policy:
        return self.members[self.best]

    @property
    def window(self) -> int:
        return self._window

    @property
    def memory_size(self) -> int:
        return 1 + max(member.memory_size for member in self.members)

    @property
    def reads_rewards(self) -> bool:
        return any(member.reads_rewards for member in self.members)

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        starting = steps.ages[rows] == 0
        memory[starting, 0] = np.searchsorted(self._cumulative, rng.random(starting.sum()), "right")
        actions = np.empty(len(rows), np.int32)
        for position in np.unique(memory[:, 0]):
            member, lanes = self.members[position], np.flatnonzero(memory[:, 0] == position)
            own = memory[lanes, 1 : 1 + member.memory_size]
            actions[lanes] = member.act(steps, rows[lanes], own, rng)
            memory[lanes, 1 : 1 + member.memory_size] = own
        return actions

    def __repr__(self) -> str:
        return f"<Mixture of {len(self.members)} policies>"
