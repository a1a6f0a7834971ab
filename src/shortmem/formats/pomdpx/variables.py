"""The variables of a factored model, and how their joint values are numbered and named."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from shortmem.compiled import Ints
from shortmem.errors import TooLargeError, unknown
from shortmem.formats.files import Fault, at, quoted, to_count
from shortmem.formats.overrides import ANY
from shortmem.formats.pomdpx.document import Element
from shortmem.interface import check_names
from shortmem.models.limits import check_sizes

MAX_VARIABLES = 200
PREFIXES = {"StateVar": "s", "ObsVar": "o", "ActionVar": "a"}
SEPARATOR = "/"


@dataclass(eq=False)
class Variable:
    """`listed` is None if the file gives a count. Entries then call value 3 `prefix` + "3"."""

    name: str
    size: int
    listed: list[str] | None
    prefix: str

    @property
    def values(self) -> list[str]:
        return self.listed or [str(index) for index in range(self.size)]

    @cached_property
    def _named(self) -> dict[str, int]:
        return {"*": ANY, "-": ANY} | {name: index for index, name in enumerate(self.listed or ())}

    def index(self, word: str, line: int) -> int:
        if word in self._named:
            return self._named[word]
        if self.listed:
            raise Fault(line, str(unknown(f"{self.name} value", word[:80], self.listed)))
        index = to_count(word.removeprefix(self.prefix))
        if index is None or index >= self.size:
            span = f"{self.prefix}0 to {self.prefix}{self.size - 1}"
            raise Fault(line, f"{self.name} takes the values {span}, not {quoted(word)}")
        return index


class Variables:
    """A state variable appears twice: in `before` a step and in `after` it."""

    def __init__(self, section: Element) -> None:
        self.actions: list[Variable] = []
        self.before: list[Variable] = []
        self.after: list[Variable] = []
        self.visible: list[Variable] = []  # those of `after` that are fully observed
        self.sensors: list[Variable] = []
        self.rewards: list[str] = []
        with at(section.line):
            if len(section.children) > MAX_VARIABLES:
                raise TooLargeError(f"a model may have at most {MAX_VARIABLES} variables")
            for element in section.holding(*PREFIXES, "RewardVar"):
                self._declare(element)
            if not (self.before and self.actions and self.rewards):
                raise Fault(section.line, "a model needs a <StateVar>, <ActionVar> and <RewardVar>")
            check_names([variable.name for variable in self.all] + self.rewards, "variable")
            check_sizes(count(self.before), count(self.actions), self.n_observations)

    @property
    def all(self) -> list[Variable]:
        return self.actions + self.before + self.after + self.sensors

    @property
    def n_observations(self) -> int:
        return count(self.visible + self.sensors) + (count(self.visible) if self._mixed else 0)

    @property
    def _mixed(self) -> bool:
        return bool(self.visible and self.sensors)

    def observation_names(self) -> list[str]:
        """No sensor has spoken before the first action, so that observation has its own names."""
        later = names(self.visible + self.sensors)
        return later + names(self.visible) if self._mixed else later

    def _declare(self, element: Element) -> None:
        if element.tag == "RewardVar":
            self.rewards.append(element.attribute("vname"))
        elif element.tag == "StateVar":
            self.before.append(_variable(element, "vnamePrev"))
            self.after.append(_variable(element, "vnameCurr"))
            observed = element.attributes.get("fullyObs", "false").strip().lower()
            if observed not in ("true", "false", "1", "0"):
                raise Fault(element.line, f"fullyObs is true or false, not {quoted(observed)}")
            if observed in ("true", "1"):
                self.visible.append(self.after[-1])
        else:
            kin = self.sensors if element.tag == "ObsVar" else self.actions
            kin.append(_variable(element, "vname"))


def _variable(element: Element, attribute: str) -> Variable:
    name, prefix = element.attribute(attribute), PREFIXES[element.tag]
    if len(element.holding("ValueEnum", "NumValues")) != 1:
        raise Fault(element.line, f"{name} needs either a <ValueEnum> or a <NumValues>")
    values = element.children[0]
    if values.tag == "NumValues":
        if not (size := to_count(values.word())):
            raise Fault(values.line, f"{name} cannot have {quoted(values.word())} values")
        return Variable(name, size, None, prefix)
    listed = values.words
    if not listed or "*" in listed or "-" in listed:
        raise Fault(values.line, f"{name} needs a list of values, none of which is * or -")
    with at(values.line):
        check_names(listed, "value")
    return Variable(name, len(listed), listed, prefix)


def count(variables: Sequence[Variable]) -> int:
    return prod(variable.size for variable in variables)


def names(variables: Sequence[Variable]) -> list[str]:
    """The joint values, with the last variable changing fastest."""
    if not variables:
        return ["nothing"]
    return list(map(SEPARATOR.join, product(*(variable.values for variable in variables))))


def strides(variables: Sequence[Variable]) -> dict[Variable, int]:
    """What a step in each variable adds to the number of a joint value."""
    return {variable: count(variables[axis + 1 :]) for axis, variable in enumerate(variables)}


def weighted(variables: Sequence[Variable], weights: Mapping[Variable, int]) -> Ints:
    """For each joint value of `variables`, the sum of index × weight. Weights default to 0."""
    sums = np.zeros(1, np.int64)
    for variable in reversed(variables):
        sums = np.add.outer(np.arange(variable.size) * weights.get(variable, 0), sums).ravel()
    return sums
