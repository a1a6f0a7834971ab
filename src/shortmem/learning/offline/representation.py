"""Choosing what a log's windows are to its estimators: contexts in a table, or features."""

from dataclasses import replace
from typing import Any

import numpy as np

from shortmem.errors import InputError
from shortmem.features import Basis, build_basis, tabular
from shortmem.features.basis import check_window
from shortmem.features.catalog import named_window
from shortmem.learning.offline.bases import default_basis
from shortmem.learning.offline.contexts import Contexts, grow_contexts, number_rows
from shortmem.learning.offline.foresight import foresee
from shortmem.learning.offline.linear_evaluation import NUMBERS
from shortmem.learning.offline.table_evaluation import decisions_of
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources.log import LogSource

LONGEST_CONTEXT = 8
LONGEST_STACK = 4
GROWING_STEPS = 1_000_000  # from which contexts are grown. All steps then fill them.
STEPS_PER_ROW = 20  # with fewer for each distinct row of symbols, several columns need features


def represent(
    log: LogSource,
    rng: np.random.Generator,
    window: int | None = None,
    features: Any = None,
    policy: Policy | None = None,
    for_numbers: str | None = None,
) -> tuple[LogSource, Contexts | Basis]:
    """The part of the log that can be afforded, and the contexts or the basis for it.

    With no `window`, the log decides: it must hold what predicts the actions, rewards and next
    observations, and what `policy` reads. With no `features`, symbols get contexts if they are
    few, and anything else gets `for_numbers` or the default basis.
    """
    window = named_window(features) if window is None and features is not None else window
    least = 0 if policy is None else policy.window
    check_window(window or 0)
    if window is not None and window < least:
        raise InputError(f"the policy reads {least} past steps, so --window must be at least that")
    named = isinstance(features, str) and features.strip().lower() == "tabular"
    if not log.interface.readings and (named or (features is None and _suits_a_table(log))):
        longest = max(log.longest_window(LONGEST_CONTEXT), least) if window is None else window
        return log, _contexts(log, rng, longest, window is None, policy)

    if window is None:
        foresight = foresee(log, log.longest_window(LONGEST_STACK), rng, with_actions=True)
        window = max(replace(foresight, tolerance=0.0).window, least)  # Any clear gain counts.
    features, layout = for_numbers if features is None else features, log.layout(window, rng)
    if features is None:
        experience = log.experience(0)
        features = default_basis(layout, experience.steps.actions[experience.rows])
    basis = build_basis(features, layout)
    if basis.grows:
        experience = log.thinned(rng, GROWING_STEPS).experience(window)
        basis.encode(experience.steps, experience.rows, grow=True)
    return log.thinned(rng, NUMBERS // basis.size), basis.snapshot()


def _suits_a_table(log: LogSource) -> bool:
    symbols = log.records.symbols[:GROWING_STEPS]
    return symbols.shape[1] < 2 or STEPS_PER_ROW * number_rows(symbols).max() < len(symbols)


def _contexts(
    log: LogSource, rng: np.random.Generator, window: int, prune: bool, policy: Policy | None
) -> Contexts:
    layout = log.layout(window, rng)
    experience = log.thinned(rng, GROWING_STEPS).experience(window)
    decisions = None
    if isinstance(policy, WindowPolicy):
        layout = log.layout(window, rng, policy.basis.remembered_rewards)
        decisions = decisions_of(policy, experience.steps, experience.rows) if prune else None
    return grow_contexts(tabular(layout), experience, prune, decisions)
