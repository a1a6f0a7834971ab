"""The episodes of an environment, as batches of steps.

Each lane writes to its own stretch of one long batch, where the acting policy reads its window.
When the batch is due or a stretch is full, the written rows are copied out, and each lane's last
window moves to the front of its stretch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shortmem.compiled import Ints
from shortmem.errors import InputError, ShortmemError, SourceError
from shortmem.policies import Policy
from shortmem.sources.base import UNLIMITED, Stream
from shortmem.sources.batches import joined, take
from shortmem.sources.environment.reader import complaint
from shortmem.sources.environment.recording import BAD_REWARD, FINE, record_start, record_step
from shortmem.steps import IDLE, MAX_AGE, TRUNCATED, Steps

if TYPE_CHECKING:
    from shortmem.sources.environment.source import EnvironmentSource

FIRST_LANES = 4  # Two more open as each episode ends. With all open, a short run would end none.
BATCH_NUMBERS = 16_000_000
STRETCH_ROWS = 10_000  # for all the lanes together, so that they stay in the processor's cache


class FaultyOutput(SourceError, InputError):
    """The environment returned something that cannot be learned from."""


class EnvironmentStream(Stream):
    """Episodes are numbered as they start, and `finished` holds the numbers of the last returns."""

    def __init__(
        self, source: EnvironmentSource, rng: np.random.Generator, window: int, length: int
    ) -> None:
        self.source = source
        self.lanes = lanes = source.lanes_for(self)
        self.rng = rng
        self.window = window
        self.length = length
        self.finished: Ints = np.zeros(0, np.int64)
        self._most_steps = max(BATCH_NUMBERS // lanes.observations.shape[1], lanes.count)
        stretch = max(STRETCH_ROWS // lanes.count, 8 * window, 50)
        self._stride = window + 3 + min(self._most_steps // lanes.count, stretch)
        self._rows = Steps.blank(source.interface, lanes.count * self._stride)
        self._fronts = np.arange(lanes.count) * self._stride
        self._cursors = self._fronts.copy()  # each lane's newest row, or if idle its next free one
        self._running = np.zeros(lanes.count, bool)
        self._ended = np.zeros(lanes.count, np.int64)  # first come the lanes that just ended
        self._seeded = set[int]()
        self._numbers = [0] * lanes.count
        self._returns = np.zeros(lanes.count)
        self._memory = np.zeros((lanes.count, 0), np.int32)
        self._open = FIRST_LANES if lanes.can_pause else lanes.count
        self._started = 0
        self._seeds: Sequence[int] = ()
        self._token = object()

    def __getstate__(self) -> dict[str, Any]:
        """A checkpoint cannot hold an environment, so a resumed run starts new episodes."""
        return {name: getattr(self, name) for name in ("source", "rng", "window", "length")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        EnvironmentStream.__init__(self, **state)

    def restart(self, seeds: Sequence[int] = ()) -> None:
        """Give up the episodes under way, and number the next from 0.

        They start from `seeds`, except in a vector environment, which seeds its own episodes.
        """
        self._abandon()
        self._started, self._seeds, self._open = 0, seeds, self.lanes.count

    def _abandon(self) -> None:
        self._running[:] = False
        self._cursors[:] = self._fronts
        self._rows.kinds[:] = IDLE
        self.lanes.forget()

    def collect(self, policy: Policy, steps: int, episodes: int = UNLIMITED) -> Steps:
        if policy.window > self.window:
            raise ValueError(f"the stream keeps {self.window} steps, and the policy reads more")
        if self.lanes.user is not self._token:
            self._abandon()
            self._seeded.clear()
        if self._memory.shape[1] != policy.memory_size:
            self._memory = np.zeros((self.lanes.count, policy.memory_size), np.int32)
        self.lanes.user = None  # so that a batch which fails leaves no episode half recorded
        batch = self._collect(policy, min(steps, self._most_steps), episodes)
        self.lanes.user = self._token
        return batch

    def _collect(self, policy: Policy, steps: int, episodes: int) -> Steps:
        pieces: list[Steps] = []
        returns: list[float] = []
        finished: list[int] = []
        active: Ints = np.flatnonzero(self._running)
        steps_left, room = steps, 0
        while steps_left and len(returns) < episodes:
            most = min(episodes - len(returns), steps, self._open, self.lanes.count)
            if room <= 0:  # A round adds at most two rows to a lane.
                room = (self._stride - 2 - int((self._cursors - self._fronts).max())) // 2
                if room <= 0 and steps_left < steps:
                    pieces.append(self._flush())
            if len(active) < most:
                active = self._begin(most - len(active))
            if len(active) > steps_left and steps_left < steps and not self.lanes.can_pause:
                break
            stepping = active[: min(steps_left, episodes - len(returns))]
            ended = self._step(policy, stepping)
            if len(stepping) < len(active) and not self.lanes.can_pause:
                self._cursors[active[len(stepping) :]] += 1
                self._running[active[len(stepping) :]] = False
                active = np.flatnonzero(self._running)
            if ended:
                for lane in self._ended[:ended].tolist():
                    returns.append(self._returns.item(lane))
                    finished.append(self._numbers[lane])
                active = self._running.nonzero()[0]
                self._open += 2 * ended
            steps_left -= len(stepping)
            room -= 1
        batch = joined([*pieces, self._flush()])
        batch.returns, self.finished = np.array(returns), np.array(finished, np.int64)
        if self.length == self.source.guard:
            self.cut += int((batch.kinds[batch.ages == self.length - 1] == TRUNCATED).sum())
        return batch

    def _begin(self, count: int) -> Ints:
        """Start up to `count` episodes, and return the lanes that are then running."""
        lanes, rows = self.lanes, self._rows
        try:
            chosen = lanes.ready((~self._running).nonzero()[0].tolist(), self.rng)[:count]
            lanes.begin(chosen, [self._next_seed(lane) for lane in chosen])
        except Exception as error:
            raise self._failure(error) from error
        if chosen:
            new = np.array(chosen)
            fault = record_start(
                self.source.reader, lanes.observations, new, self._cursors, self._running,
                self._returns, rows.symbols, rows.readings, rows.ages,
            )  # fmt: skip
            if fault != FINE:
                raise self._complaint(fault, new)
            if lanes.allowed is not None:
                self._record_masks(new, self._cursors[new])
        return self._running.nonzero()[0]

    def _next_seed(self, lane: int) -> int | None:
        """Number a lane's new episode. Seeding is slow, so a lane is usually seeded only once."""
        number = self._numbers[lane] = self._started
        self._started += 1
        if number < len(self._seeds):
            self._seeded.discard(lane)
            return self._seeds[number]
        if lane in self._seeded:
            return None
        self._seeded.add(lane)
        return int(self.rng.integers(2**31))

    def _step(self, policy: Policy, stepping: Ints) -> int:
        """Take a step in each of these lanes, and return the number of episodes that end."""
        lanes, rows, source = self.lanes, self._rows, self.source
        newest = self._cursors[stepping]
        if self._memory.size:
            memory = self._memory[stepping]
            actions = policy.act(rows, newest, memory, self.rng)
            self._memory[stepping] = memory
        else:
            actions = policy.act(rows, newest, self._memory[: len(stepping)], self.rng)
        rows.actions[newest] = actions
        own = actions if source.interface is source.own else source.own_actions[actions]
        try:
            lanes.step(stepping.tolist(), own.tolist())
        except Exception as error:
            raise self._failure(error) from error
        fault, ended = record_step(
            source.reader, lanes.observations, lanes.rewards, lanes.terminated, lanes.truncated,
            stepping, self._cursors, self._running, self._returns, self._ended,
            rows.symbols, rows.readings, rows.rewards, rows.ages, rows.kinds,
            source.horizon or MAX_AGE, self.length,
        )  # fmt: skip
        if fault != FINE:
            raise self._complaint(fault, stepping)
        if lanes.allowed is not None:
            self._record_masks(stepping, newest + 1)
        return ended

    def _record_masks(self, lanes: Ints, rows: Ints) -> None:
        assert self.lanes.allowed is not None
        if self._rows.allowed is None:
            self._rows.allowed = np.ones((len(self._rows), len(self.source.own_actions)), bool)
        allowed = self.lanes.allowed[lanes][:, self.source.own_actions]
        stuck = allowed.sum(axis=1) == 0
        if (stuck & self._running[lanes]).any():
            raise FaultyOutput(
                f"{self.source.name} gave an action_mask that allows nothing, though its episode "
                "goes on. End the episode there, or allow an action."
            )
        self._rows.allowed[rows] = allowed | stuck[:, None]

    def _flush(self) -> Steps:
        """Take out the rows that were written, and keep each running lane's last window."""
        rows, cursors, running = self._rows, self._cursors, self._running
        stepped = rows.kinds[np.maximum(cursors - 1, self._fronts)] != IDLE
        ends = cursors + (running & stepped)
        # A lane that has not stepped holds only history, which the batch must not end with.
        waiting = running & ~stepped
        ends[waiting] -= np.minimum(rows.ages[cursors[waiting]], self.window)
        batch = take(rows, _ranges(self._fronts, ends))

        kept = np.where(running, np.minimum(rows.ages[cursors * running], self.window), 0)
        origins = _ranges(cursors - kept, cursors + running)
        cursors[:] = self._fronts + kept
        targets = _ranges(self._fronts, cursors + running)
        rows.copy_rows(targets, rows, origins)
        if rows.allowed is not None:
            rows.allowed[targets] = rows.allowed[origins]
        rows.kinds[:] = IDLE
        return batch

    def _failure(self, error: Exception) -> SourceError:
        name = self.source.name
        if isinstance(error, ShortmemError):
            return FaultyOutput(f"{name}: {error}")
        return SourceError(f"{name} failed with {type(error).__name__}: {error}")

    def _complaint(self, fault: int, lanes: Ints) -> FaultyOutput:
        source, shown = self.source, self.lanes.observations.ravel()
        if fault != BAD_REWARD:
            return FaultyOutput(complaint(source.own, source.name, shown, fault))
        reward = next(value for value in self.lanes.rewards[lanes] if not np.isfinite(value))
        return FaultyOutput(
            f"{source.name} paid a reward of {reward}. Rewards must be finite: mend the "
            "environment, or wrap it in gymnasium.wrappers.TransformReward."
        )


def _ranges(firsts: Ints, ends: Ints) -> Ints:
    lengths = ends - firsts
    return np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
