"""Where the discounting starts, and what a policy is truly worth from there.

From the *padded* start a policy acts at once, on windows that are not yet full. In the paper's
*warm-up*, N unpaid actions fill the window first. They are uniformly random here, unless the worst
warm-up is asked for. Every bound holds for any warm-up.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.analysis.chain import MAX_LINKS, JointChain, joint_chain
from shortmem.analysis.finite_window.filtering import Branches, conditioned, steered
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.compiled import Floats, Ints
from shortmem.models import POMDP
from shortmem.policies import Controller, Policy

Bracket = Callable[[POMDP], tuple[float, float]]  # a proven range for the optimum, in rewards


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

    def chain(self, policy: Policy | ArrayLike, max_links: int = MAX_LINKS) -> JointChain:
        """The chain of (window, state) under a policy. Its `nodes` are the space's windows."""
        space, model = self.space, self.space.model
        table = space.probabilities(policy)
        if self.unpaid_steps:
            table[space.n_full :] = 1 / model.n_actions
        windows, actions = np.nonzero(table)
        width = len(space.first) + 1
        space.filter.require_room(len(windows) * width)
        successors = np.zeros((len(windows), width), np.int32)
        listed = space.successors.reshape(-1, model.n_actions, model.n_observations)
        # What cannot happen may lead anywhere.
        successors[:, : model.n_observations] = listed[space.stems[windows], actions].clip(0)
        starts = np.append(space.first, 0).clip(0)
        offsets = np.searchsorted(windows, np.arange(len(space) + 1))
        chances = table[windows, actions]
        controller = Controller(model.interface, starts, offsets, actions, chances, successors)
        return joint_chain(model, controller, max_links)

    def state_values(self, chain: JointChain) -> Floats:
        """(first windows, states): the true value in the model's units, 0 for what cannot occur."""
        model = self.space.model
        values = np.zeros((len(self.space), model.n_states))
        values[chain.nodes, chain.states] = model.sign * chain.values(model.discount)
        return values[self.windows]

    def true_values(self, policy: Policy | ArrayLike, max_links: int = MAX_LINKS) -> Floats:
        """What a policy is worth in the real model, given each first window."""
        return (self.beliefs * self.state_values(self.chain(policy, max_links))).sum(axis=1)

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
        beliefs, kinds = np.unique(self.beliefs, axis=0, return_inverse=True)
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
