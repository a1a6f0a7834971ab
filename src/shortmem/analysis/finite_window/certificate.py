"""The tables that `certify` prints for a window policy: assumptions, bounds and notes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from shortmem.analysis.finite_window.bounds import value_span
from shortmem.analysis.finite_window.ergodic import NotErgodicError, action_minorant, state_minorant
from shortmem.analysis.finite_window.exploration import check_exploration
from shortmem.analysis.finite_window.filtering import require_discounted
from shortmem.analysis.finite_window.limits import is_exactly_linear
from shortmem.analysis.finite_window.projection import pair_features
from shortmem.analysis.finite_window.quantised import Binning
from shortmem.analysis.finite_window.sampling import sampled_stability
from shortmem.analysis.finite_window.space import LEAST_ENTRIES, checked_window_policy
from shortmem.analysis.finite_window.stability import contraction_rate
from shortmem.analysis.finite_window.start import Bracket
from shortmem.analysis.finite_window.theorems import Bound, Theorems
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Policy

# These are smaller than the library's limits, so that the whole table takes a few seconds at most.
MAX_ENTRIES = 4_000_000
MAX_WINDOWS = 300_000
MAX_LINKS = 4_000_000
MAX_PROGRAMS = 200
MAX_SAMPLING = 150_000_000
WORK = 10_000_000
NARROW = 1e-6  # a range for an error counts as exact below this share of span(c)/(1 − β)
PARTS = ("memory", "projection", "discretisation")

Row = dict[str, Any]
Finding = tuple[bool | None, str]


def window_certificate(
    model: POMDP | Binning, policy: Policy, *, warm_up: bool = False, bracket: Bracket | None = None
) -> dict[str, Any]:
    """The keys `start`, `assumptions`, `bounds` and `notes`, with None for what is out of reach.

    TD's features are the policy's own. For a policy or an objective that the theory does not
    cover, there are no keys, and `warm_up` is an error.
    """
    finite = model.model if isinstance(model, Binning) else model
    theorems = Theorems(
        model,
        policy,
        features=policy,
        warm_up=warm_up,
        bracket=bracket,
        work=WORK,
        max_entries=min(MAX_ENTRIES, MAX_WINDOWS * max(finite.n_states, LEAST_ENTRIES)),
        max_links=MAX_LINKS,
    )
    try:
        checked_window_policy(policy, policy.window)
        require_discounted(finite)
    except InputError as error:
        if warm_up:
            raise InputError(f"cannot use --warm-up: {error}") from None
        return {}
    rows, notes = [], dict[str, list[str]]()
    for name, line in theorems.lines().items():
        row, note = _bound_row(line, NARROW * value_span(finite))
        rows.append({"name": name} | row)
        if note:
            notes.setdefault(note, []).append(name)
    if rows[0]["error"] is None:
        with suppress(InputError):
            notes[_estimate(theorems)] = [rows[0]["name"]]
    return {
        "start": "warm-up" if warm_up else "padded",
        "assumptions": [_assumption_row(name, check, theorems) for name, check in CHECKS.items()],
        "bounds": rows,
        "notes": [{"lines": "; ".join(names), "note": note} for note, names in notes.items()],
    }


def _bound_row(line: Callable[[], Bound], narrow: float) -> tuple[Row, str]:
    try:
        bound = line()
    except InputError as reason:
        return dict.fromkeys(("bound", "error", "vacuous", *PARTS)), str(reason)
    error, note = None, bound.note
    if bound.error is not None:
        low, high = bound.error
        if high - low <= narrow:
            error = low
        else:
            note = f"the error is between {low:.6g} and {high:.6g}, as the optimum is not exact"
    parts = {part: getattr(bound, part) for part in PARTS}
    return {"bound": bound.total, "error": error, "vacuous": bound.vacuous} | parts, note


def _estimate(theorems: Theorems) -> str:
    model, warm_up = theorems.model, theorems.warm_up
    distance = sampled_stability(model, theorems.policy, warm_up=warm_up, max_work=MAX_SAMPLING)
    mean, low, high = np.array([distance.mean, *distance.interval]) * value_span(model) / 2
    return (
        f"an estimate, not a bound: sampled under this policy, the memory part is {mean:.3g} "
        f"(95% interval {low:.3g} to {high:.3g})"
    )


def _assumption_row(name: str, check: Callable[[Theorems], Finding], theorems: Theorems) -> Row:
    try:
        holds, detail = check(theorems)
    except TooLargeError:
        holds, detail = None, "too large to check"
    except NotErgodicError:
        holds, detail = None, "needs Assumption 2"
    except InputError as reason:
        holds, detail = None, str(reason)
    return {"name": name, "holds": holds, "detail": detail}


def _bounded_features(theorems: Theorems) -> Finding:
    largest = abs(pair_features(theorems.space(), theorems.policy)).max()
    return bool(largest <= 1), f"the largest feature is {largest:.4g}; these bounds allow any"


def _ergodic(theorems: Theorems) -> Finding:
    try:
        recurring = np.count_nonzero(theorems.law().windows)
    except NotErgodicError as reason:
        return False, str(reason)
    except TooLargeError:
        if _minorised(theorems)[0]:
            return True, "by Lemma 1"
        raise
    return True, f"{recurring:,} of {len(theorems.space()):,} windows recur"


def _minorised(theorems: Theorems) -> Finding:
    states = state_minorant(theorems.model).sum()
    if not states:
        return False, "no state can follow every state and action"
    actions = action_minorant(theorems.space(), theorems.probabilities()).sum()
    return bool(actions), f"the masses are {states:.4g} for states and {actions:.4g} for actions"


def _near_linear(theorems: Theorems) -> Finding:
    return True, f"λ = {theorems.uniform_error():.4g}"


def _explores(theorems: Theorems) -> Finding:
    verdict = check_exploration(theorems.law(), theorems.policy, MAX_PROGRAMS)
    unneeded = verdict.holds is not True and theorems.limit().projection.indicators
    return verdict.holds, verdict.reason + "; indicators converge without it" * unneeded


def _exactly_linear(theorems: Theorems) -> Finding:
    linear = is_exactly_linear(theorems.limit().mdp, theorems.policy)
    return linear, f"the window MDP {'lies' if linear else 'does not lie'} in the features' span"


def _forgets(theorems: Theorems) -> Finding:
    rate = contraction_rate(theorems.model)
    return rate < 1, f"α = {rate:.4g}"


CHECKS: dict[str, Callable[[Theorems], Finding]] = {
    "1, bounded features": _bounded_features,
    "2, ergodicity": _ergodic,
    "3, minorisation": _minorised,
    "4, near-linear value": _near_linear,
    "5, exploration": _explores,
    "exactly linear": _exactly_linear,
    "Dobrushin's α < 1": _forgets,
}
