"""What a basis is: a map from windows to feature vectors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse

from shortmem.blocks import (
    BLOCK,
    add_scaled,
    load_block,
    prefetch,
    store_block,
    width_for,
    zero_block,
)
from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import Interface
from shortmem.steps import Steps
from shortmem.storage import Storable

MAX_WINDOW = 1000
END = -1  # ends a row of indices that is shorter than the others


class Features(NamedTuple):
    """The features of some windows.

    `indices` is int32 (windows, K) and lists the non-zero ones, of which there is at least one.
    None means all, in order. `values` is float64 (windows, 1, K), and None means ones. Each action
    then has its own column of weights. Features of a window and an action have `values`
    (windows, actions, K) instead, and share the first column.
    """

    indices: Ints | None
    values: Floats | None

    def take(self, rows: Ints | slice) -> Features:
        indices, values = self
        return Features(
            None if indices is None else indices[rows], None if values is None else values[rows]
        )

    def spelled_out(self) -> tuple[Ints, Floats]:
        """Both arrays, with nothing left implied."""
        if self.values is None:
            assert self.indices is not None
            return self.indices, np.ones((len(self.indices), 1, self.indices.shape[1]))
        if self.indices is None:
            count, _, width = self.values.shape
            return np.tile(np.arange(width, dtype=np.int32), (count, 1)), self.values
        return self.indices, self.values

    def scores(self, weights: Floats, n_actions: int) -> Floats:
        """θᵀφ for each window and action. Like `weights`, it is padded to whole blocks."""
        indices, values = self
        if indices is None and values is not None and values.shape[1] == 1:
            return values[:, 0] @ weights[: values.shape[2]]
        count = len(values if indices is None else indices)  # type: ignore[arg-type]
        scores = np.zeros((count, max(width_for(n_actions), weights.shape[1])))
        _score_rows(indices, values, weights, scores)
        return scores

    def matrix(self, size: int, action: int = 0) -> scipy.sparse.csr_array:
        """The features as a sparse (windows, size) matrix."""
        indices, values = self.spelled_out()
        present = indices != END
        offsets = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        parts = (values[:, action][present], indices[present], offsets)
        return scipy.sparse.csr_array(parts, shape=(len(indices), size))


class Basis(Storable, ABC):
    """Subclass this as a dataclass, with a `kind`, to add a basis that saves with its policy."""

    @property
    @abstractmethod
    def window(self) -> int:
        """The number of past steps that `encode` reads."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features so far."""

    @abstractmethod
    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        """The features of the windows that end at `rows`. With `grow`, new ones may be added."""

    def encode_batch(self, steps: Steps) -> Features:
        """The features at every row that a learner reads, growing as needed."""
        return self.encode(steps, steps.anchors, grow=True)

    def fits(self, interface: Interface) -> bool:
        """Whether it can read such steps. Kernels index by their symbols and actions unchecked."""
        return True

    def snapshot(self) -> Basis:
        """The basis as it is now, unaffected by later growth."""
        return self

    def backed_off(self, weights: Floats, visits: Floats) -> Floats:
        """`weights`, with a sensible value for the features that were never visited."""
        return weights

    @property
    def grows(self) -> bool:
        return False

    @property
    def sparse(self) -> bool:
        """Whether a window has few features, however many there are in all."""
        return self.grows

    @property
    def one_hot(self) -> bool:
        """Whether each window has a single feature, equal to 1."""
        return False

    @property
    def reads_action(self) -> bool:
        """Whether these are features of a window and an action."""
        return False

    @property
    def remembered_rewards(self) -> Floats | None:
        """The levels to which past rewards are rounded, or None if they are not read."""
        return None

    @property
    def oldest_age(self) -> int:
        """The age from which the step number makes no further difference."""
        return self.window


@dataclass(frozen=True, eq=False)
class Layout:
    """What a basis is built for. `sample` gives steps of the source, to fit ranges from."""

    interface: Interface
    window: int
    horizon: int | None = None
    reward_levels: Floats | None = None
    sample: Callable[[], Steps] | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        check_window(self.window)


def check_window(window: int) -> None:
    if not isinstance(window, int | np.integer) or window < 0:
        raise InputError(f"the window must be a whole number, 0 or more, not {window!r}")
    if window > MAX_WINDOW:
        raise TooLargeError(f"a window of {window:,} is more than the limit of {MAX_WINDOW:,}")


# Kernels read features through these. They may pass one-hot indices as a single column, so that
# the compiler can drop the loops over them.


@inline
def count_active(indices: Ints | None, values: Floats | None, row: int) -> int:
    count = 0
    if values is not None:
        count = values.shape[2]
    if indices is not None:
        if indices.ndim == 1:
            return 1
        count = indices.shape[1]
        while count > 1 and indices[row, count - 1] == END:
            count -= 1
    return count


@inline
def feature_index(indices: Ints | None, row: int, k: int) -> int:
    if indices is None:
        return k
    if indices.ndim == 1:
        return np.int64(np.uint32(indices[row]))  # type: ignore[return-value]
    return np.int64(np.uint32(indices[row, k]))  # type: ignore[return-value]


@inline
def feature_value(values: Floats | None, row: int, action: int, k: int) -> float:
    if values is None:
        return 1.0
    return values[row, action if values.shape[1] > 1 else 0, k]


@inline
def warm(indices: Ints | None, row: int, table: Floats) -> None:
    """Fetch the line of the row's last feature early. It is the rarest, so it is seldom cached."""
    if indices is not None and indices.ndim == 2:
        prefetch(table, max(indices[np.uint64(row), indices.shape[1] - 1], 0), 0)


@inline
def shares_weights(values: Floats | None) -> bool:
    if values is None:
        return False
    return values.shape[1] > 1


@inline
def score(
    indices: Ints | None,
    values: Floats | None,
    row: int,
    weights: Floats,
    scores: Floats,
    line: int = 0,
) -> None:
    """Set `scores[line, a]` to θᵀφ(window, a). Both tables are made of whole blocks."""
    active = count_active(indices, values, row)
    if values is not None and values.shape[1] > 1:
        for action in range(values.shape[1]):
            scores[line, action] = 0.0
            for k in range(active):
                scores[line, action] += (
                    values[row, action, k] * weights[feature_index(indices, row, k), 0]
                )
        return
    for column in range(0, weights.shape[1], BLOCK):
        total = zero_block()
        for k in range(active):
            block = load_block(weights, feature_index(indices, row, k), column)
            total = add_scaled(total, feature_value(values, row, 0, k), block)
        store_block(scores, line, column, total)


@kernel
def _score_rows(
    indices: Ints | None, values: Floats | None, weights: Floats, scores: Floats
) -> None:
    for row in range(len(scores)):
        score(indices, values, row, weights, scores, row)
