"""Linear coordinates for a window, fitted to a sample so that each has mean 0 and variance 1.

- scaled: the numbers of the stack, one by one.
- whitened: its principal components. Lagged readings are nearly collinear, and what a controller
  needs is in their small differences, which whitening brings to full size.
- predictive: the few combinations that best predict the next readings and rewards, given the next
  actions (canonical variate analysis). For a linear system with Gaussian noise and a long window,
  they span the Kalman filter's estimate, so they average noise away where whitening magnifies it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, unknown
from shortmem.features.basis import Layout
from shortmem.features.stacks import Stack, sample_of, window_rows
from shortmem.steps import IDLE, Steps
from shortmem.storage import Storable

FORMS = ("scaled", "whitened", "predictive")
FITTED_NUMBERS = 8_000_000
FITTED_ROWS = 50_000
FAINTEST = 1e-5  # a direction with less variance than this is rounding, or too rare to scale by
FORESIGHT = 6  # the number of future steps that predictive coordinates explain
MOST_COMPONENTS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Coordinates(Storable, kind="coordinates"):
    """(stack − centre) · matrix. If `matrix` is a vector, it scales each number by itself."""

    stack: Stack
    centre: Floats
    matrix: Floats

    def __post_init__(self) -> None:
        if not self.centre.shape == self.matrix.shape[:1] == (self.stack.width(),):
            raise InputError("the tables of a window's coordinates do not fit together")

    @classmethod
    def fit(cls, layout: Layout, form: str, actions: bool, most: int) -> Coordinates:
        """Coordinates of one of the FORMS. Unless they are scaled, there are `most` at most."""
        if form not in FORMS:
            raise unknown("kind of inputs", str(form), FORMS)
        if most < 1:
            raise InputError(f"a basis needs 1 or more dimensions, not {most}")
        stack = Stack.fit(layout, actions or form == "predictive")
        sample = sample_of(layout)
        rows = window_rows(sample, min(FITTED_NUMBERS // (stack.width() + 1), FITTED_ROWS))
        numbers = stack.numbers(sample, rows)
        centre, scale = standardiser(numbers)
        if form == "scaled" or not stack.width():
            return cls(stack, centre, scale)
        matrix = scale[:, None] * whitener((numbers - centre) * scale, max(most, MOST_COMPONENTS))
        if form == "predictive":
            whitened = cls(stack, centre, matrix)
            matrix = matrix @ _predictive(whitened, sample, rows, layout.interface.n_actions)
        return cls(stack, centre, np.ascontiguousarray(matrix[:, :most]))

    @property
    def count(self) -> int:
        return self.matrix.shape[-1]

    def of(self, steps: Steps, rows: Ints) -> Floats:
        """(rows, count)"""
        part = FITTED_NUMBERS // (len(self.centre) + 1)
        if len(rows) > part:
            return np.vstack(
                [self.of(steps, rows[k : k + part]) for k in range(0, len(rows), part)]
            )
        numbers = self.stack.numbers(steps, rows)
        numbers -= self.centre
        return numbers * self.matrix if self.matrix.ndim == 1 else numbers.dot(self.matrix)


def standardiser(numbers: Floats) -> tuple[Floats, Floats]:
    """The centre and scale of each column. One that never varied keeps its own units."""
    centre, spread = numbers.mean(axis=0), numbers.std(axis=0)
    return centre, 1 / np.where(spread > 1e-7 * np.abs(centre), spread, 1.0)


def whitener(centred: Floats, most: int) -> Floats:
    """The matrix that gives the leading principal components with variance 1; at least one."""
    count, width = centred.shape
    if width <= count:
        variances, directions = np.linalg.eigh(centred.T @ centred / count)
    else:
        variances, mixtures = np.linalg.eigh(centred @ centred.T / count)
        directions = centred.T @ mixtures[:, -most:]
        directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    kept = min(int(np.count_nonzero(variances > FAINTEST)), most)
    if not kept:
        return np.eye(width, 1)
    return directions[:, : -kept - 1 : -1] / np.sqrt(variances[: -kept - 1 : -1])


def residuals(numbers: Floats, explained_by: Floats) -> Floats:
    """What least squares on `explained_by` and a constant leaves of `numbers`."""
    design = np.column_stack([np.ones(len(numbers)), explained_by])
    return numbers - design @ np.linalg.lstsq(design.T @ design, design.T @ numbers, 1e-10)[0]


def rows_with_future(sample: Steps, rows: Ints, steps: int) -> Ints:
    """Those of `rows` that are followed by that many steps of their episode."""
    idle = np.flatnonzero(np.append(sample.kinds, IDLE) == IDLE)
    return rows[idle[np.searchsorted(idle, rows)] - rows >= steps]


def one_hot_actions(sample: Steps, rows: Ints, n_actions: int) -> Floats:
    """(rows, actions), or no columns if there are too many actions to tell apart."""
    return (sample.actions[rows, None] == np.arange(n_actions if n_actions <= 32 else 0)) * 1.0


def _predictive(whitened: Coordinates, sample: Steps, rows: Ints, n_actions: int) -> Floats:
    """The canonical directions that stand clear of chance, strongest first."""
    foresight = FORESIGHT
    while foresight > 1 and 2 * len(rows_with_future(sample, rows, foresight)) < len(rows):
        foresight -= 1
    rows = rows_with_future(sample, rows, foresight)
    if len(rows) < 2 * whitened.count:
        return np.eye(whitened.count)
    newest = replace(whitened.stack, window=0, horizon=0)
    seen = newest.numbers(sample, rows)
    centre, scale = standardiser(seen)
    summary = scale[:, None] * whitener((seen - centre) * scale, 16) if seen.size else seen[:0].T
    taken = [one_hot_actions(sample, rows + k, n_actions) for k in range(foresight)]
    paid = sample.rewards[rows[:, None] + np.arange(foresight)]
    future = np.hstack(
        [newest.numbers(sample, rows + k + 1) @ summary for k in range(foresight)]
        + [paid, (paid[:, :1] - paid[:, 0].mean()) * taken[0]]
    )
    centre, scale = standardiser(future)
    future = residuals((future - centre) * scale, np.hstack(taken))
    future = future @ whitener(future, MOST_COMPONENTS)
    past = whitened.of(sample, rows)
    centred = residuals(past, np.hstack(taken))
    rescale = whitener(centred, MOST_COMPONENTS)
    directions, correlations, _ = np.linalg.svd((centred @ rescale).T @ future / len(rows), False)
    chance = (np.sqrt(past.shape[1]) + np.sqrt(future.shape[1])) / np.sqrt(len(rows))
    kept = rescale @ directions[:, : max(np.count_nonzero(correlations > 1.2 * chance), 1)]
    return kept / np.linalg.norm(kept, axis=0)
