"""A window policy in a dozen rules: a small decision tree, fitted to what the policy did.

The rules are a summary, and not the policy. They are fitted to the first half of a sample, and
all their figures come from the second.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shortmem.compiled import Bools, Ints
from shortmem.policies import WindowPolicy
from shortmem.steps import PAD, Windows

MOST_RULES = 12
MOST_VALUES = 32  # of one symbol or action that a rule may ask about: the commonest
MOST_QUESTIONS = 1500  # past this many, the oldest steps of the window are left out
LEAST_GAIN = 0.004  # the share of the actions' Gini impurity that one more rule must remove


class Condition(NamedTuple):
    subject: str
    relation: str
    values: tuple[str, ...]


class Rule(NamedTuple):
    conditions: list[Condition]
    actions: list[tuple[int, float]]  # each with its share, commonest first
    share: float  # of all steps


@dataclass(frozen=True)
class Summary:
    rules: list[Rule]
    agreed: int  # steps at which the policy took its rule's usual action
    steps: int


@dataclass(frozen=True, eq=False)
class _Slot:
    """One thing in the window: numbers, or else positions in `labels`."""

    subject: str
    values: Any
    labels: tuple[str, ...] | None = None

    def spelled(self, values: Any) -> tuple[str, ...]:
        assert self.labels is not None
        return tuple("none yet" if value == PAD else self.labels[value] for value in values)


class _Test(NamedTuple):
    """Whether a slot is above `mark` or, if it has labels, equal to it."""

    slot: _Slot
    mark: Any
    wanted: bool

    def passes(self) -> Bools:
        compare = np.greater if self.slot.labels is None else np.equal
        return compare(self.slot.values, self.mark) == self.wanted


def summarise(policy: WindowPolicy, windows: Windows, actions: Ints) -> Summary:
    from sklearn.tree import DecisionTreeClassifier

    slots, questions = [], list[tuple[_Slot, int | None]]()
    for slot in _slots(policy, windows):
        slots.append(slot)
        if slot.labels is None:
            questions.append((slot, None))
        else:
            values, counts = np.unique(slot.values, return_counts=True)
            questions += [(slot, value) for value in values[np.argsort(-counts)[:MOST_VALUES]]]
        if len(questions) > MOST_QUESTIONS:
            break
    answers = np.array(
        [slot.values if value is None else slot.values == value for slot, value in questions],
        np.float32,
    ).T
    half = len(actions) // 2
    impurity = 1 - ((np.bincount(actions) / len(actions)) ** 2).sum()
    model = DecisionTreeClassifier(
        max_leaf_nodes=MOST_RULES,
        min_impurity_decrease=LEAST_GAIN * impurity,
        min_samples_leaf=5,
        random_state=0,
    ).fit(answers[:half], actions[:half])
    tree, leaves, later = model.tree_, model.apply(answers[half:]), actions[half:]

    def rules(node: int, tests: list[_Test]) -> Iterator[Rule]:
        if tree.children_left[node] >= 0:
            slot, value = questions[tree.feature[node]]
            mark = tree.threshold[node] if value is None else value
            yield from rules(tree.children_right[node], [*tests, _Test(slot, mark, True)])
            yield from rules(tree.children_left[node], [*tests, _Test(slot, mark, False)])
        elif (own := later[leaves == node]).size:
            shares = [(action, n / len(own)) for action, n in Counter(own.tolist()).most_common()]
            needed, covered = _needed(tests, len(actions))
            by_slot = {slot: [test for test in needed if test.slot is slot] for slot in slots}
            conditions = [_condition(own, covered) for own in by_slot.values() if own]
            yield Rule(conditions, shares, len(own) / len(later))

    agreed = np.count_nonzero(model.predict(answers[half:]) == later)
    return Summary(sorted(rules(0, []), key=lambda rule: -rule.share), int(agreed), len(later))


def _slots(policy: WindowPolicy, windows: Windows) -> Iterator[_Slot]:
    """What the policy can read, newest first."""
    interface = policy.interface
    if policy.basis.oldest_age > policy.window:
        yield _Slot("steps taken", np.minimum(windows.ages, policy.basis.oldest_age))
    for lag in range(policy.window + 1):
        ago = "" if lag == 0 else " 1 step ago" if lag == 1 else f" {lag} steps ago"
        for k, column in enumerate(interface.columns):
            yield _Slot(column.name + ago, windows.symbols[:, -1 - lag, k], column.labels)
        for k, name in enumerate(interface.readings):
            yield _Slot(name + ago, windows.readings[:, -1 - lag, k])
            if lag == 1:  # With no velocity to read, a controller goes by differences.
                change = windows.readings[:, -1, k] - windows.readings[:, -2, k]
                yield _Slot(f"change in {name}", change * (windows.ages > 0))
        if lag:
            yield _Slot(f"action{ago}", windows.actions[:, -lag], interface.actions)
            if policy.reads_rewards:
                yield _Slot(f"reward{ago}", windows.rewards[:, -lag])


def _needed(tests: list[_Test], count: int) -> tuple[list[_Test], Bools]:
    """A branch's tests, less those that the others imply in the sample, and the rows that pass."""

    def passing(own: list[_Test]) -> Bools:
        return np.all([np.ones(count, bool), *(test.passes() for test in own)], axis=0)

    covered = passing(tests)
    for test in tests:
        others = [other for other in tests if other is not test]
        if np.array_equal(passing(others), covered):
            tests = others
    return tests, covered


def _condition(tests: list[_Test], covered: Bools) -> Condition:
    """All the tests of one slot, as one phrase."""
    slot = tests[0].slot
    passed, failed = (
        [test.mark for test in tests if test.wanted is side] for side in (True, False)
    )
    if slot.labels is None and slot.values.dtype.kind == "i":
        low, high = slot.values[covered].min(), slot.values[covered].max()
        counts = f"{low} or more" if not failed else f"{low} to {high}" if low < high else str(low)
        return Condition(slot.subject, "is", (counts,))
    if slot.labels is None:
        relation = "between" if passed and failed else "above" if passed else "below"
        ends = sorted(passed)[-1:] + sorted(failed)[:1]
        return Condition(slot.subject, relation, (" and ".join(f"{end:.3g}" for end in ends),))
    possible = np.unique(slot.values[covered])[::-1]
    if len(possible) <= len(failed) + 1:
        return Condition(slot.subject, "is", slot.spelled(possible))
    return Condition(
        slot.subject, "is not" if len(failed) == 1 else "is none of", slot.spelled(failed)
    )
