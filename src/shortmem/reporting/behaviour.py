"""What a policy does in practice: a sample of its windows, its actions and its links.

With no source to run on, the policy is shown made-up observations. Its responses are then still
its own, but how often each situation arises means little.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.features import Basis
from shortmem.features.continuous import OverCoordinates
from shortmem.features.quantisers import Centres, Grid, Quantised
from shortmem.features.sums import Sum
from shortmem.interface import START
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.sources.base import Source, Stream, meet
from shortmem.sources.lockstep import LockstepStream
from shortmem.sources.log import LogSource
from shortmem.steps import Steps, Windows

STEPS = 20_000
MOST_NUMBERS = 8_000_000  # in all the windows of a sample
PERSISTENCE = 0.8  # the correlation of a made-up reading with the one before
BEGINNING = -1  # stands for the last choice, at an episode's first step

Traffic = Counter[tuple[int, int, int]]  # steps, by the last choice, the symbol and the next choice


def sample_windows(
    policy: Policy, source: Source | None, rng: np.random.Generator
) -> tuple[Windows, Ints]:
    """Windows that the policy meets, and the action that it takes in each."""
    source, policy = meet(source or MadeUp(policy), policy)
    width = (policy.window + 1) * (len(policy.interface.columns) + len(policy.interface.readings))
    count = min(STEPS, max(MOST_NUMBERS // (width + 1), 200))
    if isinstance(source, LogSource):  # No step may be replayed twice.
        count = min(count, len(source.experience(policy.window).rows))
    parts, taken = [], []
    for batch in _batches(policy, source, rng, count):
        rows = np.flatnonzero(batch.kinds)
        parts.append(batch.windows(rows, policy.window))
        if isinstance(source, LogSource):  # Its actions are somebody else's.
            taken.append(policy.act(batch, rows, np.zeros((len(rows), 0), np.int32), rng))
        else:
            taken.append(batch.actions[rows])
    joined = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Windows))
    return Windows(*joined), np.concatenate(taken)


def count_traffic(
    controller: Controller, source: Source | None, rng: np.random.Generator
) -> tuple[Controller, Traffic]:
    """The controller as the source numbers it, and how often it follows each link."""
    source, aligned = meet(source or MadeUp(controller), controller)
    assert isinstance(aligned, Controller)
    counted = _Counted(aligned.interface, aligned)
    _batches(counted, source, rng, STEPS)
    return aligned, counted.traffic


def _batches(policy: Policy, source: Source, rng: np.random.Generator, steps: int) -> list[Steps]:
    stream, batches = source.open(rng, policy.window), []
    while steps > 0:
        batches.append(stream.collect(policy, steps))
        steps -= batches[-1].n_steps
    return batches


@dataclass(eq=False, repr=False)
class _Counted(Policy):
    controller: Controller
    traffic: Traffic = field(default_factory=Counter)

    @property
    def memory_size(self) -> int:
        return 1

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        last = np.where(steps.ages[rows] == 0, BEGINNING, memory[:, 0])
        actions = self.controller.act(steps, rows, memory, rng)
        links = last.tolist(), steps.symbols[rows, 0].tolist(), memory[:, 0].tolist()
        self.traffic.update(zip(*links, strict=True))
        return actions


class _Scales(NamedTuple):
    """Readings are about `centre` + noise · `spread`, which is a vector or a matrix."""

    centre: Floats | float
    spread: Floats


class MadeUp(Source):
    """Uniform symbols and rewards, and readings that wander over the range that the basis knows."""

    name = "made-up observations"
    discount = 0.95

    def __init__(self, policy: Policy) -> None:
        self.interface, self.length = policy.interface, 60
        self.rewards: Floats = np.zeros(1)
        self.scales = _Scales(0.0, np.ones(len(self.interface.readings)))
        if isinstance(policy, WindowPolicy):
            basis = policy.basis
            timed = basis.oldest_age > basis.window + 1
            self.length = min(basis.oldest_age if timed else max(60, 4 * basis.window), STEPS // 4)
            if basis.remembered_rewards is not None:
                self.rewards = basis.remembered_rewards
            if (scales := _scales(basis, len(self.interface.readings))) is not None:
                self.scales = scales

    def open(self, rng: np.random.Generator, window: int, length: int | None = None) -> Stream:
        return _MadeUpStream(self, rng, window, self.length)


class _MadeUpStream(LockstepStream):
    source: MadeUp

    def begin(self, steps: Steps, rows: Ints) -> None:
        self._wander = self.rng.standard_normal((len(rows), len(self.source.scales.spread)))
        self._show(steps, rows, first=True)

    def advance(self, steps: Steps, rows: Ints) -> None:
        noise = self.rng.normal(0, (1 - PERSISTENCE**2) ** 0.5, self._wander.shape)
        self._wander = PERSISTENCE * self._wander + noise
        steps.rewards[rows] = self.rng.choice(self.source.rewards, len(rows))
        self._show(steps, rows + 1, first=False)

    def _show(self, steps: Steps, rows: Ints, first: bool) -> None:
        centre, spread = self.source.scales
        wander = self._wander[: len(rows)]
        steps.readings[rows] = centre + (wander * spread if spread.ndim == 1 else wander @ spread)
        for k, column in enumerate(self.source.interface.columns):
            is_start = np.array(column.labels) == START
            possible = is_start if is_start.all() or (first and is_start.any()) else ~is_start
            steps.symbols[rows, k] = self.rng.choice(np.flatnonzero(possible), len(rows))


def _scales(basis: Basis, count: int) -> _Scales | None:
    """What the basis reveals of the readings that it was fitted to."""
    match basis:
        case Sum(parts):
            return next(filter(None, (_scales(part, count) for part in parts)), None)
        case OverCoordinates(coordinates):
            newest, matrix = np.arange(count) + (coordinates.stack.horizon > 0), coordinates.matrix
            spread = 1 / matrix if matrix.ndim == 1 else np.linalg.pinv(matrix)
            return _Scales(coordinates.centre[newest], spread[..., newest])
        case Quantised(Grid(edges)):
            moments = [
                (cuts.mean(), 1.3 * cuts.std() or 1) if cuts.size else (0, 1) for cuts in edges
            ]
            return _Scales(*np.array(moments, float).T)
        case Quantised(Centres(centres, scale)):
            return _Scales(centres.mean(axis=0) / scale, 1 / scale)
    return None
