"""`evaluate`: what a policy is worth."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from shortmem import specs
from shortmem.analysis import Value, rollout_value
from shortmem.commands.inputs import open_policy, opened, take_source_options
from shortmem.commands.result import Result, python_only
from shortmem.commands.running import Progress, budget_for
from shortmem.commands.workers import count_jobs
from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError, unknown
from shortmem.features import Basis
from shortmem.learning import Task
from shortmem.learning.prediction import PREDICTORS, predict
from shortmem.policies import Policy
from shortmem.sources import ModelSource, Source, meet, new_generator
from shortmem.sources.log import LogSource
from shortmem.storage import FilePath

METHODS = ("auto", "exact", "rollouts", "fqe", *PREDICTORS)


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
    """Value a policy, a policy file, "uniform" or, on a log, "logged".

    `auto` is `exact` when the source is a model and that fits, and `rollouts` otherwise. `td` and
    `lstd` give an `estimate` from experience, over the `window` and `features` in `options`.

    On a log, `auto` is `fqe`, fitted Q evaluation, for another policy. For "logged" it adds up the
    logged rewards, and values what lies past an episode's last row by LSTD.
    """
    method, options = method.lower(), specs.given(**options)
    source_options = take_source_options(source, options)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    rng = new_generator(seed)
    with opened(source, discount, horizon, count_jobs(jobs), **source_options) as system:
        if isinstance(system, LogSource):
            with threadpool_limits(1):  # BLAS threads would round differently on each machine.
                return _on_log(system, policy, rng, method, options)
        if method == "fqe":
            raise InputError(f"--method fqe needs a log, and {system.name} is not one")
        system, chosen = meet(system, open_policy(policy, system))
        if method in PREDICTORS:
            return _estimate(system, chosen, rng, method, progress, options)
        valuation = {"auto": _auto, "exact": _exact, "rollouts": rollout_value}[method]
        specs.check_flags(f"--method {method}", valuation, options)
        value = valuation(system, chosen, rng, **options).signed(system.sign)
        return Evaluated(
            source=system.name,
            method="exact" if value.exact else "rollouts",
            value=value.mean,
            interval=value.interval,
            episodes=value.episodes or None,
            details=value.caveats,
        )


def _auto(
    source: Source, policy: Policy, rng: np.random.Generator, episodes: int | None = None
) -> Value:
    """As `value_of`, but a large controller is worth the time that its exact value takes."""
    if isinstance(source, ModelSource):
        with suppress(TooLargeError):
            return _exact(source, policy, rng)
    return rollout_value(source, policy, rng, episodes)


def _exact(source: Source, policy: Policy, rng: np.random.Generator) -> Value:
    if not isinstance(source, ModelSource):
        raise InputError(
            f"--method exact needs a model with known tables, and {source.name} is not one"
        )
    from shortmem.planning import exact_policy_value

    return Value.exactly(exact_policy_value(source.model, policy))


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


def _on_log(
    log: LogSource,
    policy: Policy | FilePath,
    rng: np.random.Generator,
    method: str,
    options: dict[str, Any],
) -> Evaluated:
    from shortmem.learning.offline import bases
    from shortmem.learning.offline.replayed import predict_logged
    from shortmem.learning.offline.trial import held_out_from
    from shortmem.learning.offline.valuation import Appraisal, Valuation

    logged = policy == "logged"
    methods = ("auto", *(PREDICTORS if logged else ["fqe"]))
    if method not in methods:
        whose = "the logged behaviour" if logged else "another policy"
        raise InputError(f"on a log, {whose} is valued by --method {' or '.join(methods)}")
    window, features = options.pop("window", None), options.pop("features", None)
    log = log.first(options.pop("steps", None), options.pop("episodes", None))
    theta, details = None, {}
    if method in PREDICTORS:
        specs.check_flags(f"on a log, --method {method}", PREDICTORS[method], options)
        valuation = Valuation.of(log, None, rng, window, features, bases.LOCAL)
        prediction = predict_logged(valuation, PREDICTORS[method], options)
        value, remarks = valuation.checked(Appraisal(prediction.estimate), rng)
        theta = log.sign * prediction.theta
    elif options:
        raise InputError(f"on a log, --method {method} cannot honour {specs.as_flag(min(options))}")
    else:
        for_numbers = None
        if logged and window is None and features is None and _mostly_paid(log):
            window, for_numbers = log.longest_window(1), bases.FEW
        chosen = None if logged else open_policy(policy, log)
        held_out = None if chosen is None else held_out_from(log, chosen)
        valuation = Valuation.of(held_out or log, chosen, rng, window, features, for_numbers)
        value, remarks = valuation.appraise(rng)
        if held_out:
            remarks += ("The policy was learned from this log, so only the part held out is used.",)
        method = "fqe" if not logged else "returns" if log.by_episode else "lstd"
        details = {} if logged else {"uncovered": valuation.own.uncovered}
    value = value.signed(log.sign)
    steps, episodes = valuation.goal.log.size
    return Evaluated(
        source=log.name,
        method=method,
        value=value.mean,
        interval=value.interval,
        value_at=log.value_at,
        window=valuation.goal.experience.window,
        steps=steps,
        episodes=episodes,
        theta=theta,
        basis=valuation.basis,
        details=details | log.left_out | specs.given(note=" ".join(remarks) or None),
    )


def _mostly_paid(log: LogSource) -> bool:
    """Whether so little of the value lies past the logged rows that no window is worth a search."""
    if not log.by_episode or log.left_out:
        return False
    return bool(np.mean(log.discount ** np.bincount(log.records.episodes)) < 0.05)
