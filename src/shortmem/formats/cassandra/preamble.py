"""The statements that are not tables: the discount, the names and the start belief."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import unknown
from shortmem.formats.cassandra.tokens import Tokens
from shortmem.formats.files import Fault, at, quoted, to_count
from shortmem.formats.overrides import ANY
from shortmem.interface import check_names
from shortmem.models.checks import as_belief
from shortmem.models.limits import check_objective, check_sizes

AXES = ("states", "actions", "observations")
KEYWORDS = ("discount", "values", *AXES, "start")
UNKNOWN = -2


@dataclass
class Axis:
    """The states, the actions or the observations. `names` is None if the file gives a count."""

    noun: str
    size: int
    names: list[str] | None

    @cached_property
    def _named(self) -> dict[str, int]:
        return {"*": ANY} | {name: index for index, name in enumerate(self.names or ())}

    @cached_property
    def _numbered(self) -> bool:
        """Whether a number is a position, which it cannot be where numbers serve as names."""
        return not any(name.isdecimal() for name in self.names or ())

    def _index(self, word: str) -> int:
        if self._numbered and (position := to_count(word)) is not None:
            return position if position < self.size else UNKNOWN
        return self._named.get(word, UNKNOWN)

    def indices(self, tokens: Tokens, places: Ints) -> Ints:
        """What each token refers to, by name or by position. `*` is ANY."""
        words, which = tokens.distinct(places)
        indices = np.fromiter(map(self._index, words), np.int32, len(words))[which]
        if (bad := places[indices == UNKNOWN]).size:
            word = tokens[bad[0]]
            if self.names and not (self._numbered and word.isdecimal()):
                raise Fault(bad[0], str(unknown(self.noun, word[:80], self.names)))
            raise Fault(
                bad[0],
                f"there is no {self.noun} {quoted(word)}; "
                f"the {self.noun}s are numbered from 0 to {self.size - 1}",
            )
        return indices


class Preamble:
    """Reads `statements`, which are pairs of a keyword's place and the statement's end."""

    def __init__(self, tokens: Tokens, statements: list[tuple[int, int]]) -> None:
        self._tokens = tokens
        self._bodies: dict[str, Ints] = {}
        for head, end in statements:
            keyword = keyword_at(tokens, head)
            if keyword in AXES and keyword in self._bodies:
                raise Fault(head, f"'{keyword}:' is declared a second time")
            body = np.arange(head + 2, end)
            if not len(body) or tokens.are(":", body).any():
                raise Fault(head, f"'{keyword}:' needs a value, with no further colon")
            self._bodies[keyword] = body
        self._sizes = dict.fromkeys(AXES, 1)
        self.states, self.actions, self.observations = map(self._axis, AXES)
        self.discount = self._discount()
        self.costs = self._costs()
        self.start = self._start()

    def _body(self, keyword: str) -> Ints:
        if keyword not in self._bodies:
            raise Fault(None, f"there is no '{keyword}:' line; add one at the top")
        return self._bodies[keyword]

    def _single(self, keyword: str) -> Ints:
        body = self._body(keyword)
        if len(body) > 1:
            extra = quoted(self._tokens[body[1]])
            raise Fault(body[1], f"'{keyword}:' takes one value, but {extra} follows it")
        return body

    def _axis(self, keyword: str) -> Axis:
        body, noun = self._body(keyword), keyword[:-1]
        words = self._tokens.words(body)
        counted = len(body) == 1 and (words[0].isdecimal() or self._tokens.are_numbers(body)[0])
        size = to_count(words[0]) if counted else len(words)
        if size is None:
            raise Fault(body[0], f"{quoted(words[0])} cannot be the number of {keyword}")
        self._sizes[keyword] = size
        for place, word in zip(body, words, strict=True):
            if word == "*":
                raise Fault(place, "* is the wildcard, so it cannot be a name")
            if "\ufffd" in word:
                raise Fault(place, f"the name {quoted(word)} is garbled; save the file as UTF-8")
        with at(body[0]):
            check_sizes(**self._sizes)
            check_names(words, noun)
        return Axis(noun, size, None if counted else words)

    def _discount(self) -> float:
        body = self._single("discount")
        discount = float(self._tokens.numbers(body)[0])
        with at(body[0]):
            check_objective(discount, None)
        return discount

    def _costs(self) -> bool:
        if "values" not in self._bodies:
            return False
        place = self._single("values")[0]
        word = self._tokens[place].lower().removesuffix("s")
        if word not in ("reward", "cost"):
            raise Fault(place, f"'values:' is reward or cost, not {quoted(self._tokens[place])}")
        return word == "cost"

    def _start(self) -> Floats:
        tokens, size = self._tokens, self.states.size
        if "start" not in self._bodies:
            return np.full(size, 1 / size)
        body = self._bodies["start"]
        form, first = tokens[body[0] - 2].lower(), tokens[body[0]]
        one_state = len(body) == 1 and first.isdecimal() and (size > 1 or first == "0")
        if form == "start" and tokens.are_numbers(body[:1])[0] and not one_state:
            belief = tokens.numbers(body)
            with at(body[0]):
                return as_belief(belief, size)
        chosen = np.zeros(size, bool)
        if len(body) == 1 and first.lower() == "uniform" and first not in (self.states.names or ()):
            chosen[:] = True
        else:
            listed = self.states.indices(tokens, body)
            chosen[slice(None) if ANY in listed else listed] = True
        if form == "exclude":
            chosen = ~chosen
        if not chosen.any():
            raise Fault(body[0], "'start exclude:' leaves no state to start in")
        return chosen / chosen.sum()


def keyword_at(tokens: Tokens, head: int) -> str:
    word = tokens[head].lower()
    if word in ("include", "exclude") and head > 0 and tokens[head - 1].lower() == "start":
        return "start"
    if word not in KEYWORDS:
        raise Fault(
            head,
            f"{quoted(tokens[head] + ':')} is not a statement. The statements are "
            f"{', '.join(KEYWORDS)}, T, O and R, and a colon stands between their fields.",
        )
    return word
