"""What a sample of steps says about which part of the past matters.

These are heuristics that propose windows. Fresh episodes then decide between the proposals.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg

from shortmem.compiled import Floats, Ints
from shortmem.features import Layout
from shortmem.features.coordinates import one_hot_actions, residuals, standardiser, whitener
from shortmem.features.stacks import Stack, sample_of
from shortmem.features.trie import NOTHING, REWARD, Level
from shortmem.steps import IDLE, Steps

MOST_ROWS = 20_000
MOST_CUES = 3
MOST_TRIED = 600  # past symbols and actions that are tried as cues
MOST_NUMBERS = 400  # in the longest stack that is regressed on
MOST_TARGETS = 16
CLEAR = 5.0  # standard deviations above what chance explains
ENOUGH = 0.8  # the share of all that the past explains, which the short window must hold
NOTABLE = 0.005  # a lag that explains less of a variance than this is not worth its noise

Key = TypeVar("Key")


class Reach(NamedTuple):
    short: int  # the least window that explains most of what the past explains
    long: int  # the last lag that clearly adds something


def reward_cues(layout: Layout) -> list[Level]:
    """The few symbols and actions in the window that, with the next action, explain the reward.

    They are chosen one at a time by an analysis of variance, and returned newest first.
    """
    sample, interface = sample_of(layout), layout.interface
    rows = _stepping_rows(sample)
    rewards = sample.rewards[rows]
    tried = [Level(column) for column in range(len(interface.columns))]
    for lag in range(1, layout.window + 1):
        tried += [Level(column, lag) for column in range(len(interface.columns))]
        tried.append(Level(NOTHING, lag, lag))
        if layout.reward_levels is not None:
            tried.append(Level(REWARD, lag))
    tokens = {level: _tokens(layout, sample, rows, level) for level in tried[:MOST_TRIED]}

    cues: list[Level] = []
    cells = _renumbered(sample.actions[rows])
    while len(cues) < MOST_CUES:
        surprises = _surprises(cells, tokens, rewards)
        best = max(surprises, key=surprises.__getitem__, default=None)
        if best is None or surprises[best] < CLEAR:
            break
        cues.append(best)
        cells = _renumbered(_crossed(cells, tokens.pop(best)))
    return sorted(cues, key=lambda level: level.lag)


def opening_reach(layout: Layout) -> int:
    """If an episode's first observation helps to explain later rewards, the last age at which the
    window can show it. Otherwise 0."""
    sample = sample_of(layout)
    rows = _stepping_rows(sample)
    ages = sample.ages[rows]
    rows = rows[(ages > 0) & (ages <= layout.window)]
    if len(rows) < 2:
        return 0
    firsts = dict(enumerate(sample.symbols[rows - sample.ages[rows]].T))
    surprises = _surprises(_renumbered(sample.actions[rows]), firsts, sample.rewards[rows])
    return int(sample.ages[rows].max()) if max(surprises.values(), default=0) > CLEAR else 0


def linear_reach(layout: Layout) -> Reach:
    """How far back the window helps to predict, linearly, the reward and the readings' change."""
    sample = sample_of(layout)
    rows = _stepping_rows(sample)
    stack = Stack.fit(replace(layout, window=0), actions=True)
    most = min(MOST_NUMBERS, len(rows) // 5)
    longest = sum(stack.width(lag) <= most for lag in range(1, layout.window + 1))
    if not longest:
        return Reach(0, min(layout.window, 1))
    numbers = replace(stack, window=longest).numbers(sample, rows)

    taken = one_hot_actions(sample, rows, layout.interface.n_actions)
    changes = sample.readings[rows + 1].astype(float) - sample.readings[rows]
    if changes.shape[1] > MOST_TARGETS:
        changes = _standardised(changes) @ whitener(_standardised(changes), MOST_TARGETS)
    paid = _standardised(sample.rewards[rows, None])
    # How the reward varies with the action counts as one target, however many actions there are.
    targets = _standardised(residuals(np.hstack([changes, paid, paid * taken]), taken))
    weights = np.append(np.ones(changes.shape[1] + 1), np.ones(taken.shape[1]) / taken.shape[1:])

    numbers = residuals(_standardised(numbers), taken)
    gram = numbers.T @ numbers / len(rows) + 1e-7 * np.eye(numbers.shape[1])
    loadings = linalg.solve_triangular(
        np.linalg.cholesky(gram), numbers.T @ targets / len(rows), lower=True
    )
    ends = np.array([stack.width(lag) for lag in range(longest + 1)])
    explained = np.cumsum(loadings**2, axis=0)[ends - 1]  # (windows, targets)
    gains, added = np.diff(explained, axis=0, prepend=0), np.diff(ends, prepend=0)[:, None]
    ratios = gains / added * len(rows) / np.maximum(1 - explained, 1e-12)
    gains *= (_surprise(ratios, added) > CLEAR) & (gains > NOTABLE)
    total = np.cumsum(gains @ weights)
    return Reach(int(np.argmax(total >= ENOUGH * total[-1])), int(np.argmax(total)))


def _stepping_rows(sample: Steps) -> Ints:
    return np.flatnonzero(sample.kinds != IDLE)[-MOST_ROWS:]


def _tokens(layout: Layout, sample: Steps, rows: Ints, level: Level) -> Ints:
    past = np.maximum(rows - level.lag, 0)
    values: Ints
    if level.reads == REWARD and layout.reward_levels is not None:
        values = np.searchsorted(layout.reward_levels, sample.rewards[past])
    else:
        values = sample.symbols[past, level.reads] if level.reads >= 0 else sample.actions[past]
    return np.where(sample.ages[rows] >= level.lag, values + 1, 0)


def _renumbered(cells: Ints) -> Ints:
    return np.unique(cells, return_inverse=True)[1]


def _crossed(cells: Ints, tokens: Ints) -> Ints:
    crossed = cells * (int(tokens.max()) + 1) + tokens
    return crossed if crossed.max() < 10 * len(crossed) else _renumbered(crossed)


def _surprises(cells: Ints, tokens: dict[Key, Ints], rewards: Floats) -> dict[Key, float]:
    """How much better than chance each way of splitting the cells explains the rewards."""
    count, left = _unexplained(cells, rewards)
    surprises = {}
    for key, own in tokens.items() if left > 1e-12 * (rewards @ rewards) else ():
        finer, still_left = _unexplained(_crossed(cells, own), rewards)
        if count < finer < len(cells) / 2:
            ratio = (left - still_left) / (finer - count) / (left / (len(cells) - count))
            surprises[key] = float(_surprise(ratio, finer - count))
    return surprises


def _unexplained(cells: Ints, rewards: Floats) -> tuple[int, float]:
    """The number of cells, and the sum of squares about their means."""
    counts = np.bincount(cells)
    misses = rewards - (np.bincount(cells, rewards) / np.maximum(counts, 1))[cells]
    return int(np.count_nonzero(counts)), float(misses @ misses)


def _surprise(ratio: Floats | float, degrees: Ints | int) -> Floats:
    """A mean square over its value by chance, in standard deviations (Wilson and Hilferty)."""
    variance = 2 / (9 * np.asarray(degrees, float))
    return (np.cbrt(ratio) - 1 + variance) / np.sqrt(variance)


def _standardised(numbers: Floats) -> Floats:
    centre, scale = standardiser(numbers)
    return (numbers - centre) * np.where(numbers.std(axis=0) > 1e-12, scale, 0)
