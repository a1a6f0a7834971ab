"""Copies of an environment that are stepped side by side, each in a lane of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats
from shortmem.errors import InputError
from shortmem.sources.environment.interface import SpacesInterface


class Lanes(ABC):
    """Each call leaves its results in the arrays below, at the lanes that it touched.

    Results are copied there at once, since an environment may reuse its own arrays.
    """

    can_pause = True  # whether a lane keeps its episode while others step without it
    user: object = None  # the stream whose episodes are under way

    def __init__(self, interface: SpacesInterface, count: int) -> None:
        self.interface = interface
        self.count = count
        space = interface.observation_space
        kind = np.float32 if space.dtype == "float32" else float
        self.observations: Floats = np.zeros((count, space.width), kind)
        self.rewards = np.zeros(count)
        self._ends = np.zeros((2, count), bool)
        self.terminated, self.truncated = self._ends
        self.allowed: Bools | None = None  # made when the first action mask is seen

    @abstractmethod
    def begin(self, lanes: list[int], seeds: list[int | None]) -> None:
        """Start an episode in each of `lanes`."""

    @abstractmethod
    def step(self, lanes: list[int], actions: list[int]) -> None:
        """Take one action in each of `lanes`."""

    def ready(self, idle: list[int], rng: np.random.Generator) -> list[int]:
        """Those of the `idle` lanes that can begin now: some, if all are idle."""
        return idle

    def forget(self) -> None:  # noqa: B027
        """Give up the episodes under way."""

    def close(self) -> None:  # noqa: B027
        """Close the environments that were made here."""

    def note_mask(self, lane: int, mask: Any) -> None:
        if mask is not None and self.allowed is None:
            self.allowed = np.ones((self.count, self.interface.n_actions), bool)
        if self.allowed is not None:
            self.allowed[lane] = True if mask is None else self.interface.allowed(mask)


class Copies(Lanes):
    """Single environments. `make` is called for a lane when it is first used."""

    def __init__(
        self, interface: SpacesInterface, count: int, make: Callable[[], Any], owned: bool = True
    ) -> None:
        super().__init__(interface, count)
        self._make = make
        self._owned = owned
        self._environments: dict[int, Any] = {}
        self._steppers: list[Any] = [None] * count
        space, width = interface.observation_space, interface.observation_space.width
        # A number, or a vector of the right type, is quickest copied through a memoryview.
        self._flat: Any = self.observations.ravel().data
        self._places = [
            slice(lane * width, (lane + 1) * width) if space.shape else lane
            for lane in range(count)
        ]
        self._quick = not space.parts
        self._arrays = None if space.parts else self.observations.reshape(count, *space.shape)
        self._decode: Callable[[int], Any] | None = interface.decode
        if all(isinstance(member, int) for member in interface.members):
            in_order = interface.members == list(range(interface.n_actions))
            self._decode = None if in_order else interface.members.__getitem__

    def begin(self, lanes: list[int], seeds: list[int | None]) -> None:
        environments = self._environments
        for lane, seed in zip(lanes, seeds, strict=True):
            if lane not in environments:
                environments[lane] = self._make()
                environments[lane].action_space.seed(seed)
                self._steppers[lane] = environments[lane].step
            observation, info = environments[lane].reset(seed=seed)
            self._store(lane, observation)
            if self.allowed is not None or "action_mask" in info:
                self.note_mask(lane, info.get("action_mask"))

    def step(self, lanes: list[int], actions: list[int]) -> None:
        # Each line of this loop counts, since a light environment takes a few microseconds.
        steppers, flat, places, quick = self._steppers, self._flat, self._places, self._quick
        rewards: Any = self.rewards.data
        masked = self.allowed is not None
        members = actions if self._decode is None else map(self._decode, actions)
        self._ends.fill(False)
        for lane, member in zip(lanes, members, strict=True):
            observation, reward, ended, cut, info = steppers[lane](member)
            try:
                rewards[lane] = reward
                if quick:
                    try:
                        flat[places[lane]] = observation
                    except (TypeError, ValueError):
                        quick = self._quick = False
                if not quick:
                    self._store(lane, observation)
                if ended or cut:
                    self.terminated[lane], self.truncated[lane] = ended, cut
                if masked or "action_mask" in info:
                    self.note_mask(lane, info.get("action_mask"))
            except InputError:
                raise
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"step() gave the observation {observation!r}, the reward {reward!r} and the "
                    f"info {info!r}. It must give a member of its space, one number and a dict."
                ) from error

    def _store(self, lane: int, observation: Any) -> None:
        space = self.interface.observation_space
        if space.scalars or (type(observation) is int and space.width == 1):
            self.observations[lane] = observation
        elif self._arrays is not None and getattr(observation, "shape", None) == space.shape:
            self._arrays[lane] = observation
        else:
            space.flatten(observation, self.observations[lane])

    def close(self) -> None:
        while self._owned and self._environments:
            self._environments.popitem()[1].close()


class Vector(Lanes):
    """A vector environment, in any of Gymnasium's three autoreset modes.

    All its lanes step together. One that has no episode of ours takes a filler action, whose
    result is dropped, until it shows the first observation of a new episode.
    """

    can_pause = False

    def __init__(self, interface: SpacesInterface, environment: Any) -> None:
        from gymnasium.vector import AutoresetMode

        super().__init__(interface, environment.num_envs)
        self._environment = environment
        # Gymnasium's own classes share their metadata between instances, so it can be stale.
        mode = getattr(environment.unwrapped, "autoreset_mode", None)
        self._mode = AutoresetMode(mode or environment.metadata.get("autoreset_mode", "NextStep"))
        self._shown = np.zeros_like(self.observations)  # what each lane shows now
        self._info: dict[str, Any] = {}
        self._fresh = np.zeros(self.count, bool)  # whether that is an episode's first observation
        self._over = np.zeros(self.count, bool)  # whether the next step only resets the lane

    def ready(self, idle: list[int], rng: np.random.Generator) -> list[int]:
        if len(idle) == self.count and not self._fresh.all():
            self._show(*self._environment.reset(seed=int(rng.integers(2**31))))
            self._fresh[:], self._over[:] = True, False
        return [lane for lane in idle if self._fresh[lane]]

    def forget(self) -> None:
        self._fresh[:] = False

    def begin(self, lanes: list[int], seeds: list[int | None]) -> None:
        self.observations[lanes] = self._shown[lanes]
        self._note_masks(lanes, self._info)

    def step(self, lanes: list[int], actions: list[int]) -> None:
        chosen = np.zeros(self.count, int)
        if "action_mask" in self._info:
            self._note_masks(list(range(self.count)), self._info)
            chosen = chosen if self.allowed is None else self.allowed.argmax(axis=1)
        chosen[lanes] = actions
        members = self.interface.action_space.assemble(self.interface.points[chosen])
        shown, self.rewards[:], self.terminated[:], self.truncated[:], info = self._step(members)
        self._show(shown, info)
        self.observations[:] = self._shown
        self._note_masks(lanes, info)
        over = self.terminated | self.truncated
        if self._mode.name == "NEXT_STEP":
            self._fresh, self._over = self._over, over
            return
        self._fresh = over
        if over.any() and self._mode.name == "SAME_STEP":
            ended = np.flatnonzero(over).tolist()
            for lane in ended:
                final = info["final_obs"][lane]
                self.interface.observation_space.flatten(final, self.observations[lane])
            self._note_masks(ended, info.get("final_info", {}))
        elif over.any():
            shown, first_info = self._environment.reset(options={"reset_mask": over.copy()})
            self._shown[over] = self.interface.observation_space.flatten_many(shown)[over]
            masks = [self._mask(first_info if over[k] else info, k) for k in range(self.count)]
            self._info = {"action_mask": masks}

    def _step(self, members: Any) -> Any:
        inner = self._environment.unwrapped
        if self._mode.name != "SAME_STEP" or not isinstance(getattr(inner, "envs", None), list):
            return self._environment.step(members)
        # SyncVectorEnv keeps the last observation without a copy, and a reset may overwrite it.
        originals, inner.envs = inner.envs, [_Copying(each) for each in inner.envs]
        try:
            return self._environment.step(members)
        finally:
            inner.envs = originals

    def _show(self, observations: Any, info: dict[str, Any]) -> None:
        self._shown[:] = self.interface.observation_space.flatten_many(observations)
        self._info = info

    def _note_masks(self, lanes: list[int], info: dict[str, Any]) -> None:
        if self.allowed is not None or "action_mask" in info:
            for lane in lanes:
                self.note_mask(lane, self._mask(info, lane))

    @staticmethod
    def _mask(info: dict[str, Any], lane: int) -> Any:
        given = "action_mask" in info and ("_action_mask" not in info or info["_action_mask"][lane])
        return info["action_mask"][lane] if given else None


class _Copying:
    """An environment whose last step of an episode shares no arrays with it."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self._environment, name)

    def step(self, action: Any) -> Any:
        observation, *rest = self._environment.step(action)
        return deepcopy(observation) if rest[1] or rest[2] else observation, *rest
