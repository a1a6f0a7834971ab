"""The tables of a factored model: `<CondProb>` and `<Func>`.

An entry's `<Instance>` has a word for each variable: a value, `*` for all values alike, or `-`
for each value in turn. Later entries override earlier ones.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.formats.files import Fault, at, quoted, to_number
from shortmem.formats.overrides import Rules, Table
from shortmem.formats.pomdpx.document import Element
from shortmem.formats.pomdpx.variables import Variable, count
from shortmem.interface import check_names
from shortmem.models.checks import RowSumError, as_distributions
from shortmem.models.limits import MAX_ROWS, check_entries

MAX_PARENTS = 30


class Conditional(NamedTuple):
    parents: list[Variable]
    matrix: sparse.csr_array  # the law of one variable, in a row for each joint value of `parents`


def parents_of(element: Element, allowed: Sequence[Variable]) -> list[Variable]:
    element.holding("Var", "Parent", "Parameter")
    listing = element.child("Parent")
    words = [] if listing.words == ["null"] else listing.words
    known = {variable.name: variable for variable in allowed}
    for word in words:
        if word not in known:
            choices = ", ".join(known) or "null"
            raise Fault(listing.line, f"{quoted(word)} cannot be a parent here; use {choices}")
    with at(listing.line):
        check_names(words, "parent")
        if len(words) > MAX_PARENTS:
            raise TooLargeError(f"a table may have at most {MAX_PARENTS} parents")
    return [known[word] for word in words]


def read_conditional(element: Element, parents: list[Variable], child: Variable) -> Conditional:
    with at(element.line):
        if count(parents) > MAX_ROWS:
            raise TooLargeError(f"the table of {child.name} has more than {MAX_ROWS:,} rows")
        table = read_table(element, [*parents, child], "ProbTable")
        try:
            return Conditional(parents, as_distributions(table.matrix(), child.name))
        except RowSumError as error:
            place = table.last_place(error.row)
            culprit = element if place is None else element.child("Parameter").children[place]
            indices = np.unravel_index(error.row * child.size, table.shape)
            case = ", ".join(
                f"{parent.name} is {parent.values[index]}"
                for parent, index in zip(parents, indices, strict=False)
            )
            raise Fault(culprit.line, f"{error}, where {case}" if case else str(error)) from None


def read_table(element: Element, axes: Sequence[Variable], tag: str) -> Table:
    """The table in an element's `<Parameter>`. The places of its rules count entries."""
    parameter = element.child("Parameter")
    form = parameter.attributes.get("type", "TBL").strip().upper()
    if form == "DD" or any(child.tag == "DAG" for child in parameter.children):
        raise Fault(
            parameter.line,
            'the decision-diagram form (type="DD") is not supported; write tables (type="TBL")',
        )
    if form != "TBL":
        raise Fault(parameter.line, f'the type must be "TBL", not {quoted(form)}')
    with at(element.line):
        shape = [axis.size for axis in axes]
        return Table(shape, list(_rules(parameter.holding("Entry"), axes, tag)))


def _rules(entries: Sequence[Element], axes: Sequence[Variable], tag: str) -> Iterator[Rules]:
    """A rule that fills each entry's cells, and then one for each non-zero that it lists."""
    cells = np.empty((len(entries), len(axes)), np.int32)
    fills = np.zeros(len(entries))
    listed, total = [], 0
    for place, entry in enumerate(entries):
        entry.holding("Instance", tag)
        instance, numbers = entry.child("Instance"), entry.child(tag)
        words = instance.words
        if len(words) != len(axes):
            wanted = ", ".join(axis.name for axis in axes)
            raise Fault(instance.line, f"<Instance> needs one word for each of {wanted}")
        cells[place] = [axes[axis].index(word, instance.line) for axis, word in enumerate(words)]
        dashes = [axis for axis, word in enumerate(words) if word == "-"]
        if tag == "ProbTable" and numbers.words == ["uniform"]:
            fills[place] = 1 / axes[-1].size
        elif not dashes:
            fills[place] = _numbers(numbers, 1)[0]
        else:
            indices, values = _non_zeros(numbers, [axes[axis].size for axis in dashes])
            check_entries(total := total + len(values))
            spelled_out = np.tile(cells[place], (len(values), 1))
            spelled_out[:, dashes] = np.transpose(indices)
            listed.append(Rules(spelled_out, values, np.full(len(values), place)))
    yield Rules(cells, fills, np.arange(len(entries)))
    yield from listed


def _non_zeros(element: Element, shape: Sequence[int]) -> tuple[Sequence[Ints], Floats]:
    if element.tag == "ProbTable" and element.words == ["identity"]:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise Fault(element.line, "identity needs two dashes, for variables of the same size")
        return [np.arange(shape[0])] * 2, np.ones(shape[0])
    values = np.array(_numbers(element, prod(shape)))
    return np.nonzero(values.reshape(shape)), values[values != 0]


def _numbers(element: Element, size: int) -> list[float]:
    words = element.words
    numbers = list(map(to_number, words))
    for word, number in zip(words, numbers, strict=True):
        if number != number:
            raise Fault(element.line, f"expected a number, but found {quoted(word)}")
    if len(numbers) != size:
        raise Fault(
            element.line,
            f"<{element.tag}> has {len(numbers):,} numbers, but its <Instance> calls for {size:,}",
        )
    return numbers
