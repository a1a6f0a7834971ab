"""One self-contained HTML page for a policy, with no scripts. The template escapes all text."""

import json
import shlex
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from shortmem.policies import Controller, Mixture, Policy, WindowPolicy
from shortmem.reporting import text
from shortmem.reporting.behaviour import sample_windows
from shortmem.reporting.figures import action_colour, as_svg, styled
from shortmem.reporting.memory_curve import memory_figure
from shortmem.reporting.plots import curve_figure, graph_figure, has_curve, is_cost
from shortmem.reporting.responses import responses_figure
from shortmem.reporting.rules import summarise
from shortmem.reporting.sketch import sketch_of
from shortmem.reporting.text import Record
from shortmem.sources import Source
from shortmem.sources.log import LogSource
from shortmem.specs import as_flag

LEAST_COVERAGE = 0.9  # of its steps, for a window policy's pruned graph to be worth showing


def render_page(
    policy: Policy,
    source: Source | None,
    rng: np.random.Generator,
    judged: Record,
    memory: Record,
) -> str:
    """`judged` is from `certify` or `evaluate`, and `memory` from `memory`. Both may be empty."""
    notes = json.loads(json.dumps(policy.notes, default=str))  # Tuples become lists.
    mixed = len(policy.members) if isinstance(policy, Mixture) else 0
    while isinstance(policy, Mixture):
        policy = policy.best_member
    environment = Environment(
        loader=PackageLoader("shortmem.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=text.as_text,
        percent=text.percent,
        rounded=text.rounded,
        span=_unbroken_span,
        action_name=text.action_name,
        facts=text.facts_of,
    )
    environment.tests.update(table=text.is_table, exact=text.is_exact)
    with styled():
        return environment.get_template("report.html.jinja").render(
            policy=policy,
            nodes=policy.nodes if isinstance(policy, Controller) else None,
            mixed=mixed,
            source=source and source.name,
            costs=source.sign < 0 if source else is_cost(notes),
            cell=text.cell,
            notes=notes,
            judged=judged,
            memory=memory,
            command=_command(notes),
            curve=has_curve(notes) and as_svg(curve_figure(notes)),
            memory_curve=memory and as_svg(memory_figure(memory)),
            colour=partial(action_colour, n_actions=policy.interface.n_actions),
            **_portrait(policy, source, rng),
        )


def _portrait(policy: Policy, source: Source | None, rng: np.random.Generator) -> dict[str, Any]:
    """The forms in which this policy can be read: a graph, rules, and plots against readings."""
    on_log = isinstance(source, LogSource)  # A log does not respond, so no graph can run on it.
    sketch = sketch_of(policy, None if on_log else source, rng)
    parts: dict[str, Any] = {"summary": None, "readings": None, "on_log": on_log}
    if isinstance(policy, WindowPolicy):
        if sketch and not sketch.whole and (on_log or sketch.coverage < LEAST_COVERAGE):
            sketch = None
        sample = sample_windows(policy, source, rng)
        parts["summary"] = summarise(policy, *sample)
        if policy.interface.readings and (figure := responses_figure(policy, *sample)):
            parts["readings"] = as_svg(figure)
    return parts | {"sketch": sketch, "graph": sketch and as_svg(graph_figure(sketch))}


def _command(notes: Record) -> str | None:
    """The command line that made the policy."""
    if not {"source", "method", "seed", "settings"} <= notes.keys():
        return None
    settings = {"method": notes["method"], **notes["settings"], "seed": notes["seed"]}
    words = ["shortmem", "plan" if "plan_seconds" in notes else "learn"]
    words.append(str(settings.pop("source", notes["source"])))
    for key, value in settings.items():
        if (key, value) != ("method", "auto"):
            words += [as_flag(key)] if value is True else [as_flag(key), str(value)]
    return shlex.join(words)


def _unbroken_span(ends: list[float | None]) -> str:
    return text.span(ends, 5).replace(" ", "\N{NO-BREAK SPACE}")
