"""Kara's Assumption 5: β² Σ_θ < Σ_γ for every θ.

Σ_γ is E[φφᵀ] under the exploration policy, and Σ_θ is the same with the action that is greedy for
θ, the first of them in a tie. The assumption says that the *ratio* β² max_θ λ_max(Σ_γ⁻¹Σ_θ) is
below 1. Directions in which both matrices vanish, as with dependent features, are left out.

It makes ΠT a contraction with modulus √ratio. For two parameters that differ by d, the difference
of their best values is the integral of dᵀφ(h, greedy action) along the segment between them, so by
Jensen's inequality its mean square is at most max_θ dᵀΣ_θd.

Only finitely many policies are greedy for some θ. The search fixes the action of one window after
another. A linear program prunes choices that no θ makes, and giving each open window all of its
actions at once bounds the ratio of whatever is left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.analysis.finite_window.ergodic import StationaryLaw
from shortmem.analysis.finite_window.projection import Projection, pair_features
from shortmem.compiled import Floats, Ints

MAX_PROGRAMS = 2000
MAX_SEARCHED = 20_000  # windows × actions × features
MAX_SAMPLING = 200_000_000  # samples × windows × actions × features²
SAMPLES = 200
ONE = 1 - 1e-12  # a ratio of exactly 1 fails, however it was rounded


@dataclass(frozen=True)
class Verdict:
    """Whether Assumption 5 holds, or None if that is unknown, with proven bounds on the ratio."""

    holds: bool | None
    low: float
    high: float
    reason: str


def check_exploration(
    law: StationaryLaw, features: Any = "tabular", max_programs: int = MAX_PROGRAMS
) -> Verdict:
    """Decide Assumption 5 for the law's policy, with at most that many linear programs."""
    space, square = law.space, law.space.model.discount**2
    visited, n_actions = np.flatnonzero(law.windows), space.model.n_actions
    rows = (visited[:, None] * n_actions + np.arange(n_actions)).ravel()
    matrix, chances = pair_features(space, features)[rows], law.policy[visited]
    explored = Projection(matrix, law.pairs[visited], space.max_entries)
    if (
        not chances.all()
        and explored.rank < Projection(matrix, np.ones(len(rows)), space.max_entries).rank
    ):
        # Some θ is 0 on all that is explored but not elsewhere, and θ or −θ is greedy there.
        return Verdict(
            False, np.inf, np.inf, "some features belong to actions that are never taken"
        )
    if explored.indicators:
        # Both matrices are diagonal, and a θ can favour one indicator wherever it is on offer.
        offered = sparse.kron(sparse.eye_array(len(visited)), np.ones((1, n_actions))) @ matrix > 0
        ratio = square * float(((law.windows[visited] @ offered) @ explored.whitening**2).max())
        return Verdict(ratio < ONE, ratio, ratio, f"the ratio is {ratio:.4g}, and must be below 1")
    high = square / float(chances.min()) if chances.all() else np.inf
    if high < ONE:
        return Verdict(True, 0.0, high, "every action has a chance above β²")
    scales = np.sqrt(square * law.windows[visited, None, None])
    vectors = scales * explored.whitened.reshape(len(visited), n_actions, explored.rank)
    return _Search(vectors, high).run(max_programs)


class _Search:
    """Over `vectors[window, action]`, whose chosen outer products sum to β² Σ_γ^(−½)Σ_θΣ_γ^(−½)."""

    def __init__(self, vectors: Floats, high: float) -> None:
        self.vectors = vectors[np.argsort(-(vectors**2).sum(axis=(1, 2)), kind="stable")]
        self.low, self.high = 0.0, min(high, self._ratio(np.zeros(0, int)))

    def run(self, max_programs: int) -> Verdict:
        if self.high < ONE:
            return self._verdict(True, "it would hold even if every action were greedy at once")
        count, n_actions, size = self.vectors.shape
        samples = min(SAMPLES, MAX_SAMPLING // (self.vectors.size * size))
        for theta in (np.zeros(size), *np.random.default_rng(0).normal(size=(samples, size))):
            self._try(theta)
            if self.low >= ONE:
                return self._verdict(False, "a sampled θ breaks it")
        if self.vectors.size > MAX_SEARCHED:
            return self._verdict(None, "no sampled θ breaks it, and it is too large to search")

        pending, high, programs = [np.zeros(0, int)], 0.0, 0
        while pending:
            actions = pending.pop()
            if (ratio := self._ratio(actions)) < ONE:
                high = max(high, ratio)
                continue
            if (programs := programs + 1) > max_programs:
                return self._verdict(None, f"{max_programs:,} linear programs did not settle it")
            if not self._may_be_greedy(actions):
                continue
            if len(actions) == count:
                self.low = max(self.low, ratio)
            if self.low >= ONE:
                return self._verdict(False, "the search found a greedy policy that breaks it")
            pending += [np.append(actions, action) for action in range(n_actions)]
        self.high = high
        return self._verdict(True, "the search covered every greedy policy")

    def _verdict(self, holds: bool | None, reason: str) -> Verdict:
        return Verdict(holds, self.low, max(self.low, self.high), reason)

    def _ratio(self, actions: Ints) -> float:
        """The ratio with these actions in the first windows, and every action in the others."""
        chosen = self.vectors[np.arange(len(actions)), actions]
        rows = np.vstack([chosen, *self.vectors[len(actions) :].swapaxes(0, 1)])
        return float(np.linalg.eigvalsh(rows.T @ rows).max(initial=0))

    def _try(self, theta: Floats) -> None:
        self.low = max(self.low, self._ratio((self.vectors @ theta).argmax(axis=1)))

    def _may_be_greedy(self, actions: Ints) -> bool:
        """Whether some θ makes each action beat the earlier ones and match the later ones."""
        from scipy.optimize import linprog

        if not len(actions):
            return True
        vectors = self.vectors[: len(actions)]
        gaps = vectors - vectors[np.arange(len(actions)), actions, None]
        lengths = np.linalg.norm(gaps, axis=2, keepdims=True)
        distinct = lengths > 1e-12 * np.abs(vectors).max(axis=(1, 2), keepdims=True)
        gaps = np.divide(gaps, lengths, out=np.zeros_like(gaps), where=distinct)
        margins = -1.0 * (np.arange(gaps.shape[1]) < actions[:, None])
        size = gaps.shape[2]
        program = linprog(
            np.zeros(size), gaps.reshape(-1, size), margins.ravel(), bounds=(None, None)
        )
        return bool(program.status != 2)  # Only a proof of infeasibility prunes.
