"""`learn`: a policy from experience alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from shortmem import specs, storage
from shortmem.analysis import Value, rollout_value, value_of
from shortmem.commands.inputs import open_policy, opened, take_source_options
from shortmem.commands.plan import verdict
from shortmem.commands.result import Result, python_only
from shortmem.commands.running import Progress, budget_for, stopping_on_interrupt
from shortmem.commands.workers import count_jobs
from shortmem.errors import Interrupted, SourceError, TooLargeError
from shortmem.formats.checkpoints import Checkpoint, check_checkpoint_path
from shortmem.learning import METHODS, Budget, Learner, Task
from shortmem.learning.offline.trial import Trial
from shortmem.learning.run import Run
from shortmem.planning import rough_upper_bound, showing_rewards
from shortmem.policies import Policy
from shortmem.policies.base import check_policy_path
from shortmem.reporting.figures import check_plot_path
from shortmem.sources import ModelSource, Source, new_generator
from shortmem.sources.environment import EnvironmentSource
from shortmem.sources.log import LogSource


@dataclass(kw_only=True)
class Learned(Result):
    policy: Policy = python_only()
    source: str
    method: str
    value: float | None = None
    interval: tuple[float, float] | None = None
    value_episodes: int | None = None  # that the value was measured on, unless it is exact
    optimal: tuple[float, float] | None = None
    gap: float | None = None
    window: int
    steps: int
    episodes: int
    learn_seconds: float
    resumed_at: int | None = None  # the steps that a checkpoint held
    seed: int
    out: str | None = None

    def record(self, value: Value, optimal: Any = None, gap: Any = None, **findings: Any) -> None:
        self.value, self.interval = value.mean, value.interval
        self.value_episodes = value.episodes or None
        self.optimal, self.gap = optimal, gap
        self.details |= findings | value.caveats


def learn(
    source: Any,
    *,
    method: str | Callable[..., Learner] = "auto",
    steps: int | None = None,
    episodes: int | None = None,
    seconds: float | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    out: storage.FilePath | None = None,
    plot: storage.FilePath | None = None,
    checkpoint: storage.FilePath | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Learned:
    """Learn a policy within one budget, and value it on experience that did not shape it.

    `options` are the method's, such as `window` and `features`, and the source's. Ctrl-C raises
    `Interrupted`, whose `result` holds the best policy so far, after saving it to `out`. The run
    is saved to `checkpoint` as it goes, and the same call carries on from there.
    """
    options = specs.given(**options)
    source_options = take_source_options(source, options)
    make = method if callable(method) else specs.look_up("method", method.lower(), METHODS)
    name = method.lower() if isinstance(method, str) else getattr(method, "__name__", "custom")
    if out is not None:
        check_policy_path(out)
    if plot is not None:
        check_plot_path(plot)
    if checkpoint is not None:
        check_checkpoint_path(checkpoint, out, plot)
    training_rng, evaluation_rng = new_generator(seed).spawn(2)
    jobs = count_jobs(jobs)

    # BLAS threads would round differently for each number of jobs.
    with opened(source, discount, horizon, jobs, **source_options) as system, threadpool_limits(1):
        trial = None
        if isinstance(system, LogSource):
            trial = Trial(system, name, make, evaluation_rng, steps, episodes)
            system, make = trial.training, trial.make
        specs.check_flags(f"--method {name}", make, options)
        if "explore" in options:
            options["explore"] = open_policy(options["explore"], system)
        budget = budget_for(system, steps, episodes, seconds, make)
        settings = {budget.unit: budget.limit} | specs.given(discount=discount, horizon=horizon)
        settings |= options | source_options
        task, saved = Task(system, training_rng, budget, jobs), None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, task, {"method": name, "seed": seed} | settings)
        resumed = saved.load() if saved else None
        run = resumed or Run(task, make(task, **options))
        budget, learner = run.task.budget, run.learner
        resumed_at = budget.steps if resumed else None
        failure = _train(run, saved, progress)
        learn_seconds, policy = budget.seconds, learner.policy()
        result = Learned(
            policy=policy,
            source=system.name,
            method=name,
            window=policy.window,
            steps=budget.steps,
            episodes=budget.episodes,
            learn_seconds=learn_seconds,
            resumed_at=resumed_at,
            seed=seed,
            details=learner.details(),
        )
        try:
            if failure is None and not budget.stop.is_set():
                value, findings = (
                    trial.judge(policy)
                    if trial
                    else _appraise(system, policy, evaluation_rng, budget)
                )
                result.record(value.signed(system.sign), **findings)
        except KeyboardInterrupt:
            budget.stop.set()
        except SourceError as error:
            failure = error

    if trial and steps is None:  # A log's default budget is all of it.
        settings.pop("steps", None)
    policy.notes = result.as_dict() | _notes(source, settings, run)
    if out is not None:
        policy.save(out)
        result.out = str(out)
    if plot is not None:
        from shortmem.reporting.plots import plot_policy

        plot_policy(policy, plot)
    if failure is not None:
        failure.result = result
        raise failure
    if budget.stop.is_set():
        raise Interrupted(result)
    return result


def _notes(source: Any, settings: dict[str, Any], run: Run) -> dict[str, Any]:
    """What a report needs beside the result, as plain JSON values."""
    plain = {
        key: option if isinstance(option, str | int | float) else type(option).__name__
        for key, option in settings.items()
    }
    if isinstance(source, str | PathLike):
        plain["source"] = str(source)
    objective = "cost" if run.task.source.sign < 0 else "reward"
    return {"objective": objective, "settings": plain, "curve": run.curve}


def _appraise(
    source: Source, policy: Policy, rng: np.random.Generator, budget: Budget
) -> tuple[Value, dict[str, Any]]:
    """The policy's value in rewards and, where it is cheap to prove, its distance from the best."""
    if isinstance(source, EnvironmentSource):
        # Its steps may be slow, so keep to the budget's scale.
        steps = min(source.evaluation_steps, int(budget.steps / max(budget.fraction, 1e-9)))
        return rollout_value(source, policy, rng, steps=steps), {}
    value = value_of(source, policy, rng)
    if isinstance(source, ModelSource) and value.exact:
        with suppress(TooLargeError):
            seen = showing_rewards(source.model) if policy.reads_rewards else source.model
            judged = verdict(source.model, value, (value.mean, rough_upper_bound(seen)))
            return value, {key: judged[key] for key in ("optimal", "gap")}
    return value, {}


def _train(run: Run, saved: Checkpoint | None, progress: Progress | None) -> SourceError | None:
    """Spend the budget. Returns the source's error if it failed."""
    budget = run.task.budget
    with stopping_on_interrupt(budget.stop):
        while not run.over:
            if saved is not None:
                saved.save_if_due(run)
            try:
                run.advance()
            except SourceError as error:
                return error
            if progress is not None:
                progress(budget.fraction, run.value)
        if saved is not None:
            saved.save(run)
    return None
