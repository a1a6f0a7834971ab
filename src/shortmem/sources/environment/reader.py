"""Matching what an environment shows to what a policy reads, by name."""

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.interface import Column, Interface, positions
from shortmem.sources.environment.interface import LARGEST_READING, SpacesInterface
from shortmem.sources.environment.spaces import MAX_SYMBOLS


class Reader(NamedTuple):
    """How the coordinates of an observation become symbols and readings."""

    targets: Ints  # each coordinate's column or reading
    starts: Ints  # its lowest value, if it is discrete
    offsets: Ints  # its part of `symbols`, which is empty for a reading
    symbols: Ints  # -1 for a value that the policy does not know


def reader_for(own: SpacesInterface, wanted: Interface, name: str) -> Reader:
    """A log does not say which whole numbers are symbols, so either kind is read as either."""
    if len(own.discrete) != len(wanted.columns) + len(wanted.readings):
        raise InputError(
            f"the policy reads {len(wanted.columns)} symbols and {len(wanted.readings)} "
            f"numbers, but {name} shows {len(own.columns)} and {len(own.readings)}"
        )
    names = [*(column.name for column in wanted.columns), *wanted.readings]
    own_names = [*(column.name for column in own.columns), *own.readings]
    ranks = np.argsort(np.argsort(~own.discrete, kind="stable"))
    targets = positions(own_names, names, "the policy has never heard of")[ranks]
    starts, offsets, symbols = np.zeros(len(ranks), np.int64), [0], []
    for k, (rank, target) in enumerate(zip(ranks, targets.tolist(), strict=True)):
        if target >= len(wanted.columns):
            targets[k] -= len(wanted.columns)
        else:
            column = wanted.columns[target]
            if own.discrete[k]:
                starts[k], labels = own.starts[rank], own.columns[rank].labels
            else:
                values = _span(column)
                starts[k], labels = values.start, tuple(map(str, values))
            known = {label: symbol for symbol, label in enumerate(column.labels)}
            symbols += [known.get(label, -1) for label in labels]
        offsets.append(len(symbols))
    return Reader(targets, starts, np.array(offsets), np.array(symbols, np.int32))


def complaint(own: SpacesInterface, name: str, values: Floats, position: int) -> str:
    """What is wrong with one number among some observations, laid end to end."""
    value = values[position]
    coordinate = position % len(own.discrete)
    rank = np.count_nonzero(own.discrete[:coordinate] == own.discrete[coordinate])
    if not own.discrete[coordinate]:
        if abs(value) <= LARGEST_READING:
            return f"the policy has never heard of the {own.readings[rank]} {value:g}"
        return (
            f"{name} gave {value} as {own.readings[rank]}. Readings must be finite: mend "
            "the environment, or wrap it in gymnasium.wrappers.TransformObservation."
        )
    column = own.columns[rank]
    if value - own.starts[rank] in range(len(column.labels)):
        label = column.labels[int(value) - own.starts[rank]]
        return f"the policy has never heard of the {column.name} {label!r} of {name}"
    return f"{name} gave {value:g} as {column.name}, which is outside its own space"


def _span(column: Column) -> range:
    """The whole numbers from a column's least label to its greatest."""
    values = [int(label) for label in column.labels if label.removeprefix("-").isdecimal()]
    if not values or max(values) - min(values) >= MAX_SYMBOLS:
        raise InputError(f"the policy reads {column.name} as a symbol, but it is a number")
    return range(min(values), max(values) + 1)
