"""`report`: one page that says what a policy does, what it is worth and how it was made."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shortmem import specs, storage
from shortmem.commands.certify import certify
from shortmem.commands.evaluate import evaluate
from shortmem.commands.export import policy_to_write
from shortmem.commands.inputs import opened
from shortmem.commands.memory import memory
from shortmem.commands.plan import check_limits
from shortmem.commands.result import Result
from shortmem.commands.running import Progress
from shortmem.commands.workers import count_jobs
from shortmem.errors import InputError
from shortmem.policies import Policy
from shortmem.reporting.page import render_page
from shortmem.sources import ModelSource, Source, new_generator
from shortmem.sources.log import LogSource

CERTIFYING = 0.25  # the share of `seconds` that goes to a model's certificate


@dataclass(kw_only=True)
class Reported(Result):
    source: str | None = None
    value: float | None = None
    interval: tuple[float, float] | None = None
    optimal: tuple[float, float] | None = None
    gap: float | None = None
    out: str


def report(
    policy: Policy | storage.FilePath,
    *,
    out: storage.FilePath,
    source: Any = None,
    seconds: float | None = None,
    max_window: int | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **source_options: Any,
) -> Reported:
    """Write a self-contained HTML page for a policy or a policy file.

    With a `source`, the policy is run and valued on it, and the page adds what `memory` and, for a
    model, `certify` find. They share `seconds`, or else each takes its own default budget.
    `discount` and `horizon` default to those that the policy was made with.
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write the page to {out}: name it .html")
    objective = specs.given(discount=discount, horizon=horizon)
    budget = specs.given(seconds=seconds, max_window=max_window)
    if source is None and (unused := objective | specs.given(**budget, **source_options)):
        raise InputError(f"{specs.as_flag(next(iter(unused)))} needs --source")
    check_limits(**specs.given(seconds=seconds))
    rng, jobs, chosen = new_generator(seed), count_jobs(jobs), policy_to_write(policy, out)
    settings = chosen.notes.get("settings", {})
    objective = {key: settings.get(key) for key in ("discount", "horizon")} | objective

    judged: dict[str, Any] = {}
    curve: dict[str, Any] = {}
    opening = opened(source, jobs=jobs, **objective, **source_options)
    with nullcontext() if source is None else opening as system:
        if system is not None:
            judged = _judge(system, chosen, seconds and CERTIFYING * seconds, seed)
            if seconds and isinstance(system, ModelSource):
                budget["seconds"] *= 1 - CERTIFYING
            curve = memory(system, **budget, seed=seed, jobs=jobs, progress=progress).as_dict()
        page = render_page(chosen, system, rng, judged, curve)
    with storage.replacing(out) as file:
        file.write(page.encode(errors="backslashreplace"))
    worth = judged or chosen.notes
    keys = ("source", "value", "interval", "optimal", "gap")
    caveats = specs.given(cut_episodes=worth.get("cut_episodes"), note=worth.get("note"))
    return Reported(**{k: worth[k] for k in keys if k in worth}, out=str(out), details=caveats)


def _judge(source: Source, policy: Policy, seconds: float | None, seed: int) -> dict[str, Any]:
    if isinstance(source, ModelSource):
        return certify(source, policy, seconds=seconds, seed=seed).as_dict()
    if isinstance(source, LogSource) and "held_out_steps" in policy.notes:
        return {}  # This log may have shaped the policy, so its held-out value stands.
    return evaluate(source, policy, seed=seed).as_dict()
