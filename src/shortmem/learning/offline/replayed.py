"""TD and LSTD on a log: the same predictors as on any source, with a jackknife's interval.

LSTD is fitted again with each group of episodes or blocks left out. TD replays the log, and only
approaches LSTD's solution, so its interval also reaches as far as that one's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shortmem.analysis import Value
from shortmem.compiled import Floats
from shortmem.features import Features
from shortmem.features.continuous import Radial
from shortmem.learning.offline.valuation import Valuation
from shortmem.learning.prediction import LeastSquares, Prediction, Predictor
from shortmem.steps import TERMINATED, Steps

GROUPS = 12
BATCH = 200_000
REPLAYED_NUMBERS = 200_000_000  # steps × active features
MOST_PASSES = 200


def predict_logged(
    valuation: Valuation, make: Callable[..., Predictor], options: dict[str, Any]
) -> Prediction:
    """The logged behaviour's value in rewards, as θᵀφ."""
    goal, basis = valuation.goal, valuation.basis
    log, experience = goal.log, goal.experience
    predictor = make(basis, log, **options)
    # Features that sum to 1 are fitted around the mean, which then stands for unvisited windows.
    centred = basis.one_hot or isinstance(basis, Radial)
    offset = goal.usual * (
        centred and not (experience.steps.kinds == TERMINATED).any() and not log.horizon
    )

    units = np.unique(experience.units[experience.rows])
    count = min(GROUPS, len(units))
    batches: list[tuple[int, Steps, Features]] = []
    sums, sizes = np.zeros((count, basis.size)), np.zeros(count)
    for group in range(count):
        rows, valued = (
            each[np.searchsorted(units, experience.units[each]) % count == group]
            for each in (experience.rows, goal.rows)
        )
        sums[group] = basis.encode(experience.steps, valued).matrix(basis.size).sum(axis=0)
        sizes[group] = len(valued)
        for piece in np.array_split(rows, len(rows) // BATCH + 1):
            batch = experience.excerpt(piece)
            batch = replace(batch, rewards=batch.rewards - offset * (1 - log.discount))
            batches.append((group, batch, basis.encode(batch, batch.anchors)))

    def mean_of(theta: Floats, left_out: int = -1) -> float:
        kept = np.arange(count) != left_out
        return float(theta @ sums[kept].sum(axis=0) / max(sizes[kept].sum(), 1))

    parts = [LeastSquares(basis, log, trace=options.get("trace", 0.0)) for _ in range(count)]
    for group, batch, features in batches:
        parts[group].update(batch, features)

    def solution(left_out: int = -1) -> Floats:
        whole = LeastSquares(basis, log)
        for group in set(range(count)) - {left_out}:
            whole.add(parts[group])
        return whole.theta() + offset

    theta, radius = solution(), np.inf
    limit = mean_of(theta)
    if count > 1:
        without = np.array([mean_of(solution(group), group) for group in range(count)])
        pseudovalues = Value.of_sample((count - 1) * without)
        radius = pseudovalues.high - pseudovalues.mean
    if not isinstance(predictor, LeastSquares):
        numbers = sum(features.spelled_out()[0].size for _, _, features in batches)
        for _, batch, features in batches * min(REPLAYED_NUMBERS // numbers + 1, MOST_PASSES):
            predictor.update(batch, features)
        theta = predictor.theta() + offset
    mean = mean_of(theta)
    ends = np.clip([min(mean, limit) - radius, max(mean, limit) + radius], goal.least, goal.most)
    low, high = ends.tolist()
    return Prediction(Value(min(max(mean, low), high), low, high, len(units)), theta, basis)
