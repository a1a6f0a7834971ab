"""What each window length is worth on a model, as far as one search can tell.

The bracket is searched for once. A longer window can act as a shorter one does, so each point is
the best so far, and the curve never falls. If a horizon is too long to unroll, the policies are
those of an endless run, valued over the horizon.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shortmem.analysis import Value
from shortmem.analysis.chain import discounted_steps
from shortmem.models import POMDP
from shortmem.planning.controllers.graphs import Valued
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.window_race import WindowRace
from shortmem.planning.planner import Planner
from shortmem.planning.steady import can_unroll, endless, horizon_bound
from shortmem.planning.valuing import horizon_value

LEAST_SECONDS = 1.0  # With less, the curve would show the search's luck and not the windows.
LEAST_TURN = 0.05  # seconds for a window
TOLERANCE = 0.01  # of the best controller's lead over the best fixed action


class Point(NamedTuple):
    window: int
    value: Value
    hurried: bool  # whether its search was ended by the clock


class CurvePlanner(Planner):
    """Once `curve` has begun, `optimal` is the bracket, and values within `tolerance` are equal."""

    optimal: tuple[float, float]
    tolerance: float

    def __init__(self, model: POMDP, seconds: float, rng: np.random.Generator) -> None:
        self._objective: tuple[float, int] | None = None  # if the model searched is an endless one
        if model.horizon and not can_unroll(model, model.horizon, True, seconds):
            self._objective, model = (model.discount, model.horizon), endless(model, model.horizon)
        super().__init__(model, seconds, rng=rng)

    def _value(self, valued: Valued) -> Value:
        if self._objective is None:
            return super()._value(valued)
        return horizon_value(valued.space, valued.graph, *self._objective, self._overtime)

    def _take_stock(self) -> None:
        search = self.search
        self.optimal, lead = search.bracket, search.lead
        if self._objective is not None:
            bound = horizon_bound(search, *self._objective, self.deadline.share(0.05))
            self.optimal = self._value(search.lower.best).low, bound
            lead *= discounted_steps(*self._objective) / search.space.task.lookahead
        self.tolerance = max(TOLERANCE * lead, 1e-9 * abs(self.optimal[0]))

    def curve(self, windows: Sequence[int]) -> Iterator[Point]:
        """A point for each of the rising `windows`, until one is as good as optimal."""
        search = self.search
        contexts = Contexts(self.model, search.space, 0)  # A model that is too large fails now.
        _, error = self._searched(0.15)
        self._take_stock()
        rivalled = self._objective is None
        race = WindowRace(contexts, search, error, rivalled)
        values: list[Value] = []
        for position, window in enumerate(windows):
            if window and not race.contexts.window:  # Only these tell the first observation apart.
                contexts = Contexts(self.model, search.space, window)
                race = WindowRace(contexts, search, error, rivalled)
            race.contexts.window = window
            turn = Deadline.after(max(self.deadline.left / (len(windows) - position), LEAST_TURN))
            _, (_, valued) = race.run(None, turn)
            values += [race.rival.value] if race.rival else []
            hurried = race.hurried
            values.append(self._value(valued))
            value = max(values, key=lambda value: value.mean)
            yield Point(window, value, hurried)
            if value.low >= self.optimal[1] - self.tolerance / 4:
                return
