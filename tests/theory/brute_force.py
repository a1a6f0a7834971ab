"""Slow, plain versions of the theory, which follow one history at a time.

A history or a window is a tuple (y, u, y, …, y). A weight is an unnormalised belief.
"""

import numpy as np
from dense_models import tables

from shortmem.steps import PAD


def listed(space):
    """The space's windows as tuples."""
    windows, names = space.windows(), []
    for observations, actions in zip(windows.observations, windows.actions, strict=True):
        slots = np.insert(observations, np.arange(1, len(observations)), actions)
        names.append(tuple(slots[slots != PAD].tolist()))
    return names


class Histories:
    def __init__(self, model, length):
        self.model, self.slots = model, 2 * length + 1
        self.moves, self.signals, _ = tables(model)
        self.payoffs = model.sign * model.rewards
        opening = model.opening.toarray().T * model.start
        self.first = [((symbol,), row) for symbol, row in enumerate(opening) if row.any()]

    def after(self, window, weight, action):
        """Each next window that can occur, with its weight."""
        weights = (weight @ self.moves[action]) * self.signals[action].T
        return [
            ((*window, action, seen)[-self.slots :], row)
            for seen, row in enumerate(weights)
            if row.any()
        ]

    def pairs(self):
        """Every (window, state) that some policy reaches."""
        found, pending = set(), list(self.first)
        while pending:
            window, weight = pending.pop()
            for state in np.flatnonzero(weight):
                if (window, state) not in found:
                    found.add((window, state))
                    for action in range(self.model.n_actions):
                        pending += self.after(window, np.eye(len(weight))[state], action)
        return sorted(found)

    def chain(self, policy):
        """The pairs, the matrix between them and their payoffs, for a dict by window."""
        pairs = {pair: number for number, pair in enumerate(self.pairs())}
        matrix, payoffs = np.zeros((len(pairs), len(pairs))), np.zeros(len(pairs))
        for (window, state), row in pairs.items():
            payoffs[row] = policy[window] @ self.payoffs[:, state]
            for action, chance in enumerate(policy[window]):
                for following, weight in self.after(
                    window, np.eye(self.model.n_states)[state], action
                ):
                    for entered in np.flatnonzero(weight):
                        matrix[row, pairs[following, entered]] += chance * weight[entered]
        return pairs, matrix, payoffs

    def distance(self, beliefs, time):
        """The largest expected distance at that time between the truth and a dict by window."""

        def steer(window, weight, left):
            if not left:
                return np.abs(weight - weight.sum() * beliefs[window]).sum()
            return max(
                sum(steer(*branch, left - 1) for branch in self.after(window, weight, action))
                for action in range(self.model.n_actions)
            )

        return sum(steer(*first, time) for first in self.first)


def optimal_bracket(model, most_leaves=20_000):
    """A full tree of beliefs. Its leaves take the best fixed action, or see the state."""
    moves, signals, _ = tables(model)
    rewards, discount, identity = model.rewards, model.discount, np.eye(model.n_states)
    blind = np.linalg.solve(identity - discount * moves, rewards[..., None])[..., 0]
    informed = np.full(rewards.shape, rewards.max() / (1 - discount))
    for _ in range(200):
        informed = rewards + discount * moves @ informed.max(axis=0)
    shown = signals[..., signals.any(axis=(0, 1))]
    onward = np.einsum("ast,ato->saot", moves, shown)
    levels = [model.opening.toarray().T * model.start]
    while len(levels) < 15 and len(levels[-1]) * onward[0, ..., 0].size <= most_leaves:
        levels.append(np.tensordot(levels[-1], onward, 1).reshape(-1, model.n_states))
    ends = []
    for leaves in (blind, informed):
        values = (levels[-1] @ leaves.T).max(axis=1)
        for weights in reversed(levels[:-1]):
            later = values.reshape(len(weights), model.n_actions, -1).sum(axis=2)
            values = (weights @ rewards.T + discount * later).max(axis=1)
        ends.append(model.sign * values.sum())
    return min(ends), max(ends)
