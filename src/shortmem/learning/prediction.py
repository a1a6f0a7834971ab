"""Estimating a given policy's value from experience: TD(λ) and LSTD(λ).

Both converge to the fixed point of the projected Bellman equation (Kara's Theorem 1). A window is
not a state, so that limit is biased, and the interval covers only the noise around it. It comes
from independent runs, whose average is the estimate. TD's runs all start from 0, so its interval
also reaches as far as their errors say that they have yet to go.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from shortmem.analysis import Value
from shortmem.arrays import with_room
from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError
from shortmem.features import Basis, Features
from shortmem.learning.base import Task, batch_size
from shortmem.learning.linear_values import LinearValues, Totals, check_trace
from shortmem.policies import Policy
from shortmem.sources import Source
from shortmem.steps import IDLE, STEP, TERMINATED, Steps

RUNS = 8
MAX_DENSE_FEATURES = 3000
MAX_LSTD_ENTRIES = 20_000_000


class Predictor(ABC):
    @abstractmethod
    def update(self, batch: Steps, features: Features) -> None: ...

    @abstractmethod
    def theta(self) -> Floats: ...

    def shortfall(self) -> float:
        """Roughly how far its values still are below their limit."""
        return 0.0


class TemporalDifference(Predictor):
    """Kara's equation 12, or with a trace, TD(λ) in its forward view."""

    def __init__(
        self,
        basis: Basis,
        source: Source,
        *,
        step_size: str | float | None = None,
        trace: float = 0.0,
    ) -> None:
        self.values = LinearValues(basis, source, 1, step_size, trace)
        self._marks: list[Totals] = []  # each time that the steps have doubled

    def update(self, batch: Steps, features: Features) -> None:
        totals = self.values.totals
        # Only with indicators is the mean error sure to be 0 in the limit.
        if features.values is None and (
            not self._marks or totals.steps >= 2 * self._marks[-1].steps
        ):
            self._marks.append(totals)
        self.values.update(batch, features)

    def shortfall(self) -> float:
        """The late errors' mean, which a gap common to all windows leaves at gap/lookahead."""
        if not self._marks:
            return 0.0
        now, since = self.values.totals, self._marks[-2:][0]
        _, discount, trace, *_ = self.values.settings
        mean_error = (now.errors - since.errors) / max(now.steps - since.steps, 1)
        return mean_error * (1 - discount * trace) * self.values.lookahead

    def theta(self) -> Floats:
        return self.values.theta[:, 0]


class LeastSquares(Predictor):
    """LSTD: solves Σ z (r + β φ′ᵀθ − φᵀθ) = 0, where z is φ or, with a trace, its decaying sum."""

    def __init__(self, basis: Basis, source: Source, *, trace: float = 0.0) -> None:
        check_trace(trace)
        self.basis, self.discount, self.trace = basis, source.discount, trace
        self.system = sparse.csr_array((0, 0))
        self.payments, self.visits = np.zeros(0), np.zeros(0)
        self._pending: list[sparse.csr_array] = []

    def update(self, batch: Steps, features: Features) -> None:
        size, rows = self.basis.size, np.flatnonzero(batch.kinds != IDLE)
        matrix = (
            features.matrix(size)
            if features.values is None or features.indices is not None
            else features.values[:, 0]
        )
        now = matrix[rows]
        onward = sparse.diags_array(self.discount * (batch.kinds[rows] != TERMINATED))
        differences, rewards = now - onward @ matrix[rows + 1], batch.rewards[rows]
        if self.trace:
            # Σ z_t δ_t = Σ φ_t Σ_k (βλ)^k δ_{t+k}, and the inner sums double in length each turn.
            going_on = (batch.kinds[rows] == STEP) & (batch.kinds[rows + 1] != IDLE)
            shift = sparse.diags_array(
                [self.discount * self.trace * going_on[:-1]], offsets=[1], shape=(len(rows),) * 2
            ).tocsr()
            while shift.nnz and shift.max() > 1e-9:
                differences, rewards = differences + shift @ differences, rewards + shift @ rewards
                shift = shift @ shift
        self.payments, self.visits = with_room(self.payments, size), with_room(self.visits, size)
        self.payments[:size] += now.T @ rewards
        self.visits[:size] += (now * now).sum(axis=0)
        self._pending.append(sparse.csr_array(now.T @ differences))
        if sum(part.nnz for part in self._pending) > self.system.nnz / 2:
            self._merge()

    def add(self, other: "LeastSquares") -> None:
        """Take in the steps that another has seen, over the same basis."""
        size = self.basis.size
        other._merge()
        self._pending.append(other.system)
        self.payments = with_room(self.payments, size)[:size] + other.payments[:size]
        self.visits = with_room(self.visits, size)[:size] + other.visits[:size]

    def _merge(self) -> None:
        for part in (self.system, *self._pending):
            part.resize((self.basis.size, self.basis.size))
        if self._pending:
            self.system = self.system + sum(self._pending[1:], self._pending[0])
        self._pending = []
        if self.system.nnz > MAX_LSTD_ENTRIES:
            raise TooLargeError(
                f"LSTD's matrix has over {MAX_LSTD_ENTRIES:,} entries. Use a shorter window, "
                "fewer features or --method td."
            )

    def theta(self) -> Floats:
        self._merge()
        size = self.basis.size
        visits = with_room(self.visits, size)[:size]
        seen = np.flatnonzero(visits)
        scale = sparse.diags_array(visits[seen] ** -0.5)
        system, payments = scale @ self.system[seen][:, seen] @ scale, scale @ self.payments[seen]
        theta = np.zeros(size)
        theta[seen] = scale @ _solve(system, payments)
        return self.basis.backed_off(theta[:, None], visits[:, None])[:, 0]


def _solve(system: sparse.csr_array, payments: Floats) -> Floats:
    """A solution, also when features are linearly dependent and there are many."""
    from scipy.linalg import lstsq
    from scipy.sparse.linalg import lgmres

    if len(payments) > MAX_DENSE_FEATURES / 10:
        solution, failed = lgmres(system, payments, rtol=1e-9, maxiter=200)
        if not failed:
            return solution
    if len(payments) > MAX_DENSE_FEATURES:
        raise TooLargeError("LSTD's equations did not converge. Use more steps, or --method td.")
    return lstsq(system.toarray(), payments, cond=1e-11)[0]


PREDICTORS: dict[str, Callable[..., Predictor]] = {"td": TemporalDifference, "lstd": LeastSquares}


@dataclass(frozen=True)
class Prediction:
    estimate: Value  # of θᵀφ, averaged over first windows or, on one trajectory, over all
    theta: Floats
    basis: Basis


def predict(
    task: Task,
    policy: Policy,
    make_predictor: Callable[[Basis, Source], Predictor],
    on_batch: Callable[[], None],
    *,
    window: int | None = None,
    features: Any = "tabular",
    remember_rewards: bool = False,
    one_trajectory: bool = False,
    restart: int | None = None,
) -> Prediction:
    """Spend the budget on RUNS independent runs. The values are in rewards."""
    budget, basis = task.budget, task.basis(features, window, remember_rewards)
    if basis.reads_action:
        raise InputError("a policy's value needs features of the window alone, not of the action")
    if budget.unit != "seconds" and budget.left < RUNS:
        raise InputError(f"an estimate with an interval needs at least {RUNS} {budget.unit}")
    thetas, estimates, shortfalls = [], [], []
    for runs_left in range(RUNS, 0, -1):
        predictor, share = (
            make_predictor(basis, task.source),
            budget.portion(budget.left / runs_left),
        )
        stream = task.open(max(basis.window, policy.window), one_trajectory, restart)
        totals, count = np.zeros(0), 0
        while not count or not share.spent:
            batch = share.collect(stream, policy, batch_size(basis))
            encoded = basis.encode_batch(batch)
            predictor.update(batch, encoded)
            rows = np.flatnonzero((batch.kinds != IDLE) & (one_trajectory | (batch.ages == 0)))
            totals, count = with_room(totals, basis.size), count + len(rows)
            totals[: basis.size] += encoded.take(rows).matrix(basis.size).sum(axis=0)
            budget.count(batch.n_steps, batch.n_episodes)
            on_batch()
        theta = predictor.theta()
        estimates.append(theta @ totals[: len(theta)] / count)
        thetas.append(theta)
        shortfalls.append(predictor.shortfall())
    # A feature that an earlier run never met is averaged over the later ones.
    sums, counts = np.zeros((2, basis.size))
    for theta in thetas:
        sums[: len(theta)] += theta
        counts[: len(theta)] += 1
    value, shortfall = Value.of_sample(np.array(estimates)), float(np.mean(shortfalls))
    value = replace(value, low=value.low + min(shortfall, 0), high=value.high + max(shortfall, 0))
    return Prediction(value, sums / counts, basis.snapshot())
