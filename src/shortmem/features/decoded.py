"""A table over windows of learned symbols, for episodic problems with rich observations.

A percept turns an observation into a code, which is taken as it is, and a vector. Each level has a
codebook of linear scores. The vector belongs to the cluster that scores highest, and several
clusters may stand for one symbol. All of this is arrays, so a saved policy needs no code.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shortmem.arrays import within
from shortmem.compiled import Floats, Ints, allocating_kernel
from shortmem.errors import InputError, TooLargeError
from shortmem.features.basis import Features
from shortmem.features.custom import function_to_load
from shortmem.features.indicators import Indicators
from shortmem.features.recoded import Recoded
from shortmem.interface import Interface
from shortmem.steps import Steps
from shortmem.storage import Storable

MAX_CLUSTERS = 64  # at one level
MAX_CODES = 2**20
MAX_EXACT = 4096  # several discrete columns with more joint values than this count as a vector
MAX_WIDTH = 100_000


@dataclass(eq=False, repr=False)
class Percept(Storable, kind="percept"):
    """The discrete columns are the code if `exact`, and otherwise join the vector, one-hot."""

    column_sizes: tuple[int, ...]
    n_readings: int
    exact: bool

    @classmethod
    def over(cls, interface: Interface) -> Percept:
        sizes = interface.column_sizes
        exact = math.prod(sizes) <= (MAX_CODES if len(sizes) == 1 else MAX_EXACT)
        percept = cls(sizes, len(interface.readings), exact)
        if percept.width > MAX_WIDTH:
            raise TooLargeError(
                f"an observation of {percept.width:,} numbers is past the limit of {MAX_WIDTH:,}. "
                "Shrink it, or give an encoder."
            )
        return percept

    @property
    def n_codes(self) -> int:
        return math.prod(self.column_sizes) if self.exact else 1

    @property
    def width(self) -> int:
        return self.n_readings + (0 if self.exact else sum(self.column_sizes))

    def read(self, steps: Steps, rows: Ints) -> tuple[Ints, Floats, Ints]:
        """The code of each row, a float32 table of vectors, and each row's place in that table."""
        if (steps.symbols.shape[1], steps.readings.shape[1]) != (
            len(self.column_sizes),
            self.n_readings,
        ):
            raise InputError("the policy's features were built for other observations")
        codes = np.zeros(len(rows), np.int64)
        if self.exact:
            for column, size in enumerate(self.column_sizes):
                codes = codes * size + steps.symbols[rows, column]
            return codes, steps.readings, rows
        places = np.arange(len(rows))
        vectors = np.zeros((len(rows), self.width), np.float32)
        vectors[:, : self.n_readings] = steps.readings[rows]
        firsts = self.n_readings + np.cumsum([0, *self.column_sizes[:-1]])
        vectors[places[:, None], firsts + steps.symbols[rows]] = 1
        return codes, vectors, places


def observed_numbers(steps: Steps, rows: Ints) -> Floats:
    """What a user's encoder is shown: the discrete columns, and then the readings."""
    return np.hstack([steps.symbols[rows], steps.readings[rows]], dtype=float)


@dataclass(eq=False, repr=False)
class Projection(Percept, kind="projection"):
    """An affine map of the observed numbers."""

    matrix: Floats
    offset: Floats

    @property
    def width(self) -> int:
        return len(self.offset)

    def read(self, steps: Steps, rows: Ints) -> tuple[Ints, Floats, Ints]:
        vectors = (observed_numbers(steps, rows) @ self.matrix + self.offset).astype(np.float32)
        return np.zeros(len(rows), np.int64), vectors, np.arange(len(rows))


@dataclass(eq=False, repr=False)
class Encoder(Percept, kind="encoder"):
    """A user's function or estimator. It gives `n_outputs` numbers, or a code if that is 0."""

    name: str
    n_outputs: int
    function: Any = field(default_factory=function_to_load.get)

    def __post_init__(self) -> None:
        if self.function is None:
            raise InputError(
                f"its observations go through the Python object {self.name}, and a file holds no "
                "code. Load it in Python with load_policy(path, features=that_encoder)."
            )

    @property
    def n_codes(self) -> int:
        return 1 if self.n_outputs else MAX_CODES

    @property
    def width(self) -> int:
        return self.n_outputs

    def read(self, steps: Steps, rows: Ints) -> tuple[Ints, Floats, Ints]:
        result, count = apply_encoder(self.function, observed_numbers(steps, rows)), len(rows)
        if result.shape != ((count, self.n_outputs) if self.n_outputs else (count,)):
            raise InputError(f"the result of {self.name} changed its shape, to {result.shape}")
        if self.n_outputs:
            return np.zeros(count, np.int64), result, np.arange(count)
        return result, np.zeros((count, 0), np.float32), np.arange(count)

    def stored_fields(self) -> dict[str, Any]:
        return {k: value for k, value in super().stored_fields().items() if k != "function"}


def apply_encoder(encoder: Any, numbers: Floats) -> Any:
    """int64 codes (rows,) or float32 vectors (rows, k)."""
    call = getattr(encoder, "predict", None) or getattr(encoder, "transform", encoder)
    result = call(numbers)
    result = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    if result.dtype.kind in "biuf" and result.size and result.shape[:1] == (len(numbers),):
        if result.ndim == 1 and result.dtype.kind != "f":
            if within(result.astype(np.int64), 0, MAX_CODES):
                return result.astype(np.int64)
        elif (np.abs(result * 1.0) < 1e18).all():
            return np.ascontiguousarray(result.reshape(len(numbers), -1), np.float32)
    raise InputError(
        f"for {len(numbers)} observations an encoder must return as many whole numbers from 0 to "
        f"{MAX_CODES - 1:,}, or as many rows of finite numbers. It gave {result.dtype} with the "
        f"shape {result.shape}."
    )


class Clusters(NamedTuple):
    """One level's linear scores, and the symbol that each stands for."""

    weights: Floats  # float32 (clusters, width)
    biases: Floats
    symbols: Ints

    @classmethod
    def single(cls, width: int) -> Clusters:
        return cls(np.zeros((1, width), np.float32), np.zeros(1), np.zeros(1, np.int64))

    def assign(self, vectors: Floats) -> Ints:
        return (vectors @ self.weights.T + self.biases).argmax(axis=1)


@dataclass(eq=False, repr=False)
class Codebook(Storable, kind="codebook"):
    """The clusters of all levels, end to end. Steps past the last level count as that level."""

    percept: Percept
    offsets: Ints
    weights: Floats
    biases: Floats
    symbols: Ints

    def __post_init__(self) -> None:
        count = len(self.symbols)
        self.weights = np.ascontiguousarray(self.weights, np.float32)
        if not (
            self.weights.shape == (count, self.percept.width)
            and self.biases.shape == (count,)
            and within(self.symbols, 0, MAX_CLUSTERS)
            and within(self.offsets, 0, count + 1)
            and len(self.offsets) > 1
            and (np.diff(self.offsets) > 0).all()
        ):
            raise InputError("the tables of a codebook do not fit together")

    @classmethod
    def of(cls, percept: Percept, levels: list[Clusters]) -> Codebook:
        offsets = np.cumsum([0, *(len(level.symbols) for level in levels)])
        return cls(percept, offsets, *map(np.concatenate, zip(*levels, strict=True)))

    def decode(self, codes: Ints, vectors: Floats, places: Ints, levels: Ints) -> Ints:
        """int32: each observation's code and learned symbol, as one number."""
        tables = self.offsets, self.weights, self.biases, self.symbols
        return _decode(*tables, codes, vectors, places, levels)


@dataclass(eq=False, repr=False)
class Decoded(Recoded, kind="decoded"):
    """An indicator basis over the symbols of a codebook."""

    codebook: Codebook
    inner: Indicators

    def __post_init__(self) -> None:
        if self.inner.column_sizes != (self.codebook.percept.n_codes * MAX_CLUSTERS,):
            raise InputError("a codebook and its indicators do not fit together")
        self._lags = np.arange(-self.window, 1)

    def encode(self, steps: Steps, rows: Ints, grow: bool = False) -> Features:
        reached = np.maximum(rows[:, None] + self._lags, 0).ravel()
        ages, actions = steps.ages[reached], steps.actions[reached]
        symbols = self.codebook.decode(*self.codebook.percept.read(steps, reached), ages)
        decoded = Steps(
            symbols[:, None], steps.readings, actions, steps.rewards[reached], ages, steps.kinds
        )
        ends = np.arange(self.window, len(reached), self.window + 1)
        return self.inner.encode(decoded, ends, grow)

    def fits(self, interface: Interface) -> bool:
        percept = self.codebook.percept
        own = percept.column_sizes, percept.n_readings, self.inner.n_actions
        return own == (interface.column_sizes, len(interface.readings), interface.n_actions)


@allocating_kernel
def _decode(
    offsets: Ints,
    weights: Floats,
    biases: Floats,
    symbols: Ints,
    codes: Ints,
    vectors: Floats,
    places: Ints,
    levels: Ints,
) -> Ints:
    decoded = np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        level = min(levels[row], len(offsets) - 2)
        best, highest = offsets[level], -np.inf
        if offsets[level + 1] > best + 1:
            for cluster in range(offsets[level], offsets[level + 1]):
                score = np.dot(weights[cluster], vectors[places[row]]) + biases[cluster]
                if score > highest:
                    best, highest = cluster, score
        decoded[row] = codes[row] * MAX_CLUSTERS + symbols[best]
    return decoded
