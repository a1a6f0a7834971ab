"""Where the discounting starts, and what a policy is truly worth from there.

From the *padded* start a policy acts at once, on windows that are not yet full. In the paper's
*warm-up*, N unpaid actions fill the window first. They are uniformly random here, unless the worst
warm-up is asked for. Every bound holds for any warm-up.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.analysis.chain import MAX_LINKS, JointChain, joint_chain
from shortmem.analysis.finite_window.filtering import Branches, conditioned, distinct, steered
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Controller, Policy

MAX_FIRST_BELIEFS = 5000

Bracket = Callable[[POMDP], tuple[float, float]]  # proves a range for the optimum, in own units


class WindowChain(NamedTuple):
    """Windows with the same stem and the same chances of acting share a future, and so a node."""

    pairs: JointChain  # of a node and a state
    nodes: Ints  # for each window
    stems: Ints  # for each node
    probabilities: Floats  # (nodes, actions)


class Start:
    """The first windows that are paid for: their numbers, and the exact belief in each."""

    windows: Ints

    def __init__(self, space: WindowSpace, warm_up: bool = False) -> None:
        self.space = space
        self.unpaid_steps = space.length if warm_up else 0
        symbols, self._opening, self.beliefs = conditioned(space.filter.opening)
        self.windows = space.first[symbols]
        self._steps: list[Branches] = []
        for level in space.descend(symbols, self.beliefs, self.unpaid_steps):
            self._steps.append(level.branches)
            self.windows, self.beliefs = level.nodes, level.beliefs

    @cached_property
    def chances(self) -> Floats:
        """The chance of each first window."""
        chances = self._opening
        for branches in self._steps:
            chances = chances[branches.parents] * branches.chances / self.space.model.n_actions
        return chances

    def mean(self, values: Floats, worst: bool = False) -> float:
        """The expectation of a value for each first window, or its largest under any warm-up."""
        if worst:
            return float(self._opening @ steered(self._steps, values))
        return float(self.chances @ values)

    def chain(self, policy: Policy | ArrayLike, max_links: int = MAX_LINKS) -> WindowChain:
        """The chain of memory and state under a policy, from this start."""
        space, model = self.space, self.space.model
        table = space.probabilities(policy)
        if self.unpaid_steps:
            table[space.n_full :] = 1 / model.n_actions
        examples, nodes = distinct(np.column_stack([space.stems, table]))
        stems, table = space.stems[examples], table[examples]
        owners, actions = np.nonzero(table)
        width = len(space.first) + 1
        space.filter.require_room(len(owners) * width)
        successors = np.zeros((len(owners), width), np.int32)
        listed = space.successors.reshape(-1, model.n_actions, model.n_observations)
        # What cannot happen is ABSENT, and so leads to the last window's node, as good as any.
        successors[:, : model.n_observations] = nodes[listed[stems[owners], actions]]
        starts = np.append(nodes[space.first], 0)
        offsets = np.searchsorted(owners, np.arange(len(examples) + 1))
        chances = table[owners, actions]
        controller = Controller(model.interface, starts, offsets, actions, chances, successors)
        return WindowChain(joint_chain(model, controller, max_links), nodes, stems, table)

    def state_values(self, policy: Policy | ArrayLike, max_links: int = MAX_LINKS) -> Floats:
        """(first windows, states): a policy's true value, or 0 where the state cannot occur."""
        model, (pairs, nodes, stems, _) = self.space.model, self.chain(policy, max_links)
        values = np.zeros((len(stems), model.n_states))
        values[pairs.nodes, pairs.states] = model.sign * pairs.values(model.discount)
        return values[nodes[self.windows]] * (self.beliefs > 0)

    def true_values(self, policy: Policy | ArrayLike, max_links: int = MAX_LINKS) -> Floats:
        """What a policy is worth in the real model, given each first window."""
        return (self.beliefs * self.state_values(policy, max_links)).sum(axis=1)

    def error(self, truth: Floats, values: Floats, worst: bool = False) -> float:
        """E|truth − value| over first windows, where `values` has an entry for every window."""
        return self.mean(np.abs(truth - values[self.windows]), worst)

    def model(self) -> POMDP:
        """A model that begins at this start. Its optimal value is the mean of J*(first window).

        After a warm-up, its first observation says which belief the first window leaves.
        """
        model = self.space.model
        if not self.unpaid_steps:
            return model
        examples, kinds = distinct(self.beliefs)
        if len(examples) > MAX_FIRST_BELIEFS:
            raise TooLargeError(
                f"the warm-up leaves {len(examples):,} beliefs, too many to plan for"
            )
        beliefs = self.beliefs[examples]
        count = max(len(beliefs), model.n_observations)
        joint = np.zeros((model.n_states, count))
        joint[:, : len(beliefs)] = beliefs.T * np.bincount(kinds, self.chances)
        start = joint.sum(axis=1)
        joint[start == 0, 0] = 1
        emissions = model.emissions.copy()
        emissions.resize((emissions.shape[0], count))
        return replace(
            model,
            start=start,
            emissions=emissions,
            first_emissions=sparse.csr_array(joint / joint.sum(axis=1, keepdims=True)),
            observations=tuple(map(str, range(count))),
        )
