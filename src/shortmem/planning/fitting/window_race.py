"""How the time for a window is divided between the ways of finding a policy.

The exact search goes first, and keeps the time if it settles or nears the upper bound. Otherwise
the drift has a turn. If that cannot hold every context either, the rivals get as long to overtake
it. Whichever leads has the rest.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from shortmem.models import POMDP
from shortmem.planning.bounds.search import Search
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.drift import Drift
from shortmem.planning.fitting.windows import Candidate, WindowSearch

if TYPE_CHECKING:
    from shortmem.planning.fitting.rivals import Rival

NEAR = 0.02  # a value is near the upper bound within this share of the bound's lead
RIVAL_SECONDS = 0.5  # the least time that is of use to a learner
RIVAL_EPISODES, STEPS_A_SECOND = 10_000, 5e6  # the fewest episodes that are, and its pace


class WindowRace:
    """After `run`, `rival` is any policy from elsewhere that may beat the one returned."""

    def __init__(self, contexts: Contexts, search: Search, error: float, rivalled: bool) -> None:
        self.contexts, self.search, self.error, self._rivalled = contexts, search, error, rivalled
        self.rival: Rival | None = None
        self.hurried = False  # whether more time might well have found more
        self._exact = WindowSearch(contexts, search.lower, error)

    def run(self, gap: float | None, deadline: Deadline) -> tuple[Contexts, Candidate]:
        search, exact, model = self.search, self._exact, self.contexts.model
        bound, self.rival = search.upper.value, None
        near = bound - NEAR * (bound - search.lower.fixed.value)
        # While the bracket is wide, a window may well beat the best controller.
        narrow = search.closed(gap) or search.lower.best.value >= near
        enough = (search.lower.best.value if narrow else bound) - 2 * self.error

        found, last = exact.run(enough, deadline.share(0.2)), deadline.share(0.9)
        copes = exact.settled or found.valued.value >= min(enough, near)
        if not (copes or deadline.passed):
            contexts = Contexts(model, search.space, self.contexts.window)
            # A controller that is far from the upper bound is no teacher.
            drift = Drift(contexts, search.lower, self.error, taught=search.gap < search.lead)
            drifted = drift.run(deadline.share(0.22), last)
            if not drift.complete:
                self._try_rivals(model, max(found.valued.proven, drifted.valued.proven), deadline)
            if drifted.valued.proven > found.valued.proven:
                drifted = drift.run(last, deadline)
                self.hurried = not drift.complete
                return contexts, drifted
        found = exact.run(enough, last)
        self.hurried = last.passed and not exact.settled
        return self.contexts, found

    def _try_rivals(self, model: POMDP, bar: float, deadline: Deadline) -> None:
        steps = RIVAL_EPISODES * (model.horizon or self.search.space.task.lookahead)
        if self._rivalled and deadline.left >= max(RIVAL_SECONDS, steps / STEPS_A_SECOND):
            from shortmem.planning.fitting.rivals import Rivals

            rivals = Rivals(model, self.search.lower.rng)
            self.rival = rivals.best(self.contexts.window, bar, deadline)
