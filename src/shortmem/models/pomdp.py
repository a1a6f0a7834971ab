"""A finite POMDP with sparse tables.

In state s, action a leads to s' with probability T(s' | a, s), and then to observation o with
probability O(o | a, s'). Some models also show an observation before the first action. Rewards
are maximised: a model of costs holds them negated, and `sign` converts back.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.arrays import expand, owners_of
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import START, Column, Interface
from shortmem.models import alignment
from shortmem.models.checks import as_belief, as_distributions, as_names, as_numbers, as_stack
from shortmem.models.limits import MAX_ENTRIES, check_objective, check_sizes


class Outcomes(NamedTuple):
    """Each way that a step can go, for a list of (action, state) pairs."""

    origins: Ints  # the pair's position in the list
    next_states: Ints
    observations: Ints
    probabilities: Floats
    rewards: Floats


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """A model. Build one with `from_arrays`, or read one with `shortmem.load_model`.

    With S states, A actions and O observations:

    - `transitions`: CSR (A·S, S), whose row a·S + s is T(· | a, s).
    - `emissions`: CSR (A·S, O), whose row a·S + s' is O(· | a, s').
    - `first_emissions`: CSR (S, O) for the observation before the first action, or None.
    - `rewards`: (A, S), the expected reward of a step.
    - `payoffs`: None if `rewards` says it all. Otherwise a reward for each entry of
      `transitions` or, if the observation matters too, for each of `outcomes()`.
    - `horizon`: the number of actions in an episode, or None if there is no end.
    """

    transitions: sparse.csr_array
    emissions: sparse.csr_array
    rewards: Floats
    start: Floats
    discount: float
    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    first_emissions: sparse.csr_array | None = None
    payoffs: Floats | None = None
    costs: bool = False
    horizon: int | None = None
    name: str = "model"

    def __post_init__(self) -> None:
        check_objective(self.discount, self.horizon)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        emissions: Any,
        rewards: ArrayLike | None = None,
        *,
        costs: ArrayLike | None = None,
        discount: float,
        start: ArrayLike | None = None,
        first_observation: Any = False,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        observations: Sequence[str] | None = None,
        horizon: int | None = None,
        name: str = "model",
    ) -> POMDP:
        """Check the tables, mend sums that are off by rounding, and build the model.

        - `transitions[a][s][s']`: an array, a list of sparse matrices, or their vertical stack.
        - `emissions[a][s'][o]` likewise, or `[s'][o]` if the action does not matter.
        - `rewards` or `costs`: `[a][s]`, `[a][s][s']` or `[a][s][s'][o]`.
        - `start` is uniform unless given.
        - `first_observation`: True if the start state emits from `emissions[s][o]` before the
          first action, or a table `[s][o]` of its own.
        """
        if (rewards is None) == (costs is None):
            raise InputError("give either rewards or costs")
        moves = as_stack(transitions, "transitions")
        n_states = moves.shape[1]
        if n_states == 0 or moves.shape[0] == 0 or moves.shape[0] % n_states:
            raise InputError("transitions must have the shape (actions, states, states)")
        signals = as_stack(emissions, "emissions", n_states)
        n_actions, n_observations = moves.shape[0] // n_states, signals.shape[1]
        check_sizes(n_states, n_actions, n_observations)
        state_names = as_names(states, n_states, "state")
        action_names = as_names(actions, n_actions, "action")

        first = None
        if first_observation is not False and first_observation is not None:
            table = emissions if first_observation is True else first_observation
            first = as_stack(table, "first_observation", n_states)
            if first.shape != (n_states, n_observations):
                raise InputError("first_observation needs a table of shape (states, observations)")
            first = as_distributions(first, "first observation", state_names)
        if signals.shape[0] == n_states:
            signals = sparse.vstack([signals] * n_actions, format="csr")
        if signals.shape[0] != moves.shape[0]:
            raise InputError(
                f"emissions must have the shape ({n_actions}, {n_states}, observations) "
                f"or ({n_states}, observations)"
            )

        model = cls(
            transitions=as_distributions(moves, "transition", state_names, action_names),
            emissions=as_distributions(signals, "observation", state_names, action_names),
            rewards=np.zeros((n_actions, n_states)),
            start=np.full(n_states, 1 / n_states) if start is None else as_belief(start, n_states),
            discount=float(discount),
            states=state_names,
            actions=action_names,
            observations=as_names(observations, n_observations, "observation"),
            first_emissions=first,
            costs=costs is not None,
            horizon=horizon,
            name=name,
        )
        table = as_numbers(costs, "costs") if model.costs else as_numbers(rewards, "rewards")
        return model._with_reward_table(model.sign * table)

    def _with_reward_table(self, table: Floats) -> POMDP:
        shape = (self.n_actions, self.n_states, self.n_states, self.n_observations)
        if table.ndim < 2 or table.shape != shape[: table.ndim]:
            raise InputError(
                f"rewards have the shape {table.shape}; give {shape[:2]}, {shape[:3]} or {shape}"
            )
        return self.with_payoffs(table[self.reward_cells(table.ndim)])

    def reward_cells(self, depth: int) -> tuple[Ints, ...]:
        """The first 2, 3 or 4 of (action, state, next state, observation), where they can occur."""
        if depth == 2:
            return np.divmod(np.arange(self.rewards.size), self.n_states)
        if depth == 3:
            rows = owners_of(self.transitions.indptr)
            return *np.divmod(rows, self.n_states), self.transitions.indices
        each = self.outcomes()
        return *np.divmod(each.origins, self.n_states), each.next_states, each.observations

    def with_payoffs(self, payoffs: Floats) -> POMDP:
        """The model with a reward for each of `reward_cells(depth)`, at any depth."""
        payoffs = as_numbers(payoffs, "rewards") + 0.0  # A cost of 0 must not become -0.0.
        if len(payoffs) == self.rewards.size:
            return replace(self, rewards=payoffs.reshape(self.rewards.shape), payoffs=None)
        if len(payoffs) == self.transitions.nnz:
            rows, chances = owners_of(self.transitions.indptr), self.transitions.data
        else:
            rows, _, _, chances, _ = self.outcomes()
        firsts = payoffs[np.searchsorted(rows, np.arange(self.rewards.size))]
        if np.array_equal(firsts[rows], payoffs):
            return replace(self, rewards=firsts.reshape(self.rewards.shape), payoffs=None)
        expected = np.bincount(rows, chances * payoffs).astype(float)
        return replace(self, rewards=expected.reshape(self.rewards.shape), payoffs=payoffs)

    def with_objective(self, discount: float | None = None, horizon: int | None = None) -> POMDP:
        """The model under another discount or horizon. A horizon alone means no discount."""
        if discount is None and horizon is None:
            return self
        return replace(
            self,
            discount=1.0 if discount is None else float(discount),
            horizon=self.horizon if horizon is None else horizon,
        )

    def aligned(self, interface: Interface) -> POMDP:
        """The model with its actions and observations numbered, by name, as in `interface`."""
        return alignment.aligned(self, interface)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_observations(self) -> int:
        return len(self.observations)

    @property
    def sign(self) -> float:
        """The factor between rewards inside and values in the model's own units."""
        return -1.0 if self.costs else 1.0

    @cached_property
    def interface(self) -> Interface:
        """What a policy sees. With no first observation, a last symbol `<start>` stands in."""
        labels = self.observations + ((START,) if self.first_emissions is None else ())
        return Interface(self.actions, (Column("observation", labels),))

    @cached_property
    def opening(self) -> sparse.csr_array:
        """The law of the first symbol of `interface` in each state."""
        if self.first_emissions is not None:
            return self.first_emissions
        count, start = self.n_states, self.n_observations
        parts = (np.ones(count), np.full(count, start, np.int32), np.arange(count + 1))
        return sparse.csr_array(parts, shape=(count, start + 1))

    @cached_property
    def arrival_rows(self) -> Ints:
        """For each entry of `transitions`, the row of `emissions` that follows it."""
        actions = owners_of(self.transitions.indptr) // self.n_states
        return actions * self.n_states + self.transitions.indices

    @cached_property
    def outcome_offsets(self) -> Ints:
        """For each entry of `transitions`, where its outcomes begin in `outcomes()`."""
        lengths = np.diff(self.emissions.indptr)[self.arrival_rows]
        return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])

    @property
    def pays_by_observation(self) -> bool:
        return self.payoffs is not None and len(self.payoffs) != self.transitions.nnz

    @property
    def payoff_offsets(self) -> Ints:
        """For each entry of `transitions`, where its rewards begin in `payoffs`."""
        if self.pays_by_observation:
            return self.outcome_offsets
        return np.arange(self.transitions.nnz + 1)

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward of a single step."""
        paid = self.rewards if self.payoffs is None else self.payoffs
        return float(paid.min()), float(paid.max())

    def count_outcomes(self, rows: Ints) -> int:
        """The length of `outcomes(rows)`, without building it."""
        offsets, entries = self.outcome_offsets, self.transitions.indptr
        return int((offsets[entries[rows + 1]] - offsets[entries[rows]]).sum())

    def outcomes(self, rows: Ints | None = None) -> Outcomes:
        """What can follow each of `rows` (action · S + state), by default all of them."""
        rows = np.arange(self.rewards.size) if rows is None else rows
        if (count := self.count_outcomes(rows)) > MAX_ENTRIES:
            raise TooLargeError(f"{self.name} has {count:,} outcomes; the limit is {MAX_ENTRIES:,}")
        origins, moves = expand(self.transitions.indptr, rows)
        which, signals = expand(self.emissions.indptr, self.arrival_rows[moves])
        origins, moves = origins[which], moves[which]
        if self.payoffs is None:
            rewards = self.rewards.ravel()[rows[origins]]
        elif self.pays_by_observation:
            ranks = signals - self.emissions.indptr[self.arrival_rows[moves]]
            rewards = self.payoffs[self.outcome_offsets[moves] + ranks]
        else:
            rewards = self.payoffs[moves]
        return Outcomes(
            origins,
            self.transitions.indices[moves],
            self.emissions.indices[signals],
            self.transitions.data[moves] * self.emissions.data[signals],
            rewards,
        )

    def transition_matrix(self, action: int) -> sparse.csr_array:
        """T(s' | action, s), with a row for each s."""
        return self.transitions[action * self.n_states : (action + 1) * self.n_states]

    def emission_matrix(self, action: int) -> sparse.csr_array:
        """O(o | action, s'), with a row for each s'."""
        return self.emissions[action * self.n_states : (action + 1) * self.n_states]

    def require_finite_value(self) -> None:
        if self.discount == 1 and self.horizon is None:
            raise InputError(
                f"{self.name} has discount 1 and no horizon, so its values need not be finite. "
                "Give --discount below 1, or --horizon."
            )

    def __repr__(self) -> str:
        return (
            f"<POMDP {self.name}: {self.n_states} states, {self.n_actions} actions, "
            f"{self.n_observations} observations>"
        )
