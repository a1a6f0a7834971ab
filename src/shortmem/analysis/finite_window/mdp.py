"""The MDP whose state is the window (Kara's equations 5 to 7, 11 and 16).

Given a belief b(h) for each window h, action u pays Σₓ b(h)(x) c(x, u) and shows y with
probability Σₓ b(h)(x) P(y | x, u). Values are in the model's own units, so the best of them is
the least if the model has costs.

Value iteration stops by MacQueen's bounds: if TV − V lies in [low, high], the optimal values lie
in TV + β/(1 − β) · [low, high].
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem import blocks
from shortmem.analysis.chain import solve_discounted
from shortmem.analysis.finite_window.space import ABSENT, WindowSpace, check_distributions
from shortmem.blocks import BLOCK, add_scaled, load_block, store_block, zero_block
from shortmem.compiled import Floats, Ints, clock, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Policy, WindowPolicy

TOLERANCE = 1e-11  # the default error of optimal values, as a share of max|c|/(1 − β)
DAMPING = 0.8  # Full steps would keep ringing where the best policy runs in cycles.
SWEEPS = 300  # of value iteration, between exact evaluations of the greedy policy
MAX_EVALUATIONS = 100
MAX_LISTED = 100_000  # a larger policy lists only the windows that it can reach


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimal values of a window MDP, each within `error`, and a greedy action for each."""

    mdp: WindowMDP
    values: Floats
    actions: Ints
    error: float
    sweeps: int

    @cached_property
    def q(self) -> Floats:
        """(windows, actions)"""
        return self.mdp.backup(self.values)

    @property
    def probabilities(self) -> Floats:
        """The greedy policy as a table."""
        return np.eye(self.mdp.model.n_actions)[self.actions]

    def policy(self) -> WindowPolicy:
        """The greedy policy, ready to run and to save."""
        space, model = self.mdp.space, self.mdp.model
        listed = np.arange(len(space)) if len(space) <= MAX_LISTED else self._reached()
        table = np.eye(model.n_actions)[self.actions[listed]]
        return WindowPolicy.from_table(model.interface, table, space.windows(listed))

    def _reached(self) -> Ints:
        space, model = self.mdp.space, self.mdp.model
        successors = space.successors.reshape(-1, model.n_actions, model.n_observations)
        seen, found = np.zeros(len(space), bool), space.first
        while len(found := np.unique(found[(found != ABSENT) & ~seen[found]])):
            seen[found] = True
            found = successors[space.stems[found], self.actions[found]]
        return np.flatnonzero(seen)


class WindowMDP:
    """The window MDP of a table `beliefs[window, state]`.

    The default is the filter from the default prior. `space.filtered(prior)` gives the table of
    another prior, and `stationary_law(space, policy).beliefs` the one that TD and Q-learning see.
    """

    def __init__(self, space: WindowSpace, beliefs: ArrayLike | None = None) -> None:
        self.space, self.model = space, space.model
        if beliefs is None:
            self.beliefs = space.filtered()
            return
        table = np.ascontiguousarray(beliefs, float)
        check_distributions(table, (len(space), self.model.n_states), "the table of beliefs")
        if len(wrong := np.argwhere((table > 0) & ~space.possible_states)):
            window, state = wrong[0]
            raise InputError(
                f"the belief of window {window} gives weight to the state "
                f"{self.model.states[state]!r}, which cannot occur with that window"
            )
        self.beliefs = table / table.sum(axis=1, keepdims=True)

    @cached_property
    def payoffs(self) -> Floats:
        """(windows, actions): the cost or reward of a step (equation 5)."""
        return self.beliefs @ (self.model.sign * self.model.rewards.T)

    def transitions(self, policy: Policy | ArrayLike) -> sparse.csr_array:
        """(windows, windows): the kernel of equations 6 and 7 under a policy."""
        space, count = self.space, self.model.n_observations
        table = space.probabilities(policy)
        space.filter.require_room(int(np.count_nonzero(table)) * count)
        total = sparse.csr_array((len(space), len(space)))
        for action in range(self.model.n_actions):
            rows = np.flatnonzero(table[:, action])
            moves = slice(action * count, (action + 1) * count)
            chances = self.beliefs[rows] @ space.filter.sights[moves].T * table[rows, action, None]
            targets = space.successors[space.stems[rows], moves]
            kept = (chances > 0) & (targets != ABSENT)
            cells = (rows[np.nonzero(kept)[0]], targets[kept])
            total += sparse.csr_array((chances[kept], cells), shape=total.shape)
        return total

    def backup(self, values: ArrayLike) -> Floats:
        """(windows, actions): the payoff, plus the discounted value of the next window."""
        values, sign = np.asarray(values, float), self.model.sign
        if values.shape != (len(self.space),):
            raise InputError(f"give a value for each of the {len(self.space)} windows")
        q = np.empty((len(values), self.model.n_actions))
        _sweep(*self._tables, sign * values, np.empty(len(values)), q)
        q *= sign
        return q

    def best(self, q: Floats) -> Floats:
        """The best value in each window."""
        return q.min(axis=1) if self.model.costs else q.max(axis=1)

    def greedy(self, q: Floats) -> Ints:
        """The first best action in each window."""
        return q.argmin(axis=1) if self.model.costs else q.argmax(axis=1)

    def policy_operator(self, policy: Policy | ArrayLike, values: ArrayLike) -> Floats:
        """A policy's Bellman operator, on values of windows (equation 11)."""
        return (self.space.probabilities(policy) * self.backup(values)).sum(axis=1)

    def optimal_operator(self, q: ArrayLike) -> Floats:
        """The greedy Bellman operator, on values of windows and actions (equation 16)."""
        return self.backup(self.best(np.asarray(q, float)))

    def policy_values(self, policy: Policy | ArrayLike) -> Floats:
        """The fixed point of `policy_operator`."""
        table = self.space.probabilities(policy)
        payoffs = (table * self.payoffs).sum(axis=1)
        return solve_discounted(self.transitions(table), payoffs, self.model.discount)

    def solve(self, tolerance: float | None = None, seconds: float = np.inf) -> Solution:
        """The optimal values to within `tolerance`, or as near as `seconds` allow."""
        model, deadline = self.model, clock() + seconds
        reach = model.discount / (1 - model.discount)
        scale = np.abs(model.rewards).max() * (1 + reach)
        if tolerance is not None and not tolerance > 0:
            raise InputError(f"the tolerance must be positive, not {tolerance}")
        # Rounding alone leaves a change of about 1e-15 of the values in each sweep.
        goal = max(TOLERANCE * scale if tolerance is None else tolerance, 1e-14 * scale * reach)
        values: Floats = np.zeros(len(self.space))
        updated = np.empty_like(values)
        no_q = np.zeros((0, model.n_actions))
        for sweeps in range(1, SWEEPS * MAX_EVALUATIONS):
            low, high = _sweep(*self._tables, values, updated, no_q)
            if (error := reach * (high - low) / 2) <= goal or clock() > deadline:
                values += (updated - values) / DAMPING
                values = model.sign * (values + reach * (low + high) / 2)
                return Solution(self, values, self.greedy(self.backup(values)), error, sweeps)
            values, updated = updated, values
            if sweeps % SWEEPS == 0:  # The chain mixes slowly, so policy iteration takes a turn.
                actions = self.greedy(self.backup(model.sign * values))
                values = model.sign * self.policy_values(np.eye(model.n_actions)[actions])
        raise TooLargeError(f"the window MDP of {model.name} did not converge")

    @cached_property
    def _tables(self) -> tuple[Floats, Ints, Ints, Ints, Floats, Floats, Floats, Floats]:
        """The first arguments of `_sweep`."""
        space, model = self.space, self.model
        members = np.argsort(space.stems, kind="stable").astype(np.uint32)
        sizes = np.bincount(space.stems, minlength=len(space.successors))
        sights = space.filter.sights.reshape(model.n_actions, model.n_observations, -1)
        return (
            self.beliefs,
            members,
            np.concatenate([[0], np.cumsum(sizes)]).astype(np.uint32),
            space.successors,
            np.ascontiguousarray(model.discount * sights.swapaxes(1, 2)),
            np.array(model.rewards, order="C"),
            blocks.zeros(model.n_states + 1, model.n_actions),
            np.zeros(space.filter.n_moves),
        )


def window_mdp(model: POMDP, window: int, prior: ArrayLike | None = None) -> WindowMDP:
    """The window MDP of the filter from a fixed prior, by default one that rules nothing out."""
    space = WindowSpace(model, window)
    return WindowMDP(space, None if prior is None else space.filtered(prior))


@kernel
def _sweep(
    beliefs: Floats,
    members: Ints,
    offsets: Ints,
    successors: Ints,
    discounted_sights: Floats,
    rewards: Floats,
    worth: Floats,
    ahead: Floats,
    values: Floats,
    updated: Floats,
    q: Floats,
) -> tuple[float, float]:
    """Move `values` toward their backup, in `updated`. Returns the range of TV − V.

    `q` is filled if it has rows. The worth of each action in each hidden state is found once for
    all the windows of a stem. The last row of `worth` holds a window's average of the others.
    """
    n_actions, n_states, n_observations = discounted_sights.shape
    low, high = np.inf, -np.inf
    for stem in range(len(successors)):
        for move in range(len(ahead)):
            successor = successors[stem, move]
            ahead[move] = 0.0 if successor == ABSENT else values[np.uint32(successor)]
        for action in range(n_actions):
            for state in range(n_states):
                paid = rewards[action, state]
                for seen in range(n_observations):
                    later = ahead[np.uint32(action * n_observations + seen)]
                    paid += discounted_sights[action, state, seen] * later
                worth[state, action] = paid
        for member in range(offsets[stem], offsets[stem + 1]):
            window = members[member]
            for first in range(0, n_actions, BLOCK):
                total = zero_block()
                for state in range(n_states):
                    total = add_scaled(
                        total, beliefs[window, state], load_block(worth, state, first)
                    )
                store_block(worth, n_states, first, total)
            highest = worth[n_states, 0]
            for action in range(1, n_actions):
                highest = max(highest, worth[n_states, action])
            if len(q):
                for action in range(n_actions):
                    q[window, action] = worth[n_states, action]
            change = highest - values[window]
            updated[window] = values[window] + DAMPING * change
            low, high = min(low, change), max(high, change)
    return low, high
