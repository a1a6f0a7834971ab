"""From a POMDPX file to a flat model.

A state is a joint value of the state variables. The agent sees the fully observed ones, both
before its first action and, together with the observation variables, after each step.
"""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats
from shortmem.formats.files import Fault, at, located, quoted, to_number
from shortmem.formats.pomdpx.document import Element, parse
from shortmem.formats.pomdpx.factors import parents_of, read_conditional, read_table
from shortmem.formats.pomdpx.flatten import flatten
from shortmem.formats.pomdpx.variables import Variable, Variables, count, names, strides, weighted
from shortmem.models.limits import check_objective
from shortmem.models.pomdp import POMDP

SECTIONS = (
    "Description",
    "Discount",
    "Variable",
    "InitialStateBelief",
    "StateTransitionFunction",
    "ObsFunction",
    "RewardFunction",
)


def read_pomdpx(content: bytes, path: Path) -> POMDP:
    """The model in `content`. `path` gives it its name, and appears in messages."""
    try:
        root = parse(content)
        with at(root.line):
            return _model(root, path.stem)
    except Fault as fault:
        raise located(fault, path, fault.place) from None


def _model(root: Element, name: str) -> POMDP:
    if root.tag != "pomdpx":
        raise Fault(root.line, f"this XML is not POMDPX: its root is {quoted(root.tag)}")
    root.holding(*SECTIONS)
    discount = _discount(root.child("Discount"))
    variables = Variables(root.child("Variable"))
    actions, before, after = variables.actions, variables.before, variables.after
    start = None
    if root.optional("InitialStateBelief") or variables.visible != after:
        start = _law(root.child("InitialStateBelief"), [], before).toarray()[0]
    model = POMDP.from_arrays(
        _law(root.child("StateTransitionFunction"), actions + before, after),
        _emissions(root, variables),
        np.zeros((count(actions), count(before))),
        discount=discount,
        start=start,
        first_observation=_first_emissions(variables),
        states=names(before),
        actions=names(actions),
        observations=variables.observation_names(),
        name=name,
    )
    return model.with_payoffs(_payoffs(root.child("RewardFunction"), variables, model))


def _discount(element: Element) -> float:
    if np.isnan(discount := to_number(element.word())):
        raise Fault(element.line, f"expected a number, but found {quoted(element.word())}")
    with at(element.line):
        check_objective(discount, None)
    return discount


def _by_variable(section: Element, tag: str, wanted: Sequence[str]) -> list[Element]:
    """The table of each of `wanted`."""
    found: dict[str, Element] = {}
    for element in section.holding(tag):
        label = element.child("Var")
        if (name := label.word()) not in wanted or name in found:
            raise Fault(
                label.line,
                f"{quoted(name)} is out of place: <{section.tag}> takes one <{tag}> for each of "
                f"{', '.join(wanted) or 'the declared variables, which are none'}",
            )
        found[name] = element
    for name in wanted:
        if name not in found:
            raise Fault(section.line, f"<{section.tag}> has no <{tag}> for {name}")
    return [found[name] for name in wanted]


def _law(section: Element, given: list[Variable], drawn: list[Variable]) -> sparse.csr_array:
    tables = _by_variable(section, "CondProb", [variable.name for variable in drawn])
    elements = dict(zip(drawn, tables, strict=True))
    parents = {child: parents_of(elements[child], given + drawn) for child in drawn}
    try:
        order = [node for node in TopologicalSorter(parents).static_order() if node in parents]
    except CycleError as error:
        cycle = " → ".join(variable.name for variable in error.args[1])
        raise Fault(section.line, f"variables depend on themselves: {cycle}") from None
    laws = {child: read_conditional(elements[child], parents[child], child) for child in order}
    with at(section.line):
        return flatten(given, drawn, laws)


def _emissions(root: Element, variables: Variables) -> sparse.csr_array:
    given, sensors = variables.actions + variables.after, variables.sensors
    section = root.optional("ObsFunction") or Element("ObsFunction", root.line, {})
    readings = _law(section, given, sensors)
    seen = weighted(given, strides(variables.visible + sensors)).astype(np.int32)
    readings.indices += np.repeat(seen, np.diff(readings.indptr))
    parts = (readings.data, readings.indices, readings.indptr)
    return sparse.csr_array(parts, shape=(count(given), variables.n_observations))


def _first_emissions(variables: Variables) -> sparse.csr_array | None:
    if not variables.visible:
        return None
    height, width = count(variables.after), variables.n_observations
    seen = weighted(variables.after, strides(variables.visible)) + width - count(variables.visible)
    return sparse.csr_array((np.ones(height), seen, np.arange(height + 1)), shape=(height, width))


def _payoffs(section: Element, variables: Variables, model: POMDP) -> Floats:
    """The sum of the reward variables, for each of the model's `reward_cells`."""
    functions = [
        (element, parents_of(element, variables.all))
        for element in _by_variable(section, "Func", variables.rewards)
    ]
    used = {parent for _, parents in functions for parent in parents}
    depth = 4 if used & set(variables.sensors) else 3 if used & set(variables.after) else 2
    cells = model.reward_cells(depth)
    axes = [variables.actions, variables.before, variables.after, variables.sensors]
    payoffs = np.zeros(len(cells[0]))
    for element, parents in functions:
        if not parents:
            raise Fault(element.line, "a reward needs a parent, such as the action")
        table, weights = read_table(element, parents, "ValueTable"), strides(parents)
        wanted = np.zeros(len(payoffs), np.int64)
        for axis, indices in zip(axes, cells, strict=False):
            # The sensors are the fastest part of an observation, so the remainder drops the rest.
            wanted += weighted(axis, weights)[indices % count(axis)]
        payoffs += table.at(wanted)
    return payoffs
