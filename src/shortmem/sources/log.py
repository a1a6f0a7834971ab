"""A log as a source: experience that was recorded, and cannot be added to.

Rows that follow one another without a gap form a stretch. After a gap, the first rows of a stretch
are only history, so no window joins steps that did not follow each other. The last row of a
stretch shows where the step before it led. Its own action has no known outcome, unless it ended
the episode.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import InputError
from shortmem.features import Layout
from shortmem.interface import Interface
from shortmem.models.limits import check_objective
from shortmem.sources.base import Source
from shortmem.sources.batches import take
from shortmem.sources.experience import Experience, Replay
from shortmem.sources.records import UNKNOWN, Records
from shortmem.specs import given
from shortmem.steps import IDLE, MAX_AGE, STEP, TERMINATED, TRUNCATED, Steps

ENOUGH_EPISODES = 30  # with fewer, values average over all full windows, and units are blocks
FEWEST_BLOCKS, MOST_BLOCKS = 24, 160
BLOCK_LOOKAHEADS = 10
SAMPLE_STEPS = 10_000


@dataclass(eq=False, repr=False)
class LogSource(Source):
    name: str
    interface: Interface
    records: Records
    sign: float = 1.0
    summary: dict[str, Any] = field(default_factory=dict)  # how it was read
    reward_range: tuple[float, float] | None = None
    given_discount: float | None = None
    horizon: int | None = None
    seems_to_end: bool = False  # Its episodes close with a payment, but do not say that they end.
    share: Bools | None = None  # by unit, if this is only a part of the log

    @property
    def discount(self) -> float:  # type: ignore[override]
        if self.horizon is not None:
            return 1.0 if self.given_discount is None else self.given_discount
        if self.seems_to_end:
            raise InputError(
                f"{self.name}: episodes close with a reward unlike any other, so they seem to end "
                "there. Say whether they do in a `terminated` column, or give a --horizon."
            )
        if self.given_discount is None or self.given_discount == 1:
            raise InputError(
                f"{self.name} is a log, and does not say how much the future counts. Give a "
                "--discount below 1, such as 0.95, or a --horizon."
            )
        return self.given_discount

    @property
    def training_steps(self) -> int:  # type: ignore[override]
        return max(3 * len(self.records.ages), Source.training_steps)

    @property
    def n_episodes(self) -> int:
        return int(self.records.episodes[-1]) + 1

    @cached_property
    def by_episode(self) -> bool:
        """Whether values are of episodes' starts: if there are enough, or a horizon."""
        starts = np.count_nonzero(self.records.ages == 0)
        return self.horizon is not None or bool(starts >= ENOUGH_EPISODES)

    @property
    def value_at(self) -> str:
        return "episode starts" if self.by_episode else "all windows"

    @property
    def left_out(self) -> dict[str, int]:
        """The counts of incomplete rows, gaps and rows past the horizon, unless they are 0."""
        counts = {key: self.summary.get(key) for key in ("incomplete_rows", "gaps")}
        counts["past_horizon"] = int(np.sum(self.records.ages >= (self.horizon or MAX_AGE)))
        return {key: count for key, count in counts.items() if count}

    @property
    def size(self) -> tuple[int, int]:
        """The logged steps in this part, and the episodes that they belong to."""
        steps, behind, units = self._laid_out
        inside = True if self.share is None else self.share[units]
        rows = np.flatnonzero((behind >= 0) & inside)
        return len(rows), int(np.count_nonzero(np.diff(steps.ages[rows]) <= 0)) + 1

    @cached_property
    def paid_range(self) -> tuple[float, float]:
        """The least and the greatest reward: as declared, or else as logged."""
        return self.reward_range or self.records.paid_range

    def with_objective(self, discount: float | None, horizon: int | None) -> LogSource:
        check_objective(1.0 if discount is None else discount, horizon)
        discount = self.given_discount if discount is None else float(discount)
        records = self.records
        if horizon and horizon > (most := records.ages.max() + 1) and not records.terminated.any():
            raise InputError(f"--horizon is {horizon}, but no episode of {self.name} passes {most}")
        return replace(self, given_discount=discount, horizon=horizon or self.horizon)

    def describe(self) -> dict[str, Any]:
        return {"value_at": self.value_at} | self.summary

    def identity(self) -> list[Any]:
        objective = self.discount, self.horizon, self.reward_range
        return [self.interface, *objective, *vars(self.records).values()]

    def possible_rewards(self) -> Floats:
        return np.unique(self.records.rewards[self.records.actions != UNKNOWN])

    def experience(self, window: int) -> Experience:
        """The whole log as one batch, in which each step has `window` rows of history."""
        steps, behind, units = self._laid_out
        usable = behind >= window
        if self.share is not None:
            usable &= self.share[units]
        experience = Experience(replace(steps, kinds=steps.kinds * usable), window, usable, units)
        if not experience.steps.kinds.any():
            raise InputError(
                f"{self.name} is too short or too broken up: it needs more steps that have "
                f"{window} unbroken steps before them and, unless they terminate, one after"
            )
        return experience

    def layout(
        self, window: int, rng: np.random.Generator, reward_levels: Floats | None = None
    ) -> Layout:
        """What a basis for this log is built from."""

        @cache
        def sample() -> Steps:
            return self.open(rng, window).sample(SAMPLE_STEPS)

        return Layout(self.interface, window, self.horizon, reward_levels, sample, rng)

    def longest_window(self, limit: int) -> int:
        """The longest window, up to `limit`, that gaps leave whole for half of the steps."""
        steps, behind, _ = self._laid_out
        counts = np.bincount(np.minimum(behind[steps.kinds != IDLE], limit), minlength=1)
        return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))

    @cached_property
    def _laid_out(self) -> tuple[Steps, Ints, Ints]:
        """The batch; each row's unbroken history, or -1 if it is no observation; and its unit."""
        records = self.records
        ages, acted = records.ages, records.actions != UNKNOWN
        ends = records.terminated
        if self.horizon is not None:
            acted, ends = acted & (ages < self.horizon), ends | (ages == self.horizon - 1)
        ends = ends & acted
        leads_on = acted & ~ends
        leads_on[:-1] &= (np.diff(ages) == 1) & (np.diff(records.episodes) == 0)
        leads_on[-1] = False
        kinds = (STEP * leads_on + TERMINATED * ends).astype(np.uint8)
        # An episode's last step is the one that leads to a last row without an outcome.
        last = np.append(np.diff(records.episodes) != 0, True)
        kinds[:-1][leads_on[:-1] & last[1:] & ~ends[1:]] = TRUNCATED

        rows = np.arange(len(ages), dtype=np.int32)
        behind = rows - np.maximum.accumulate(np.where(np.roll(leads_on, 1), 0, rows))
        behind[behind == ages] = MAX_AGE  # Before an episode's start, windows are padded.
        behind[ages >= (self.horizon or MAX_AGE)] = -1
        actions = np.maximum(records.actions, 0)
        steps = Steps(records.symbols, records.readings, actions, records.rewards, ages, kinds)
        units = records.episodes if self.by_episode else self._blocks(rows)
        if ends.any():  # Each needs a row after it, though what that holds is never used.
            rows = np.repeat(rows, 1 + ends)
            steps, behind, units = take(steps, rows), behind[rows], units[rows]
            added = np.flatnonzero(np.diff(rows) == 0) + 1
            steps.kinds[added], behind[added] = IDLE, -1
        return steps, behind, units

    def _blocks(self, rows: Ints) -> Ints:
        lookahead = 1 / (1 - (self.given_discount or 0) % 1)
        count = np.clip(len(rows) / (BLOCK_LOOKAHEADS * lookahead), FEWEST_BLOCKS, MOST_BLOCKS)
        return (rows * (int(count) / len(rows))).astype(np.int32)

    def split(self, rng: np.random.Generator, parts: int) -> tuple[LogSource, LogSource]:
        """Most of the log, and one unit out of each `parts` in a row, chosen at random."""
        units = self._units()
        groups = -(-len(units) // parts)
        picks = parts * np.arange(groups) + rng.integers(parts, size=groups)
        picked = units[picks[picks < len(units)]]
        return self.part(np.setdiff1d(units, picked)), self.part(picked)

    def thinned(self, rng: np.random.Generator, steps: int) -> LogSource:
        """The log itself, or if it has more steps, random units with about that many."""
        batch, _, owners = self._laid_out
        units = rng.permutation(self._units())
        totals = np.cumsum(np.bincount(owners, batch.kinds != IDLE)[units])
        return self.part(units[: max(np.searchsorted(totals, steps, "right"), 8)])

    def first(self, steps: int | None, episodes: int | None) -> LogSource:
        """The log up to that many rows and episodes."""
        if steps is None and episodes is None:
            return self
        count = len(self.records.ages)
        for unit, limit in given(steps=steps, episodes=episodes).items():
            if limit < 1 or limit != int(limit):
                raise InputError(f"--{unit} must be a positive whole number, not {limit}")
            if unit == "episodes" and limit < self.n_episodes:
                count = min(count, int(np.searchsorted(self.records.episodes, limit)))
        return replace(self, records=self.records.take(slice(min(count, int(steps or count)))))

    def _units(self) -> Ints:
        every = np.arange(self._laid_out[2][-1] + 1)
        return every if self.share is None else every[self.share]

    def part(self, units: Ints) -> LogSource:
        """Some episodes or blocks. The rows before a block still serve as its history."""
        share = np.zeros(self._laid_out[2][-1] + 1, bool)
        share[units] = True
        part = replace(self, share=share)
        part._laid_out = self._laid_out
        return part

    def open(self, rng: np.random.Generator, window: int, length: int | None = None) -> Replay:
        return Replay(self.experience(window), rng)

    def aligned(self, interface: Interface) -> LogSource:
        """The log as a policy reads it. An action that the policy lacks becomes a gap."""
        if interface == self.interface:
            return self
        try:
            records = self.records.renumbered(self.interface, interface)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        aligned = replace(self, interface=interface, records=records)
        aligned.paid_range = self.paid_range
        return aligned
