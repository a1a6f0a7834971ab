"""`memory`: how long a window a system needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from shortmem.analysis import Value
from shortmem.commands.inputs import opened
from shortmem.commands.result import Result
from shortmem.commands.running import Progress, budget_for
from shortmem.commands.workers import count_jobs
from shortmem.errors import InputError
from shortmem.features.basis import check_window
from shortmem.learning import Budget, Task
from shortmem.reporting.figures import check_plot_path, save_figure, styled
from shortmem.sources import ModelSource, new_generator
from shortmem.sources.log import LogSource
from shortmem.storage import FilePath

LONGEST_WINDOW = 8  # by default, for a model or a log
PLANNING_SECONDS = 30.0


@dataclass(kw_only=True)
class Memory(Result):
    source: str
    measure: str
    window: int
    frames: int
    value: float | None = None
    interval: tuple[float, float] | None = None
    optimal: tuple[float, float] | None = None
    still_rising: bool
    steps: int | None = None
    advice: str
    plot: str | None = None
    curve: list[dict[str, Any]]


@dataclass(frozen=True)
class Findings:
    measure: str
    points: dict[int, Value]  # by window, in the source's own units
    window: int
    rising: bool
    remarks: list[str]
    fields: dict[str, Any]


def memory(
    source: Any,
    *,
    max_window: int | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    plot: FilePath | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **source_options: Any,
) -> Memory:
    """Measure each window length, and recommend the shortest that is within noise of the best.

    A model is planned for, a log is predicted, and anything else is learned.
    """
    if max_window is not None:
        check_window(max_window)
    if plot is not None:
        check_plot_path(plot)
    rng, jobs = new_generator(seed), count_jobs(jobs)

    def report(fraction: float) -> None:
        if progress is not None:
            progress(fraction, None)

    longest = LONGEST_WINDOW if max_window is None else max_window
    with opened(source, discount, horizon, jobs, **source_options) as system, threadpool_limits(1):
        if isinstance(system, LogSource):
            clock = None if seconds is None else Budget(seconds=seconds)
            found = _predicted(system.first(steps, None), longest, clock, rng, report)
        elif isinstance(system, ModelSource):
            if steps is not None:
                raise InputError(f"{system.name} is a model, and takes no --steps. Give --seconds.")
            clock = Budget(seconds=PLANNING_SECONDS if seconds is None else seconds)
            found = _planned(system, longest, clock, rng, report)
        else:
            task = Task(system, rng, budget_for(system, steps, None, seconds), jobs)
            found = _learned(task, max_window, report)

    key = "error" if isinstance(system, LogSource) else "value"
    result = Memory(
        source=system.name,
        measure=found.measure,
        window=found.window,
        frames=found.window + 1,
        still_rising=found.rising,
        advice=" ".join([_recommendation(found.window), *found.remarks]),
        curve=[
            {"window": window, "frames": window + 1, key: point.mean, "interval": point.interval}
            for window, point in sorted(found.points.items())
        ],
        **found.fields,
    )
    if plot is not None:
        from shortmem.reporting.memory_curve import memory_figure

        with styled():
            save_figure(memory_figure(result.as_dict()), plot)
        result.plot = str(plot)
    return result


def _recommendation(window: int) -> str:
    if window == 0:
        return "Use window 0: the newest observation alone, with no frames stacked."
    return f"Use window {window}: stack {window + 1} frames, with the actions between them."


def _rising(longest: int) -> str:
    return f"The curve is still rising at window {longest}. Raise --max-window to see it level off."


def _predicted(
    log: LogSource,
    longest: int,
    clock: Budget | None,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Findings:
    from shortmem.learning.offline.foresight import foresee

    def go_on(window: int) -> bool:
        report((window + 1) / (whole + 1))
        return clock is None or not clock.spent

    whole = log.longest_window(longest)
    foresight = foresee(log, whole, rng, on_window=go_on)
    points = {window: foresight.error(window) for window in range(len(foresight.losses))}
    tried = max(points)
    rising = foresight.window == tried > 0
    remarks = [_rising(tried)] * rising
    if tried < longest:
        cause = "Time ran out" if tried < whole else "The log has too many gaps to go on"
        remarks.append(f"{cause} after window {tried}.")
    remarks.append("This is what prediction needs. Control may need less.")
    fields = {"steps": foresight.steps, "details": log.left_out}
    return Findings("held-out prediction error", points, foresight.window, rising, remarks, fields)


def _planned(
    source: ModelSource,
    longest: int,
    clock: Budget,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Findings:
    from shortmem.analysis.episodic import decodability_summary
    from shortmem.commands.plan import signed
    from shortmem.learning.window_sweep import ladder
    from shortmem.planning.window_curve import LEAST_SECONDS, CurvePlanner

    model = source.model
    planner = CurvePlanner(model, max(clock.left, LEAST_SECONDS), rng=rng)
    values, hurried = {}, {}
    for window, value, cut_short in planner.curve(ladder(longest)):
        values[window], hurried[window] = value, cut_short
        report(clock.fraction)

    tolerance, (low, high) = planner.tolerance, planner.optimal
    low = max([low, *(value.low for value in values.values() if value.exact)])
    best = values[max(values)]
    window = min(window for window, value in values.items() if value.high >= best.mean - tolerance)
    beaten = best.high < low - tolerance
    rising = beaten or (window == longest > 0 and best.high < high - tolerance)
    if beaten:
        mend = "--max-window" + " and --seconds" * hurried[max(values)]
        remarks = [
            f"But the curve has further to rise: a controller does better by "
            f"{low - best.mean:.3g}, so a longer window may be needed. Raise {mend}, or use `plan`."
        ]
    elif rising:
        remarks = [_rising(longest)]
    else:
        remarks = [f"No memory can gain more than {max(high - values[window].low, 0):.3g}."]
    if not rising and window and hurried[max(tried for tried in values if tried < window)]:
        remarks.append("Time cut the search short, so a shorter window may do as well.")
    points = {window: value.signed(model.sign) for window, value in values.items()}
    fields = {
        "value": points[window].mean,
        "interval": points[window].interval,
        "optimal": signed((low, max(low, high)), model),
        "details": decodability_summary(model),
    }
    measure = "exact " * all(value.exact for value in values.values()) + "value"
    return Findings(f"{measure} of the best policy found", points, window, rising, remarks, fields)


def _learned(task: Task, longest: int | None, report: Callable[[float], None]) -> Findings:
    from shortmem.learning.window_sweep import WindowSweep

    source = task.source
    sweep = WindowSweep(task, longest, lambda: report(task.budget.fraction))
    sweep.run()
    window, tried = sweep.window, max(sweep.values)
    rising = window == tried > 0
    remarks = [_rising(tried)] * rising
    if sweep.rivals(sweep.random, sweep.values[window]):
        remarks.append(
            f"But no window up to {tried} did better than random actions, so this says little. "
            "Raise --max-window or the budget."
        )
    # The curve chose the window, so its own figure would flatter it.
    value = sweep.value_of(sweep.policies[window], source.evaluation_steps // 2).signed(source.sign)
    points = {window: value.signed(source.sign) for window, value in sweep.values.items()}
    fields = {"value": value.mean, "interval": value.interval, "steps": task.budget.steps}
    fields["details"] = value.caveats
    return Findings("learned value", points, window, rising, remarks, fields)
