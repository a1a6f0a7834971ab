"""Fitted Q evaluation over contexts, solved at its fixed point.

A cell is a context and a choice: an action or, for a controller, one of its choices, so that the
controller's own memory is part of the state. A cell's value is the mean of r + β V′ over the steps
that took its action in its context. With the cells' discounted occupancy d and step counts n, a
step with Bellman error δ moves the estimate by δ · d/n, which gives the interval.

A cell with few steps borrows its parent's if chance explains their lack. If the logging avoided
the action there, the cell is not covered.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from shortmem.analysis.chain import solve_discounted
from shortmem.arrays import expand
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.learning.offline.contexts import Contexts, number_rows
from shortmem.learning.offline.estimates import Estimate, Goal
from shortmem.policies import Controller, WindowPolicy
from shortmem.steps import TERMINATED, Steps

THIN = 4  # a cell with fewer steps borrows, if it may
CHANCE = 0.01  # a count is explained by chance if one as low is at least this likely
FEWEST_COVERING = 2
MAX_LINKS = 40_000_000
CHUNK = 100_000
NOT_COVERED = -1

# Given rows, and the choices that led to them or None: each choice there, by position in `rows`,
# with its probability.
Chooser = Callable[[Ints, Ints | None], tuple[Ints, Ints, Floats]]


def decisions_of(policy: WindowPolicy, steps: Steps, rows: Ints) -> Floats:
    """A number for each row, which differs wherever the policy's probabilities do."""
    weights = np.sqrt(np.arange(policy.interface.n_actions)) * np.e
    pieces = np.array_split(rows, len(rows) // CHUNK + 1)
    return np.concatenate([policy.probabilities(steps, piece) @ weights for piece in pieces])


def evaluate_in_table(
    goal: Goal, contexts: Contexts, policy: WindowPolicy | Controller | None, returns: bool = False
) -> Estimate:
    """The value of a policy or, for None, of the logged behaviour.

    With `returns`, starts are valued by the rewards that followed, and the table values the rest.
    """
    steps, rows, discount = goal.experience.steps, goal.experience.rows, goal.log.discount
    actions_of, choose = _choices(policy, steps)
    width, n_actions = len(actions_of), 1 if policy is None else policy.interface.n_actions
    size = contexts.size * width
    _check_size(size)
    now = contexts.at(steps, rows)
    taken = steps.actions[rows] * (policy is not None)
    own_counts = np.bincount(now * n_actions + taken, minlength=contexts.size * n_actions)
    counts = contexts.pooling @ own_counts.reshape(-1, n_actions)
    donors = _donors(contexts, counts, 1 if policy is None else FEWEST_COVERING)[:, actions_of]
    cells = np.where(donors == NOT_COVERED, size, donors * width + np.arange(width)).ravel()

    def distinct(at: Ints, *keys: Ints) -> tuple[Ints, Ints]:
        """One example of each kind of row that the policy treats alike, and each row's kind."""
        alike = [contexts.at(steps, at), *keys]
        if isinstance(policy, WindowPolicy):
            alike.append(decisions_of(policy, steps, at).astype(np.float32).view(np.int32))
        kinds = number_rows(np.column_stack(alike))
        examples = np.zeros(kinds.max() + 1, np.int64)
        examples[kinds] = np.arange(len(at))
        return examples, kinds

    def look_up(at: Ints, last: Ints | None, weights: Floats) -> sparse.csr_array:
        """Each row's weights on the cells. One more column is for those that are not covered."""
        lines, choices, chances = choose(at, last)
        columns = cells[contexts.at(steps, at)[lines] * width + choices]
        chances = np.where(columns == size, goal.share_left(at)[lines], 1) * chances
        return sparse.csr_array((weights[lines] * chances, (lines, columns)), (len(at), size + 1))

    # A move is a kind of step. A line is a move, and a choice that would have made it.
    going_on = steps.kinds[rows] != TERMINATED
    examples, moves = distinct(rows + 1, now, taken, going_on)
    repeats = np.bincount(moves)
    paid = np.bincount(moves, steps.rewards[rows]) / repeats
    offsets = np.append(0, np.cumsum(np.bincount(actions_of, minlength=n_actions)))
    _check_size(int(np.diff(offsets)[taken[examples]].sum()) * (1 if width > n_actions else width))
    move, ranks = expand(offsets, taken[examples])
    choice, example = np.argsort(actions_of, kind="stable")[ranks], examples[move]
    onward = look_up(rows[example] + 1, choice, 1.0 * going_on[example])

    used = np.zeros(size + 1, bool)
    used[cells] = True
    ancestors = contexts.pooling.T.tocsr()
    lines, entries = expand(ancestors.indptr, now[example])
    fitted = ancestors.indices[entries].astype(np.int64) * width + choice[lines]
    lines, fitted = lines[used[fitted]], fitted[used[fitted]]
    per_step = 1 / counts[:, actions_of].ravel()[fitted]
    averaging = sparse.csr_array((per_step, (fitted, lines)), (size + 1, len(move)))
    transitions = averaging @ (sparse.diags_array(repeats[move] * 1.0) @ onward)
    rewards = averaging @ (repeats * paid)[move]
    rewards[size] = goal.usual

    known, ends, weights = goal.handover(returns)
    firsts, kinds = distinct(ends)
    opening = look_up(ends[firsts], None, np.ones(len(firsts)))
    values = _solve(transitions, rewards, goal)
    occupancy = _solve(
        transitions.T.tocsr(), np.bincount(kinds, weights) @ opening / len(ends), goal
    )

    influence = occupancy @ averaging
    expected = values[cells[now[example] * width + choice]]
    targets = paid[move] + discount * (onward @ values)
    surprises = targets - expected
    noise = steps.rewards[rows] - paid[moves]
    scatter = np.bincount(moves, noise**2)[move]
    pull, error = (np.bincount(move, x, len(paid)) for x in (influence, influence * surprises))
    step_errors = error[moves] + pull[moves] * noise

    # Each cell is granted one more step, as variable as its action is anywhere.
    squares = repeats[move] * surprises**2 + scatter
    sums, totals = (
        np.bincount(taken[example], each, n_actions) for each in (squares, repeats[move])
    )
    variances = (sums + sums.sum() / max(totals.sum(), 1)) / (totals + 1)
    leverage = occupancy[:size].reshape(-1, width) / np.maximum(counts[:, actions_of], 1)
    unseen = float((leverage**2 * variances[actions_of]).sum())
    starts = known + weights * (opening @ values)[kinds]
    estimate = goal.estimate(starts, step_errors, unseen, float(occupancy[size]))
    if contexts.mixed is not None and policy is not None:
        # Whoever borrows such a cell may be off by about as much as its own steps vary.
        moments = averaging @ (repeats[move] * targets**2 + scatter)
        doubts = occupancy * np.sqrt((moments - values**2).clip(0))
        estimate = replace(estimate, bias=float(doubts[:size] @ contexts.mixed.repeat(width)))
    return goal.with_rare_events(estimate, variances[0]) if returns else estimate


def _choices(policy: WindowPolicy | Controller | None, steps: Steps) -> tuple[Ints, Chooser]:
    """The action of each choice, and how the policy chooses."""

    def as_logged(rows: Ints, _: Ints | None) -> tuple[Ints, Ints, Floats]:
        return np.arange(len(rows)), np.zeros(len(rows), np.int64), np.ones(len(rows))

    def by_window(rows: Ints, _: Ints | None) -> tuple[Ints, Ints, Floats]:
        assert isinstance(policy, WindowPolicy)
        table = policy.probabilities(steps, rows)
        lines, actions = np.nonzero(table)
        return lines, actions, table[lines, actions]

    def by_node(rows: Ints, last: Ints | None) -> tuple[Ints, Ints, Floats]:
        assert isinstance(policy, Controller)
        symbols = steps.symbols[rows, 0]
        nodes = policy.starts[symbols] if last is None else policy.successors[last, symbols]
        lines, choices = expand(policy.offsets, nodes)
        return lines, choices, policy.probabilities[choices]

    if policy is None:
        return np.zeros(1, np.int64), as_logged
    if isinstance(policy, Controller):
        return policy.actions, by_node
    return np.arange(policy.interface.n_actions), by_window


def _donors(contexts: Contexts, counts: Floats, fewest: int) -> Ints:
    """(contexts, actions): whose steps stand for each cell, or NOT_COVERED."""
    from scipy.special import pdtr

    donors = np.where(counts >= fewest, np.arange(contexts.size)[:, None], NOT_COVERED)
    totals = counts.sum(axis=1, keepdims=True)
    for level, members in zip(contexts.basis.paths[0][1:], contexts.generations[1:], strict=False):
        if level.lag:
            parents = contexts.parents[members]
            expected = totals[members] * counts[parents] / np.maximum(totals[parents], 1)
            borrows = (counts[members] < THIN) & (pdtr(counts[members], expected) >= CHANCE)
            donors[members] = np.where(borrows, donors[parents], donors[members])
    return donors


def _solve(transitions: sparse.csr_array, rewards: Floats, goal: Goal) -> Floats:
    if goal.log.horizon is None:
        return solve_discounted(transitions, rewards, goal.log.discount)
    values = rewards
    for _ in range(goal.log.horizon):
        values = rewards + goal.log.discount * (transitions @ values)
    return values


def _check_size(links: int) -> None:
    if links > MAX_LINKS:
        raise TooLargeError(
            f"valuing this policy on the log needs over {MAX_LINKS:,} links. Use a shorter "
            "--window, fewer --steps or a smaller controller."
        )
