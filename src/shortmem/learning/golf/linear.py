"""The linear class, with its confidence set relaxed to ellipsoids.

For fixed targets, the excess squared loss of weights θ is ‖θ − θ̂‖²_Λ, where θ̂ is the least-squares
fit and Λ the Gram matrix. So Algorithm 1's condition at one level is an ellipsoid. Its search for
the best function over all levels at once is intractable, so each window and action takes its own
best point of the ellipsoid, which adds √(radius · φᵀΛ⁻¹φ) to its value. The values that result are
the targets of the level before, as in LSVI-UCB (Jin et al., 2020).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shortmem.compiled import Bools, Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.features import Basis, Indicators
from shortmem.features.by_level import ByLevel, Design, Ellipsoids, designs_of
from shortmem.learning.golf.guided import Aim, Estimates, Payoffs, Suggestion
from shortmem.policies import WindowPolicy
from shortmem.sources import Source
from shortmem.steps import STEP, Steps

PRACTICAL_RADIUS = 0.1  # in squared spans of the rewards
RIDGE = 0.01  # over the features' mean square
MAX_GRAM_NUMBERS = 100_000_000
MAX_KEPT_NUMBERS = 100_000_000
FEWEST_KEPT = 2000  # steps of a level


class Data(NamedTuple):
    """Some steps of one level. `later` describes what followed those that did not end."""

    taken: Design
    actions: Ints
    rewards: Floats
    going: Bools
    allowed: Bools
    later: tuple[Design, ...]

    def take(self, rows: Ints) -> Data:
        own: list[Any] = [part[rows] for part in self[:-1]]
        return Data._make([*own, tuple(part[rows] for part in self.later)])


class LinearClass(Estimates):
    def __init__(
        self, source: Source, basis: Basis, radius: float, rng: np.random.Generator
    ) -> None:
        assert source.horizon is not None
        self.source, self.basis, self.radius, self.rng = source, basis, radius, rng
        self.window, self.payoffs = basis.window, Payoffs(source.horizon)
        self._groups = 1 if basis.reads_action else source.interface.n_actions
        self._pieces: list[list[Data]] = [[] for _ in range(source.horizon)]
        self._kept = 0

    @property
    def effort(self) -> float:
        return 0.15 * self._kept

    def add(self, steps: Steps, rows: Ints) -> None:
        features = self.basis.encode_batch(steps)
        shape = len(steps), self.source.interface.n_actions
        allowed = np.ones(shape, bool) if steps.allowed is None else steps.allowed
        for level in np.unique(steps.ages[rows]).tolist():
            own = rows[steps.ages[rows] == level]
            now, actions = features.take(own), steps.actions[own]
            if self.basis.reads_action and now.values is not None:
                now = now._replace(values=now.values[np.arange(len(own)), actions][:, None])
            later = tuple(designs_of(features.take(own + 1), self.basis.size))
            facts = actions, steps.rewards[own], steps.kinds[own] == STEP, allowed[own + 1]
            self._pieces[level].append(Data(designs_of(now, self.basis.size)[0], *facts, later))
        self.payoffs.add(steps, rows)
        self._kept += len(rows)

    def suggest(self, aim: Aim) -> Suggestion:
        """Novelty is hope with the rewards left out."""
        novel, horizon = aim in (Aim.FRONTIER, Aim.NOVEL), len(self._pieces)
        bonus = 1.0 if novel else (aim is Aim.HOPEFUL) * self.radius**0.5 * self.payoffs.span
        tops = np.ones(horizon) if novel else self.payoffs.tops
        levels: list[Ellipsoids] = []
        doubts, value = np.zeros((horizon, self.window + 1)), 0.0
        for level in reversed(range(horizon)):
            data = self._gather(level)
            if data is None:
                nothing = np.zeros((0, self._groups))
                levels.append(Ellipsoids(np.zeros(0, np.int64), nothing, nothing.T))
                continue
            targets = data.rewards * (not novel)
            if levels:
                later = np.where(data.allowed, levels[-1].values(list(data.later), bonus), -np.inf)
                lowest = 0 if novel else min(self.payoffs.least, 0) * (horizon - level - 1)
                best = later.max(axis=1).clip(lowest, tops[level + 1])
                targets += data.going * best * (1 if novel else self.source.discount)
            levels.append(self._fit(data, targets))
            newest, value = data.taken[-64:], float(targets.mean())
            doubts[level, -1] = levels[-1].doubts([newest]).max(axis=1).mean()
        return Suggestion(self._policy(levels[::-1], bonus), doubts, value)

    def _gather(self, level: int) -> Data | None:
        """A level's data as one piece. Past its share of the memory, a random part is dropped."""
        pieces = self._pieces[level]
        if not pieces:
            return None
        taken, *facts, later = zip(*pieces, strict=True)
        stacked = tuple(map(self._stack, zip(*later, strict=True)))
        data = Data._make([self._stack(taken), *map(np.concatenate, facts), stacked])
        count = len(data.actions)
        width = 4 * data.taken.nnz / count if sparse.issparse(data.taken) else self.basis.size
        row = (1 + len(stacked)) * width + 8 + data.allowed.shape[1] / 4
        most = max(int(MAX_KEPT_NUMBERS / (row * len(self._pieces))), FEWEST_KEPT)
        if count > most:
            data = data.take(np.sort(self.rng.permutation(count)[:most]))
            self._kept -= count - most
        pieces[:] = [data]
        return data

    def _stack(self, designs: tuple[Design, ...]) -> Design:
        if not sparse.issparse(designs[0]):
            return np.concatenate(designs)
        for design in designs:
            design.resize(design.shape[0], self.basis.size)
        return sparse.vstack(designs, "csr")

    def _fit(self, data: Data, targets: Floats) -> Ellipsoids:
        design, dense = data.taken, not sparse.issparse(data.taken)
        columns = np.arange(self.basis.size) if dense else np.unique(design.indices)
        design = design.astype(float) if dense else design[:, columns]
        groups = data.actions * (self._groups > 1)
        chosen = sparse.csr_array(
            (np.ones(len(groups)), (groups, np.arange(len(groups)))), (self._groups, len(groups))
        )
        if self.basis.one_hot:
            inverses = 1 / ((chosen @ design).toarray() + RIDGE)
            weights = inverses * (chosen * targets @ design).toarray()
            return Ellipsoids(columns, weights.T, inverses)
        if len(columns) ** 2 * self._groups * len(self._pieces) > MAX_GRAM_NUMBERS:
            raise TooLargeError(
                f"{len(columns):,} features are too many for ellipsoids at every level. "
                "Use fewer, or leave out --features so that golf learns its own."
            )
        ridge = RIDGE * float(np.mean(np.square(design if dense else design.data))) or RIDGE
        inverses = np.empty((self._groups, len(columns), len(columns)), np.float32)
        weights = np.empty((len(columns), self._groups))
        for group in range(self._groups):
            rows = np.flatnonzero(groups == group)
            own = design[rows]
            inverse = np.linalg.inv(own.T @ own + ridge * np.eye(len(columns)))
            inverses[group], weights[:, group] = inverse, inverse @ (own.T @ targets[rows])
        return Ellipsoids(columns, weights, inverses)

    def _policy(self, levels: list[Ellipsoids], bonus: float) -> WindowPolicy:
        interface, basis = self.source.interface, self.basis.snapshot()
        if bonus:  # Ties are common, and an epoch should try them all.
            values = ByLevel(basis, interface.n_actions, tuple(levels), bonus)
            return WindowPolicy(interface, values, np.ones((1, 1)), "softmax", 1e-3 * bonus)
        if isinstance(basis, Indicators) and basis.is_table and basis.horizon:
            # The table tells the levels apart itself, and knows what to do in a new window.
            weights, visits = np.zeros((2, basis.size, interface.n_actions))
            for level in levels:
                assert level.inverses is not None
                weights[level.columns] = level.weights
                visits[level.columns] = np.round(1 / level.inverses.T - RIDGE)
            return WindowPolicy(interface, basis, basis.backed_off(weights, visits))
        bare = tuple(replace(level, inverses=None) for level in levels)
        return WindowPolicy(interface, ByLevel(basis, interface.n_actions, bare), np.ones((1, 1)))

    def details(self) -> dict[str, Any]:
        return {"function_class": "linear", "features": self.basis.size, "radius": self.radius}
