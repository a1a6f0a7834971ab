"""Turning a user's arrays into a model's tables, or into a message that says what is wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.arrays import owners_of
from shortmem.compiled import Floats
from shortmem.errors import InputError
from shortmem.interface import START, check_names
from shortmem.models.limits import check_entries

ROUNDING = 1e-3  # how far a distribution's sum may be from 1 before it is an error


class RowSumError(InputError):
    """A distribution that does not sum to 1. Readers use `table` and `row` to find its line."""

    def __init__(self, message: str, table: str, row: int) -> None:
        super().__init__(message)
        self.table = table
        self.row = row


def as_numbers(values: Any, what: str) -> Floats:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers") from error
    if not np.isfinite(numbers).all():
        raise InputError(f"{what} must be finite, but a value is NaN or infinite")
    return numbers


def as_stack(table: Any, what: str, height: int | None = None) -> sparse.csr_array:
    """One matrix above another. Each must have `height` rows, or by default be square."""
    shape: tuple[int, ...] = ()
    if isinstance(table, Sequence) and any(sparse.issparse(part) for part in table):
        if len({np.shape(part) for part in table}) > 1:
            raise InputError(f"the matrices of {what} differ in shape")
        shape = (len(table), *np.shape(table[0]))
        table = sparse.vstack([sparse.csr_array(part) for part in table])
    if not sparse.issparse(table):
        table = as_numbers(table, what)
        if table.ndim not in (2, 3) or table.size == 0:
            raise InputError(f"{what} must have 2 or 3 dimensions, not the shape {table.shape}")
        shape, table = table.shape, table.reshape(-1, table.shape[-1])
    if table.ndim != 2 or (len(shape) == 3 and shape[1] != (height or shape[2])):
        last = "states" if height is None else "observations"
        raise InputError(f"{what} must have the shape (actions, states, {last})")
    return sparse.csr_array(table, dtype=float)


def as_names(given: Sequence[str] | None, count: int, what: str) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if given is None else given))
    if len(names) != count:
        raise InputError(f"the tables have {count} {what}s, but {len(names)} names were given")
    if given is not None:
        check_names(names, what)
        if what == "observation" and START in names:
            raise InputError(f"the observation name {START} is reserved for an episode's start")
    return names


def as_distributions(
    table: sparse.csr_array, what: str, states: Sequence[str] = (), actions: Sequence[str] = ()
) -> sparse.csr_array:
    """A copy of `table` whose rows sum to 1."""

    def refuse(row: int, fault: str) -> RowSumError:
        action = f" for action {actions[row // len(states)]!r}" if actions else ""
        state = f" in state {states[row % len(states)]!r}" if states else ""
        return RowSumError(f"the {what} probabilities{action}{state} {fault}", what, row)

    check_entries(table.nnz)
    table = table.copy()
    table.sum_duplicates()
    table.eliminate_zeros()
    if (bad := np.flatnonzero(~(table.data > 0))).size:
        raise refuse(int(owners_of(table.indptr)[bad[0]]), f"include {table.data[bad[0]]:g}")
    sums = table @ np.ones(table.shape[1])
    errors = np.abs(sums - 1)
    if (bad := np.flatnonzero(errors > ROUNDING * (1 + 1e-9))).size:
        raise refuse(int(bad[0]), f"sum to {sums[bad[0]]:g}, not 1")
    if errors.max() > 1e-15:  # Below this, rescaling would only disturb the last digits.
        table.data /= np.repeat(sums, np.diff(table.indptr))
    table.indices = table.indices.astype(np.int32, copy=False)
    table.indptr = table.indptr.astype(np.int32, copy=False)
    return table


def as_belief(probabilities: Any, n_states: int, what: str = "start") -> Floats:
    belief = as_numbers(probabilities, what)
    if belief.shape != (n_states,):
        raise InputError(
            f"the {what} needs {n_states} probabilities, one for each state, not {belief.size}"
        )
    return as_distributions(sparse.csr_array(belief[None]), what).toarray()[0]
