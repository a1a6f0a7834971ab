"""`certify`: what a policy is worth on a model, and how far that is from optimal."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.analysis import Value, value_of
from shortmem.analysis.finite_window import window_certificate
from shortmem.commands.inputs import open_model, open_policy
from shortmem.commands.plan import check_limits, in_units, signed, verdict
from shortmem.commands.result import Result
from shortmem.commands.running import Progress
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.planning import Planner, controller_value, optimal_bracket, showing_rewards
from shortmem.policies import Controller, Policy
from shortmem.sources import ModelSource, new_generator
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
    progress: Progress | None = None,
) -> Certified:
    """Value a policy, and spend up to `seconds` (5 by default) on bracketing the optimum.

    A policy that remembers rewards is compared with all policies that do. A window policy also
    gets Kara's bounds, from a padded start or, with `warm_up`, after the paper's random steps.
    """
    seconds = SECONDS if seconds is None else seconds
    check_limits(seconds)
    rng, known = new_generator(seed), open_model(model, discount, horizon)
    known.require_finite_value()
    chosen = open_policy(policy, known)
    value = _value(known, chosen, rng)
    seen = showing_rewards(known) if chosen.reads_rewards else known
    seconds /= 2 if warm_up else 1
    bracket = Planner(seen, seconds, rng=rng, progress=in_units(progress, known)).bracket()
    judged = verdict(known, value, bracket)

    def bracket_of(started: POMDP) -> tuple[float, float]:
        if started is known:
            return judged["optimal"]
        return signed(optimal_bracket(started, seconds, rng=rng), started)

    return Certified(
        source=known.name,
        **judged,
        nodes=chosen.nodes if isinstance(chosen, Controller) else None,
        window=None if isinstance(chosen, Controller) else chosen.window,
        episodes=value.episodes or None,
        details=window_certificate(known, chosen, warm_up=warm_up, bracket=bracket_of),
    )


def _value(model: POMDP, policy: Policy, rng: np.random.Generator) -> Value:
    if isinstance(policy, Controller):
        with suppress(TooLargeError):
            return Value.exactly(controller_value(model, policy))
    return value_of(ModelSource(model), policy, rng)
