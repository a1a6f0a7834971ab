"""The learned class: tables over windows of symbols, which are themselves learned from the data."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from shortmem.compiled import Ints
from shortmem.features.decoded import MAX_CLUSTERS, Codebook, Decoded, Percept
from shortmem.learning.golf.archive import Archive
from shortmem.learning.golf.contexts import Contexts
from shortmem.learning.golf.evidence import views_of
from shortmem.learning.golf.guided import Aim, Estimates, Payoffs, Suggestion
from shortmem.learning.golf.plans import CAUTIOUS, HOPEFUL, NOVEL, make_plan
from shortmem.learning.golf.symbols import Alphabet, Clusterer
from shortmem.policies import WindowPolicy
from shortmem.sources import Source
from shortmem.steps import Steps

AIMS = {Aim.FRONTIER: NOVEL, Aim.NOVEL: NOVEL, Aim.HOPEFUL: HOPEFUL, Aim.CAUTIOUS: CAUTIOUS}
TIES = 0.005  # actions whose novelty is within about this share are drawn at random
DRIFT = 0.02  # the share of a symbol's observations that may change before its counts are redone
# A level is refitted once it has waited this many times as long as it had been still before.
PATIENCE_NEAR, PATIENCE_FAR = 0.5, 5.0
ROWS_PER_EPISODE = 25  # and once new episodes have paid for reading its observations
THOROUGH_COST = 12
FAVOUR = 20  # how much likelier a step that may show a misreading is to be kept
LULL = 300  # episodes


class LearnedClass(Estimates):
    """With `hindsight`, it learns from one step more than the policy that it hands over may read.

    Counts over too short a window mix up states, in the proportions in which exploring met them.
    The longer counts can weigh them as the final policy will.
    """

    def __init__(
        self,
        source: Source,
        percept: Percept,
        window: int,
        rng: np.random.Generator,
        clusterer: Clusterer | None = None,
        hindsight: bool = False,
    ) -> None:
        self.hindsight, window = hindsight, window + hindsight
        assert source.horizon is not None
        horizon, n_actions = source.horizon, source.interface.n_actions
        self.source, self.percept, self.window, self.rng = source, percept, window, rng
        self.payoffs = Payoffs(horizon)
        self.contexts = Contexts(percept.n_codes * MAX_CLUSTERS, n_actions, window, horizon)
        self.archive = Archive(percept.width, n_actions, window, horizon) if percept.width else None
        self.alphabets = [Alphabet(percept.width, rng, clusterer) for _ in range(horizon)]
        self.codebook = Codebook.of(percept, [level.clusters for level in self.alphabets])
        self._episodes = self._found = 0  # so far, and when a level last gained a symbol
        self._revised = np.zeros(horizon)  # when each level last was, in episodes
        self._searched = np.zeros(horizon)  # when it was last searched thoroughly
        self._stirred = np.zeros(horizon)  # when the symbols near it last changed
        self._most_symbols = np.ones(horizon, int)
        self._marks = 0
        self._aim = Aim.NOVEL  # of the latest suggestion

    @property
    def effort(self) -> float:
        return self.contexts.size / 64

    def add(self, steps: Steps, rows: Ints) -> None:
        codes, vectors, places = self.percept.read(steps, np.arange(len(steps)))
        symbols = self.codebook.decode(codes, vectors, places, steps.ages)
        decoded = replace(steps, symbols=symbols[:, None])
        visits = self.contexts.add(decoded, rows)
        self.payoffs.add(steps, rows)
        self._episodes += steps.n_episodes
        if self.archive is not None:
            # One draw for a stretch of steps lets neighbours share the observations they keep.
            stretches = np.cumsum(steps.kinds == 0)[rows]
            draws = self.rng.random(stretches.max(initial=0) + 1)[stretches]
            if self._aim is Aim.CAUTIOUS:
                # Where looks overlap, it is the best policy's own steps that show the mistakes.
                overlapping = [level.overlapping for level in self.alphabets]
                read = np.convolve(overlapping, np.ones(self.window + 1)) > 0
                draws /= np.where(read, FAVOUR, 1)[steps.ages[rows]]
            self.archive.add(decoded, vectors, rows, visits * draws, self._episodes - self._found)

    def revise(self) -> bool:
        if self.archive is None:
            known, self._marks = self._marks, self.contexts.n_marks
            return self._marks > 1.02 * known
        archive, now = self.archive, self._episodes
        stale: set[int] = set()
        grown, stuck = False, now > 2 * self._found + LULL
        for level, thorough in self._due():
            alphabet, shelf = self.alphabets[level], archive.observations[level]
            former, count = shelf["symbol"] % MAX_CLUSTERS, alphabet.n_symbols
            views = cache(partial(views_of, archive, level))
            symbols = alphabet.revise(shelf["vector"], views, thorough, stuck)
            archive.relabel(level, symbols)
            if _drift(former, symbols) > DRIFT:
                stale.update(other for other, _ in archive.readers(level))
            if alphabet.n_symbols > count:
                self._stirred[max(level - self.window - 1, 0) : level + self.window + 2] = now
            grown |= bool(alphabet.n_symbols > self._most_symbols[level])
            self._most_symbols[level] = max(self._most_symbols[level], alphabet.n_symbols)
        if stale:
            self.contexts.forget(np.array(sorted(stale)))
        for level in sorted(stale):
            self.contexts.add(*archive.replay(level))
        self.codebook = Codebook.of(self.percept, [each.clusters for each in self.alphabets])
        self._found = now if grown else self._found
        return grown

    def _due(self) -> list[tuple[int, bool]]:
        """The levels to refit, last first, and whether to search each thoroughly.

        Those near the latest change come often. In a lull, the ones that have waited longest,
        against the time for which they had been still, get a thorough search.
        """
        assert self.archive is not None
        now, lull = self._episodes, self._episodes - self._found
        patience = np.where(self._stirred == self._stirred.max(), PATIENCE_NEAR, PATIENCE_FAR)
        costs = np.array([len(shelf) for shelf in self.archive.observations]) / ROWS_PER_EPISODE
        waits = np.maximum(patience * (self._revised - self._stirred), costs)
        due = now - self._revised > waits
        still = np.maximum(self._searched - self._stirred, 0) + LULL + THOROUGH_COST * costs
        overdue = (now - self._searched) / still * (self._stirred > 0).clip(0.5)
        searched = np.argsort(-overdue, kind="stable")[: int(np.sqrt(lull / 100))]
        searched = searched[overdue[searched] > PATIENCE_NEAR]
        due[searched], self._searched[searched] = True, now
        self._revised[due] = now
        levels = np.flatnonzero(due)[::-1].tolist()
        return [(k, k in searched) for k in levels if len(self.archive.observations[k])]

    def suggest(self, aim: Aim) -> Suggestion:
        self._aim = aim
        plan_for = partial(
            make_plan, self.contexts, AIMS[aim], self.source.discount, self.payoffs.tops
        )
        plan, tree = plan_for(frontier=aim is Aim.FRONTIER), self.contexts.tree.snapshot()
        if aim is Aim.CAUTIOUS and self.hindsight:
            plan = plan_for(blend=plan.chances)
            tree = replace(tree, paths=(tree.paths[0][:-1],), keys=tree.stored_fields()["keys"])
        interface, basis = self.source.interface, Decoded(self.codebook, tree)
        if AIMS[aim] == NOVEL:
            scores = np.log(np.maximum(plan.scores, 1e-300))
            policy = WindowPolicy(interface, basis, scores, "softmax", TIES)
        else:
            policy = WindowPolicy(interface, basis, plan.scores)
        return Suggestion(policy, plan.doubts, plan.value)

    def details(self) -> dict[str, Any]:
        details = {"function_class": "learned", "contexts": self.contexts.tree.size}
        if self.archive is None:
            return details
        return details | {"most_symbols": max(level.n_symbols for level in self.alphabets)}


def _drift(former: Ints, symbols: Ints) -> float:
    """The largest share of any symbol's observations that joined or left it."""
    moved = former != symbols
    changes, sizes = (
        np.bincount(np.concatenate([former[rows], symbols[rows]]), minlength=MAX_CLUSTERS)
        for rows in (moved, slice(None))
    )
    return float((2 * changes / np.maximum(sizes, 1)).max())
