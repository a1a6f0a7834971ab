"""A window policy as a finite-state controller, with no need of a model.

Each window that the policy can meet becomes a node. Moore's algorithm then merges the nodes that
act alike whatever is seen, which leaves the smallest controller with the same behaviour.
"""

import numpy as np

from shortmem.analysis.automata import WindowAutomaton
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import START
from shortmem.numbering import Numbering
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.policies.controller import NOWHERE

MAX_LINKS = 20_000_000  # choices × observations, before merging


def as_controller(policy: Policy, max_links: int = MAX_LINKS) -> Controller:
    if isinstance(policy, Controller):
        return policy
    interface = policy.interface
    if not isinstance(policy, WindowPolicy) or len(interface.columns) != 1 or interface.readings:
        raise InputError(
            "only a policy that reads one discrete observation a step can be a controller"
        )
    if policy.reads_rewards:
        raise InputError("a controller sees no rewards, and this policy remembers them")
    is_start = np.array(interface.columns[0].labels) == START
    later = np.flatnonzero(~is_start)
    first = np.flatnonzero(is_start) if is_start.any() else later

    automaton = WindowAutomaton(policy)
    starts = automaton.first(first)
    parts: list[tuple[Ints, Ints, Floats, Ints]] = []
    done = links = 0
    while done < len(automaton.graph):
        nodes = np.arange(done, len(automaton.graph))
        origins, choices, actions, chances = automaton.choices(nodes)
        if (links := links + len(choices) * len(later)) > max_links:
            raise TooLargeError(
                f"this policy's windows would make a controller with over {max_links:,} links. "
                "Use a shorter window, or plan a controller from a model."
            )
        symbols = np.tile(later, len(choices))
        targets = automaton.after(np.repeat(choices, len(later)), symbols, np.zeros(len(symbols)))
        parts.append((nodes[origins], actions, chances, targets.reshape(len(choices), -1)))
        done += len(nodes)
    owners, actions, chances, targets = map(np.concatenate, zip(*parts, strict=True))

    classes = _alike(owners, actions, chances, targets)
    kept = np.isin(owners, np.unique(classes, return_index=True)[1])
    table = np.zeros((1 + kept.sum(), len(is_start) + 1), np.int32)
    table[0, first], table[1:, later] = classes[starts], classes[targets[kept]]
    # What cannot happen follows what can, so that it adds nothing to the written form.
    table[0, np.setdiff1d(later, first)] = table[0, first[0]]
    table[1:, np.flatnonzero(is_start)] = table[1:, later[:1]]
    table[:, -1] = NOWHERE
    offsets = np.concatenate([[0], np.cumsum(np.bincount(classes[owners[kept]]))])
    return Controller(interface, table[0], offsets, actions[kept], chances[kept], table[1:])


def _alike(owners: Ints, actions: Ints, chances: Floats, targets: Ints) -> Ints:
    """A class for each node, numbered in order of first appearance."""
    odds = np.unique(chances, return_inverse=True)[1]
    classes, count = np.zeros(owners[-1] + 1, np.int64), 0
    while classes.max() + 1 > count:
        count = classes.max() + 1
        choices = np.column_stack([odds, classes[targets]])
        signatures = np.full((len(classes), actions.max() + 1), -1, np.int32)
        signatures[owners, actions] = Numbering(choices.shape[1]).number(choices)
        classes = Numbering(signatures.shape[1]).number(signatures)
    return classes
