"""Seeded small models, and what they do by listing every trajectory."""

from collections import defaultdict

import numpy as np

from shortmem import POMDP
from shortmem.analysis.episodic import MegastateMDP, least_window
from shortmem.learning import Budget, Task
from shortmem.models.episodic import episodic_model
from shortmem.sources import ModelSource, new_generator

STAY, FLIP = np.eye(2), np.eye(2)[::-1]
FOG = [[0.5, 0.5, 0], [0.5, 0.5, 0]]


def parity_memory():
    """The state is shown at level 1, then flipped in the dark by action 1, twice."""
    return episodic_model(
        [
            [[[0.75, 0.25]] * 2, [[0.25, 0.75]] * 2],
            [STAY, FLIP],
            [STAY, FLIP],
            [[[0.75, 0.25], [0.5, 0.5]], [[0.875, 0.125], [0.25, 0.75]]],
        ],
        [FOG, [[0.5, 0.5, 0], [0, 0, 1]], FOG, FOG, [[1, 0, 0], [0, 0, 1]]],
        observation_rewards=[[0, 0, 0], [0.25, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0.75]],
        start=[1, 0],
    )


def sparse_laws(rng, *shape, spread=0.25):
    """Distributions on one outcome or, now and then, two."""
    certain = np.eye(shape[-1])
    first, second = (certain[rng.integers(shape[-1], size=shape[:-1])] for _ in range(2))
    laws = first + second * rng.random((*shape[:-1], 1)) * (rng.random((*shape[:-1], 1)) < spread)
    return laws / laws.sum(axis=-1, keepdims=True)


def random_layered(seed, horizon=5):
    rng = np.random.default_rng(seed)
    widths, observations = rng.integers(2, 4, horizon), rng.integers(2, 5)
    return episodic_model(
        [sparse_laws(rng, 2, *widths[h : h + 2], spread=0.1) for h in range(horizon - 1)],
        [sparse_laws(rng, width, observations) for width in widths],
        observation_rewards=rng.random((horizon, observations)) / horizon,
        start=sparse_laws(rng, widths[0]),
    )


def random_stationary(seed, horizon):
    """Its emissions depend on the action, and half of them show nothing at first."""
    rng = np.random.default_rng(seed)
    states, observations = rng.integers(2, 5), rng.integers(2, 7)
    return POMDP.from_arrays(
        sparse_laws(rng, 2, states, states, spread=0.1),
        sparse_laws(rng, 2, states, observations, spread=0.1),
        rng.random((2, states)),
        discount=0.9,
        start=sparse_laws(rng, states, spread=0.4),
        first_observation=bool(seed % 2) and sparse_laws(rng, states, observations),
        horizon=horizon,
    )


def decodable_cases(make, count, least=1):
    """The megastate MDPs of the first seeds whose models need a window of `least` or more."""
    models = (make(seed) for seed in range(10_000))
    needy = (model for model in models if (least_window(model).window or 0) >= least)
    return [MegastateMDP(next(needy)) for _ in range(count)]


def successors(model):
    """For each (state, action), its (next state, observation, probability)."""
    table = defaultdict(list)
    for row, state, symbol, chance, _ in zip(
        *(part.tolist() for part in model.outcomes()), strict=True
    ):
        table[row % model.n_states, row // model.n_states].append((state, symbol, chance))
    return table


def beginnings(model):
    chances = model.start[:, None] * model.opening.toarray()
    return {((int(o),), int(s)): chances[s, o] for s, o in np.argwhere(chances)}


def endings(model, window, levels):
    """For each level, the set of (o, a, …, o) windows with the states that they can end in."""
    table, found = successors(model), [set(beginnings(model))]
    for _ in range(levels - 1):
        found.append(
            {
                ((*seen, action, symbol)[-2 * window - 1 :], after)
                for seen, state in found[-1]
                for action in range(model.n_actions)
                for after, symbol, _ in table[state, action]
            }
        )
    return found


def best_over_histories(model):
    """V* over all policies, by expectimax on unnormalised beliefs."""
    table = successors(model)

    def best(belief, level):
        if level == model.horizon:
            return 0.0
        values = []
        for action in range(model.n_actions):
            children = defaultdict(lambda: np.zeros(model.n_states))
            for state in np.flatnonzero(belief):
                for after, symbol, chance in table[state, action]:
                    children[symbol][after] += belief[state] * chance
            later = sum(best(child, level + 1) for child in children.values())
            values.append(belief @ model.rewards[action] + model.discount * later)
        return max(values)

    return sum(best(model.start * column, 0) for column in model.opening.toarray().T)


def task_for(model, seed=0, **budget):
    return Task(ModelSource(model), new_generator(seed), Budget(**(budget or {"steps": 10**9})))
