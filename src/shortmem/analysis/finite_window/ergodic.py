"""The long run of a window policy (Kara's Section III-A).

The window and the hidden state form a Markov chain. On a finite model, Assumption 2 says that it
has one closed class, which is aperiodic. Assumption 3 implies this (Lemma 1).

The stationary law q(h) of the state given the window is *not* the filter from the stationary law
of the state, unless the policy reads at most the newest observation: the actions in a window tell
of older history. Rare windows need small relative errors, so the law is found by elimination
without subtraction (Grassmann, Taksar and Heyman) or, if large, balanced entry by entry.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.analysis.chain import MAX_LINKS
from shortmem.analysis.finite_window.filtering import conditioned
from shortmem.analysis.finite_window.space import ABSENT, WindowSpace
from shortmem.analysis.finite_window.start import Start, WindowChain
from shortmem.arrays import owners_of
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Policy, WindowPolicy

MAX_ELIMINATED = 600  # larger chains are iterated
IMBALANCE = 1e-13  # the relative gap that may remain between the flows into and out of a pair
SWEEPS = 100
ROUNDS = 8


class NotErgodicError(InputError):
    """The chain of window and state is reducible or periodic."""


@dataclass(frozen=True, eq=False)
class StationaryLaw:
    space: WindowSpace
    policy: Floats  # (windows, actions)
    joint: Floats  # (windows, states). The action is then drawn from `policy`.

    @cached_property
    def windows(self) -> Floats:
        return self.joint.sum(axis=1)

    @property
    def states(self) -> Floats:
        return self.joint.sum(axis=0)

    @property
    def pairs(self) -> Floats:
        """(windows, actions)"""
        return self.windows[:, None] * self.policy

    @property
    def triples(self) -> Floats:
        """(windows, states, actions)"""
        return self.joint[:, :, None] * self.policy[:, None, :]

    @property
    def prior(self) -> Floats:
        """(symbols, states): the newest observation and the state, for `WindowSpace.filtered`."""
        visited = np.flatnonzero(self.windows)
        prior = np.zeros((len(self.space.first), self.space.model.n_states))
        np.add.at(prior, self.space.windows(visited).observations[:, -1], self.joint[visited])
        return prior

    @cached_property
    def beliefs(self) -> Floats:
        """The table q. Windows that do not recur keep the filter from the default prior."""
        table = self.space.filtered()
        visited, _, table[visited] = conditioned(self.joint)
        return table


def stationary_law(
    space: WindowSpace,
    policy: Policy | ArrayLike,
    warm_up: bool = False,
    max_links: int = MAX_LINKS,
) -> StationaryLaw:
    """The law that the chain settles to from that start. Raises NotErgodicError if none."""
    table = space.probabilities(policy)
    chain = Start(space, warm_up).chain(table, max_links)
    links = chain.pairs.transitions.copy()
    links.sum_duplicates()
    links.eliminate_zeros()
    kept = _recurrent(links)
    links = links[kept][:, kept]
    masses = np.zeros((len(chain.stems), space.model.n_states))
    balanced = _eliminated(links.toarray()) if len(kept) <= MAX_ELIMINATED else _iterated(links)
    masses[chain.pairs.nodes[kept], chain.pairs.states[kept]] = balanced
    return StationaryLaw(space, table, _step_later(space, chain, masses))


def state_minorant(model: POMDP) -> Floats:
    """Assumption 3's largest measure below every T(· | x, u). It must not be all 0."""
    return model.transitions.min(axis=0).toarray().ravel()


def action_minorant(space: WindowSpace, policy: Policy | ArrayLike) -> Floats:
    """Assumption 3's largest measure below the policy in every full window."""
    return space.probabilities(policy)[: space.n_full].min(axis=0)


def perturbed(policy: WindowPolicy, rate: float) -> WindowPolicy:
    """The policy that acts at random with probability `rate`, and so has a minorant."""
    if not 0 <= rate <= 1:
        raise InputError(f"the rate of random actions must be between 0 and 1, not {rate}")
    exploration = rate + (1 - rate) * policy.exploration
    return WindowPolicy(
        policy.interface, policy.basis, policy.weights, policy.rule, policy.temperature, exploration
    )


def _step_later(space: WindowSpace, chain: WindowChain, masses: Floats) -> Floats:
    """The law of (window, state), one step after a law of (node, state)."""
    model, count = space.model, space.model.n_observations
    joint = np.zeros((len(space), model.n_states))
    for action in range(model.n_actions):
        moves = slice(action * count, (action + 1) * count)
        leaving = np.zeros((len(space.successors), model.n_states))
        np.add.at(leaving, chain.stems, masses * chain.probabilities[:, [action]])
        arriving, targets = leaving @ model.transition_matrix(action), space.successors[:, moves]
        stems, seen = np.nonzero(targets != ABSENT)
        np.add.at(
            joint, targets[stems, seen], arriving[stems] * space.filter.likelihoods[moves][seen]
        )
    return joint


def _recurrent(links: sparse.csr_array) -> Ints:
    """The members of the one closed class, after checking that it is aperiodic."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    count, classes = connected_components(links, connection="strong")
    origins, targets = owners_of(links.indptr), links.indices
    closed = np.ones(count, bool)
    closed[classes[origins[classes[origins] != classes[targets]]]] = False
    if closed.sum() > 1:
        raise NotErgodicError(
            f"the chain of window and state is reducible: it can end in any of {closed.sum():,} "
            "closed classes. Mixing in random actions mends this if the policy is the cause."
        )
    members = np.flatnonzero(closed[classes])
    depths = dijkstra(links, indices=members[0], unweighted=True)
    inside = closed[classes[origins]]
    period = np.gcd.reduce((depths[origins[inside]] + 1 - depths[targets[inside]]).astype(int))
    if period > 1:
        raise NotErgodicError(
            f"the chain of window and state is periodic, with period {period}. Mixing in random "
            "actions mends this if the policy is the cause."
        )
    return members


def _eliminated(links: Floats) -> Floats:
    for last in range(len(links) - 1, 0, -1):
        links[:last, last] /= links[last, :last].sum()
        entering = np.flatnonzero(links[:last, last])
        links[entering, :last] += np.outer(links[entering, last], links[last, :last])
    law = np.ones(len(links))
    for last in range(1, len(links)):
        law[last] = law[:last] @ links[:last, last]
    return law / law.sum()


def _iterated(links: sparse.csr_array) -> Floats:
    from scipy.sparse.linalg import gcrotmk

    inflow, size = links.T.tocsr(), links.shape[0]
    law, floor = np.full(size, 1 / size), np.finfo(float).tiny
    for _ in range(ROUNDS):
        for _ in range(SWEEPS):
            law, before = np.maximum(inflow @ law, floor), law
            if np.abs(imbalance := law / before - 1).max() <= IMBALANCE:
                return law / law.sum()
        # The chain mixes slowly. Solve for the factor by which each entry is still off.
        scaled = sparse.diags_array(1 / before) @ inflow @ sparse.diags_array(before)
        change, _ = gcrotmk(sparse.eye_array(size) - scaled, imbalance, rtol=1e-6, maxiter=10)
        law = before * np.clip(1 + change, 1e-3, 1e3)
        law /= law.sum()
    raise TooLargeError("the chain of window and state mixes too slowly for its size")
