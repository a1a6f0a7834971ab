"""How well windows of each length predict a log's next observation and reward.

Each column's error is its held-out squared error as a share of its variance. For a number, that is
the variance that its own last value leaves unexplained. A window's error is the geometric mean over
the columns, so its logarithm is, up to scale, a Gaussian log-loss.

Symbols are predicted by tables, each fitted to what the ones before it left over: tables of one
lag, which need little data, and of the whole window, which miss no interaction. Numbers are
predicted by ridge regression.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from shortmem.analysis import Value
from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.features import build_basis
from shortmem.learning.offline.bases import LINEAR
from shortmem.learning.offline.contexts import number_rows
from shortmem.learning.regression import as_dense
from shortmem.sources.experience import Experience
from shortmem.sources.log import LogSource
from shortmem.steps import PAD, TERMINATED

FOLDS = 3
TABLE_STEPS, REGRESSION_STEPS = 200_000, 30_000  # A longer log is thinned.
TABLE_WORK, FEWEST_STEPS = 150_000_000, 5000  # steps × tables × targets, which thins a wide log
CODE_LENGTH = 16  # a column with more symbols is predicted through random codes of this length
FLOOR = 0.01  # an error below this share of the variance is as good as none
# Gains in the sum of the errors' logarithms that are too small to count. Regressions on random
# features differ by more than tables do.
TABLE_TOLERANCE, REGRESSION_TOLERANCE = 0.002, 0.02
WAVES = 128  # None is fitted to the future, which the folds hold out.
FEATURES = f"{LINEAR}+fourier:count={WAVES - 32},actions=true+fourier:window=0,count=32"
# On the window's own numbers, and on the random features. The last pair fits only a constant.
RIDGES = ((1e-3, 1e-3), (1e-3, 1e-1), (1e-3, 1e1), (1e-3, 1e5), (1e12, 1e12))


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
    log = log.thinned(rng, REGRESSION_STEPS if numeric else _steps_for_tables(log))
    experience = log.experience(longest)
    rows = experience.rows
    units = np.unique(experience.units[rows], return_inverse=True)[1]
    folds = rng.permutation(units.max() + 1)[units] % FOLDS
    actions = experience.steps.actions[rows]
    problems = [(_targets(log, experience, rng), actions)]
    if with_actions:
        problems.append(([_coded(actions, log.interface.n_actions, rng)], 0 * actions))
    targets = [np.hstack([_standard(each) for each in columns]) for columns, _ in problems]
    widths = [column.shape[1] for columns, _ in problems for column in columns]
    firsts = np.cumsum([0, *widths[:-1]])
    varying = np.logical_or.reduceat(np.hstack([target.any(axis=0) for target in targets]), firsts)

    givens = [given for _, given in problems]
    predict = _by_regression if numeric else _by_tables
    losses, shares = [], np.full((len(rows), varying.sum()), np.inf)
    for window, residuals in enumerate(predict(log, experience, targets, givens, folds, rng)):
        # A window may predict a column as a shorter one does, where that is better.
        own = np.add.reduceat(np.hstack(residuals) ** 2, firsts, axis=1)[:, varying] + FLOOR
        shares = np.where(own.mean(axis=0) < shares.mean(axis=0), own, shares)
        means = shares.mean(axis=0)
        by_unit = np.bincount(units, (shares / means - 1).sum(axis=1))
        deviations = by_unit * len(by_unit) / len(rows)
        losses.append((np.log(means / (1 + FLOOR)).sum() + deviations) / max(len(means), 1))
        if not on_window(window):
            break
    tolerance = REGRESSION_TOLERANCE if numeric else TABLE_TOLERANCE
    return Foresight(np.array(losses), tolerance / max(int(varying.sum()), 1), len(rows))


def _steps_for_tables(log: LogSource) -> int:
    widths = [min(size, CODE_LENGTH) for size in log.interface.column_sizes]
    affordable = TABLE_WORK // ((len(widths) + 4) * (sum(widths) + 1))
    return min(max(affordable, FEWEST_STEPS), TABLE_STEPS)


def _targets(log: LogSource, experience: Experience, rng: np.random.Generator) -> list[Floats]:
    """The reward, and each column of the next observation. After a termination those are 0."""
    steps, rows = experience.steps, experience.rows
    going_on = (steps.kinds[rows] != TERMINATED)[:, None]
    sizes = log.interface.column_sizes
    columns = [_coded(steps.symbols[rows + 1, k], size, rng) for k, size in enumerate(sizes)]
    onward = rows[going_on[:, 0]] if going_on.any() else rows
    for numbers in steps.readings.T:
        now, after = (numbers[onward + k] - numbers[onward + k].mean(dtype=float) for k in (0, 1))
        news = np.zeros(len(steps))
        news[onward] = after - now * (now @ after / max(now @ now, 1e-300))
        columns.append(news[rows, None])
    rewards = steps.rewards[rows, None]
    return [rewards - rewards.mean(), *(column * going_on for column in columns)]


def _standard(column: Floats) -> Floats:
    """In units of its spread, so that single precision suits it. Mere rounding becomes 0."""
    variance = column.var(axis=0).sum()
    return column / np.sqrt(variance) if variance > 1e-20 else 0 * column


def _coded(symbols: Ints, size: int, rng: np.random.Generator) -> Floats:
    codes = np.eye(size) if size <= CODE_LENGTH else rng.choice([-1.0, 1.0], (size, CODE_LENGTH))
    return codes[symbols]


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
    left = [np.array([target - target.mean(axis=0)] * FOLDS, np.float32) for target in targets]
    fitted = folds != np.arange(FOLDS)[:, None]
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
                for own, chosen in zip(residuals, fitted, strict=True):
                    _subtract_means(own, cells, chosen)
        yield [residuals[folds, np.arange(len(rows))].astype(float) for residuals in left]


def _subtract_means(residuals: Floats, cells: Ints, fitted: Bools) -> None:
    """Each cell's mean over `fitted`, shrunk by the ratio of noise within cells to signal."""
    counts = np.bincount(cells, fitted)[:, None]
    sums, squares = np.zeros((len(counts), residuals.shape[1])), np.zeros(residuals.shape[1])
    _add_up(residuals, cells, fitted, sums, squares)
    steps, used = max(counts.sum(), 1), np.count_nonzero(counts)
    between = np.einsum("ij,ij->j", sums, sums / np.maximum(counts, 1))
    noise = (squares - between).clip(0) / max(steps - used, 1)
    signal = (between - (used + np.sqrt(2 * used)) * noise).clip(0) / steps
    if steps > used and signal.any():
        sums *= signal / (counts * signal + noise + 1e-300)
        _subtract(residuals, cells, sums)


@kernel
def _add_up(residuals: Floats, cells: Ints, fitted: Bools, sums: Floats, squares: Floats) -> None:
    for row in range(len(cells)):
        if fitted[row]:
            cell = np.uint64(cells[row])
            for k in range(residuals.shape[1]):
                sums[cell, k] += residuals[row, k]
                squares[k] += residuals[row, k] * residuals[row, k]


@kernel
def _subtract(residuals: Floats, cells: Ints, means: Floats) -> None:
    for row in range(len(cells)):
        cell = np.uint64(cells[row])
        for k in range(residuals.shape[1]):
            residuals[row, k] -= means[cell, k]


def _by_regression(
    log: LogSource,
    experience: Experience,
    targets: list[Floats],
    givens: list[Ints],
    folds: Ints,
    rng: np.random.Generator,
) -> Iterator[list[Floats]]:
    """As `_by_tables`. Each target takes the ridges that suit it best."""
    for window in range(experience.window + 1):
        basis = build_basis(FEATURES, log.layout(window, rng))
        features = as_dense(basis.encode(experience.steps, experience.rows), basis.size)
        waves = np.arange(basis.size) >= basis.size - WAVES - 2  # Each set has a constant too.
        penalties = np.array([np.diag(np.where(waves, random, own)) for own, random in RIDGES])
        penalties[:, 0, 0] = RIDGES[0][0]
        found = []
        for target, given in zip(targets, givens, strict=True):
            residuals = np.empty((len(RIDGES), *target.shape), np.float32)
            least, most = target.min(axis=0), target.max(axis=0)
            for value in np.unique(given):
                parts = [np.flatnonzero((given == value) & (folds == k)) for k in range(FOLDS)]
                designs = [features[part] for part in parts]
                grams = np.array([design.T @ design for design in designs])
                moments = np.array([x.T @ target[k] for x, k in zip(designs, parts, strict=True)])
                for fold, (part, design) in enumerate(zip(parts, designs, strict=True)):
                    others = (each.sum(axis=0) - each[fold] for each in (grams, moments))
                    weights = np.linalg.solve(next(others) + penalties, next(others))
                    residuals[:, part] = target[part] - (design @ weights).clip(least, most)
            best = np.einsum("rst,rst->rt", residuals, residuals).argmin(axis=0)
            found.append(np.take_along_axis(residuals, best[None, None], axis=0)[0].astype(float))
        yield found
