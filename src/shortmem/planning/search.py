"""The anytime search for both ends of the bracket on the optimal value.

Work goes in rounds that grow with the time spent. Each round divides its time between the two
bounds by how fast each has lately been narrowing the bracket.
"""

from __future__ import annotations

import numpy as np

from shortmem.compiled import clock
from shortmem.models import POMDP
from shortmem.planning.deadline import Deadline
from shortmem.planning.informed import informed_bound
from shortmem.planning.lower import LowerBound, P
from shortmem.planning.space import Space
from shortmem.planning.task import Task
from shortmem.planning.upper import UpperBound

CLOSED = 2e-5  # the default gap, as a share of the best controller's lead over a fixed action
EXACT = 1e-10  # values are computed to this share of their scale
FIRST_ROUND = 0.004
GROWTH = 0.35  # a round's length, as a share of the time spent
LEAST_SHARE = 0.2  # of a round, for either bound
MARGIN = P(
    "MAR", 0.01
)  # a backup is kept if, repeated at every step, it would close this share of the gap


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
        return max(min(1e-3 * self.gap, 1e-5 * (self.lead + self.gap)), EXACT * self.space.scale)

    def closed(self, gap: float | None) -> bool:
        wanted = CLOSED * self.lead if gap is None else gap
        return self.gap <= max(wanted, 10 * EXACT * self.space.scale)

    def run(self, deadline: Deadline, gap: float | None = None) -> None:
        """Search until the deadline, or until the bracket is no wider than `gap`."""
        began, deadline = clock(), self._until_closed(deadline, gap)
        while not deadline.passed:
            seconds = max(GROWTH * (clock() - began), FIRST_ROUND)
            rates = self._gains / self._costs + 1e-300
            share = np.clip(rates[0] / rates.sum(), LEAST_SHARE, 1 - LEAST_SHARE)
            # Backups count for nothing until they are harvested, so there must be time for that.
            exploring = max(share * seconds / 2, self._harvest_seconds / 2)
            exploring = min(exploring, deadline.left - 2 * self._harvest_seconds)
            marks, before = [clock()], self.bracket
            if exploring > 0:
                self._raise_lower(deadline.within(exploring), deadline)
            marks.append(clock())
            seconds = max((1 - share) * seconds, (marks[1] - marks[0]) * (1 - share) / share)
            self._drop_upper(deadline.within(seconds))
            marks.append(clock())
            self._gains = self._gains / 2 + np.abs(np.subtract(self.bracket, before))
            self._costs = self._costs / 2 + np.diff(marks)
            if P("W", 0):
                print(
                    f"  {clock() - began:.3f} {self.bracket} share {share:.2f} {np.diff(marks).round(3)} harvest {self._harvest_seconds:.3f} pts {self.upper.mesh.points.size}"
                )

    def tighten(self, deadline: Deadline, gap: float | None = None) -> None:
        """As `run`, for the upper bound alone."""
        deadline = self._until_closed(deadline, gap)
        while not deadline.passed:
            self._drop_upper(deadline.within(1.0))

    def _until_closed(self, deadline: Deadline, gap: float | None) -> Deadline:
        return Deadline(deadline.end, lambda: deadline.stopped() or self.closed(gap))

    def _raise_lower(self, exploring: Deadline, deadline: Deadline) -> None:
        lower = self.lower
        lower.margin = MARGIN * self.gap / self.space.task.lookahead
        while True:
            lower.explore(self.error, exploring)
            if exploring.passed or lower.crowded:
                break
        began = clock()
        lower.harvest(self.error, deadline)
        self._harvest_seconds = clock() - began

    def _drop_upper(self, deadline: Deadline) -> None:
        if deadline.passed:
            return
        self.upper.catch_up()
        exploring = deadline.share(0.85)
        while not exploring.passed:
            self.upper.explore(exploring)
        self.upper.solve(self.error, deadline)
