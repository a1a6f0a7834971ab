"""Policy iteration over contexts, with each improvement held near the logged behaviour.

A context's figures pool the steps of all contexts below it, and are drawn toward its parent's. It
is advantages that are drawn so, not values: a parent's value would flatter an untried action in a
poor context.
"""

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats
from shortmem.learning.offline.contexts import Contexts
from shortmem.learning.offline.tilting import NEGLIGIBLE, Caution, tilted
from shortmem.policies import WindowPolicy
from shortmem.sources.log import LogSource
from shortmem.steps import TERMINATED

# A parent's figure counts for this many steps: more in a long log, whose tree is picked from more.
LEAST_PRIOR, GREATEST_PRIOR, STEPS_PER_PRIOR = 4, 30, 25_000
SMOOTHING = 0.1  # to act as the log did takes less smoothing than to predict it
RARE = 3  # a context with fewer steps leans as the log does on the whole
DAMPING = 0.3  # the share of the way to its target that the policy moves in a round
FEWEST_ROUNDS, MOST_ROUNDS = 30, 200
LOOKAHEADS = 12  # of sweeps, over all rounds


class TableImprovement:
    def __init__(self, log: LogSource, contexts: Contexts) -> None:
        self.log, self.contexts = log, contexts
        experience = log.experience(contexts.basis.window)
        steps, rows = experience.steps, experience.rows
        self.rounds = int(np.clip(2 * log.lookahead, FEWEST_ROUNDS, MOST_ROUNDS))
        self._sweeps = int(min(LOOKAHEADS * log.lookahead / self.rounds, 500)) + 1
        self._caution = Caution.of(len(rows), contexts.basis.window)
        self._prior = float(np.clip(len(rows) / STEPS_PER_PRIOR, LEAST_PRIOR, GREATEST_PRIOR))
        self._top = contexts.generations[0]

        size = contexts.size * log.interface.n_actions
        cells = contexts.at(steps, rows) * log.interface.n_actions + steps.actions[rows]
        rewards, going_on = steps.rewards[rows], steps.kinds[rows] != TERMINATED
        links = (cells[going_on], contexts.at(steps, rows[going_on] + 1))
        self._moves, self._paid_moves = (
            sparse.csr_array((weights, links), (size, contexts.size))
            for weights in (np.ones(len(links[0])), rewards[going_on])
        )
        self._paid, self._squares = (np.bincount(cells, rewards**k, size) for k in (1, 2))
        own_counts = np.bincount(cells, minlength=size).reshape(contexts.size, -1).astype(float)
        self._counts = contexts.pooling @ own_counts
        self._totals = self._counts.sum(axis=1, keepdims=True)
        self._logged = self._probabilities = self._behaviour(own_counts)
        self._values = np.zeros(contexts.size)

    def improve(self) -> None:
        """Value the policy a little further, and move it toward a better one."""
        counts, totals, top, prior = self._counts, self._totals, self._top, self._prior
        for _ in range(self._sweeps):
            onward = self.log.discount * self._values
            sums = self._pooled(self._paid + self._moves @ onward)
            usual = sums.sum(axis=1, keepdims=True) / np.maximum(totals, 1)
            usual[totals == 0] = sums[top].sum() / totals[top].sum()
            excess = sums - counts * usual
            overall = excess[top].sum(axis=0) / (counts[top].sum(axis=0) + prior)
            advantages = self._shrunk(excess, counts, prior, overall)
            self._values = usual[:, 0] + (self._probabilities * advantages).sum(axis=1)

        squares = self._squares + 2 * (self._paid_moves @ onward) + self._moves @ onward**2
        scatter = (self._pooled(squares) - sums**2 / np.maximum(counts, 1)).clip(0)
        scatter, freedom = (x.sum(axis=1, keepdims=True) for x in (scatter, (counts - 1).clip(0)))
        rounding = (1e-6 * np.abs(usual).max()) ** 2 + 1e-200
        anywhere = scatter[top].sum() / max(freedom[top].sum(), 1) + rounding
        variances = self._shrunk(scatter, freedom, prior, anywhere) + rounding

        def tilts(worths: Floats, variance: Floats, count: Floats) -> Floats:
            total = count.sum(axis=-1, keepdims=True) + 0.5
            return self._caution.tilts(
                worths, np.sqrt(variance / (count + 0.5)), np.sqrt(variance / total)
            )

        general = tilts(overall, anywhere, counts[top].sum(axis=0))
        leanings = np.where(totals < RARE, general, tilts(advantages, variances, counts))
        target = tilted(self._logged, leanings, self._caution.cap)
        self._probabilities = self._probabilities + DAMPING * (target - self._probabilities)

    def policy(self) -> WindowPolicy:
        kept = np.where(self._probabilities < NEGLIGIBLE, 0, self._probabilities)
        kept /= kept.sum(axis=1, keepdims=True)
        return WindowPolicy(self.log.interface, self.contexts.basis, kept, "proportional")

    def _pooled(self, sums: Floats) -> Floats:
        return self.contexts.pooling @ sums.reshape(self._counts.shape)

    def _shrunk(self, sums: Floats, counts: Floats, prior: float, top: Floats) -> Floats:
        """Means that are drawn toward their parents', and those at the top toward `top`."""
        means = np.empty((len(sums) + 1, sums.shape[1]))
        means[-1] = top
        for members in self.contexts.generations:
            inherited = means[self.contexts.parents[members]]
            means[members] = (sums[members] + prior * inherited) / (counts[members] + prior)
        return means[:-1]

    def _behaviour(self, own_counts: Floats) -> Floats:
        """The logged frequencies, smoothed by a share of what best predicts a step left out."""
        overall, seen = own_counts.sum(axis=0) / own_counts.sum(), own_counts > 0
        others, all_others = (self._counts - 1).clip(0), (self._totals - 1).clip(0)

        def likelihood(prior: float) -> float:
            chances = self._shrunk(others, all_others, prior, overall)
            return float(own_counts[seen] @ np.log(chances[seen] + 1e-12))

        prior = max(10.0 ** np.arange(-4, 5), key=likelihood)
        return self._shrunk(self._counts, self._totals, SMOOTHING * prior, overall)
