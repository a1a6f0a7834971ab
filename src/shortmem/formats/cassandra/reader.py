"""From the text of a `.pomdp` file to a model."""

from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np

from shortmem.errors import InputError
from shortmem.formats.cassandra.preamble import Preamble
from shortmem.formats.cassandra.tables import TableReader
from shortmem.formats.cassandra.tokens import Tokens
from shortmem.formats.files import Fault, at, located
from shortmem.formats.overrides import Table
from shortmem.models.checks import RowSumError
from shortmem.models.pomdp import POMDP


def read_cassandra(content: bytes, path: Path) -> POMDP:
    """The model in `content`. `path` gives it its name, and appears in messages."""
    if b"\0" in content:
        raise InputError(f"{path} is not plain text; unpack it, or save it as UTF-8")
    tokens = Tokens(TextIOWrapper(BytesIO(content), "utf-8-sig", errors="replace").read())
    try:
        with at(None):
            return _model(tokens, path.stem)
    except Fault as fault:
        line = None if fault.place is None else tokens.line(fault.place)
        raise located(fault, path, line) from None


def _model(tokens: Tokens, name: str) -> POMDP:
    heads, ends = tokens.statements()
    chosen = {key: tokens.are(key, heads) | tokens.are(key.lower(), heads) for key in "TOR"}
    others = ~(chosen["T"] | chosen["O"] | chosen["R"])
    preamble = Preamble(tokens, list(zip(heads[others], ends[others], strict=True)))
    states, actions, observations = preamble.states, preamble.actions, preamble.observations
    transitions, emissions, rewards = (
        TableReader(tokens, key, axes, preamble.start).read(heads[chosen[key]], ends[chosen[key]])
        for key, axes in [
            ("T", (actions, states, states)),
            ("O", (actions, states, observations)),
            ("R", (actions, states, states, observations)),
        ]
    )
    matrices = []
    for key, table in [("T", transitions), ("O", emissions)]:
        if not chosen[key].any():
            raise Fault(None, f"there is no '{key}:' statement. Was the file cut short?")
        with at(heads[chosen[key]][0]):
            matrices.append(table.matrix())
    zeros = np.zeros((actions.size, states.size))
    try:
        model = POMDP.from_arrays(
            matrices[0],
            matrices[1],
            rewards=None if preamble.costs else zeros,
            costs=zeros if preamble.costs else None,
            discount=preamble.discount,
            start=preamble.start,
            states=states.names,
            actions=actions.names,
            observations=observations.names,
            name=name,
        )
    except RowSumError as error:
        key, table = ("T", transitions) if error.table == "transition" else ("O", emissions)
        if (place := table.last_place(error.row)) is None:
            last = heads[chosen[key]][-1]
            raise Fault(
                last, f"{error}. The '{key}:' statements end without giving them."
            ) from None
        raise Fault(place, str(error)) from None
    return _with_rewards(model, rewards)


def _with_rewards(model: POMDP, table: Table) -> POMDP:
    """Look rewards up only for the steps that can happen."""
    depth = 4 if table.depends_on(3) else 3 if table.depends_on(2) else 2
    cells = np.ravel_multi_index(model.reward_cells(depth) + (0,) * (4 - depth), table.shape)
    return model.with_payoffs(model.sign * table.at(cells))
