"""A running learner as JSON and bytes, and back, exactly.

A snapshot holds data alone: numbers, text, containers, arrays, random generators, and objects as
their attributes (or as `__getstate__` gives them). What was shared stays shared, views of an array
included. Restoring calls no constructor, and can name no function.

What the user supplied, such as the source or a feature function, is only named. The same things
must be supplied again to restore.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.errors import InputError
from shortmem.learning import Learner
from shortmem.sources import Stream
from shortmem.storage import Storable

CACHE_LINE = 64
SCALARS = (type(None), bool, int, float, str)
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, Counter)}
SPANS: dict[str, Any] = {kind.__name__: kind for kind in (range, slice)}
SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}
EXTENSIBLE = (Learner, Stream, Storable)  # a user's subclasses of these are data too

Node = list[Any]  # a kind, then its contents. A value in there is a scalar or [a node's number].


def take(root: Any, supplied: Mapping[str, Any]) -> tuple[list[Node], list[Any]]:
    """The nodes, of which the first is `root`, and the bytes of the arrays."""
    writer = _Writer(supplied)
    writer.write(root)
    return writer.nodes, writer.buffers


def restore(nodes: Sequence[Node], buffers: Sequence[Any], supplied: Mapping[str, Any]) -> Any:
    return _Reader(nodes, buffers, supplied).read([0])


def parts_of(
    name: str, value: Any, depth: int, opened: set[int] | None = None
) -> Iterator[tuple[str, Any]]:
    """`value` and what it holds, each under a dotted name. Caches are left out."""
    if type(value) in SCALARS:
        return
    yield name, value
    opened = set() if opened is None else opened
    if not depth or id(value) in opened:
        return
    opened.add(id(value))
    children: Mapping[Any, Any] = {}
    if type(value) in (list, tuple):
        children = dict(enumerate(value))
    elif _is_ours(type(value)):
        children = getattr(value, "__dict__", {})
    for key, child in children.items():
        if not isinstance(getattr(type(value), str(key), None), cached_property):
            yield from parts_of(f"{name}.{key}", child, depth - 1, opened)


def is_data(value: Any) -> bool:
    """Whether a snapshot can hold it, provided that it can hold its parts."""
    kind = type(value)
    return (
        any(kind in table.values() for table in (COLLECTIONS, MAPPINGS, SPANS, SPARSE))
        or kind is np.random.Generator
        or (isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject)
        or _is_ours(kind)
    )


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("shortmem.") or issubclass(kind, EXTENSIBLE)


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _class_named(name: str) -> Any:
    """One of this package's classes, or a subclass that the user's program has defined."""
    module, _, attribute = name.partition(":")
    known: list[type] = list(EXTENSIBLE)
    if module.startswith("shortmem.") and "__" not in module:
        kind = getattr(import_module(module), attribute)
        if isinstance(kind, type) and _name_of(kind) == name:
            return kind
    for kind in known:
        if _name_of(kind) == name:
            return kind
        known += kind.__subclasses__()
    raise InputError(f"it holds a {name}. Import the module that defines one first.")


class _Writer:
    def __init__(self, supplied: Mapping[str, Any]) -> None:
        self.nodes: list[Node] = []
        self.buffers: list[Any] = []
        self._names = {id(value): name for name, value in reversed(list(supplied.items()))}
        # Each entry keeps its object alive, so that no other can take its id.
        self._written: dict[int, tuple[int, Any]] = {}
        self._owners: dict[int, tuple[int, Any]] = {}

    def write(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if id(value) not in self._written:
            number = len(self.nodes)
            self._written[id(value)] = number, value
            self.nodes.append([])
            self.nodes[number] = self._node(value)
        return [self._written[id(value)][0]]

    def _all(self, values: Any) -> list[Any]:
        return [self.write(value) for value in values]

    def _node(self, value: Any) -> Node:
        kind = type(value)
        if id(value) in self._names:
            return ["supplied", self._names[id(value)]]
        if not is_data(value):
            raise InputError(
                f"this learner keeps a {kind.__name__}, which --checkpoint cannot save. It saves "
                "numbers, text, containers, arrays and random generators, and never code."
            )
        if kind in COLLECTIONS.values():
            return [kind.__name__, self._all(value)]
        if kind in MAPPINGS.values():
            return [kind.__name__, self._all(value), self._all(value.values())]
        if kind in SPANS.values():
            return [kind.__name__, self._all([value.start, value.stop, value.step])]
        if kind in SPARSE.values():
            return [value.format, self._all([value.data, value.indices, value.indptr]), value.shape]
        match value:
            case np.ndarray():
                return self._array(value)
            case np.generic():
                return ["number", value.dtype.str, value.item()]
            case np.random.Generator():
                bits: Any = value.bit_generator
                return ["generator", *self._all([bits.state, bits.seed_seq.state])]
            case Enum():
                return ["member", _name_of(kind), value.name]
            case tuple():
                return ["record", _name_of(kind), self._all(value)]
            case Exception():
                return ["error", _name_of(kind), str(value)]
        return ["object", _name_of(kind), self.write(dict(value.__getstate__() or {}))]

    def _array(self, array: Any) -> Node:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not (owner.flags.forc and array.size):
            owner = array = array.copy("K")
        if id(owner) not in self._owners:
            self._owners[id(owner)] = len(self.buffers), owner
            self.buffers.append(owner.ravel("K").view(np.uint8))
        start = owner.ctypes.data
        view = array.dtype.str, array.shape, array.strides, array.ctypes.data - start
        return ["array", self._owners[id(owner)][0], start % CACHE_LINE, *view]


class _Reader:
    def __init__(
        self, nodes: Sequence[Node], buffers: Sequence[Any], supplied: Mapping[str, Any]
    ) -> None:
        self._nodes, self._buffers, self._supplied = nodes, buffers, supplied
        self._built: dict[int, Any] = {}
        self._memory: dict[int, Any] = {}

    def read(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        (number,) = value
        if number not in self._built:
            self._built[number] = self._build(number)
        return self._built[number]

    def _build(self, number: int) -> Any:
        match self._nodes[number]:
            case ["supplied", name]:
                return self._supplied[name]
            case [kind, items] if kind in COLLECTIONS:
                return COLLECTIONS[kind](map(self.read, items))
            case [kind, keys, values] if kind in MAPPINGS:
                pairs = zip(map(self.read, keys), map(self.read, values), strict=True)
                return MAPPINGS[kind](dict(pairs))
            case [kind, bounds] if kind in SPANS:
                return SPANS[kind](*map(self.read, bounds))
            case [kind, arrays, shape] if kind in SPARSE:
                return SPARSE[kind](tuple(map(self.read, arrays)), tuple(shape))
            case ["array", buffer, skew, dtype, shape, strides, offset]:
                if np.dtype(dtype).hasobject:
                    raise ValueError("an array of objects")
                return np.ndarray(shape, dtype, self._placed(buffer, skew), offset, strides)
            case ["number", dtype, item]:
                return np.dtype(dtype).type(item)
            case ["generator", state, seeds]:
                return _generator(self.read(state), self.read(seeds))
            case ["member", name, member]:
                return _class_named(name)[member]
            case ["record", name, items]:
                return _class_named(name)._make(map(self.read, items))
            case ["error", name, message]:
                return Exception.__new__(_class_named(name), message)
            case ["object", name, attributes]:
                built = self._built[number] = object.__new__(_class_named(name))
                getattr(built, "__setstate__", vars(built).update)(self.read(attributes))
                return built
        raise ValueError(f"entry {number} is of no known kind")

    def _placed(self, buffer: int, skew: int) -> Any:
        """The bytes, as far into a cache line as they were, since kernels' speed depends on it."""
        if buffer not in self._memory:
            content = self._buffers[buffer]
            room = np.empty(len(content) + CACHE_LINE, np.uint8)
            self._memory[buffer] = room[(skew - room.ctypes.data) % CACHE_LINE :][: len(content)]
            self._memory[buffer][:] = content
        return self._memory[buffer]


def _generator(state: dict[str, Any], seeds: dict[str, Any]) -> np.random.Generator:
    kinds = {"SFC64": np.random.SFC64, "PCG64": np.random.PCG64}
    bits: Any = kinds[state["bit_generator"]](np.random.SeedSequence(**seeds))
    bits.state = state
    return np.random.Generator(bits)
