"""Policies that score each action linearly in the features of the window."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shortmem import blocks
from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.errors import InputError
from shortmem.features import Basis, Indicators, Layout, all_windows, tabular
from shortmem.features.basis import score
from shortmem.features.trie import NOTHING, Level
from shortmem.interface import Interface
from shortmem.policies.base import Policy
from shortmem.steps import Steps, Windows

RULES = ("greedy", "softmax", "proportional")
GREEDY, SOFTMAX, PROPORTIONAL = range(len(RULES))


class Rule(NamedTuple):
    """How scores become an action, as kernels take it."""

    code: int
    temperature: float
    exploration: float


@dataclass(eq=False, repr=False)
class WindowPolicy(Policy, kind="window-policy"):
    """Scores actions by `weights[feature, action]`, and chooses by `rule`.

    - greedy: the first action with the highest score.
    - softmax: with probability in proportion to exp(score / temperature).
    - proportional: with probability in proportion to the score itself.

    With probability `exploration` it takes a uniformly random action instead.
    """

    basis: Basis
    weights: Floats
    rule: str = "greedy"
    temperature: float = 1.0
    exploration: float = 0.0

    def __post_init__(self) -> None:
        if self.rule not in RULES or not self.temperature > 0 or not 0 <= self.exploration <= 1:
            raise InputError(
                f"a policy needs a rule from {RULES}, a positive temperature, and an "
                "exploration rate between 0 and 1"
            )
        shape = self.weights.shape
        if len(shape) != 2 or shape[0] < self.basis.size or shape[1] < self.n_columns:
            raise InputError(f"weights of shape {shape} do not fit the policy's features")
        if isinstance(self.basis, Indicators) and (
            self.basis.column_sizes != self.interface.column_sizes
            or self.basis.n_actions != self.interface.n_actions
        ):
            raise InputError("the policy's features were built for other observations or actions")
        self.weights = blocks.padded(self.weights)

    @classmethod
    def uniform(cls, interface: Interface) -> WindowPolicy:
        """The policy that takes every action equally often."""
        sizes, n_actions = interface.column_sizes, interface.n_actions
        constant = Indicators(([Level(NOTHING)],), sizes, n_actions, 0, np.zeros(0))
        return cls(interface, constant, np.zeros((1, n_actions)), exploration=1.0)

    @classmethod
    def from_table(
        cls,
        interface: Interface,
        probabilities: ArrayLike,
        windows: Windows | int = 0,
        horizon: int | None = None,
    ) -> WindowPolicy:
        """A tabular policy, with a row of action probabilities for each of `windows`.

        A number stands for `all_windows` of that length. Other windows take the average over their
        longest listed suffix. With a `horizon`, the windows' ages tell them apart too.
        """
        listed = windows if isinstance(windows, Windows) else all_windows(interface, windows)
        table = np.asarray(probabilities, float)
        if table.shape != (len(listed), interface.n_actions):
            raise InputError(
                f"the table has the shape {table.shape}, but there are {len(listed)} windows "
                f"and {interface.n_actions} actions"
            )
        if not (table >= 0).all() or not np.allclose(table.sum(axis=1), 1):
            raise InputError("each row of the table must hold probabilities that sum to 1")
        basis = tabular(Layout(interface, listed.length, horizon))
        nodes = basis.encode(*listed.as_steps(), grow=True).spelled_out()[0][:, 0]
        weights, visits = np.zeros((2, basis.size, interface.n_actions))
        weights[nodes], visits[nodes] = table, 1
        return cls(interface, basis.snapshot(), basis.backed_off(weights, visits), "proportional")

    @property
    def window(self) -> int:
        return self.basis.window

    @property
    def reads_rewards(self) -> bool:
        return self.basis.remembered_rewards is not None

    @property
    def n_columns(self) -> int:
        """The columns of `weights` that count. The rest are padding."""
        return 1 if self.basis.reads_action else self.interface.n_actions

    @property
    def compiled_rule(self) -> Rule:
        return Rule(RULES.index(self.rule), float(self.temperature), float(self.exploration))

    def scores(self, steps: Steps, rows: Ints) -> Floats:
        """(rows, actions): the score of each action."""
        indices, values = self.basis.encode(steps, rows)
        n_actions = self.interface.n_actions
        if indices is None and values is not None:
            products = values.reshape(-1, values.shape[2]) @ self.weights[: values.shape[2]]
            return products[:, : self.n_columns].reshape(len(rows), n_actions).copy()
        scores = np.empty((len(rows), max(n_actions, self.weights.shape[1])))
        _score_rows(indices, values, self.weights, scores)
        return scores[:, :n_actions].copy()

    def probabilities(self, steps: Steps, rows: Ints) -> Floats:
        """(rows, actions): the chance that `act` takes each action."""
        masses = self.scores(steps, rows)
        allowed = np.ones(masses.shape, bool) if steps.allowed is None else steps.allowed[rows]
        _to_probabilities(masses, allowed, self.compiled_rule, np.empty((1, masses.shape[1])))
        return masses

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        actions = np.empty(len(rows), np.int32)
        allowed = None if steps.allowed is None else steps.allowed[rows]
        scores = self.scores(steps, rows)
        _choose_rows(scores, allowed, *self.compiled_rule, rng.random(len(rows)), actions)
        return actions

    def stored_fields(self) -> dict[str, Any]:
        weights = self.weights[: self.basis.size, : self.n_columns]
        return super().stored_fields() | {"weights": weights}

    def __repr__(self) -> str:
        return f"<WindowPolicy: window {self.window}, {self.basis.size} features, {self.rule}>"


@inline
def best_action(scores: Floats, count: int) -> int:
    best, highest = 0, scores[0, 0]
    for action in range(1, count):
        better = scores[0, action] > highest
        best = action if better else best
        highest = scores[0, action] if better else highest
    return best


@inline
def to_masses(scores: Floats, count: int, rule: Rule) -> float:
    """Turn `scores[0, :count]` into masses in proportion to their chances, and return the sum."""
    best = best_action(scores, count)
    highest, total, sharpness = scores[0, best], 0.0, 1 / rule.temperature
    for action in range(count):
        if rule.code == SOFTMAX:
            gap = (scores[0, action] - highest) * sharpness
            mass = math.exp(gap) if -40 < gap < 0 else 1.0 * (action == best or gap == 0)
        elif rule.code == PROPORTIONAL:
            mass = max(scores[0, action], 0.0) if highest > 0 else 1.0
        else:
            mass = 1.0 * (action == best)
        scores[0, action] = mass
        total += mass
    return total


@inline
def choose(scores: Floats, count: int, rule: Rule, draw: float) -> int:
    """The action for a uniform `draw` in [0, 1). This may overwrite `scores`."""
    if draw < rule.exploration:
        return min(int(draw / rule.exploration * count), count - 1)
    if rule.code == GREEDY:
        return best_action(scores, count)
    left = (draw - rule.exploration) / (1 - rule.exploration) * to_masses(scores, count, rule)
    action = 0
    for earlier in range(count - 1):
        left -= scores[0, earlier]
        action += left >= 0
    return action


@inline
def _gather_allowed(scores: Floats, allowed: Bools, row: int, gathered: Floats) -> int:
    count = 0
    for action in range(scores.shape[1]):
        if allowed[row, action]:
            gathered[0, count] = scores[row, action]
            count += 1
    return count


@kernel
def _score_rows(
    indices: Ints | None, values: Floats | None, weights: Floats, scores: Floats
) -> None:
    for row in range(len(scores)):
        score(indices, values, row, weights, scores[row : row + 1])


@kernel
def _choose_rows(
    scores: Floats,
    allowed: Bools | None,
    code: int,
    temperature: float,
    exploration: float,
    draws: Floats,
    actions: Ints,
) -> None:
    rule = Rule(code, temperature, exploration)
    for row in range(len(scores)):
        own = scores[row : row + 1]
        if allowed is None:
            actions[row] = choose(own, scores.shape[1], rule, draws[row])
        else:
            rank = choose(own, _gather_allowed(scores, allowed, row, own), rule, draws[row])
            for action in range(scores.shape[1]):
                if allowed[row, action] and rank >= 0:
                    actions[row] = action
                    rank -= 1


@kernel
def _to_probabilities(scores: Floats, allowed: Bools, rule: Rule, masses: Floats) -> None:
    for row in range(len(scores)):
        count = _gather_allowed(scores, allowed, row, masses)
        scale = (1 - rule.exploration) / to_masses(masses, count, rule)
        rank = 0
        for action in range(scores.shape[1]):
            scores[row, action] = 0.0
            if allowed[row, action]:
                scores[row, action] = masses[0, rank] * scale + rule.exploration / count
                rank += 1
