"""What each window length is worth on a model, as far as one search can tell.

The bracket is searched for once. Each window then starts from the best policy of the one before,
so the curve never falls, and a long window is not held back by its size.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shortmem.analysis import Value
from shortmem.planning.deadline import Deadline
from shortmem.planning.fitting.contexts import Contexts
from shortmem.planning.fitting.windows import WindowSearch
from shortmem.planning.planner import Planner

LEAST_SECONDS = 1.0  # With less, the curve would show the search's luck and not the windows.
LEAST_TURN = 0.05  # seconds for a window
TOLERANCE = 0.01  # of the best controller's lead over the best fixed action


class Point(NamedTuple):
    window: int
    value: Value
    hurried: bool  # whether its search was ended by the clock


class CurvePlanner(Planner):
    @property
    def tolerance(self) -> float:
        """Values that differ by no more count as equal."""
        return max(TOLERANCE * self.search.lead, 1e-9 * abs(self.search.bracket[0]))

    def curve(self, windows: Sequence[int]) -> Iterator[Point]:
        """A point for each of the rising `windows`, until one is as good as optimal."""
        search = self.search
        contexts = Contexts(self.model, search.space, 0)  # A model that is too large fails now.
        best, error = self._searched(0.25)
        fit, values = WindowSearch(contexts, search.lower, error), []
        for position, window in enumerate(windows):
            if window and not fit.contexts.window:  # Only these tell the first observation apart.
                fit = WindowSearch(Contexts(self.model, search.space, window), search.lower, error)
            fit.contexts.window = window
            turn = Deadline.after(
                max(self.deadline.left / min(len(windows) - position, 4), LEAST_TURN)
            )
            valued = fit.run(best - 2 * error, turn).valued
            hurried = turn.passed
            values.append(self._value(valued))
            value = max(values, key=lambda value: value.mean)
            yield Point(window, value, hurried)
            if value.mean >= search.bracket[1] - self.tolerance / 4:
                return
