"""The anytime search for both ends of the bracket on the optimal value.

Work goes in rounds that grow with the time spent. Each round divides its time between the two
bounds by how fast each has lately been narrowing the bracket.
"""

from __future__ import annotations

import numpy as np

from shortmem.compiled import clock
from shortmem.models import POMDP
from shortmem.planning.beliefs.space import Space
from shortmem.planning.beliefs.task import Task
from shortmem.planning.bounds.informed import informed_bound
from shortmem.planning.bounds.lower import LowerBound
from shortmem.planning.bounds.upper import UpperBound
from shortmem.planning.deadline import Deadline

CLOSED = 2e-5  # the default gap, as a share of the best controller's lead over a fixed action
FIRST_ROUND = 0.006  # seconds
GROWTH = 0.25  # a round's length, as a share of the time spent
PREFERENCE = 4  # a better controller is worth more to the user than a better bound
LEAST_SHARE = 0.2  # of a round, for either bound
# A backup is kept if, repeated at every step, it would gain about what recent rounds have, but
# within these shares of the gap.
LEAST_MARGIN, MOST_MARGIN = 0.003, 0.1
ROUGH = 0.01  # while the controller improves fast, its value may be off by this share of the gain


class Search:
    """`bracket` is true at every moment, and `lower.best` is the controller behind its low end."""

    def __init__(self, model: POMDP, rng: np.random.Generator, deadline: Deadline) -> None:
        self.space = Space.of(Task.of(model))
        self.bound = informed_bound(self.space, deadline.share(0.25))
        self.lower = LowerBound(self.space, self.bound, rng, deadline.share(0.5))
        self.upper = UpperBound(self.lower)
        self._gains = np.zeros(2)  # of the lower and the upper bound, with the past fading
        self._costs = np.full(2, 1e-9)
        self._harvest_seconds = 0.0

    @property
    def bracket(self) -> tuple[float, float]:
        return self.lower.best.proven, self.upper.value

    @property
    def gap(self) -> float:
        return max(self.upper.value - self.lower.best.proven, 0.0)

    @property
    def lead(self) -> float:
        """How far the best controller is ahead of the best fixed action."""
        return self.lower.best.value - self.lower.fixed.value

    @property
    def error(self) -> float:
        """How closely values need to be known while searching."""
        return max(min(1e-3 * self.gap, 1e-5 * (self.lead + self.gap)), self.space.precision)

    def closed(self, gap: float | None) -> bool:
        wanted = CLOSED * self.lead if gap is None else gap
        return self.gap <= max(wanted, 10 * self.space.precision)

    def run(self, deadline: Deadline, gap: float | None = None) -> None:
        """Search until no round fits in the time, or the bracket is no wider than `gap`."""
        began, deadline = clock(), self._until_closed(deadline, gap)
        while not deadline.passed and deadline.left > self._harvest_seconds / 4:
            self._round(*self._allotted(clock() - began, deadline.left), deadline)

    def _allotted(self, spent: float, left: float) -> tuple[float, float]:
        """The seconds of the next round for the lower bound and for the upper."""
        rates = self._gains / self._costs * (PREFERENCE, 1) + 1e-300
        share = min(max(rates[0] / rates.sum(), LEAST_SHARE), 1 - LEAST_SHARE)
        if not self._harvest_seconds:
            share = 1 - LEAST_SHARE  # The first controller comes first.
        elif self.lead <= 0 and spent < left / 4:
            share = 0.5  # A reward may still be waiting to be found.
        raising = max(share * GROWTH * spent, self._harvest_seconds, FIRST_ROUND)
        dropping = (raising + self._harvest_seconds) * (1 - share) / share
        usable = max(left - 2 * self._harvest_seconds, left / 2)
        scale = min(usable / (raising + dropping), 1)
        return scale * raising, scale * dropping

    def _round(self, raising: float, dropping: float, deadline: Deadline) -> None:
        before, gain, gap = self.bracket, float(self._gains[0]), self.gap
        margin = min(max(2 * gain, LEAST_MARGIN * gap), MOST_MARGIN * gap)
        self.lower.margin = margin / self.space.task.lookahead
        # The upper bound's trials find beliefs that runs miss, and later runs build on those.
        self._raise_lower(deadline.within(raising / 3))
        self._drop_upper(deadline.within(dropping))
        self._raise_lower(deadline.within(raising * 2 / 3))

        rough = ROUGH * (min(gain, self.gap) if self.lead > 0 else self.gap / 3)
        began = clock()
        self.lower.harvest(max(self.error, rough), deadline)
        self._harvest_seconds = clock() - began
        self._gains = self._gains / 2 + np.abs(np.subtract(self.bracket, before))
        self._costs = self._costs / 2 + (raising + self._harvest_seconds, dropping)

    def tighten(self, deadline: Deadline, gap: float | None = None) -> None:
        """As `run`, for the upper bound alone."""
        deadline = self._until_closed(deadline, gap)
        while not deadline.passed:
            self._drop_upper(deadline.within(1.0))

    def _until_closed(self, deadline: Deadline, gap: float | None) -> Deadline:
        return Deadline(deadline.end, lambda: deadline.stopped() or self.closed(gap))

    def _raise_lower(self, deadline: Deadline) -> None:
        while not (deadline.passed or self.lower.crowded):
            if self.upper.value - self.lower.promised <= self.error / 2:
                break
            self.lower.explore(self.error, deadline)

    def _drop_upper(self, deadline: Deadline) -> None:
        if deadline.passed:
            return
        self.upper.catch_up(deadline)
        exploring = deadline.share(0.85)
        while not exploring.passed:
            self.upper.explore(exploring)
        self.upper.solve(self.error, deadline)
