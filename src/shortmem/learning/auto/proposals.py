"""The learners that a portfolio tries, with windows and features chosen from a sample."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shortmem.features import Basis, Indicators, Layout, build_basis
from shortmem.features.catalog import named_window
from shortmem.features.stacks import sample_of
from shortmem.features.trie import NOTHING, Level
from shortmem.learning.auto.candidates import GOLF_HORIZON, Candidate, golf_options
from shortmem.learning.auto.survey import linear_reach, opening_reach, reward_cues
from shortmem.learning.base import DEFAULT_WINDOW, Learner, Task
from shortmem.sources.environment import EnvironmentSource
from shortmem.steps import IDLE, TRUNCATED, Steps

LONGEST_CUE = 64  # the windows that a survey looks through
LONGEST_FILTER = 32
SHORTEST_FILTER = 4  # tried even if the survey finds no use for the past, since it is only linear
MOST_SEARCHED = 1000  # weights
MOST_COLUMNS = 12
MOST_LAGGED = 64  # columns times lags


@dataclass(eq=False)
class Proposal(Candidate):
    role: Hashable = None  # shared by the proposals that different samples give for one idea
    refit: bool = False  # whether a new sample makes it a new learner, even with the same label
    reserve: bool = False  # whether it plays only when the run is about to stop early
    sample: Steps | None = None  # that its basis is fitted to
    horizon: int | None = None  # that it assumes, where the source states none

    def make(self, task: Task, **changes: Any) -> Learner:
        if (sample := self.sample) is not None:
            options = self.options
            layout = task.layout(options["window"], lambda: sample, options["remember_rewards"])
            changes["features"] = build_basis(options["features"], layout)
            changes["remember_rewards"] = False  # The basis has seen to that.
        if (objective := (self.label.get("discount"), self.horizon)) != (None, None):
            task = replace(task, source=task.source.with_objective(*objective))
        return super().make(task, **changes)


@dataclass(frozen=True)
class Proposals:
    """A window or features that the user gave hold for every learner."""

    task: Task
    window: int | None
    features: Any
    remember_rewards: bool

    @property
    def history(self) -> int:
        window = named_window(self.features) if self.window is None else self.window
        longest = LONGEST_FILTER if self.task.source.interface.readings else LONGEST_CUE
        return longest if window is None else window

    def __call__(self, sample: Steps) -> list[Proposal]:
        source = self.task.source
        layout = self.task.layout(self.history, lambda: sample, self.remember_rewards)
        if self.features is not None:
            return list(self._with_features(layout))
        proposed = [*(self._continuous if source.interface.readings else self._discrete)(layout)]
        explorers = [] if self.remember_rewards else list(self._explorers(sample))
        proposed = (
            proposed + explorers
            if sample.rewards[sample.kinds != IDLE].any()
            else explorers + proposed
        )
        return list({str(proposal.label): proposal for proposal in proposed}.values())

    def _with_features(self, layout: Layout) -> Iterator[Proposal]:
        window = named_window(self.features) if self.window is None else self.window
        if window is None and not isinstance(self.features, str):
            window = DEFAULT_WINDOW  # A function or a matrix was not written for just any window.
        elif window is None and layout.interface.readings:
            window = linear_reach(layout).short
        elif window is None:
            window = max([DEFAULT_WINDOW, *(cue.lag for cue in reward_cues(layout))])
        basis = build_basis(self.features, replace(layout, window=window))
        name = self.features if isinstance(self.features, str) else "custom"
        propose = partial(self._candidate, layout=layout, features=basis, window=window, name=name)
        yield propose("fitted-q")
        if not basis.grows and basis.size * layout.interface.n_actions <= MOST_SEARCHED:
            yield propose("search")
        if self._may_choose_discount:
            yield propose("fitted-q", discount=0.0)
        yield propose("sarsa")
        if not basis.reads_action:
            yield propose("actor-critic")

    def _continuous(self, layout: Layout) -> Iterator[Proposal]:
        short, long = linear_reach(layout)
        filtered = min(max(3 * long, SHORTEST_FILTER), LONGEST_FILTER)
        n_actions = layout.interface.n_actions
        dimensions = min(MOST_SEARCHED // n_actions, 32)
        count = min(int((2e7 / n_actions) ** 0.5), 300)

        def search(inputs: str, window: int) -> Iterator[Proposal]:
            if dimensions >= 4:
                features = f"readings:inputs={inputs},dimensions={dimensions}"
                yield self._candidate("search", layout, features, window)

        yield from search("whitened", short)
        sooner = 0.97 if self._may_choose_discount and not layout.horizon else None
        yield self._candidate("fitted-q", layout, f"fourier:count={count}", short, sooner)
        yield from search("predictive", filtered)
        features = f"fourier:count={count},inputs=predictive,dimensions=8"
        yield self._candidate("fitted-q", layout, features, filtered)
        if (lagged := self._most_lags(layout) // 2) > 1:
            yield self._candidate("fitted-q", layout, "lags", min(max(long, 2), lagged, 8))
        yield self._candidate("fitted-q", layout, f"fourier:count={count},width=3", 0)
        yield from search("whitened", 0)

    def _explorers(self, sample: Steps) -> Iterator[Proposal]:
        """Golf, if episodes have a known length. Unless reward is rare, it waits in reserve."""
        source, ends = self.task.source, sample.ages[sample.kinds >= TRUNCATED] + 1
        fixed = int(ends[0]) if len(ends) > 1 and not np.ptp(ends) and not source.endless else None
        rewards = sample.rewards[sample.kinds != IDLE]
        unusual = np.count_nonzero(rewards != np.median(rewards))
        flat = not unusual and len(np.unique(sample.returns)) <= 1
        limit = source.time_limit if isinstance(source, EnvironmentSource) and flat else None
        horizon = source.horizon or fixed or limit
        if horizon and horizon <= GOLF_HORIZON:
            options = golf_options(self.window)
            yield Proposal(
                {"method": "golf"} | options,
                options,
                role="golf",
                reserve=bool(unusual > len(ends) + 1),
                horizon=None if source.horizon else horizon,
            )

    def _discrete(self, layout: Layout) -> Iterator[Proposal]:
        cues, lagged = reward_cues(layout), self._most_lags(layout)
        myopic = self._may_choose_discount
        if cues and myopic:
            yield self._from_cues(layout, [cues], discount=0.0)
        # With many columns, a whole observation would hardly ever be seen twice.
        few = len(layout.interface.columns) <= MOST_COLUMNS
        yield self._candidate("fitted-q", layout, "suffixes" if few else "lags", 0)
        if any(cue.lag for cue in cues):
            newest = [Level(column) for column in range(min(len(layout.interface.columns), 4))]
            yield self._from_cues(layout, [cues, list(dict.fromkeys(newest + cues))])
        soon = 0.0 if myopic else None
        if opening := min(opening_reach(layout), 2 * lagged):
            yield self._candidate("fitted-q", layout, "lags", opening, discount=soon)
        yield self._candidate("fitted-q", layout, "lags", int(lagged > 0), discount=soon)
        window = min(max(lagged, 1), 8) if self.window is None else self.window
        features = f"lags+suffixes:{min(window, 2)}" if few else "lags"
        yield self._candidate("actor-critic", layout, features, window)
        if not few:
            return
        yield self._candidate("sarsa", layout, "suffixes", 6)
        yield self._candidate("watkins", layout, "openings", 24)

    @property
    def _may_choose_discount(self) -> bool:
        return isinstance(self.task.source, EnvironmentSource) and self.task.source.chose_discount

    @staticmethod
    def _most_lags(layout: Layout) -> int:
        return MOST_LAGGED // (len(layout.interface.columns) + len(layout.interface.readings)) - 1

    def _from_cues(
        self, layout: Layout, paths: list[list[Level]], discount: float | None = None
    ) -> Proposal:
        window = paths[0][-1].lag if self.window is None else self.window
        interface, levels = layout.interface, layout.reward_levels
        basis = Indicators(
            (*paths, [Level(NOTHING, window)]),
            interface.column_sizes,
            interface.n_actions,
            0,
            np.zeros(0) if levels is None else levels,
        )
        name = "cues at lags " + ", ".join(str(cue.lag) for cue in paths[0])
        return self._candidate("fitted-q", layout, basis, window, discount, name)

    def _candidate(
        self,
        method: str,
        layout: Layout,
        features: str | Basis,
        window: int,
        discount: float | None = None,
        name: str | None = None,
    ) -> Proposal:
        window = window if self.window is None else self.window
        label: dict[str, Any] = {"method": method, "features": name or features, "window": window}
        if discount is not None:
            label["discount"] = discount
        options = {
            "features": features,
            "window": window,
            "remember_rewards": self.remember_rewards,
        }
        spec = features if isinstance(features, str) else ""
        role = method, spec, discount, min(window, 2)
        return Proposal(
            label, options, role=role, refit="predictive" in spec, sample=sample_of(layout)
        )
