"""`evaluate`: what a policy is worth."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shortmem import specs
from shortmem.analysis import Value, exact_value, rollout_value, value_of
from shortmem.commands.inputs import SOURCE_OPTIONS, count_jobs, open_policy, opened
from shortmem.commands.result import Result, python_only
from shortmem.commands.running import Progress, budget_for
from shortmem.compiled import Floats
from shortmem.errors import InputError, unknown
from shortmem.features import Basis
from shortmem.learning import Task
from shortmem.learning.prediction import PREDICTORS, predict
from shortmem.policies import Policy
from shortmem.sources import ModelSource, Source, meet, new_generator
from shortmem.storage import FilePath

METHODS = ("auto", "exact", "rollouts", *PREDICTORS)


@dataclass(kw_only=True)
class Evaluated(Result):
    source: str
    method: str
    value: float | None = None
    estimate: float | None = None
    interval: tuple[float, float]
    value_at: str | None = None
    window: int | None = None
    steps: int | None = None
    episodes: int | None = None
    theta: Floats | None = python_only()  # from TD and LSTD, in the source's own units
    basis: Basis | None = python_only()


def evaluate(
    source: Any,
    policy: Policy | FilePath,
    *,
    method: str = "auto",
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluated:
    """Value a policy, a policy file or "uniform".

    `auto` is `exact` when the source is a model and that fits, and `rollouts` otherwise. `td` and
    `lstd` give an `estimate` from experience, over the `window` and `features` in `options`.
    """
    method, options = method.lower(), specs.given(**options)
    source_options = {key: options.pop(key) for key in SOURCE_OPTIONS if key in options}
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    rng = new_generator(seed)
    with opened(source, discount, horizon, count_jobs(jobs), **source_options) as system:
        system, chosen = meet(system, open_policy(policy, system))
        if method in PREDICTORS:
            return _estimate(system, chosen, rng, method, progress, options)
        valuation = {"auto": value_of, "exact": _exact, "rollouts": rollout_value}[method]
        specs.check_flags(f"--method {method}", valuation, options)
        value = valuation(system, chosen, rng, **options).signed(system.sign)
        return Evaluated(
            source=system.name,
            method="exact" if value.exact else "rollouts",
            value=value.mean,
            interval=value.interval,
            episodes=value.episodes or None,
        )


def _exact(source: Source, policy: Policy, rng: np.random.Generator) -> Value:
    if not isinstance(source, ModelSource):
        raise InputError(
            f"--method exact needs a model with known tables, and {source.name} is not one"
        )
    return Value.exactly(exact_value(source.model, policy))


def _estimate(
    source: Source,
    policy: Policy,
    rng: np.random.Generator,
    method: str,
    progress: Progress | None,
    options: dict[str, Any],
) -> Evaluated:
    limits = [options.pop(unit, None) for unit in ("steps", "episodes", "seconds")]
    shared = {key: options.pop(key) for key in specs.options_of(predict) if key in options}
    specs.check_flags(f"--method {method}", PREDICTORS[method], options)
    if "features" not in shared:
        shared.setdefault("window", policy.window or None)
    budget = budget_for(source, *limits)
    prediction = predict(
        Task(source, rng, budget),
        policy,
        partial(PREDICTORS[method], **options),
        lambda: progress(budget.fraction, None) if progress else None,
        **shared,
    )
    estimate = prediction.estimate.signed(source.sign)
    return Evaluated(
        source=source.name,
        method=method,
        estimate=estimate.mean,
        interval=estimate.interval,
        value_at="all windows" if shared.get("one_trajectory") else "episode starts",
        window=prediction.basis.window,
        steps=budget.steps,
        episodes=budget.episodes,
        theta=source.sign * prediction.theta,
        basis=prediction.basis,
    )
