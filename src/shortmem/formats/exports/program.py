"""A policy as plain tables, in no particular language.

An exported agent keeps the window by lag, newest first. Its score for an action is a sum of
terms, taken in the library's order so that ties break alike. A term is a `Part` of some kind,
and each template has a macro for that kind.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shortmem.analysis.automata import WindowGraph
from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError
from shortmem.features import Basis, Indicators, Layout, tabular
from shortmem.features.continuous import Fourier, Linear, OverCoordinates, Radial
from shortmem.features.decoded import MAX_CLUSTERS, Decoded, Percept
from shortmem.features.quantisers import Centres, Grid, Quantised
from shortmem.features.sums import Sum
from shortmem.features.tiles import Tiles
from shortmem.features.trie import TOKEN_BITS
from shortmem.interface import START
from shortmem.policies import Controller, Policy, WindowPolicy

MAX_NUMBERS = 20_000_000  # in all of a program's tables
MAX_LISTED = 500_000  # windows, for a basis that is exported by listing them


@dataclass(frozen=True)
class Part:
    """Some tables, and the constants that go with them. A template has a macro for each `kind`."""

    kind: str
    name: str  # which no other part has
    tables: dict[str, Any]
    constants: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        return self.constants[key]


@dataclass
class Program:
    """A controller's graph, or else the terms of a window policy.

    Each of `quantisers` turns the newest readings into further columns of symbols.
    """

    policy: Controller | WindowPolicy
    columns: int
    graph: Part | None = None
    quantisers: list[Part] = field(default_factory=list)
    terms: list[Part] = field(default_factory=list)

    @property
    def parts(self) -> list[Part]:
        return [self.graph] if self.graph else self.quantisers + self.terms

    @property
    def numbers(self) -> int:
        return sum(table.size for part in self.parts for table in part.tables.values())

    @property
    def stochastic(self) -> bool:
        if isinstance(self.policy, Controller):
            return len(self.policy.actions) > self.policy.nodes
        return self.policy.rule != "greedy" or self.policy.exploration > 0


def flatten(policy: Policy) -> Program:
    if not isinstance(policy, Controller | WindowPolicy):
        raise InputError(
            f"cannot export a {type(policy).__name__}: only controllers and window policies "
            "are made of tables"
        )
    program = Program(policy, len(policy.interface.columns))
    if isinstance(policy, Controller):
        names = ("starts", "offsets", "actions", "probabilities", "successors")
        program.graph = Part("graph", "graph", {name: getattr(policy, name) for name in names})
    else:
        for basis, weights in _summands(policy.basis, policy.weights[:, : policy.n_columns]):
            program.terms.append(_term(program, f"term{len(program.terms)}", basis, weights))
    if program.numbers > MAX_NUMBERS:
        raise TooLargeError(
            f"this policy's tables hold {program.numbers:,} numbers, which is past the limit of "
            f"{MAX_NUMBERS:,} for source code. Learn it with a shorter --window."
        )
    return program


def _summands(basis: Basis, weights: Floats) -> Iterator[tuple[Basis, Floats]]:
    """The bases that add up to `basis`, each with its own rows of the weights."""
    if not isinstance(basis, Sum):
        yield basis, weights[: basis.size]
        return
    growing = [part for part in basis.parts if part.grows]
    for part in basis.parts:
        if not part.grows:
            yield from _summands(part, weights)
            weights = weights[part.size :]
    for turn, part in enumerate(growing):
        yield from _summands(part, weights[turn :: len(growing)])


def _term(program: Program, name: str, basis: Basis, weights: Floats) -> Part:
    own = list(range(len(program.policy.interface.columns)))
    match basis:
        case Indicators():
            return _trie(name, basis, weights, own)
        case Quantised(Grid(edges), inner):
            offsets = np.cumsum([0, *map(len, edges)])
            added = _quantise(program, "grid", len(edges), offsets=offsets, cuts=np.hstack(edges))
            return _trie(name, inner, weights, own + added)
        case Quantised(Centres(centres, scale), inner):
            tables = {
                "offsets": np.array([0, len(centres)]),
                "weights": centres * scale,
                "biases": -(centres**2).sum(axis=1) / 2,
                "symbols": np.arange(len(centres)),
                "strides": np.zeros(len(own), int),
            }
            return _trie(name, inner, weights, own + _quantise(program, "clusters", 1, **tables))
        case Decoded(book, inner) if type(book.percept) is Percept and book.percept.exact:
            tables = {
                "offsets": book.offsets,
                "weights": book.weights,
                "biases": book.biases,
                "symbols": book.symbols,
                "strides": np.cumprod([MAX_CLUSTERS, *book.percept.column_sizes[::-1]])[-2::-1],
            }
            return _trie(name, inner, weights, _quantise(program, "clusters", 1, **tables))
        case Linear():
            return _over_coordinates("linear", name, basis, {"weights": weights})
        case Fourier(_, frequencies, phases):
            tables = {"frequencies": frequencies, "phases": phases, "weights": weights}
            return _over_coordinates("fourier", name, basis, tables, size=len(phases) ** -0.5)
        case Radial(_, centres, radius):
            biases = -((centres / radius) ** 2).sum(axis=1) / 2
            tables = {"centres": centres / radius**2, "biases": biases, "weights": weights}
            return _over_coordinates("radial", name, basis, tables)
        case Tiles(_, axes, scales, shifts, tiles):
            tables = {"axes": axes, "scales": scales, "shifts": shifts, "weights": weights}
            return _over_coordinates("tiles", name, basis, tables, tiles=tiles)
    return _trie(name, *_listed(WindowPolicy(program.policy.interface, basis, weights)), own)


def _quantise(program: Program, kind: str, count: int, **tables: Any) -> list[int]:
    """Add a quantiser that makes `count` columns, and return their places."""
    name, first = f"quantiser{len(program.quantisers)}", program.columns
    program.quantisers.append(Part(kind, name, tables, {"first": first}))
    program.columns += count
    return list(range(first, first + count))


def _trie(name: str, basis: Indicators, weights: Floats, columns: list[int]) -> Part:
    """The walk of `features.trie`, with sorted lists of children in place of its hash table.

    The children of node n lie from `offsets[n]` up to `offsets[n + 1]`, by rising token.
    """
    keys = basis.trie.keys[: basis.size]
    children = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
    parents, tokens = np.divmod(keys[children], 1 << TOKEN_BITS)
    levels = basis.trie.levels.copy()
    reads = levels[:, 0]
    reads[reads >= 0] = np.array(columns, int)[reads[reads >= 0]]
    tables = {
        "paths": basis.trie.paths,
        "levels": levels,
        "columns": np.array(columns, int),
        "thresholds": (basis.reward_levels[:-1] + basis.reward_levels[1:]) / 2,
        "offsets": np.searchsorted(parents, np.arange(basis.size + 1)),
        "tokens": tokens,
        "children": children,
        "weights": weights,
    }
    return Part("trie", name, tables, {"horizon": basis.horizon, "reads": set(reads.tolist())})


def _over_coordinates(
    kind: str, name: str, basis: OverCoordinates, tables: dict[str, Any], **constants: Any
) -> Part:
    coordinates = basis.coordinates
    stack = coordinates.stack
    shared = {"padding": stack.padding, "centre": coordinates.centre, "matrix": coordinates.matrix}
    return Part(kind, name, shared | tables, {"stack": stack} | constants)


def _listed(policy: WindowPolicy) -> tuple[Indicators, Floats]:
    """Any basis over one discrete observation, as a table of its scores in every window."""
    basis, interface = policy.basis, policy.interface
    what = f"its features ({getattr(basis, 'name', type(basis).__name__)})"
    if len(interface.columns) != 1 or interface.readings or policy.reads_rewards:
        raise InputError(
            f"cannot export this policy: {what} are computed by Python code, on windows that "
            "cannot be listed. Learn it with built-in --features, or run it with policy.agent()."
        )
    symbols, actions = np.arange(interface.column_sizes[0]), np.arange(interface.n_actions)
    later = symbols[np.array(interface.columns[0].labels) != START]
    graph, done = WindowGraph(basis.window, basis.oldest_age), 0
    graph.first(symbols)
    while done < len(graph):
        if (
            len(graph) > MAX_LISTED
            or (len(graph) - done) * symbols.size * actions.size > MAX_NUMBERS
        ):
            raise TooLargeError(
                f"cannot export this policy: {what} are computed by Python code, and there are "
                "too many windows to list. Use a shorter --window, or built-in --features."
            )
        windows, taken, seen = np.meshgrid(np.arange(done, len(graph)), actions, later)
        done = len(graph)
        graph.after(windows.ravel(), taken.ravel(), seen.ravel())
    listed = graph.windows().as_steps()
    horizon = basis.oldest_age if basis.oldest_age > basis.window else None
    table = tabular(Layout(interface, basis.window, horizon))
    nodes = table.encode(*listed, grow=True).spelled_out()[0][:, 0]
    weights = np.zeros((table.size, interface.n_actions))
    weights[nodes] = policy.scores(*listed)
    return table, weights
