"""The moment-matching policy (Definition B.1), and the low rank that it reveals.

Fix a level h, and let the window that ends there begin at level b. A *prefix* x holds the states,
observations and actions from level b on. The policy μ(a | x) = E_π[π(a | z) | x] forgets all that
came before b, yet gives the window at h the law that π gives it. So for any roll-in π′ up to b,
E[g(z_h)] = ⟨ζ(π′), ξ(g, π)⟩, where ζ is the law of the state at b (Lemma B.2).

μ is uniform on the prefixes that π never reaches. If observations depend on the action before
them, ζ is the law of that action and the state together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.analysis.episodic.bellman import ClassOnModel
from shortmem.analysis.episodic.megastates import MAX_LINKS, MegastateMDP, PolicyLike
from shortmem.analysis.episodic.reach import Reach
from shortmem.arrays import expand
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models.episodic import EpisodicPOMDP
from shortmem.numbering import Numbering
from shortmem.policies.function_class import Member


class _Stage(NamedTuple):
    """The pairs of a megastate and a prefix that can occur together at one level."""

    megastates: Ints
    prefixes: Ints


class MomentMatching:
    """For one level. `prefixes[k]` lists those that end k levels after `first_level`.

    A row of it is the first state, then observations and actions in turn. Those fix the later
    states, by Lemma C.1.
    """

    def __init__(self, mdp: MegastateMDP, level: int) -> None:
        if not 0 <= level < mdp.horizon:
            raise InputError(f"the level must be from 0 to {mdp.horizon - 1}, not {level}")
        self.mdp = mdp
        self.level = level
        self.first_level = first = max(level - mdp.window, 0)
        self.prefixes: list[Ints] = []
        self._stages: list[_Stage] = []
        self._moves: list[sparse.csr_array] = []  # from (pair, action) to the next stage's pair
        seen, n_actions = mdp.windows[first].observations[:, -1], mdp.model.n_actions
        self._add_stage(np.arange(len(seen)), np.column_stack([mdp.states[first], seen]))
        for before in range(first, level):
            megastates, prefixes = self._stages[-1]
            moves = mdp.transitions[before]
            rows = (megastates[:, None] * n_actions + np.arange(n_actions)).ravel()
            if np.diff(moves.indptr)[rows].sum() > MAX_LINKS:
                raise TooLargeError(f"the prefixes have more than {MAX_LINKS:,} transitions")
            origins, entries = expand(moves.indptr, rows)
            pairs, actions = np.divmod(origins, n_actions)
            seen = mdp.windows[before + 1].observations[moves.indices[entries], -1]
            longer = np.column_stack([self.prefixes[-1][prefixes[pairs]], actions, seen])
            targets = self._add_stage(moves.indices[entries], longer)
            self._moves.append(sparse.csr_array((moves.data[entries], (origins, targets))))
        self._entering, self._emitting = self._factors()

    def _add_stage(self, megastates: Ints, prefixes: Ints) -> Ints:
        known, pairs = Numbering(prefixes.shape[1]), Numbering(2)
        numbers = pairs.number(np.column_stack([megastates, known.number(prefixes)]))
        self.prefixes.append(known.rows)
        self._stages.append(_Stage(*pairs.rows.T.astype(np.int64)))
        return numbers

    def _factors(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The laws of ζ's index after each (megastate, action), and of the prefix given it."""
        mdp, model, first = self.mdp, self.mdp.model, self.first_level
        reach, size = Reach(model), model.n_states
        if first == 0:
            indices, table = reach.first, model.opening
            entering = sparse.csr_array(model.start[None, indices])
        else:
            rows = (mdp.states[first - 1][:, None] + np.arange(model.n_actions) * size).ravel()
            origins, moves = expand(model.transitions.indptr, rows)
            table, arrivals = model.emissions, model.arrival_rows[moves]
            if (table != sparse.vstack([table[:size]] * model.n_actions)).nnz == 0:
                arrivals = arrivals % size
            indices, columns = np.unique(arrivals, return_inverse=True)
            entering = sparse.csr_array((model.transitions.data[moves], (origins, columns)))
        self._states = indices % size
        known, (which, entries) = Numbering(2), expand(table.indptr, indices)
        known.number(self.prefixes[0])
        prefixes = known.number(np.column_stack([self._states[which], table.indices[entries]]))
        return entering, sparse.csr_array((table.data[entries], (which, prefixes)))

    def policy(self, policy: PolicyLike) -> list[Floats]:
        """μ for each level from `first_level` to `level`: (prefixes, actions)."""
        tables = self.mdp.probabilities(policy)
        law, matched = self.mdp.occupancy(tables)[self.first_level], []
        for k, (megastates, prefixes) in enumerate(self._stages):
            joint = law[:, None] * tables[self.first_level + k][megastates]
            sums = np.column_stack([np.bincount(prefixes, column) for column in joint.T])
            sums[sums.sum(axis=1) == 0] = 1
            matched.append(sums / sums.sum(axis=1, keepdims=True))
            if k < len(self._moves):
                law = joint.ravel() @ self._moves[k]
        return matched

    def occupancy(self, roll_in: PolicyLike, matched: PolicyLike) -> Floats:
        """The law of the megastate at `level` if `roll_in` hands over to `matched`'s μ."""
        law = self.mdp.occupancy(roll_in)[self.first_level]
        for stage, moves, table in zip(
            self._stages, self._moves, self.policy(matched), strict=False
        ):
            law = (law[:, None] * table[stage.prefixes]).ravel() @ moves
        return np.bincount(self._stages[-1].megastates, law).astype(float)

    def past(self, roll_in: PolicyLike, linear: bool = False) -> Floats:
        """ζ(π): the law of the state at `first_level` or, if `linear`, E ψ(s, a) just before it."""
        if self.first_level == 0:
            return np.ones(1) if linear else self._entering.toarray()[0]
        before, tables = self.first_level - 1, self.mdp.probabilities(roll_in)
        joint = self.mdp.occupancy(tables)[before][:, None] * tables[before]
        if not linear:
            return joint.ravel() @ self._entering
        features = self._linear_dynamics()[0][:, self.mdp.states[before] - self._offset(before)]
        return np.einsum("za,azk->k", joint, features)

    def future(self, values: Floats, matched: PolicyLike, linear: bool = False) -> Floats:
        """ξ(g, π): the mean under π's μ of g, given as `values` by megastate, for each of ζ's."""
        values, tables = values[self._stages[-1].megastates], self.policy(matched)
        for k in reversed(range(len(self._moves))):
            chances = tables[k][self._stages[k].prefixes]
            values = (chances * (self._moves[k] @ values).reshape(chances.shape)).sum(axis=1)
        by_prefix = np.zeros(len(self.prefixes[0]))
        by_prefix[self._stages[0].prefixes] = values  # Megastates with one prefix agree.
        by_state = self._emitting @ by_prefix
        if not linear:
            return by_state
        if self.first_level == 0:
            return self._entering @ by_state
        return (
            self._linear_dynamics()[1][:, self._states - self._offset(self.first_level)] @ by_state
        )

    def _linear_dynamics(self) -> tuple[Floats, Floats]:
        model = self.mdp.model
        if not isinstance(model, EpisodicPOMDP) or model.linear is None:
            raise InputError(f"{model.name} does not come with the features of a linear MDP")
        before = self.first_level - 1
        return model.linear.features[before], model.linear.measures[before]

    def _offset(self, level: int) -> int:
        assert isinstance(self.mdp.model, EpisodicPOMDP)
        return int(self.mdp.model.offsets[level])


def factorise(
    analysis: ClassOnModel,
    level: int,
    policies: Sequence[PolicyLike] | None = None,
    members: Sequence[Member] | None = None,
    linear: bool = False,
) -> tuple[Floats, Floats]:
    """ζ for each policy and ξ for each member, as rows, such that E*_h(π, f) = ⟨ζ(π), ξ(f)⟩.

    They have a column for each state (Lemma B.9) or, if `linear`, each feature (Lemma B.11).
    """
    policies, members = analysis.roll_ins(policies, members)
    matching = MomentMatching(analysis.mdp, level)
    past = [matching.past(policy, linear) for policy in policies]
    future = [
        matching.future(analysis.residuals(level, f), analysis.greedy(f), linear) for f in members
    ]
    return np.array(past), np.array(future)


def moment_matched_rank(analysis: ClassOnModel) -> int:
    """The greatest rank of any level's E*, over the class's own greedy policies."""
    factors = (factorise(analysis, level) for level in range(analysis.mdp.horizon))
    return max(analysis.rank(past @ future.T) for past, future in factors)
