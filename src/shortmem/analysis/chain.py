"""The Markov chain of a policy's memory and the hidden state, and its exact value.

Only the pairs that can be reached from the start are built. A discounted value solves
(I − βP)v = r. Since ‖(I − βP)⁻¹‖∞ = 1/(1 − β), the residual proves how close a solution is, and
none is returned unless its error is below TOLERANCE · max|r|/(1 − β).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.analysis.automata import Automaton, automaton_of
from shortmem.arrays import expand
from shortmem.compiled import Floats, Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.numbering import Numbering
from shortmem.policies import Policy

MAX_LINKS = 10_000_000
MAX_SWEPT_LINKS = 5_000_000_000  # links × horizon
TOLERANCE = 1e-11
SMALL = 1500  # chains up to this size are factorised at once
MAX_ITERATED_LINKS = 1_000_000_000  # links × iterations, past which a slow solve is given up
CHUNK = 100_000  # pairs × actions that are expanded at once
ROUND = 300  # links that cost as much time as one round of expanding, however small


@dataclass(frozen=True, eq=False)
class JointChain:
    automaton: Automaton
    nodes: Ints  # of the automaton, for each pair
    states: Ints
    start: Floats
    transitions: sparse.csr_array
    rewards: Floats

    def values(self, discount: float, horizon: int | None = None) -> Floats:
        """The value of starting in each pair."""
        if horizon is None:
            return solve_discounted(self.transitions, self.rewards, discount)
        affordable = MAX_SWEPT_LINKS // self.transitions.nnz
        patience = horizon if horizon <= affordable else affordable // 20
        values, error = sum_over_horizon(
            self.transitions.dot, self.rewards, discount, horizon, lambda done: done > patience
        )
        if error > TOLERANCE * np.abs(self.rewards).max() * discounted_steps(discount, horizon):
            raise TooLargeError("the joint chain is too large to follow over the whole horizon")
        return values


def joint_chain(model: POMDP, policy: Policy, max_links: int = MAX_LINKS) -> JointChain:
    """The chain for a policy that numbers actions and observations as the model does."""
    automaton, pairs = automaton_of(policy), Numbering(2)
    possible = np.flatnonzero(model.start)
    which, entries = expand(model.opening.indptr, possible)
    first_nodes = automaton.first(model.opening.indices[entries])
    first_pairs = pairs.number(np.column_stack([first_nodes, possible[which]]))
    first_chances = model.start[possible[which]] * model.opening.data[entries]

    lengths, targets, chances, rewards = [], [], [], []
    done = links = 0
    while done < len(pairs):
        nodes, states = pairs.rows[done : done + CHUNK // model.n_actions].astype(np.int64).T
        origins, choices, actions, probabilities = automaton.choices(nodes)
        rows = actions.astype(np.int64) * model.n_states + states[origins]
        links += max(
            model.count_outcomes(rows),
            len(nodes) * model.n_actions // 8,
            min(ROUND, max_links // 1000),
        )
        # Each pair that is waiting will need about as many links as those before it.
        if links * len(pairs) / (done + len(nodes)) > 2 * max_links or links > max_links:
            raise TooLargeError(f"the joint chain has more than {max_links:,} links")
        outcomes = model.outcomes(rows)
        next_nodes = automaton.after(
            choices[outcomes.origins], outcomes.observations, outcomes.rewards
        )
        targets.append(pairs.number(np.column_stack([next_nodes, outcomes.next_states])))
        chances.append(probabilities[outcomes.origins] * outcomes.probabilities)
        lengths.append(np.bincount(origins[outcomes.origins]))
        rewards.append(np.bincount(origins, probabilities * model.rewards.ravel()[rows]))
        done += len(nodes)

    offsets = np.concatenate([[0], np.cumsum(np.concatenate(lengths))])
    parts = (
        np.concatenate(chances),
        np.concatenate(targets).astype(np.int32),
        offsets.astype(np.int32),
    )
    transitions = sparse.csr_array(parts, shape=(done, done))
    start = np.bincount(first_pairs, first_chances, minlength=done).astype(float)
    nodes, states = pairs.rows.T
    return JointChain(automaton, nodes, states, start, transitions, np.concatenate(rewards))


def discounted_steps(discount: float, steps: int) -> float:
    """1 + β + … + β^(steps − 1), for at least one step."""
    if discount in (0, 1):
        return float(steps**discount)
    return -math.expm1(steps * math.log(discount)) / (1 - discount)


def sum_over_horizon(
    step: Callable[[Floats], Floats],
    rewards: Floats,
    discount: float,
    horizon: int,
    late: Callable[[int], bool],
) -> tuple[Floats, float]:
    """Σ βᵗ Pᵗ r over the horizon, where `step` applies P, and a bound on its error.

    P only averages. So no later Pᵗ r leaves the range of this one, or moves further in a step than
    this one did. The sum ends once that settles the rest, or once the steps done are `late`.
    """
    allowed = TOLERANCE * np.abs(rewards).max() * discounted_steps(discount, horizon)
    values, paid, weight = np.zeros(len(rewards)), rewards, 1.0
    for done in range(1, horizon):
        values += weight * paid
        before, paid, weight = paid, step(paid), weight * discount
        if (hurried := late(done)) or done % 8 == 0:
            rest = weight * discounted_steps(discount, horizon - done)
            drift = min(np.ptp(paid), (horizon - done - 1) * np.abs(paid - before).max())
            if hurried or rest * drift <= allowed:
                return values + rest * paid, float(rest * drift)
    return values + weight * paid, 0.0


def solve_discounted(transitions: sparse.csr_array, rewards: Floats, discount: float) -> Floats:
    """The solution of v = rewards + discount · transitions v."""
    from scipy.sparse.linalg import bicgstab, splu

    size, scale = len(rewards), np.abs(rewards).max()
    if scale == 0:
        return np.zeros(size)
    system = sparse.eye_array(size, format="csr") - discount * transitions
    # Rounding alone leaves a residual in proportion to the values.
    allowed = max(TOLERANCE, 1e-14 / (1 - discount))
    values, inverse, iterations, work, before = np.zeros(size), None, 150, 0, np.inf
    for attempt in range(12):
        residual = rewards / scale - system @ values
        if (error := np.abs(residual).max()) <= allowed:
            return values * scale
        # Krylov methods crawl along long corridors, which factorise with little fill.
        if size <= SMALL or (attempt >= 4 and (size <= 10 * SMALL or system.nnz <= 4 * size)):
            values += splu(system.tocsc()).solve(residual)
            continue
        if inverse is not None and work > MAX_ITERATED_LINKS and error > before / 100:
            break
        if attempt and inverse is None and error > before / 1000 and system.diagonal().all():
            inverse, iterations = _gauss_seidel(system), 300
        work, before = work + iterations * system.nnz, error
        with np.errstate(all="ignore"):
            step, _ = bicgstab(
                system,
                residual / error,
                rtol=0,
                atol=allowed / error,
                maxiter=iterations,
                M=inverse,
            )
        if np.abs(residual - error * (system @ step)).max() < error:
            values += error * step
        else:  # BiCGSTAB can break down. Plain sweeps cannot, and give it a new start.
            for _ in range(50):
                values += rewards / scale - system @ values
    raise TooLargeError("the joint chain's equations are too large to solve")


def _gauss_seidel(system: sparse.csr_array) -> Any:
    """A sweep backward and one forward, as a preconditioner for a chain that mixes slowly."""
    from scipy.sparse.linalg import LinearOperator, splu

    lower, upper = (
        splu(half(system, format="csc"), permc_spec="NATURAL", diag_pivot_thresh=0)
        for half in (sparse.tril, sparse.triu)
    )
    diagonal = system.diagonal()
    return LinearOperator(
        system.shape, lambda x: lower.solve(diagonal * upper.solve(x)), dtype=float
    )
