"""A finite class against a model: realisability, completeness, Bellman errors and their rank.

Functions are compared on the windows that can occur, as in Assumption 2.2.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from shortmem.analysis.episodic.megastates import MegastateMDP, PolicyLike
from shortmem.compiled import Floats
from shortmem.errors import TooLargeError
from shortmem.models import POMDP
from shortmem.policies.function_class import FiniteClass, Member

TOLERANCE = 1e-9  # as a share of the largest value
MAX_MEMBERS = 5000
MAX_VALUES = 200_000_000


class ClassOnModel:
    """`values[h]` holds G's functions at the megastates of level h, with F's first."""

    def __init__(self, model: POMDP, functions: FiniteClass) -> None:
        functions.check_fits(model.name, model.interface, model.horizon)
        self.functions = functions
        self.mdp = MegastateMDP(model, functions.window)
        if model.n_actions * np.dot(self.mdp.sizes, functions.totals) > MAX_VALUES:
            raise TooLargeError(f"the class has over {MAX_VALUES:,} values on {model.name}")
        self.values = [functions.values(h, windows) for h, windows in enumerate(self.mdp.windows)]
        self._tolerance = TOLERANCE * max(np.abs(table).max() for table in self.values)

    def _backups(self, level: int, which: slice) -> Floats:
        last = level + 1 == self.mdp.horizon
        return self.mdp.backup(level, np.zeros(0) if last else self.values[level + 1][..., which])

    def nearest_to_optimal(self) -> tuple[Member, float]:
        """The member of F that is closest to Q*, and its greatest error."""
        errors = [
            np.abs(table[..., :size] - best[..., None]).max(axis=(0, 1))
            for table, best, size in zip(
                self.values, self.mdp.optimal_values, self.functions.sizes, strict=True
            )
        ]
        if not self.functions.product:
            errors = [np.max(errors, axis=0)] * len(errors)
        return tuple(int(own.argmin()) for own in errors), float(max(own.min() for own in errors))

    @property
    def realisable(self) -> bool:
        """Assumption 2.3."""
        return bool(self.nearest_to_optimal()[1] <= self._tolerance)

    def completeness_error(self) -> float:
        """The greatest distance from the backup of a function in F to the nearest one in G."""
        from scipy.spatial.distance import cdist

        worst = 0.0
        for level, size in enumerate((*self.functions.sizes[1:], 1)):
            backups, own = self._backups(level, slice(size)), self.values[level]
            flat = (table.reshape(-1, table.shape[2]).T for table in (backups, own))
            worst = max(worst, cdist(*flat, "chebyshev").min(axis=1).max())
        return float(worst)

    @property
    def complete(self) -> bool:
        """Assumption 2.4."""
        return bool(self.completeness_error() <= self._tolerance)

    def members(self) -> list[Member]:
        if self.functions.log_size() > np.log(MAX_MEMBERS):
            raise TooLargeError(f"the class has over {MAX_MEMBERS:,} members. Name those to use.")
        if self.functions.product:
            return list(product(*map(range, self.functions.sizes)))
        return [(own,) * self.mdp.horizon for own in range(self.functions.sizes[0])]

    def greedy(self, member: Member) -> list[Floats]:
        """π_f, as each level's probabilities."""
        certain = np.eye(self.mdp.model.n_actions)
        pairs = zip(self.values, member, strict=True)
        return [certain[table[..., own].argmax(axis=1)] for table, own in pairs]

    def residuals(self, level: int, member: Member) -> Floats:
        """(f_h − T f_{h+1})(z, π_f(z)) at each megastate z."""
        own, after = self.values[level][..., member[level]], (*member, 0)[level + 1]
        gaps = own - self._backups(level, slice(after, after + 1))[..., 0]
        return gaps[np.arange(len(own)), own.argmax(axis=1)]

    def roll_ins(
        self, policies: Sequence[PolicyLike] | None, members: Sequence[Member] | None
    ) -> tuple[Sequence[PolicyLike], Sequence[Member]]:
        """The defaults: all of F's members, and their greedy policies."""
        members = self.members() if members is None else members
        return list(map(self.greedy, members)) if policies is None else policies, members

    def bellman_errors(
        self,
        level: int,
        policies: Sequence[PolicyLike] | None = None,
        members: Sequence[Member] | None = None,
    ) -> Floats:
        """(policies, members): the average Bellman error E_h(π, f) of Section 5.1."""
        policies, members = self.roll_ins(policies, members)
        laws = np.array([self.mdp.occupancy(policy)[level] for policy in policies])
        return laws @ np.array([self.residuals(level, member) for member in members]).T

    def rank(self, errors: Floats) -> int:
        """The rank of a matrix of errors, with rounding at the class's scale taken as zero."""
        return int(np.linalg.matrix_rank(errors, tol=self._tolerance * max(errors.shape) ** 0.5))

    def bellman_rank(self) -> int:
        """The greatest rank of any level's errors, over the class's own greedy policies."""
        return max(self.rank(self.bellman_errors(level)) for level in range(self.mdp.horizon))
