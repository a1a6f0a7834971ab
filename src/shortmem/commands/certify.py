"""`certify`: what a policy is worth on a model, and how far that is from optimal."""

from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from shortmem.analysis.finite_window import Binning, binned, window_certificate
from shortmem.commands.inputs import open_model, open_policy, opened
from shortmem.commands.plan import check_limits, in_units, signed, verdict
from shortmem.commands.result import Result
from shortmem.commands.running import Progress
from shortmem.commands.workers import count_jobs
from shortmem.models import POMDP
from shortmem.planning import Planner, optimal_bracket, policy_value, showing_rewards
from shortmem.policies import Controller, Policy
from shortmem.sources import new_generator
from shortmem.sources.continuous import GaussianSource
from shortmem.storage import FilePath

SECONDS = 5.0


@dataclass(kw_only=True)
class Certified(Result):
    """No policy is better than this one by more than `gap`.

    If `value` comes from `episodes` rollouts, `gap` is measured from the worse end of `interval`.
    """

    source: str
    value: float
    interval: tuple[float, float]
    optimal: tuple[float, float]
    gap: float
    nodes: int | None = None
    window: int | None = None
    episodes: int | None = None


def certify(
    model: Any,
    policy: Policy | FilePath,
    *,
    seconds: float | None = None,
    warm_up: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Certified:
    """Value a policy, and spend up to `seconds` (5 by default) on bracketing the optimum.

    A policy that remembers rewards is compared with all policies that do. A window policy also
    gets Kara's bounds, from a padded start or, with `warm_up`, after the paper's random steps.
    """
    seconds = SECONDS if seconds is None else seconds
    check_limits(seconds)
    jobs = count_jobs(jobs)
    rng, (problem, chosen) = new_generator(seed), _problem(model, policy, discount, horizon)
    if isinstance(problem, Binning):
        # The best policy may read more than these bins. So finer ones are searched, and the
        # bracket is widened by what those still hide.
        known, seen, hidden = problem.model, problem.refined.model, problem.refined.gain()
    else:
        known, hidden = problem, 0.0
        seen = showing_rewards(known) if chosen.reads_rewards else known
    value = policy_value(known, chosen, rng)
    seconds /= 2 if warm_up else 1
    low, high = Planner(seen, seconds, rng=rng, progress=in_units(progress, known)).bracket()

    def bracket_of(started: POMDP) -> tuple[float, float]:
        bracket = (low, high) if started is seen else optimal_bracket(started, seconds, rng=rng)
        return signed(bracket, started)

    with threadpool_limits(jobs):
        details = window_certificate(problem, chosen, warm_up=warm_up, bracket=bracket_of)
    return Certified(
        source=known.name,
        **verdict(known, value, (low, high + hidden)),
        nodes=chosen.nodes if isinstance(chosen, Controller) else None,
        window=None if isinstance(chosen, Controller) else chosen.window,
        episodes=value.episodes or None,
        details=details,
    )


def _problem(
    model: Any, policy: Policy | FilePath, discount: float | None, horizon: int | None
) -> tuple[POMDP | Binning, Policy]:
    """The model or, if it shows a continuous reading, the policy's bins of it."""
    with opened(model, discount, horizon) as source:
        if isinstance(source, GaussianSource):
            return binned(source.model, open_policy(policy, source))
        known = open_model(source)
        known.require_finite_value()
        return known, open_policy(policy, known)
