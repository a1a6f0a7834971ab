"""A softmax policy and a value function, both linear in the window's features.

The policy climbs the gradient of its own return, with λ-returns for advantages. That stays sound
when a window hides part of the state, where greedy steps on values can cycle. It may also stay
random where that is best.

Two heuristics keep it from settling early, and both fade as the budget runs out. An entropy bonus
keeps it trying actions. Optimism plays down bad surprises, so that it does not learn to stand
still merely because a clumsy policy loses more than it gains.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shortmem import blocks
from shortmem.blocks import (
    BLOCK,
    add_scaled,
    block_sum,
    exp_below,
    front,
    load_block,
    multiply,
    over_root,
    store_block,
    unit,
    zero_block,
)
from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.errors import InputError
from shortmem.features.basis import count_active, feature_index, feature_value, score, warm
from shortmem.learning.base import Task
from shortmem.learning.budget import Budget
from shortmem.learning.linear_values import check_trace
from shortmem.learning.on_policy import OnPolicyLearner, anneal
from shortmem.policies import Policy, WindowPolicy
from shortmem.policies.window import highest_score
from shortmem.steps import IDLE, TERMINATED

RATE = (0.4, 0.06)  # at the start of a budget, and at its end
LAST_ENTROPY = 0.005  # in standard deviations of the returns, as is the option `entropy`
GROUP = 32  # rows
FORBIDDEN = -1e9  # a preference with no mass
OPTIMISTIC_SHARE = 0.7  # of a budget
# What each running average keeps of its past, at each batch.
SQUARES_MEMORY, VISITS_MEMORY, VARIANCE_MEMORY = 0.99, 0.9, 0.98


class Settings(NamedTuple):
    n_actions: int
    discount: float
    trace: float
    entropy: float
    setbacks: float  # the weight of a negative advantage


class ActorCritic(OnPolicyLearner):
    """Each row of its tables has a column for each action, then the value's, then a count."""

    def __init__(
        self,
        task: Task,
        *,
        window: int | None = None,
        features: Any = "lags+suffixes",
        remember_rewards: bool = False,
        trace: float = 0.9,
        optimism: float = 0.0,
        entropy: float = 0.2,
        restart: int | None = None,
    ) -> None:
        super().__init__(task, features, window, remember_rewards, restart)
        check_trace(trace)
        if not 0 <= optimism < 1:
            raise InputError(f"--optimism must be at least 0 and below 1, not {optimism}")
        if not 0 < entropy < math.inf:
            raise InputError(f"--entropy must be a positive number, not {entropy}")
        if self.basis.reads_action:
            raise InputError("actor-critic needs features of the window alone, not of the action")
        self.trace, self.optimism, self.entropy = float(trace), float(optimism), entropy
        columns = self.source.interface.n_actions + 2
        self.weights, self.gradients, self.squares = (
            blocks.zeros(self.basis.size, columns) for _ in range(3)
        )
        self.scratch = blocks.zeros(2 * GROUP, columns)
        self.noise = self.spread = 0.0  # the variances of advantages and of returns
        # The true gradient weighs step t by βᵗ. Its root wastes less of each episode.
        ages = np.arange(round(min(10 * self.source.lookahead, 1e5)) if self.source.endless else 1)
        self.emphasis = self.source.discount ** (ages / 2)

    def advance(self, budget: Budget) -> None:
        source, done = self.source, budget.fraction
        behaviour = self.acting(self.weights)
        batch, features = self.act(budget, behaviour)
        weights, gradients, squares = (
            blocks.padded(table, self.basis.size)
            for table in (self.weights, self.gradients, self.squares)
        )
        tables = weights, gradients, squares
        settings = Settings(
            n_actions=source.interface.n_actions,
            discount=float(source.discount),
            trace=self.trace,
            entropy=anneal(self.entropy, min(self.entropy, LAST_ENTROPY), done)
            * math.sqrt(self.spread),
            setbacks=1 - self.optimism * max(1 - done / OPTIMISTIC_SHARE, 0),
        )
        touched = np.zeros(len(weights), bool)
        noise, spread = _accumulate(
            *features, batch.actions, batch.rewards, batch.kinds, batch.ages, batch.allowed,
            self.emphasis, weights, gradients, touched, settings, self.scratch,
        )  # fmt: skip
        memory = VARIANCE_MEMORY if self.noise else 0.0
        self.noise = memory * self.noise + (1 - memory) * noise
        self.spread = memory * self.spread + (1 - memory) * spread
        _ascend(
            *tables, np.flatnonzero(touched), settings.n_actions, anneal(*RATE, done), self.noise
        )
        self.weights, self.gradients, self.squares = self.sprout(batch, *tables)

    def policy(self) -> WindowPolicy:
        return self.frozen(self._preferences(), "softmax")

    def variants(self) -> list[Policy]:
        return [self.policy(), self.frozen(self._preferences())]

    def _preferences(self) -> Floats:
        return self.weights[: self.basis.size, : self.source.interface.n_actions].copy()


@inline
def _foresee(
    indices: Ints | None,
    values: Floats | None,
    allowed: Bools | None,
    weights: Floats,
    gradients: Floats,
    first: int,
    count: int,
    n_actions: int,
    scratch: Floats,
) -> None:
    """Work out what needs no return for a group of rows, in loops whose turns can overlap.

    The first GROUP lines of `scratch` take their preferences and values. Each of the others takes
    a row's masses, then one over their sum, then their product with the preferences.
    """
    for line in range(count):
        warm(indices, first + line, gradients)
        warm(indices, max(first + line - GROUP, 0), weights)
        score(indices, values, first + line, weights, scratch, line)
        if allowed is not None:
            for action in range(n_actions):
                if not allowed[first + line, action]:
                    scratch[line, action] = FORBIDDEN
    for line in range(count):
        highest, total, mean = highest_score(scratch, line, n_actions), 0.0, 0.0
        for column in range(0, n_actions, BLOCK):
            preferences = load_block(scratch, line, column)
            masses = front(exp_below(preferences, highest, 1.0), n_actions - column, 0.0)
            store_block(scratch, GROUP + line, column, masses)
            total, mean = total + block_sum(masses), mean + block_sum(multiply(preferences, masses))
        scratch[GROUP + line, n_actions], scratch[GROUP + line, n_actions + 1] = 1 / total, mean


@kernel
def _accumulate(
    indices: Ints | None,
    values: Floats | None,
    actions: Ints,
    rewards: Floats,
    kinds: Ints,
    ages: Ints,
    allowed: Bools | None,
    emphasis: Floats,
    weights: Floats,
    gradients: Floats,
    touched: Bools,
    settings: Settings,
    scratch: Floats,
) -> tuple[float, float]:
    """Add up the batch's gradients. Returns the variances of advantages and of returns."""
    n_actions, discount, trace, entropy, setbacks = settings
    value_column, count_column = n_actions, n_actions + 1
    steps = 0
    future = next_value = noise = total = total_square = 0.0
    for row in range(len(kinds) - 1, -1, -1):
        line = row % GROUP
        if row == len(kinds) - 1 or line == GROUP - 1:
            _foresee(
                indices,
                values,
                allowed,
                weights,
                gradients,
                row - line,
                line + 1,
                n_actions,
                scratch,
            )
        value = scratch[line, value_column]
        if kinds[row] == IDLE:
            future = next_value = value
            continue
        onward = 0.0 if kinds[row] == TERMINATED else next_value + trace * (future - next_value)
        future, next_value = rewards[row] + discount * onward, value
        advantage = future - value
        advantage = max(advantage, setbacks * advantage)
        steps, noise = steps + 1, noise + advantage**2
        total, total_square = total + future, total_square + future**2

        weight = emphasis[min(ages[row], len(emphasis) - 1)]
        share, mean = scratch[GROUP + line, value_column], scratch[GROUP + line, count_column]
        pull = advantage - entropy * mean * share
        active = count_active(indices, values, row)
        norm = 1e-300 + active
        if values is not None:
            norm = 1e-300
            for k in range(active):
                norm += feature_value(values, row, 0, k) ** 2
        for column in range(0, scratch.shape[1], BLOCK):
            preferences = load_block(scratch, line, column)
            masses = front(load_block(scratch, GROUP + line, column), n_actions - column, 0.0)
            gradient = add_scaled(
                unit(count_column - column), weight * advantage, unit(actions[row] - column)
            )
            gradient = add_scaled(gradient, advantage / norm, unit(value_column - column))
            gradient = add_scaled(gradient, -weight * share * pull, masses)
            gradient = add_scaled(
                gradient, -weight * share * entropy, multiply(masses, preferences)
            )
            for k in range(active):
                index, feature = feature_index(indices, row, k), feature_value(values, row, 0, k)
                touched[index] = True
                summed = add_scaled(load_block(gradients, index, column), feature, gradient)
                store_block(gradients, index, column, summed)
                if values is not None and column + BLOCK > count_column:
                    gradients[index, count_column] += 1 - feature
    return noise / steps, max(total_square / steps - (total / steps) ** 2, 0.0)


@kernel
def _ascend(
    weights: Floats,
    gradients: Floats,
    squares: Floats,
    touched: Ints,
    n_actions: int,
    rate: float,
    noise: float,
) -> None:
    """Step each weight by its gradient over the root of its recent squares, whatever the scale."""
    value_column, count_column = n_actions, n_actions + 1
    tiny = front(zero_block(), 0, 1e-200)  # keeps the squares from fading into slow denormals
    for index in touched:
        visits = squares[index, count_column] * VISITS_MEMORY + gradients[index, count_column]
        value = weights[index, value_column] + gradients[index, value_column] / (visits + 1)
        for column in range(0, gradients.shape[1], BLOCK):
            gradient = front(load_block(gradients, index, column), n_actions - column, 0.0)
            square = add_scaled(tiny, SQUARES_MEMORY, load_block(squares, index, column))
            square = add_scaled(square, 1.0, multiply(gradient, gradient))
            step = over_root(gradient, square, noise)
            weight = add_scaled(load_block(weights, index, column), rate, step)
            store_block(weights, index, column, weight)
            store_block(squares, index, column, square)
            store_block(gradients, index, column, zero_block())
        squares[index, count_column], weights[index, value_column] = visits, value
