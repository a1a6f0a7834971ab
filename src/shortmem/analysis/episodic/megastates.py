"""The megastate MDP of Proposition 3.1, whose states are the windows that can occur.

If the window decodes the hidden state, windows are Markov, and the optimum of this MDP is the
optimum over all policies.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from shortmem.analysis.automata import WindowGraph
from shortmem.analysis.episodic.decodability import least_window
from shortmem.analysis.episodic.decoder import require_horizon
from shortmem.analysis.episodic.reach import Reach
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import check_window
from shortmem.models import POMDP
from shortmem.policies import WindowPolicy
from shortmem.policies.function_class import FiniteClass
from shortmem.steps import Windows

MAX_LINKS = 20_000_000

# A policy, or its probabilities (megastates, actions) at each level.
PolicyLike = WindowPolicy | Sequence[Floats]


class MegastateMDP:
    """Each attribute is a list by level. The window defaults to the least that decodes.

    - `windows`: the megastates, and `states`: the hidden state that each decodes to.
    - `rewards`: (megastates, actions).
    - `transitions`: CSR, whose row z · A + a is the law of the next megastate. The last level has
      none.
    """

    def __init__(self, model: POMDP, window: int | None = None) -> None:
        self.model = model
        self.horizon = require_horizon(model)
        window = least_window(model).window if window is None else window
        if window is None:
            raise InputError(f"no window decodes the state of {model.name}")
        check_window(window)
        self.window = window
        self.windows: list[Windows] = []
        self.states: list[Ints] = []
        self.rewards: list[Floats] = []
        self.transitions: list[sparse.csr_array] = []

        graph, actions = WindowGraph(window, self.horizon), np.arange(model.n_actions)
        states, symbols = Reach(model).first_sightings()
        found = self._add_level(graph, 0, graph.first(symbols), states)
        chances = model.start[states] * model.opening[states, symbols]
        self.start: Floats = np.bincount(found, chances).astype(float)
        links = 0
        for _ in range(1, self.horizon):
            rows = (self.states[-1][:, None] + actions * model.n_states).ravel()
            if (links := links + model.count_outcomes(rows)) > MAX_LINKS:
                raise TooLargeError(f"the megastate MDP has more than {MAX_LINKS:,} transitions")
            each, known = model.outcomes(rows), len(graph)
            origins, taken = np.divmod(each.origins, model.n_actions)
            numbers = graph.after(known - len(self.states[-1]) + origins, taken, each.observations)
            found = self._add_level(graph, known, numbers, each.next_states)
            parts = each.probabilities, (each.origins, found)
            self.transitions.append(sparse.csr_array(parts, (len(rows), len(graph) - known)))

    def _add_level(self, graph: WindowGraph, known: int, numbers: Ints, states: Ints) -> Ints:
        found, decoded = numbers - known, np.zeros(len(graph) - known, np.int64)
        decoded[found] = states
        if (decoded[found] != states).any():
            raise InputError(
                f"a window of {self.window} does not decode the state of {self.model.name} at "
                f"level {len(self.states)}. find_witness(model, {self.window}) shows why."
            )
        self.windows.append(graph.windows(slice(known, None)))
        self.states.append(decoded)
        self.rewards.append(self.model.rewards.T[decoded])
        return found

    @property
    def sizes(self) -> list[int]:
        return [len(states) for states in self.states]

    def backup(self, level: int, values: Floats) -> Floats:
        """The Bellman operator, from the next level's Q-functions to this level's.

        Both are (megastates, actions, functions). At the last level, `values` is ignored.
        """
        rewards = self.rewards[level][..., None]
        if level + 1 == self.horizon:
            return rewards
        future = self.transitions[level] @ values.max(axis=1)
        return rewards + self.model.discount * future.reshape(*rewards.shape[:2], -1)

    @cached_property
    def optimal_values(self) -> list[Floats]:
        """Q*, as (megastates, actions)."""
        tables: list[Floats] = [np.zeros(0)]
        for level in reversed(range(self.horizon)):
            tables.append(self.backup(level, tables[-1]))
        return [table[..., 0] for table in tables[:0:-1]]

    @property
    def optimal_value(self) -> float:
        """V*, in the model's own units."""
        return self.model.sign * float(self.start @ self.optimal_values[0].max(axis=1))

    def optimal_policy(self) -> WindowPolicy:
        only = FiniteClass.from_tables([table[None] for table in self.optimal_values], self.windows)
        return only.policy(self.model.interface, (0,) * self.horizon)

    def probabilities(self, policy: PolicyLike) -> Sequence[Floats]:
        """At each level, the chance of each action in each megastate."""
        if not isinstance(policy, WindowPolicy):
            if [np.shape(table) for table in policy] != [table.shape for table in self.rewards]:
                raise InputError("a policy needs a table (megastates, actions) for each level")
            return policy
        if policy.interface != self.model.interface or policy.reads_rewards:
            raise InputError(f"the policy does not read what {self.model.name} shows")
        if policy.window > self.window:
            raise InputError(f"the policy reads more than the megastates' window of {self.window}")
        return [policy.probabilities(*windows.as_steps()) for windows in self.windows]

    def occupancy(self, policy: PolicyLike) -> list[Floats]:
        """At each level, the law of the megastate."""
        laws = [self.start]
        for moves, chances in zip(self.transitions, self.probabilities(policy), strict=False):
            laws.append((laws[-1][:, None] * chances).ravel() @ moves)
        return laws
