"""How well windows of each length predict a log's next observation and reward.

Each column's error is its held-out squared error as a share of its variance. For a number, that is
the variance of its change. A window's error is the geometric mean over the columns, so its
logarithm is, up to scale, a Gaussian log-loss.

Symbols are predicted by tables, each fitted to what the ones before it left over: tables of one
lag, which need little data, and of the whole window, which miss no interaction. Numbers are
predicted by ridge regression.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from shortmem.analysis import Value
from shortmem.compiled import Floats, Ints
from shortmem.features import build_basis
from shortmem.learning.offline.contexts import number_rows
from shortmem.learning.offline.regression import DEFAULT_FEATURES, WAVES, dense_features
from shortmem.sources.experience import Experience
from shortmem.sources.log import LogSource
from shortmem.steps import PAD, TERMINATED

FOLDS = 3
TABLE_STEPS, REGRESSION_STEPS = 200_000, 30_000  # A longer log is thinned.
CODE_LENGTH = 16  # a column with more symbols is predicted through random codes of this length
FLOOR = 0.01  # an error below this share of the variance is as good as none
# Gains in the sum of the errors' logarithms that are too small to count. Regressions on random
# features differ by more than tables do.
TABLE_TOLERANCE, REGRESSION_TOLERANCE = 0.002, 0.02
RIDGES = (1e-3, 1e-1, 1e1, 1e5)


@dataclass(frozen=True, eq=False)
class Foresight:
    """`losses[window, unit]` are logarithms of errors, whose mean over units is the window's."""

    losses: Floats
    tolerance: float
    steps: int

    def interval(self, losses: Floats, confidence: float = 0.95) -> tuple[float, float]:
        count = len(losses)
        spread = losses.std(ddof=1) / np.sqrt(count) if count > 1 else np.inf
        radius = stdtrit(max(count - 1, 1), (1 + confidence) / 2) * spread
        return float(losses.mean() - radius), float(losses.mean() + radius)

    def error(self, window: int) -> Value:
        losses = self.losses[window]
        mean, low, high = np.exp([losses.mean(), *self.interval(losses)]).tolist()
        return Value(mean, low, high, len(losses))

    @property
    def window(self) -> int:
        """The shortest window that is within noise of the best."""
        best = self.losses[self.losses.mean(axis=1).argmin()]
        excesses = (self.interval(own - best, 0.99)[0] for own in self.losses)
        return next(k for k, excess in enumerate(excesses) if excess <= self.tolerance)


def foresee(
    log: LogSource,
    longest: int,
    rng: np.random.Generator,
    with_actions: bool = False,
    on_window: Callable[[int], bool] = lambda _: True,
) -> Foresight:
    """Try windows up to `longest`, while `on_window` says to go on.

    `with_actions` also predicts the logged action, so that the window holds what the logging used.
    """
    numeric = bool(log.interface.readings)
    log = log.thinned(rng, REGRESSION_STEPS if numeric else TABLE_STEPS)
    experience = log.experience(longest)
    rows = experience.rows
    units = np.unique(experience.units[rows], return_inverse=True)[1]
    folds = rng.permutation(units.max() + 1)[units] % FOLDS
    actions = experience.steps.actions[rows]
    problems = [(_targets(log, experience, rng), actions)]
    if with_actions:
        problems.append(([_coded(actions, log.interface.n_actions, rng)], 0 * actions))
    targets = [np.hstack(columns) for columns, _ in problems]
    widths = [column.shape[1] for columns, _ in problems for column in columns]
    grouping = np.repeat(np.eye(len(widths)), widths, axis=0)
    variances = np.hstack([target.var(axis=0) for target in targets]) @ grouping
    grouping = (grouping / np.maximum(variances, 1e-300))[:, variances > 1e-20]
    by_unit = _membership(units)

    givens = [given for _, given in problems]
    predict = _by_regression if numeric else _by_tables
    losses, shares = [], np.full((len(rows), grouping.shape[1]), np.inf)
    for window, residuals in enumerate(predict(log, experience, targets, givens, folds, rng)):
        # A window may predict a column as a shorter one does, where that is better.
        own = np.hstack(residuals) ** 2 @ grouping + FLOOR
        shares = np.where(own.mean(axis=0) < shares.mean(axis=0), own, shares)
        means = shares.mean(axis=0)
        deviations = by_unit @ (shares / means - 1).sum(axis=1) * by_unit.shape[0] / len(rows)
        losses.append((np.log(means / (1 + FLOOR)).sum() + deviations) / max(len(means), 1))
        if not on_window(window):
            break
    tolerance = REGRESSION_TOLERANCE if numeric else TABLE_TOLERANCE
    return Foresight(np.array(losses), tolerance / max(grouping.shape[1], 1), len(rows))


def _targets(log: LogSource, experience: Experience, rng: np.random.Generator) -> list[Floats]:
    """The reward, and each column of the next observation. After a termination those are 0."""
    steps, rows = experience.steps, experience.rows
    going_on = (steps.kinds[rows] != TERMINATED)[:, None]
    sizes = log.interface.column_sizes
    columns = [_coded(steps.symbols[rows + 1, k], size, rng) for k, size in enumerate(sizes)]
    changes = steps.readings[rows + 1].astype(float) - steps.readings[rows]
    columns += [change[:, None] for change in changes.T]
    rewards = steps.rewards[rows, None]
    return [rewards - rewards.mean(), *(column * going_on for column in columns)]


def _coded(symbols: Ints, size: int, rng: np.random.Generator) -> Floats:
    codes = np.eye(size) if size <= CODE_LENGTH else rng.choice([-1.0, 1.0], (size, CODE_LENGTH))
    return codes[symbols]


def _membership(cells: Ints) -> sparse.csc_array:
    """(cells, steps): sums the steps of each cell."""
    return sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)))


def _by_tables(
    log: LogSource,
    experience: Experience,
    targets: list[Floats],
    givens: list[Ints],
    folds: Ints,
    _: np.random.Generator,
) -> Iterator[list[Floats]]:
    """For each window in turn, the held-out residuals of each table of targets."""
    steps, rows = experience.steps, experience.rows
    ages = steps.ages[rows]
    # Each fold keeps its own residuals, since each has fitted other steps.
    left = [[target - target.mean(axis=0) for _ in range(FOLDS)] for target in targets]
    newest = number_rows(np.column_stack([0 * ages, steps.symbols[rows]]))
    whole = np.minimum(ages, log.horizon or 0)
    for lag in range(experience.window + 1):
        past = rows - np.minimum(lag, ages)
        seen = np.where((lag <= ages)[:, None], steps.symbols[past], PAD)
        done = np.where((lag > 0) & (lag <= ages), steps.actions[past], PAD)
        whole = number_rows(np.column_stack([whole, seen, done]))
        tables = [[column] for column in seen.T] + [[done], [newest, seen, done], [whole], [whole]]
        for given, residuals in zip(givens, left, strict=True):
            for keys in tables:
                cells = number_rows(np.column_stack([given, *keys]))
                membership = _membership(cells)
                for fold, own in enumerate(residuals):
                    own -= _cell_means(membership, own, folds != fold)[cells]
        yield [np.choose(folds[:, None], residuals) for residuals in left]


def _cell_means(membership: sparse.csc_array, residuals: Floats, fitted: Ints) -> Floats:
    """Means that are shrunk by the ratio of noise within cells to signal between them."""
    own = residuals * fitted[:, None]
    counts, sums = (membership @ fitted)[:, None], membership @ own
    steps, cells = max(counts.sum(), 1), np.count_nonzero(counts)
    between = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    noise = (np.einsum("ij,ij->j", own, own) - between).clip(0) / max(steps - cells, 1)
    signal = (between - (cells + np.sqrt(2 * cells)) * noise).clip(0) / steps * (steps > cells)
    return sums * signal / (counts * signal + noise + 1e-300)


def _by_regression(
    log: LogSource,
    experience: Experience,
    targets: list[Floats],
    givens: list[Ints],
    folds: Ints,
    rng: np.random.Generator,
) -> Iterator[list[Floats]]:
    """As `_by_tables`. Each target takes the ridge on the random features that suits it best."""
    for window in range(experience.window + 1):
        basis = build_basis(DEFAULT_FEATURES, log.layout(window, rng))
        features = dense_features(basis, experience.steps, experience.rows)
        waves = np.arange(basis.size) >= basis.size - WAVES - 2  # Each set has a constant too.
        penalties = np.array([np.diag(np.where(waves, ridge, RIDGES[0])) for ridge in RIDGES])
        found = []
        for target, given in zip(targets, givens, strict=True):
            residuals = np.empty((len(RIDGES), *target.shape))
            for value in np.unique(given):
                parts = [np.flatnonzero((given == value) & (folds == k)) for k in range(FOLDS)]
                designs = [features[part] for part in parts]
                grams = np.array([design.T @ design for design in designs])
                moments = np.array([x.T @ target[k] for x, k in zip(designs, parts, strict=True)])
                for fold, (part, design) in enumerate(zip(parts, designs, strict=True)):
                    others = (each.sum(axis=0) - each[fold] for each in (grams, moments))
                    weights = np.linalg.solve(next(others) + penalties, next(others))
                    guesses = (design @ weights).clip(target.min(axis=0), target.max(axis=0))
                    residuals[:, part] = target[part] - guesses
            best = np.square(residuals).sum(axis=1).argmin(axis=0)
            found.append(np.take_along_axis(residuals, best[None, None], axis=0)[0])
        yield found
