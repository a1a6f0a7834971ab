"""Finite-state controllers as JSON.

    {"start": 0, "nodes": [
      [{"action": "listen", "probability": 1.0, "next": {"tiger-left": 1}, "otherwise": 0}],
      [{"action": "open-right", "next": {}, "otherwise": 0}]
    ]}

A node is a list of choices. `start` is a node, or `{"next": …, "otherwise": …}` on the first
observation.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, unknown
from shortmem.formats.files import located, read_bytes, to_count
from shortmem.interface import START, Column, Interface, check_names
from shortmem.models.checks import ROUNDING
from shortmem.models.limits import check_entries
from shortmem.policies.controller import NOWHERE, Controller
from shortmem.storage import FilePath, replacing

_dumps = partial(json.dumps, ensure_ascii=False)


@dataclass(frozen=True)
class NamedInterface(Interface, kind="named-interface"):
    """The JSON does not say how its model orders names, so an agent takes and returns names.

    Where names are numbers, as in a model that has only counts, integers serve too.
    """

    accepts_others: bool = False  # whether `otherwise` covers names that are never mentioned

    def encode(self, observation: Any, symbols: Ints, readings: Floats) -> None:
        column = self.columns[0]
        if observation is None:
            symbols[0] = column.symbol(START)
            return
        if not isinstance(observation, str) and self._worded:
            raise InputError(
                f"a controller read from JSON takes observations by name, such as "
                f"{self._worded[0]!r}, not {observation!r}"
            )
        try:
            symbols[0] = column.symbol(str(observation))
        except InputError:
            if not self.accepts_others:
                raise
            symbols[0] = len(column.labels)

    def check_against(self, observations: Sequence[str]) -> None:
        # A misspelt name would otherwise fall silently to `otherwise`.
        for label in sorted(set(self.columns[0].labels) - {*observations, START}):
            raise unknown("observation", label, observations)

    def decode(self, action: int) -> Any:
        name = self.actions[action]
        return name if (number := to_count(name)) is None else number

    @cached_property
    def _worded(self) -> list[str]:
        return [name for name in self.columns[0].labels if name != START and not name.isdecimal()]


class _Links(NamedTuple):
    where: str
    listed: dict[str, int]
    otherwise: int


class _Choice(NamedTuple):
    action: str
    probability: float
    links: _Links


def read_controller(path: FilePath) -> Controller:
    """A controller that knows the names in the file. `aligned` fits it to a source."""
    path = Path(path)
    content = read_bytes(path)
    try:
        return _controller(json.loads(content, object_pairs_hook=_without_repeats))
    except InputError as error:
        raise located(error, path) from None
    except json.JSONDecodeError as error:
        broken = InputError(f"the JSON is broken at column {error.colno}: {error.msg}")
        raise located(broken, path, error.lineno) from None
    except (RecursionError, ValueError):  # Not text, nested without end, or an endless number.
        raise InputError(f"{path} cannot be read as a controller in UTF-8 JSON") from None


def write_controller(controller: Controller, path: FilePath) -> None:
    """Write one node a line, leaving out of `next` what `otherwise` implies."""
    labels = controller.interface.columns[0].labels
    symbols = np.flatnonzero([label != START for label in labels])
    choices = [
        {
            "action": controller.interface.actions[action],
            "probability": float(controller.probabilities[choice]),
            **_compact(controller.successors[choice], symbols, labels),
        }
        for choice, action in enumerate(controller.actions)
    ]
    start: Any = _compact(controller.starts, symbols, labels)
    if START in labels:
        start = int(controller.starts[labels.index(START)])
    elif not start["next"]:
        start = start["otherwise"]
    nodes = ",\n  ".join(_dumps(choices[low:high]) for low, high in pairwise(controller.offsets))
    text = f'{{"start": {_dumps(start)}, "nodes": [\n  {nodes}\n]}}\n'
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _compact(targets: Ints, symbols: Ints, labels: Sequence[str]) -> dict[str, Any]:
    otherwise = targets[-1]
    if otherwise == NOWHERE:
        otherwise = np.bincount(targets[symbols], minlength=1).argmax()
    exceptions = symbols[targets[symbols] != otherwise]
    listed = {labels[symbol]: int(targets[symbol]) for symbol in exceptions}
    return {"next": listed, "otherwise": int(otherwise)}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    check_names([key for key, _ in pairs], "key")
    return dict(pairs)


def _controller(document: Any) -> Controller:
    _check_object(document, "the controller", required=("start", "nodes"))
    if not isinstance(document["nodes"], list) or not document["nodes"]:
        raise _expected("nodes", "a list of at least one node", document["nodes"])
    size = len(document["nodes"])
    nodes = [_node(node, f"nodes[{n}]", size) for n, node in enumerate(document["nodes"])]
    if isinstance(document["start"], dict):
        _check_object(document["start"], "start", optional=("next", "otherwise"))
        start = _links(document["start"], "start", size)
    else:
        start = _Links("start", {}, _target(document["start"], "start", size))

    choices = [choice for node in nodes for choice in node]
    links = [start, *(choice.links for choice in choices)]
    actions = _numbered(choice.action for choice in choices)
    symbols = _numbered(label for link in links for label in link.listed if label != START)
    if START in start.listed or not start.listed:
        symbols[START] = len(symbols)
    targets = _table(links, symbols)
    accepts_others = bool((targets[:, -1] != NOWHERE).all())
    column = Column("observation", tuple(symbols))
    return Controller(
        NamedInterface(tuple(actions), (column,), accepts_others=accepts_others),
        starts=targets[0],
        offsets=np.cumsum([0, *map(len, nodes)]),
        actions=np.array([actions[choice.action] for choice in choices]),
        probabilities=np.array([choice.probability for choice in choices]),
        successors=targets[1:],
    )


def _numbered(mentions: Iterable[str]) -> dict[str, int]:
    return {name: position for position, name in enumerate(dict.fromkeys(mentions))}


def _table(links: Sequence[_Links], symbols: dict[str, int]) -> Ints:
    check_entries(len(links) * (len(symbols) + 1))
    targets = np.empty((len(links), len(symbols) + 1), np.int32)
    for row, (where, listed, otherwise) in zip(targets, links, strict=True):
        row[:] = otherwise
        if START in symbols and otherwise == NOWHERE:
            row[symbols[START]] = 0  # It never follows an action.
        for label in listed.keys() & symbols.keys():
            row[symbols[label]] = listed[label]
        if (missing := np.flatnonzero(row[:-1] == NOWHERE)).size:
            raise InputError(
                f"{where} has no next node for the observation {list(symbols)[missing[0]]!r}. "
                'List it under "next", or give "otherwise".'
            )
    return targets


def _node(node: Any, where: str, size: int) -> list[_Choice]:
    if not isinstance(node, list) or not node:
        raise _expected(where, 'a list of choices, such as [{"action": …, "otherwise": 0}]', node)
    choices = [_choice(choice, f"{where}[{n}]", size) for n, choice in enumerate(node)]
    total = sum(choice.probability for choice in choices)
    if abs(total - 1) > ROUNDING:
        raise InputError(f"the probabilities in {where} sum to {total:g}, not 1")
    return [choice._replace(probability=choice.probability / total) for choice in choices]


def _choice(choice: Any, where: str, size: int) -> _Choice:
    _check_object(choice, where, ("action",), optional=("probability", "next", "otherwise"))
    if not isinstance(choice["action"], str):
        raise _expected(f"{where}.action", "a name in quotes", choice["action"])
    probability = choice.get("probability", 1)
    if type(probability) not in (int, float) or not 0 <= probability <= 1 + ROUNDING:
        raise _expected(f"{where}.probability", "a number between 0 and 1", probability)
    return _Choice(choice["action"], probability, _links(choice, where, size))


def _links(holder: dict[str, Any], where: str, size: int) -> _Links:
    listed, otherwise = holder.get("next", {}), holder.get("otherwise")
    if not isinstance(listed, dict):
        raise _expected(f"{where}.next", "an object that maps observations to nodes", listed)
    if not listed and otherwise is None:
        raise InputError(f'{where} leads nowhere; give it "next" or "otherwise"')
    return _Links(
        where,
        {label: _target(node, f"{where}.next[{label!r}]", size) for label, node in listed.items()},
        NOWHERE if otherwise is None else _target(otherwise, f"{where}.otherwise", size),
    )


def _target(node: Any, where: str, size: int) -> int:
    if type(node) not in (int, float) or not 0 <= node < size or node % 1:
        raise _expected(where, f"the number of a node, from 0 to {size - 1}", node)
    return int(node)


def _check_object(
    value: Any, where: str, required: Sequence[str] = (), optional: Sequence[str] = ()
) -> None:
    keys = [*required, *optional]
    if not isinstance(value, dict):
        raise _expected(where, f"an object with the keys {', '.join(keys)}", value)
    for key in value:
        if key not in keys:
            raise InputError(f"{where} has the {unknown('key', key[:80], keys)}")
    for key in required:
        if key not in value:
            raise InputError(f'{where} has no "{key}"')


def _expected(where: str, wanted: str, found: Any) -> InputError:
    shown = _dumps(found)
    shown = shown if len(shown) <= 40 else shown[:40] + "…"
    return InputError(f"{where} must be {wanted}, not {shown}")
