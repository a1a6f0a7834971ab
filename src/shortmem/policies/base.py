"""What every policy can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shortmem import storage
from shortmem.compiled import Ints
from shortmem.errors import InputError
from shortmem.interface import START, Interface
from shortmem.steps import MAX_AGE, Steps

OTHER_SUFFIXES = (".json", ".pomdp", ".pomdpx", ".csv", ".tsv", ".parquet", ".toml")
AGENT_ROWS = 256  # steps that an agent takes before it moves its window back to the first row


@dataclass(eq=False, repr=False)
class Policy(storage.Storable, ABC):
    """A rule for acting. `notes` records how it was made and what it was worth."""

    interface: Interface
    notes: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def window(self) -> int:
        """The number of past steps that `act` reads."""
        return 0

    @property
    def memory_size(self) -> int:
        """The number of integers that `act` carries from step to step."""
        return 0

    @property
    def reads_rewards(self) -> bool:
        return False

    @abstractmethod
    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        """Choose an action at each of `rows`, and update that row's line of `memory`.

        `memory` is int32 (len(rows), memory_size). At a row of age 0 it may hold anything.
        """

    def aligned(self, interface: Interface) -> Policy:
        """The policy numbered as `interface` is, if it can be. Otherwise the source must adapt."""
        return self

    def agent(self, seed: int | None = None) -> Agent:
        return Agent(self, np.random.default_rng(seed))

    def save(self, path: storage.FilePath) -> None:
        """Write the policy as one `.npz` file, atomically."""
        check_policy_path(path)
        storage.save(self, path)


def check_policy_path(path: storage.FilePath) -> None:
    """Find out, before the work starts, whether a policy can be saved there and loaded again."""
    if (suffix := Path(path).suffix.lower()) in OTHER_SUFFIXES:
        hint = ", then use export --format controller" if suffix == ".json" else ""
        raise InputError(f"a policy is not a {suffix} file. Name {path} with .npz{hint}.")
    storage.check_writable(path)


class Agent:
    """A policy with its memory, to be run one step at a time."""

    def __init__(self, policy: Policy, rng: np.random.Generator) -> None:
        self.policy = policy
        self._rng = rng
        self._steps = Steps.blank(policy.interface, policy.window + AGENT_ROWS)
        self._memory = np.zeros((1, policy.memory_size), np.int32)
        self._rows = np.zeros(1, np.int64)
        self._row: int | None = None
        labels = policy.interface.columns[0].labels if policy.interface.columns else ()
        self._start = labels.index(START) if START in labels else None
        self._needs_reward = policy.reads_rewards

    def reset(self, observation: Any = None, *, action_mask: Any = None) -> Any:
        """Start an episode and return its first action. A `.pomdp` model starts with None."""
        return self._act(0, 0, observation, action_mask)

    def step(
        self, observation: Any, reward: float | None = None, *, action_mask: Any = None
    ) -> Any:
        """Take in what followed the last action, and return the next one.

        Only a policy whose window holds rewards needs `reward`. Give a cost as its negative.
        """
        steps, row = self._steps, self._row
        if row is None:
            raise InputError("call reset() before step()")
        if self._needs_reward:
            if reward is None or not np.isfinite(reward):
                raise InputError("this policy remembers rewards: call step(observation, reward)")
            steps.rewards[row] = reward
        if row + 1 == len(steps):
            kept = self.policy.window + 1
            steps.copy_rows(slice(kept), steps, slice(-kept, None))
            row = self._row = kept - 1
        return self._act(row + 1, min(int(steps.ages[row]) + 1, MAX_AGE), observation, action_mask)

    def _act(self, row: int, age: int, observation: Any, action_mask: Any) -> Any:
        steps, interface = self._steps, self.policy.interface
        interface.encode(observation, steps.symbols[row], steps.readings[row])
        if age and self._start is not None and steps.symbols[row, 0] == self._start:
            raise InputError(f"{observation!r} is not an observation that can follow an action")
        steps.ages[row] = age
        if action_mask is not None:
            action_mask = interface.allowed(action_mask)
            if np.shape(action_mask) != (interface.n_actions,) or not np.any(action_mask):
                raise InputError(f"action_mask must allow one of the {interface.n_actions} actions")
            if steps.allowed is None:
                steps.allowed = np.ones((len(steps), interface.n_actions), bool)
        if steps.allowed is not None:
            steps.allowed[row] = True if action_mask is None else action_mask
        self._rows[0] = self._row = row
        action = int(self.policy.act(steps, self._rows, self._memory, self._rng)[0])
        steps.actions[row] = action
        return interface.decode(action)
