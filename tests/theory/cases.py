"""Seeded random models with window policies, for the tests and for benchmarks/theory.py."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from dense_models import random_rows

from shortmem import POMDP, WindowPolicy
from shortmem.analysis.finite_window import Binning, NotErgodicError, Start, Theorems, WindowSpace
from shortmem.features import Layout, build_basis


class Piecewise(NamedTuple):
    """A reading whose density is constant on each of [0, 1], [1, 2], …, by `chances[state]`.

    The reading tells no more than its interval, so `exact` is the same problem as a finite model.
    """

    hidden: POMDP
    chances: np.ndarray

    def distribution(self, readings):
        return self.chances @ np.clip(readings - np.arange(self.chances.shape[1])[:, None], 0, 1)

    @property
    def exact(self):
        return Binning(self, np.arange(1, self.chances.shape[1])).model


def random_model(rng, most_states=4):
    """Sparse or dense, of either timing, with signed costs or rewards at any scale."""
    states, actions, observations = rng.integers([2, 1, 1], [most_states + 1, 4, 4])

    def rows(*shape):
        if rng.random() < 0.5:
            return random_rows(rng, *shape)
        return rng.dirichlet(np.full(shape[-1], rng.choice([0.4, 3])), shape[:-1])

    moves = rows(actions, states, states)
    if rng.random() < 0.3:
        moves = 0.95 * np.eye(states) + 0.05 * moves
    emitting = (states,) if rng.random() < 0.5 else (actions, states)
    first = rng.random() < 0.5 and (len(emitting) == 1 or rows(states, observations))
    payoffs = (rng.normal(size=(actions, states)) + rng.normal()) * 10 ** rng.uniform(-1, 2)
    return POMDP.from_arrays(
        moves,
        rows(*emitting, observations),
        discount=rng.choice([0.05, 0.99, rng.uniform(0.05, 0.99)], p=[0.15, 0.1, 0.75]),
        start=rows(states),
        first_observation=first,
        **{rng.choice(["rewards", "costs"]): payoffs},
    )


def random_binning(rng):
    hidden = random_model(rng, most_states=3)
    chances = rng.dirichlet(np.full(4, rng.choice([0.3, 2, 30])), hidden.n_states)
    return Binning(
        Piecewise(hidden, chances), np.sort(rng.choice([1, 2, 3], rng.integers(3), False))
    )


def random_policy(rng, model, window):
    """A table, often deterministic in places, or a softmax over lags or over dense features."""
    interface, kind = model.interface, rng.integers(4)
    if kind < 2:
        windows = WindowSpace(model, window).windows()
        return WindowPolicy.from_table(
            interface, random_rows(rng, len(windows), model.n_actions), windows
        )
    mixing = rng.normal(size=(2 * window + 1, rng.integers(1, 4)))

    def waves(windows):
        return np.cos(np.hstack([windows.observations, windows.actions]) @ mixing)

    basis = build_basis("lags" if kind == 2 else waves, Layout(interface, window))
    return WindowPolicy(
        interface, basis, 2 * rng.normal(size=(basis.size, model.n_actions)), "softmax"
    )


def random_case(seed):
    """A finite model or, one time in four, a binned one, and a policy with a window of 0 to 2."""
    rng = np.random.default_rng(seed)
    problem = random_binning(rng) if seed % 4 == 3 else random_model(rng)
    model = problem.model if isinstance(problem, Binning) else problem
    return problem, random_policy(rng, model, seed % 3)


def all_bounds(seed, bracket):
    """Each bound that can be had for the case, from both starts, with a range for its error."""
    problem, policy = random_case(seed)
    for warm_up in (False, True) if policy.window else (False,):
        theorems = Theorems(problem, policy, features=policy, warm_up=warm_up, work=100_000)
        exact = problem.continuous.exact if isinstance(problem, Binning) else problem
        optimum = bracket(Start(WindowSpace(exact, policy.window), warm_up).model())
        theorems.optimum = lambda optimum=optimum: optimum
        for name, line in theorems.lines().items():
            with suppress(NotErgodicError):
                yield name, line()
