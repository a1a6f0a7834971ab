"""Where TD and Q-learning with linear features end up, found without sampling.

Equation 12 converges to the fixed point of ΠT^γ (Theorem 1), and equation 13, when it converges,
to that of ΠT (Theorem 3). Both operators belong to the window MDP of the stationary law's table
q, and Π projects under that law. Values are in the model's own units.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.analysis.chain import solve_discounted
from shortmem.analysis.finite_window.ergodic import StationaryLaw
from shortmem.analysis.finite_window.mdp import WindowMDP
from shortmem.analysis.finite_window.projection import Projection, pair_features, window_features
from shortmem.compiled import Floats
from shortmem.errors import DivergenceError

SETTLED = 1e-14  # a change this small, as a share of the values, is rounding
RUNAWAY = 1e9  # values this many times max|c|/(1 − β) have diverged
MAX_ITERATIONS = 200_000
PROBES = 4


@dataclass(frozen=True, eq=False)
class Limit:
    theta: Floats
    values: Floats  # θᵀφ: (windows,) for TD, and (windows, actions) for Q-learning
    mdp: WindowMDP
    projection: Projection


def td_limit(law: StationaryLaw, features: Any = "tabular") -> Limit:
    """The limit of equation 12 under the law's policy."""
    mdp, discount = WindowMDP(law.space, law.beliefs), law.space.model.discount
    projection = Projection(
        window_features(law.space, features), law.windows, law.space.max_entries
    )
    payoffs = projection.fit @ (law.policy * mdp.payoffs).sum(axis=1)
    ahead = mdp.transitions(law.policy) @ projection.features
    if projection.indicators:  # The classes form a Markov chain of their own.
        theta = solve_discounted((projection.fit @ ahead).tocsr(), payoffs, discount)
    else:
        used, theta = np.flatnonzero(projection.fit.any(axis=1)), np.zeros(len(payoffs))
        system = np.eye(len(used)) - discount * projection.fit[used] @ ahead[:, used]
        theta[used] = np.linalg.solve(system, payoffs[used])
    return Limit(theta, projection.features @ theta, mdp, projection)


def q_learning_limit(law: StationaryLaw, features: Any = "tabular") -> Limit:
    """The fixed point of ΠT under the law's exploration policy, by iteration from 0.

    It is the limit of equation 13 for indicators, in the exactly linear case, and under
    Assumption 5. Otherwise the iteration may raise DivergenceError.
    """
    mdp, model = WindowMDP(law.space, law.beliefs), law.space.model
    projection = Projection(pair_features(law.space, features), law.pairs, law.space.max_entries)
    scale = np.abs(model.rewards).max() / (1 - model.discount)
    q, smallest = np.zeros(law.policy.shape), np.inf
    for _ in range(MAX_ITERATIONS):
        theta = projection.fit @ mdp.optimal_operator(q).ravel()
        q, before = (projection.features @ theta).reshape(q.shape), q
        change, size = np.abs(q - before).max(), np.abs(q).max()
        # An ill-conditioned fit rounds more coarsely, and then the changes stop falling.
        if change <= SETTLED * size or smallest <= change <= 1000 * SETTLED * size:
            return Limit(theta, q, mdp, projection)
        if size > RUNAWAY * scale:
            break
        smallest = min(smallest, change)
    raise DivergenceError(
        "the projected Bellman operator does not settle with these features and this exploration "
        "policy. Use indicator features, or a policy that meets Assumption 5."
    )


def is_exactly_linear(mdp: WindowMDP, features: Any) -> bool:
    """Whether the payoffs and each column of the kernel lie in the span (Section IV-A).

    That is so if and only if Tf does for every f, which a few random f decide with probability 1.
    The test covers the full windows, with every action.
    """
    space, n_actions = mdp.space, mdp.model.n_actions
    full = np.repeat(np.arange(len(space)) < space.n_full, n_actions)
    projection = Projection(pair_features(space, features), full / full.sum(), space.max_entries)
    scale = np.abs(mdp.payoffs).max() or 1.0
    probes = np.random.default_rng(0).normal(0, scale, (PROBES, len(space)))
    images = (mdp.backup(values) for values in (np.zeros(len(space)), *probes))
    return all(np.abs(q - projection(q))[: space.n_full].max() <= 1e-9 * scale for q in images)
