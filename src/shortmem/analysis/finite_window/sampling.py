"""An estimate of filter stability, for windows that are too many to list.

It samples Σ β^t ‖true belief − filter over the window‖ under one policy, with the filter started
from the default prior. L_t is a supremum over all policies, so this is no bound on it. It
estimates the sum that Proposition 1 needs for this policy's own value.
"""

import math

import numpy as np

from shortmem.analysis.finite_window.filtering import IMPOSSIBLE, Branches, Filter
from shortmem.analysis.finite_window.space import checked_window_policy
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Policy
from shortmem.steps import Steps
from shortmem.value import Value

NEGLIGIBLE = 1e-3  # episodes stop when the discount has fallen to this
MAX_WORK = 2_000_000_000  # episodes × steps × slots of the window × states × actions
STEP_WORK = 5000  # what a call into NumPy costs, in those units


def sampled_stability(
    model: POMDP,
    policy: Policy,
    window: int | None = None,
    *,
    warm_up: bool = False,
    episodes: int = 200,
    seed: int = 0,
    max_work: int = MAX_WORK,
) -> Value:
    """The discounted sum of the distances, with a 95% interval that covers the unsampled tail."""
    window = policy.window if window is None else window
    policy = checked_window_policy(policy, window)
    if episodes < 2:
        raise InputError("an interval needs at least 2 episodes")
    model = model.aligned(policy.interface)
    bayes, rng, discount = Filter(model), np.random.default_rng(seed), model.discount
    unpaid = window if warm_up else 0
    paid = math.ceil(math.log(NEGLIGIBLE) / math.log(max(discount, NEGLIGIBLE)))
    length = unpaid + paid
    if length * (window + 2) * (episodes * model.rewards.size + STEP_WORK) > max_work:
        raise TooLargeError(f"the filter of {model.name} is too slow to sample at this discount")

    steps, rows = Steps.blank(policy.interface, episodes * length), np.arange(episodes) * length
    prior, opening = bayes.default_prior(), bayes.opening
    symbols = _drawn(np.tile(opening.sum(axis=1), (episodes, 1)), rng)
    truth, totals = _normalised(opening[symbols]), np.zeros(episodes)
    filters: Floats = np.zeros(
        (0, model.n_states)
    )  # begun at each slot of the window, newest first
    uniform = np.ones((episodes, model.n_actions))
    for age in range(length):
        steps.symbols[rows + age, 0], steps.ages[rows + age] = symbols, age
        filters = np.vstack([_normalised(prior[symbols]), filters[: window * episodes]])
        if age >= window:
            totals += discount ** (age - unpaid) * np.abs(truth - filters[-episodes:]).sum(axis=1)
        actions = _drawn(uniform if age < unpaid else policy.probabilities(steps, rows + age), rng)
        steps.actions[rows + age] = actions
        chances = (truth @ bayes.sights.T).reshape(episodes, model.n_actions, -1)
        symbols = _drawn(chances[np.arange(episodes), actions], rng)
        moves = actions * model.n_observations + symbols
        truth, filters = (_updated(bayes, beliefs, moves) for beliefs in (truth, filters))
    value = Value.of_sample(totals)
    tail = 2 * discount**paid / (1 - discount)
    return Value(value.mean, max(value.low, 0), value.high + tail, episodes)


def _updated(bayes: Filter, beliefs: Floats, moves: Ints) -> Floats:
    """Each belief after its episode's move."""
    count, model = len(beliefs), bayes.model
    shape = (count, model.n_actions, model.n_observations)
    taken = Branches(shape, np.arange(count), np.resize(moves, count), np.ones(count))
    return _normalised(bayes.update(beliefs, taken))


def _normalised(rows: Floats) -> Floats:
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), IMPOSSIBLE)


def _drawn(chances: Floats, rng: np.random.Generator) -> Ints:
    totals = chances.cumsum(axis=1)
    return (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
