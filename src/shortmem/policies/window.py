"""Policies that score each action linearly in the features of the window."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shortmem import blocks
from shortmem.blocks import (
    BLOCK,
    block_max,
    block_sum,
    exp_below,
    first_reaching,
    front,
    load_block,
    running_sums,
    store_block,
)
from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.errors import InputError
from shortmem.features import Basis, Indicators, Layout, all_windows, tabular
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
        if not self.basis.fits(self.interface):
            raise InputError("the policy's features were built for other observations or actions")
        if self.rule == "proportional" and not (self.weights >= 0).all():
            raise InputError("a proportional policy cannot have negative weights")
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
        return self._padded_scores(steps, rows)[:, : self.interface.n_actions]

    def _padded_scores(self, steps: Steps, rows: Ints) -> Floats:
        return self.basis.encode(steps, rows).scores(self.weights, self.interface.n_actions)

    def probabilities(self, steps: Steps, rows: Ints) -> Floats:
        """(rows, actions): the chance that `act` takes each action."""
        shape = len(rows), self.interface.n_actions
        allowed = np.ones(shape, bool) if steps.allowed is None else steps.allowed[rows]
        chances = np.zeros(shape)
        _to_probabilities(self._padded_scores(steps, rows), allowed, self.compiled_rule, chances)
        return chances

    def act(self, steps: Steps, rows: Ints, memory: Ints, rng: np.random.Generator) -> Ints:
        actions = np.empty(len(rows), np.int32)
        allowed = None if steps.allowed is None else steps.allowed[rows]
        scores, count = self._padded_scores(steps, rows), self.interface.n_actions
        _choose_rows(scores, count, allowed, *self.compiled_rule, rng.random(len(rows)), actions)
        return actions

    def stored_fields(self) -> dict[str, Any]:
        weights = self.weights[: self.basis.size, : self.n_columns]
        return super().stored_fields() | {"weights": weights}

    def __repr__(self) -> str:
        return f"<WindowPolicy: window {self.window}, {self.basis.size} features, {self.rule}>"


@inline
def highest_score(scores: Floats, line: int, count: int) -> float:
    highest = -np.inf
    for column in range(0, count, BLOCK):
        best = block_max(front(load_block(scores, line, column), count - column, -np.inf))
        highest = highest if highest > best else best
    return highest


@inline
def best_action(scores: Floats, line: int, count: int) -> int:
    """The first of the best."""
    highest = highest_score(scores, line, count)
    action = 0
    for column in range(0, count, BLOCK):
        action = column + first_reaching(load_block(scores, line, column), highest)
        if action < column + BLOCK:
            break
    return min(action, count - 1)


@inline
def to_masses(scores: Floats, line: int, count: int, rule: Rule) -> float:
    """Turn a line of scores into masses in proportion to their chances, and return their sum."""
    highest, total = highest_score(scores, line, count), 0.0
    if rule.code == GREEDY or highest <= (0 if rule.code == PROPORTIONAL else -np.inf):
        best = best_action(scores, line, count)
        for action in range(scores.shape[1]):
            scores[line, action] = action == best
        return 1.0
    for column in range(0, count, BLOCK):
        masses = load_block(scores, line, column)
        if rule.code == SOFTMAX:
            masses = exp_below(masses, highest, 1 / rule.temperature)
        masses = front(masses, count - column, 0.0)
        store_block(scores, line, column, masses)
        total += block_sum(masses)
    return total


@inline
def weigh(scores: Floats, line: int, count: int, rule: Rule) -> float:
    """Prepare a line of scores for `choose`."""
    return 1.0 if rule.code == GREEDY else to_masses(scores, line, count, rule)


@inline
def choose(masses: Floats, line: int, count: int, total: float, rule: Rule, draw: float) -> int:
    """The action for a uniform `draw` in [0, 1), given the line and the total from `weigh`."""
    if draw < rule.exploration:
        return min(int(draw / rule.exploration * count), count - 1)
    if rule.code == GREEDY:
        return best_action(masses, line, count)
    # Just inside (0, total), so that rounding cannot pick an action with no mass.
    level = (1 - draw) * total * ((1 - 1e-14) / (1 - rule.exploration))
    action = 0
    for column in range(0, count, BLOCK):
        block = load_block(masses, line, column)
        action = column + first_reaching(running_sums(block), level)
        if action < column + BLOCK:
            break
        level -= block_sum(block)
    return min(action, count - 1)


@inline
def _gather_allowed(scores: Floats, allowed: Bools, line: int) -> int:
    """Move the scores of the allowed actions to the front of their line, and count them."""
    count = 0
    for action in range(allowed.shape[1]):
        if allowed[line, action]:
            scores[line, count] = scores[line, action]
            count += 1
    return count


@kernel
def _choose_rows(
    scores: Floats,
    count: int,
    allowed: Bools | None,
    code: int,
    temperature: float,
    exploration: float,
    draws: Floats,
    actions: Ints,
) -> None:
    rule = Rule(code, temperature, exploration)
    for line in range(len(scores)):
        own = count if allowed is None else _gather_allowed(scores, allowed, line)
        rank = actions[line] = choose(
            scores, line, own, weigh(scores, line, own, rule), rule, draws[line]
        )
        if allowed is not None:
            for action in range(count):
                if allowed[line, action] and rank >= 0:
                    actions[line] = action
                    rank -= 1


@kernel
def _to_probabilities(scores: Floats, allowed: Bools, rule: Rule, chances: Floats) -> None:
    for line in range(len(scores)):
        count = _gather_allowed(scores, allowed, line)
        scale = (1 - rule.exploration) / to_masses(scores, line, count, rule)
        rank = 0
        for action in range(allowed.shape[1]):
            if allowed[line, action]:
                chances[line, action] = scores[line, rank] * scale + rule.exploration / count
                rank += 1
