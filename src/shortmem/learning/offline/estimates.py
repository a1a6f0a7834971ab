"""Estimates from a log, and their intervals.

To first order, an estimate's error is a sum of independent parts, one for each episode or block.
Resampling those parts stands in for refitting on resampled logs, at almost no cost. Where a policy
leaves what the log covers, nothing is known beyond the range of the rewards, and the interval
grows by that much.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from shortmem.analysis import Value
from shortmem.compiled import Floats, Ints
from shortmem.sources.experience import Experience
from shortmem.sources.log import LogSource
from shortmem.steps import IDLE, TERMINATED

RESAMPLES = 2000
MOST_GROUPS = 200  # more units than this are resampled in groups


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value in rewards. Past the point where coverage ends, it assumes the log's mean reward."""

    mean: float
    errors: Floats  # each unit's part of the error
    unseen_variance: float = 0.0  # from cells so thin that their own spread understates it
    uncovered: float = 0.0  # the discounted chance of coming to an action that is not covered
    bias: float = 0.0  # a heuristic for how far off it may be, from windows that had to be pooled

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(
            self.mean + other.mean,
            self.errors + other.errors,
            self.unseen_variance + other.unseen_variance,
            self.uncovered + other.uncovered,
            self.bias + other.bias,
        )

    def __mul__(self, factor: float) -> Estimate:
        return Estimate(
            factor * self.mean,
            factor * self.errors,
            factor**2 * self.unseen_variance,
            abs(factor) * self.uncovered,
            abs(factor) * self.bias,
        )


class Goal:
    """What is estimated: the mean value over `rows`, which are starts or else full windows."""

    def __init__(self, log: LogSource, experience: Experience) -> None:
        ages, steps = experience.steps.ages, experience.steps
        self.log, self.experience = log, experience
        chosen = ages == 0 if log.by_episode else ages >= min(experience.window, ages.max())
        self.rows: Ints = np.flatnonzero(experience.usable & chosen)
        if not len(self.rows):
            self.rows = experience.rows
        self._present = np.flatnonzero(np.bincount(experience.units[experience.usable]))

        low, high = log.paid_range
        if log.horizon is not None or (steps.kinds == TERMINATED).any():
            low, high = min(low, 0.0), max(high, 0.0)
        length = (
            1 / (1 - log.discount)
            if log.horizon is None
            else float(np.sum(log.discount ** np.arange(log.horizon)))
        )
        self.least, self.most = low * length, high * length
        self.usual = float(steps.rewards[experience.rows].mean()) * length

    def handover(self, returns: bool) -> tuple[Floats, Ints, Floats]:
        """For each of `rows`: the rewards that are known, where a fit takes over, and its weight.

        With `returns` that is at the end of the stretch, and otherwise at once.
        """
        steps, starts, discount = self.experience.steps, self.rows, self.log.discount
        if not returns:
            return np.zeros(len(starts)), starts, np.ones(len(starts))
        idle = np.flatnonzero(steps.kinds == IDLE)
        ends = idle[np.searchsorted(idle, starts)]
        lengths = ends - starts
        owners = np.repeat(np.arange(len(starts)), lengths)
        rows = np.arange(len(owners)) + np.repeat(ends - np.cumsum(lengths), lengths)
        paid = np.bincount(owners, steps.rewards[rows] * discount ** steps.ages[rows], len(starts))
        over = (lengths > 0) & (steps.kinds[ends - 1] == TERMINATED)
        return paid.astype(float), ends, np.where(over, 0.0, discount**lengths)

    def share_left(self, rows: Ints) -> Floats:
        """The weight of the steps still to come at each row, over that of a whole episode."""
        horizon = self.log.horizon
        if horizon is None:
            return np.ones(len(rows))
        weights = np.append(0, np.cumsum(self.log.discount ** np.arange(horizon)))
        return weights[(horizon - self.experience.steps.ages[rows]).clip(0)] / weights[-1]

    def with_rare_events(self, estimate: Estimate, step_variance: float) -> Estimate:
        """Returns weigh only early steps, so their spread can miss what later steps show."""
        lengths = (self.handover(True)[1] - self.rows).clip(max=10_000)
        weights = np.append(0, np.cumsum(self.log.discount ** (2 * np.arange(lengths.max()))))
        least = step_variance * weights[lengths].sum() / len(self.rows) ** 2
        lacking = least - estimate.errors @ estimate.errors
        return replace(estimate, unseen_variance=max(estimate.unseen_variance, float(lacking)))

    def by_unit(self, rows: Ints, parts: Floats) -> Floats:
        units = self.experience.units[rows]
        return np.bincount(units, parts, self._present[-1] + 1)[self._present].astype(float)

    def estimate(
        self, values: Floats, step_errors: Floats, unseen_variance: float, uncovered: float
    ) -> Estimate:
        """From the value at each of `rows`, and each step's part in the error of those values."""
        mean = float(values.mean())
        errors = self.by_unit(self.rows, (values - mean) / len(values))
        errors += self.by_unit(self.experience.rows, step_errors)
        return Estimate(mean, errors, unseen_variance, float(np.clip(uncovered, 0, 1)))

    def interval(self, estimate: Estimate, rng: np.random.Generator) -> tuple[float, float]:
        """The 95% interval of a value, or of a difference of values."""
        if len(estimate.errors) < 2:
            return estimate.mean - self.most + self.least, estimate.mean + self.most - self.least
        below, above = _radii(estimate.errors, estimate.unseen_variance, rng)
        if max(below, above) <= 1e-9 * (
            self.most - self.least
        ):  # Nothing varied: the rule of three.
            below = above = 3 / len(self.experience.rows) * (self.most - self.least)
        if estimate.uncovered > 1e-9 and self.least == self.most:
            return -np.inf, np.inf  # A log with a single reward says nothing of their range.
        below += estimate.bias + estimate.uncovered * (self.usual - self.least)
        above += estimate.bias + estimate.uncovered * (self.most - self.usual)
        return estimate.mean - below, estimate.mean + above

    def value(self, estimate: Estimate, rng: np.random.Generator) -> Value:
        """The estimate with its interval, within what the rewards allow."""
        figures = np.array([estimate.mean, *self.interval(estimate, rng)])
        figures = np.where(np.isinf(figures), figures, figures.clip(self.least, self.most))
        mean, low, high = figures.tolist()
        return Value(mean, low, high, len(estimate.errors))


def _radii(errors: Floats, unseen_variance: float, rng: np.random.Generator) -> tuple[float, float]:
    """The reach of the studentised bootstrap below and above, and at least Student's."""
    parts = np.bincount(np.arange(len(errors)) % MOST_GROUPS, errors)
    count = len(parts)
    parts -= parts.mean()
    spread = float(np.sqrt(count * parts.var(ddof=1) + unseen_variance))
    if spread == 0:
        return 0.0, 0.0
    draws = parts[rng.integers(count, size=(RESAMPLES, count))]
    # The floor keeps a resample that misses the few large parts from counting for too much.
    spreads = np.sqrt(count * draws.var(axis=1, ddof=1) + unseen_variance).clip(spread / 2)
    low, high = np.quantile(draws.sum(axis=1) / spreads, [0.025, 0.975])
    student = float(stdtrit(count - 1, 0.975))
    return spread * max(float(high), student), spread * max(-float(low), student)
