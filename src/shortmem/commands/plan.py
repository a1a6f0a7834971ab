"""`plan`: a small controller from a known model, with its distance from optimal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from os import PathLike
from threading import Event
from typing import Any

from threadpoolctl import threadpool_limits

from shortmem import specs, storage
from shortmem.analysis import Value
from shortmem.commands.inputs import open_model
from shortmem.commands.result import Result, python_only
from shortmem.commands.running import Progress, stopping_on_interrupt
from shortmem.commands.workers import count_jobs
from shortmem.compiled import clock
from shortmem.errors import InputError, Interrupted
from shortmem.features.basis import MAX_WINDOW
from shortmem.models import POMDP
from shortmem.planning import Plan, Planner, policy_value
from shortmem.policies import Controller, Policy
from shortmem.policies.base import check_policy_path
from shortmem.reporting.figures import check_plot_path
from shortmem.sources import ModelSource, new_generator

SECONDS = 10.0
BRACKET_SECONDS = 1.0  # for a method that finds no bracket of its own


@dataclass(kw_only=True)
class Planned(Result):
    """No policy is better than this one by more than `gap`."""

    policy: Policy = python_only()
    source: str
    method: str
    value: float
    interval: tuple[float, float]
    optimal: tuple[float, float]
    gap: float
    nodes: int | None = None
    window: int | None = None
    plan_seconds: float
    seed: int
    out: str | None = None


def plan(
    model: Any,
    *,
    method: str = "auto",
    seconds: float | None = None,
    gap: float | None = None,
    max_nodes: int | None = None,
    window: int | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    out: storage.FilePath | None = None,
    plot: storage.FilePath | None = None,
    progress: Progress | None = None,
) -> Planned:
    """Plan for `seconds` (10 by default), or until `optimal` is no wider than `gap`.

    The policy is the smallest controller that is nearly the best found, or the best with at most
    `max_nodes`, or the best over windows of length `window`. Ctrl-C raises `Interrupted`, whose
    `result` holds the best policy so far, after saving it to `out`.
    """
    run = specs.look_up("method", method.lower(), METHODS)
    options = specs.given(seconds=seconds, gap=gap, max_nodes=max_nodes, window=window)
    specs.check_flags(f"--method {method.lower()}", run, options)
    check_limits(**options)
    if out is not None:
        check_policy_path(out)
    if plot is not None:
        check_plot_path(plot)
    rng, known, stop = new_generator(seed), open_model(model, discount, horizon), Event()
    known.require_finite_value()

    began = clock()
    with stopping_on_interrupt(stop), threadpool_limits(count_jobs(jobs)):
        planner = partial(Planner, known, rng=rng, stop=stop, progress=in_units(progress, known))
        found, details = run(known, planner, **options)
    policy = found.policy
    result = Planned(
        policy=policy,
        source=known.name,
        method=method.lower(),
        **verdict(known, found.value, found.optimal),
        nodes=policy.nodes if isinstance(policy, Controller) else None,
        window=window,
        plan_seconds=clock() - began,
        seed=seed,
        details=details,
    )
    settings = options | specs.given(discount=discount, horizon=horizon)
    if isinstance(model, str | PathLike):
        settings["source"] = str(model)
    objective = "cost" if known.costs else "reward"
    policy.notes = result.as_dict() | {"objective": objective, "settings": settings}
    if out is not None:
        policy.save(out)
        result.out = str(out)
    if plot is not None:
        from shortmem.reporting.plots import plot_policy

        plot_policy(policy, plot, ModelSource(known))
    if stop.is_set():
        raise Interrupted(result)
    return result


def _auto(
    model: POMDP,
    planner: Callable[..., Planner],
    seconds: float = SECONDS,
    gap: float | None = None,
    max_nodes: int | None = None,
    window: int | None = None,
) -> tuple[Plan, dict[str, Any]]:
    search = planner(seconds, gap)
    found = search.controller(max_nodes) if window is None else search.window_policy(window)
    low, high = found.optimal
    closed = math.isclose(low, high, rel_tol=1e-7)
    return found, {} if gap is None else {"reached_gap": closed or high - low <= gap}


def _window_mdp(
    model: POMDP,
    planner: Callable[..., Planner],
    seconds: float | None = None,
    window: int | None = None,
) -> tuple[Plan, dict[str, Any]]:
    from shortmem.analysis.finite_window import plan_window_mdp

    bracketing = min(BRACKET_SECONDS, (seconds or math.inf) / 4)
    policy, details = plan_window_mdp(model, window, seconds and seconds / 2)
    search = planner(bracketing)
    optimal = search.bracket()
    value = policy_value(model, policy, search.rng, (seconds or math.inf) / 4)
    return Plan(policy, value, optimal), details


# Each takes the model, a way to start a planner on it, and its flags by keyword.
METHODS = {"auto": _auto, "window-mdp": _window_mdp}


def check_limits(
    seconds: float = SECONDS,
    gap: float = 0.0,
    max_nodes: int | None = None,
    window: int | None = None,
) -> None:
    if not 0 < seconds < math.inf:
        raise InputError(f"--seconds must be a positive number, not {seconds}")
    if not 0 <= gap < math.inf:
        raise InputError(f"--gap must be a number, 0 or more, not {gap}")
    if max_nodes is not None and window is not None:
        raise InputError(
            "give --max-nodes for a controller or --window for a window policy, not both"
        )
    if max_nodes is not None and not (isinstance(max_nodes, Integral) and max_nodes >= 1):
        raise InputError(f"--max-nodes must be a whole number, 1 or more, not {max_nodes}")
    if window is not None and not (isinstance(window, Integral) and 0 <= window <= MAX_WINDOW):
        raise InputError(f"--window must be a whole number from 0 to {MAX_WINDOW:,}, not {window}")


def in_units(progress: Progress | None, model: POMDP) -> Progress | None:
    """A report of progress that takes rewards, and passes on values in the model's own units."""
    if progress is None:
        return None
    return lambda done, value: progress(done, value and model.sign * value)


def signed(bracket: tuple[float, float], model: POMDP) -> tuple[float, float]:
    low, high = sorted(model.sign * end + 0.0 for end in bracket)
    return low, high


def verdict(model: POMDP, value: Value, optimal: tuple[float, float]) -> dict[str, Any]:
    """The keys `value`, `interval`, `optimal` and `gap`, from a value and a bracket in rewards."""
    # An exact value is reached by a real policy, and can pass either end by rounding.
    low, high = (max(end, value.low) if value.exact else end for end in optimal)
    own = value.signed(model.sign)
    return {
        "value": own.mean,
        "interval": own.interval,
        "optimal": signed((low, high), model),
        "gap": max(high - value.low, 0.0),
    }
