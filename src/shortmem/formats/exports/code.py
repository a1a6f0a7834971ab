"""Writing a program as Python or C. Users' names appear only inside escaped string literals."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from shortmem.errors import InputError
from shortmem.features import trie
from shortmem.formats.controller_json import NamedInterface
from shortmem.formats.exports.program import Program, flatten
from shortmem.interface import START, Interface
from shortmem.policies import Policy
from shortmem.sources.environment.interface import SpacesInterface
from shortmem.sources.environment.spaces import Space
from shortmem.sources.log_interface import LogInterface
from shortmem.steps import MAX_AGE
from shortmem.storage import FilePath, replacing

LINE = 92  # characters of a table's items on one line
LONGEST_LITERAL = 10_000  # Python reads a larger table many times faster as JSON
SPELLINGS = {
    Interface: "indices",
    NamedInterface: "names",
    SpacesInterface: "spaces",
    LogInterface: "row",
}


def write_python(policy: Policy, out: FilePath) -> dict[str, Any]:
    program, interface = flatten(policy), policy.interface
    if type(interface) not in SPELLINGS:
        raise InputError(
            f"cannot export to Python: the observations are read by {type(interface).__name__}'s "
            "own code. The C header takes them as plain numbers."
        )
    actions = [_python_value(interface.decode(action)) for action in range(interface.n_actions)]
    arrays = any("np.array(" in action for action in actions)
    dense = any(part.kind not in ("graph", "trie") for part in program.parts)
    spelling, space = SPELLINGS[type(interface)], None
    if isinstance(interface, SpacesInterface):
        space = interface.observation_space
    elif spelling == "indices" and not interface.columns:
        spelling, space = "spaces", Space((len(interface.readings),))
    return _write(
        "policy.py.jinja",
        program,
        out,
        spelling=spelling,
        actions=actions,
        leaves=list(_leaves(space)) if space else [],
        numpy=arrays or dense or bool(interface.readings) or program.stochastic,
        json=any(t.size > LONGEST_LITERAL for part in program.parts for t in part.tables.values()),
    )


def write_c(policy: Policy, out: FilePath) -> dict[str, Any]:
    """Every name in the header starts with the file's own, so that several can be included."""
    prefix = "_".join(re.findall("[a-z0-9]+", Path(out).stem.lower()))
    prefix = prefix if prefix[:1].isalpha() else f"policy_{prefix}".rstrip("_")
    interface = policy.interface
    points = interface.points if isinstance(interface, SpacesInterface) else None
    details = _write("policy.h.jinja", flatten(policy), out, p=prefix, points=points)
    return {"prefix": prefix} | details


def _write(template: str, program: Program, out: FilePath, **context: Any) -> dict[str, Any]:
    policy = program.policy
    interface = policy.interface
    labels = interface.columns[0].labels if interface.columns else ()
    environment = Environment(
        loader=PackageLoader("shortmem.formats.exports"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        python=_python_value,
        python_table=_python_table,
        c_string=_c_string,
        c_table=_c_table,
        wrapped=_wrapped,
    )
    text = environment.get_template(template).render(
        program=program,
        policy=policy,
        interface=interface,
        start=labels.index(START) if START in labels else None,
        others=isinstance(interface, NamedInterface) and interface.accepts_others,
        lowest=interface.starts if isinstance(interface, SpacesInterface) else None,
        reads=trie,
        max_age=MAX_AGE,
        array=np.array,
        **context,
    )
    with replacing(out) as file:
        file.write(text.encode("ascii"))
    return {"numbers": program.numbers, "stochastic": program.stochastic, "bytes": len(text)}


def _leaves(space: Space, keys: tuple[Any, ...] = ()) -> Iterable[tuple[Any, int, bool]]:
    """For each array in an observation: the keys to it, its size, and whether it is discrete."""
    if not space.parts:
        yield keys, space.width, bool(space.sizes)
    for place, part in enumerate(space.parts):
        yield from _leaves(part, (*keys, space.keys[place] if space.keys else place))


def _wrapped(items: Iterable[str]) -> str:
    """Items with commas between: as they are if they fit a line, or else on lines of their own."""
    lines: list[list[str]] = []
    room = 0
    for item in items:
        if len(item) > room:
            lines.append([])
            room = LINE
        lines[-1].append(item)
        room -= len(item) + 2
    text = ",\n    ".join(map(", ".join, lines))
    return text if len(text) < LINE / 2 else f"\n    {text}\n"


def _items(table: Any, brackets: str, infinity: str) -> str:
    """A table's numbers, in the fewest digits that give each one back exactly."""
    if table.dtype.kind == "f" and np.isnan(table).any():
        raise InputError("cannot export this policy: its tables hold a NaN")
    opening, closing = brackets[0], brackets[1]
    items: Iterable[str]
    if table.ndim == 1:
        items = map(repr, table.tolist())
    elif table.shape[1] <= 8:
        items = (f"{opening}{repr(row)[1:-1]}{closing}" for row in table.tolist())
    else:
        items = (_items(row, brackets, infinity).replace("\n", "\n    ") for row in table)
    return opening + _wrapped(items).replace("inf", infinity) + closing


def _python_table(table: Any, as_array: bool = False) -> str:
    text = _items(table, "[]", "1e999")  # Python and JSON both read that as infinity.
    text = f'json.loads("""{text}""")' if table.size > LONGEST_LITERAL else text
    if as_array:
        shape = f".reshape{table.shape}" if table.ndim > 1 and not table.size else ""
        return f"np.array({text}, np.{table.dtype.name}){shape}"
    return text


def _python_value(value: Any) -> str:
    match value:
        case np.ndarray():
            return f"np.array({value.tolist()}, {value.dtype.name!r})"
        case dict():
            pairs = (f"{key!a}: {_python_value(item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        case tuple():
            return "(" + ", ".join(map(_python_value, value)) + "," * (len(value) == 1) + ")"
        case float() if not np.isfinite(value):
            return f"float('{value}')"
        case np.generic():
            return _python_value(value.item())
    return ascii(value)


def _c_table(table: Any, name: str) -> str:
    """A definition in the smallest type that holds the table exactly. C has no empty arrays."""
    if not table.size:
        table = np.zeros([max(length, 1) for length in table.shape], table.dtype)
    if table.dtype.kind == "f":
        kind = "float" if table.dtype == np.float32 else "double"
    else:
        bits = next(bits for bits in (8, 16, 32, 64) if abs(table).max() < 2 ** (bits - 1))
        kind = f"int{bits}_t"
    lengths = "".join(f"[{length}]" for length in table.shape)
    return f"static const {kind} {name}{lengths} = {_items(table, '{}', 'HUGE_VAL')};"


def _c_string(text: str) -> str:
    """A literal of UTF-8 bytes, with no quote, backslash, trigraph or comment mark left bare."""
    escaped = re.sub(
        rb'[^ -~]|["\\?*]', lambda byte: b"\\%03o" % byte[0][0], text.encode(errors="replace")
    )
    return f'"{escaped.decode()}"'
