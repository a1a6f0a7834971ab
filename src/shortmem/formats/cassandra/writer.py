"""From a model to the text of a `.pomdp` file that reads back as the same model."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from shortmem.arrays import owners_of
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.formats.files import quoted, to_number
from shortmem.models.pomdp import POMDP

BLOCK = 1 << 16  # lines formatted at a time
UNWRITABLE = re.compile(r"[\s:#\0\ud800-\udfff\ufffd]|\A\*?\Z")


def cassandra_lines(model: POMDP) -> Iterator[str]:
    """The file, in pieces. What the format cannot express is an error, before the first piece."""
    if model.first_emissions is not None:
        raise InputError("the .pomdp format has no observation before the first action")
    if model.horizon is not None:
        raise InputError(
            "the .pomdp format has no horizon. Save dataclasses.replace(model, horizon=None), "
            f"and give --horizon {model.horizon} when you use the file."
        )
    states, actions, observations = model.states, model.actions, model.observations
    yield (
        f"discount: {float(model.discount)!r}\n"
        f"values: {'cost' if model.costs else 'reward'}\n"
        f"states: {_declaration(states, 'state')}\n"
        f"actions: {_declaration(actions, 'action')}\n"
        f"observations: {_declaration(observations, 'observation')}\n"
        f"start: {' '.join(map(repr, model.start.tolist()))}\n"
    )
    for key, table, columns in [
        ("T", model.transitions, states),
        ("O", model.emissions, observations),
    ]:
        cells = (*np.divmod(owners_of(table.indptr), model.n_states), table.indices)
        yield from _entries(f"{key}: %s : %s : %s", (actions, states, columns), cells, table.data)

    depth = 2 if model.payoffs is None else 4 if model.pays_by_observation else 3
    values = model.sign * (model.rewards.ravel() if model.payoffs is None else model.payoffs)
    paid = np.flatnonzero(values)
    yield from _entries(
        "R: " + " : ".join(["%s"] * depth + ["*"] * (4 - depth)),
        (actions, states, states, observations)[:depth],
        [indices[paid] for indices in model.reward_cells(depth)],
        values[paid],
    )


def _declaration(names: Sequence[str], noun: str) -> str:
    if all(name == str(index) for index, name in enumerate(names)):
        return str(len(names))
    for name in names:
        like_a_count = len(names) == 1 and (name.isdecimal() or not np.isnan(to_number(name)))
        if like_a_count or UNWRITABLE.search(name):
            raise InputError(
                f"the .pomdp format cannot hold the {noun} name {quoted(name)}. Rename it: a name "
                "is one word without : or #, and is neither * nor a lone number."
            )
    return " ".join(names)


def _entries(
    head: str, names: Sequence[Sequence[str]], cells: Sequence[Ints], values: Floats
) -> Iterator[str]:
    yield "\n"
    for first in range(0, len(values), BLOCK):
        block = slice(first, first + BLOCK)
        fields = [
            map(axis.__getitem__, indices[block].tolist())
            for axis, indices in zip(names, cells, strict=True)
        ]
        yield "".join(
            map(f"{head} %r\n".__mod__, zip(*fields, values[block].tolist(), strict=True))
        )
