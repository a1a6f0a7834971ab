"""The learners that race on a source with discrete observations and cheap steps."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from shortmem import specs
from shortmem.errors import DivergenceError, ShortmemError, TooLargeError
from shortmem.features.catalog import named_window
from shortmem.learning import METHODS
from shortmem.learning.base import Learner, Task
from shortmem.sources.lockstep import LONGEST_RESTART

WORTH_A_CANDIDATE = {"steps": 300_000, "episodes": 1500, "seconds": 0.05}
GOLF_WINDOW = 2
GOLF_HORIZON = 1000  # the longest episodes that golf is tried on


@dataclass(eq=False)
class Candidate:
    """`label` names its method, and describes it in the result. It is made on its first turn."""

    label: dict[str, Any]
    options: dict[str, Any]
    learner: Learner | None = None
    failure: ShortmemError | None = None

    def make(self, task: Task, **changes: Any) -> Learner:
        method = specs.look_up("method", self.label["method"], METHODS)
        return method(task, **self.options | changes)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """A candidate that diverges or outgrows a limit drops out, and the others go on."""
        try:
            yield
        except (DivergenceError, TooLargeError) as error:
            self.failure = error


class Recipe(NamedTuple):
    method: str
    features: str  # the basis that spans the whole window
    window: int
    suffixes: int | None = None  # the length of any suffixes beside it
    options: Mapping[str, float] = MappingProxyType({})
    lookaheads: float | None = None  # how soon to restart, if sooner than usual


# Ways out of a poor local optimum, which fail on different problems.
BOLD = {"optimism": 0.95, "entropy": 0.1}
HEEDLESS = {"optimism": 0.999, "entropy": 0.02}
RESTLESS = {"entropy": 0.4, "trace": 0.75}

# The most widely useful come first.
RECIPES = (
    # Noisy evidence adds up over lags, and the last few steps interact.
    Recipe("actor-critic", "lags", 8, suffixes=3, options=BOLD),
    Recipe("actor-critic", "suffixes", 5, options=RESTLESS | {"optimism": 0.5}),
    # A plan from the start, past actions that would be ruinous.
    Recipe("watkins", "openings", 24, lookaheads=1.5),
    Recipe("actor-critic", "lags", 8, suffixes=3, options=RESTLESS),
    # One cue from long ago.
    Recipe("watkins", "lags", 24),
    Recipe("actor-critic", "lags", 24, suffixes=1, options={"optimism": 0.5}),
    # A distant prize, won by an action that is punished everywhere else.
    Recipe("actor-critic", "lags", 8, suffixes=3, options=HEEDLESS),
    # Little memory is needed, and the smaller policy wins a tie.
    Recipe("actor-critic", "suffixes", 2, options=BOLD),
    Recipe("actor-critic", "suffixes", 1),
    Recipe("actor-critic", "tabular", 0),
    # Rewards that only a systematic search would find.
    Recipe("watkins", "tabular", 0),
)


def discrete_candidates(
    task: Task, window: int | None, features: Any, remember_rewards: bool
) -> list[Candidate]:
    """A candidate for each recipe, with the user's window and features in place of its own."""
    recipes = list(RECIPES)
    if features is not None:
        basis = task.basis(features, window, remember_rewards)
        if basis.reads_action:
            recipes = [recipe for recipe in recipes if recipe.method != "actor-critic"]
        if not isinstance(features, str) or named_window(features) is not None:
            window = basis.window

    candidates = {}
    for recipe in recipes:
        length = recipe.window if window is None else window
        chosen = recipe.features if features is None else features
        if features is None and recipe.suffixes is not None:
            chosen += f"+suffixes:{min(recipe.suffixes, length)}"
        options: dict[str, Any] = {"window": length, **recipe.options}
        if recipe.lookaheads and task.source.endless:
            options["restart"] = min(
                round(recipe.lookaheads * task.source.lookahead), LONGEST_RESTART
            )
        label = {
            "method": recipe.method,
            "features": chosen if isinstance(chosen, str) else "custom",
        } | options
        options |= {"features": chosen, "remember_rewards": remember_rewards}
        candidates[str(label)] = Candidate(label, options)
    field = list(candidates.values())
    if features is None and not remember_rewards and 0 < (task.source.horizon or 0) <= GOLF_HORIZON:
        options = golf_options(window)
        field.insert(2, Candidate({"method": "golf"} | options, options))
    affordable = int(task.budget.limit / WORTH_A_CANDIDATE[task.budget.unit])
    return field[: max(affordable, 1)]


def golf_options(window: int | None) -> dict[str, Any]:
    """Golf explores an episodic problem level by level, and needs no reward to lead it."""
    return {"features": "learned", "window": GOLF_WINDOW if window is None else window}
