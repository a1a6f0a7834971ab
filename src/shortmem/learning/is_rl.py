"""IS-RL: Algorithm 2 of Efroni et al.

It plays uniformly random episodes, and estimates a policy's value as the mean of the return times
Π_h π(a_h | history) · A. Returns are first measured from the least that is possible, as the paper's
are from 0. The output maximises the estimate over the user's policies, or over the belief-operator
class. Lemma C.3 asks for about H A^H ln(|Π|/δ) / ε² episodes, so horizons must be short.

The maximised estimate is biased upward, and is not reported as the policy's value.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from shortmem.arrays import expand, with_room
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.learning.base import Learner, Task
from shortmem.learning.belief_search import BeliefSearch, Level
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import (
    RewardScale,
    check_counts,
    declared,
    has_default_budget,
    horizon_of,
)
from shortmem.numbering import Numbering
from shortmem.policies import Controller, Mixture, Policy, WindowPolicy
from shortmem.sources import BATCH, UNLIMITED, ModelSource, Source
from shortmem.specs import Range
from shortmem.steps import PAD, TRUNCATED, Windows

MAX_SEQUENCES = 10**9  # A^H: beyond it, no policy would meet an episode that it could have played
MAX_HISTORIES = 3_000_000  # collecting stops there
MAX_SEARCH_TABLE = 200_000_000
DEFAULT_EPISODES = 200_000  # unless the user sets a budget
COLLECTING_SHARE = 0.3  # of a budget in seconds, before the search


class ImportanceSampling(Learner):
    """`latent_states` is the S of the belief-operator class. A model's own is the default."""

    def __init__(
        self,
        task: Task,
        *,
        policies: Sequence[Policy] | None = None,
        latent_states: int | None = None,
        reward_range: Range | None = None,
        return_range: Range | None = None,
    ) -> None:
        self.source = source = task.source
        self.horizon = horizon_of(source, "is-rl")
        if self.horizon * np.log(source.interface.n_actions) > np.log(MAX_SEQUENCES):
            raise TooLargeError(
                f"--method is-rl needs more episodes than there are sequences of actions, here "
                f"{source.interface.n_actions}^{self.horizon}. Shorten --horizon."
            )
        if policies is not None and latent_states is not None:
            raise InputError(
                "--latent-states sizes the belief-operator class: leave out `policies`"
            )
        self.candidates: _Listed | _BeliefOperators = (
            _BeliefOperators(source, latent_states, int(task.rng.integers(2**63)))
            if policies is None
            else _Listed(source, policies)
        )
        self.scale = RewardScale(source, reward_range, return_range)
        self.uniform = WindowPolicy.uniform(source.interface)
        self.stream = task.open(self.horizon)  # so an episode's last window holds all of it
        self.last_episode = DEFAULT_EPISODES if has_default_budget(task) else UNLIMITED
        self.episodes = 0
        self._chosen: tuple[Policy, float, bool] | None = None

    def advance(self, budget: Budget) -> None:
        batch = budget.collect(self.stream, self.uniform, BATCH, self.last_episode - self.episodes)
        if batch.allowed is not None:
            raise InputError(f"--method is-rl cannot honour the action masks of {self.source.name}")
        self.scale.check(batch)
        episodes = batch.windows(np.flatnonzero(batch.kinds >= TRUNCATED) + 1, self.horizon)
        levels = np.maximum(np.arange(-self.horizon, 0) + episodes.ages[:, None], 0)
        returns = (episodes.rewards * self.source.discount**levels).sum(axis=1)
        odds = float(self.source.interface.n_actions) ** episodes.ages
        self.candidates.add(episodes, odds * (returns - self.scale.lows[0]))
        self.episodes += len(episodes)
        self.finished = (
            budget.spent
            or self.candidates.full
            or self.episodes >= self.last_episode
            or (budget.unit == "seconds" and budget.fraction > COLLECTING_SHARE)
        )
        self._chosen = self.candidates.best() if self.finished else None

    def policy(self) -> Policy:
        self._chosen = self._chosen or self.candidates.best()
        return self._chosen[0]

    def details(self) -> dict[str, Any]:
        _, total, exact = self._chosen or self.candidates.best()
        estimate = self.scale.lows[0] + total / max(self.episodes, 1)
        return {
            "search": "exact" if exact else "heuristic",
            "maximised_estimate": self.source.sign * float(estimate),
        }


class _Listed:
    full = False

    def __init__(self, source: Source, policies: Sequence[Policy]) -> None:
        if not (
            isinstance(policies, Sequence)
            and policies
            and all(isinstance(policy, Policy) for policy in policies)
        ):
            raise InputError("`policies` must be a list of one or more policies")
        self.policies = [policy.aligned(source.interface) for policy in policies]
        if any(policy.interface != source.interface for policy in self.policies):
            raise InputError(f"a policy has other observations or actions than {source.name}")
        self.totals = np.zeros(len(policies))

    def add(self, episodes: Windows, worth: Floats) -> None:
        if len(episodes):
            self.totals += [likelihoods(policy, episodes) @ worth for policy in self.policies]

    def best(self) -> tuple[Policy, float, bool]:
        # A copy, since `learn` writes its notes on the policy that it returns.
        return copy(self.policies[self.totals.argmax()]), float(self.totals.max()), True


def likelihoods(policy: Policy, episodes: Windows) -> Floats:
    """The chance that the policy takes each episode's actions, given its observations."""
    if isinstance(policy, Mixture):
        return policy.probabilities @ [likelihoods(member, episodes) for member in policy.members]
    if isinstance(policy, Controller):
        return _controller_likelihoods(policy, episodes)
    if not isinstance(policy, WindowPolicy):
        raise InputError(f"is-rl cannot read the chances of a {type(policy).__name__}")
    steps, ends = episodes.as_steps()
    chances = np.ones(len(episodes))
    for lag in range(1, episodes.length + 1):
        going = np.flatnonzero((lag <= episodes.ages) & (chances > 0))
        if len(going):
            rows = ends[going] - lag
            chances[going] *= policy.probabilities(steps, rows)[
                np.arange(len(rows)), steps.actions[rows]
            ]
    return chances


def _controller_likelihoods(controller: Controller, episodes: Windows) -> Floats:
    """Follow each (episode, node) that agrees with the actions so far."""
    seen, actions = _from_the_start(episodes)
    owners, nodes = np.arange(len(episodes)), controller.starts[seen[:, 0]]
    chances: Any = np.ones(len(episodes))
    result = np.zeros(len(episodes))
    for level in range(episodes.length):
        which, choices = expand(controller.offsets, nodes)
        agree = controller.actions[choices] == actions[owners[which], level]
        owners, choices = owners[which[agree]], choices[agree]
        chances = chances[which[agree]] * controller.probabilities[choices]
        result += np.bincount(owners, chances * (episodes.ages[owners] == level + 1), len(result))
        nodes = controller.successors[choices, seen[owners, level + 1]]
        pairs, merged = np.unique(
            owners * controller.nodes + np.maximum(nodes, 0), return_inverse=True
        )
        (owners, nodes), chances = np.divmod(pairs, controller.nodes), np.bincount(merged, chances)
    return result


def _from_the_start(episodes: Windows) -> tuple[Ints, Ints]:
    """Observations and actions by level, with the padding after an episode's end."""
    slots = (np.arange(episodes.length + 1) - episodes.ages[:, None] - 1) % (episodes.length + 1)
    actions = np.pad(episodes.actions, ((0, 0), (0, 1)), constant_values=PAD)
    return np.take_along_axis(episodes.observations, slots, 1), np.take_along_axis(
        actions, slots, 1
    )


class _BeliefOperators:
    def __init__(self, source: Source, width: int | None, seed: int) -> None:
        self.interface = interface = source.interface
        if len(interface.columns) != 1 or interface.readings:
            raise InputError(
                f"belief operators read one discrete observation a step, and {source.name} shows "
                "more. Pass a list as policies=... in Python."
            )
        check_counts(latent_states=width)
        if width is None and isinstance(source, ModelSource):
            width = declared(source, "width") or source.model.n_states
        if width is None:
            raise InputError(f"give --latent-states: how many hidden states {source.name} has")
        self.width = width
        table = self.width**2 * interface.n_actions * interface.column_sizes[0]
        if table > MAX_SEARCH_TABLE:
            raise TooLargeError(
                f"{self.width:,} states are too many to search: lower --latent-states"
            )
        self.seed = seed
        self.histories = [Numbering(3) for _ in range(source.horizon or 0)]
        self.endings = [np.zeros((0, interface.n_actions)) for _ in self.histories]

    @property
    def full(self) -> bool:
        count = sum(map(len, self.histories))
        return count > MAX_HISTORIES or 4 * count * self.width > MAX_SEARCH_TABLE

    def add(self, episodes: Windows, worth: Floats) -> None:
        seen, actions = _from_the_start(episodes)
        going = np.flatnonzero(worth)
        numbers = np.zeros(len(episodes), np.int64)
        for level, known in enumerate(self.histories):
            before = actions[going, level - 1] if level else numbers[going]
            numbers[going] = known.number(
                np.column_stack([numbers[going], before, seen[going, level]])
            )
            table = self.endings[level] = with_room(self.endings[level], len(known))
            ending = going[episodes.ages[going] == level + 1]
            np.add.at(table, (numbers[ending], actions[ending, level]), worth[ending])
            going = going[episodes.ages[going] > level + 1]

    def best(self) -> tuple[Policy, float, bool]:
        tree = []
        for known, endings in zip(self.histories, self.endings, strict=True):
            parents, actions, symbols = known.rows.T.astype(np.int64)
            tree.append(Level(parents, actions, symbols, endings[: len(known)]))
        search = BeliefSearch(tree, self.interface, self.width)
        exact = search.run(np.random.default_rng(self.seed))
        return search.controller(), search.best_value, exact
