"""The built-in problems from Efroni et al. `memory` is the paper's m, the window plus 1."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models.episodic import EpisodicPOMDP, LinearDynamics, episodic_model
from shortmem.models.limits import check_entries, check_sizes
from shortmem.models.problems import check_probabilities, check_whole

MAX_LEVELS = 10_000
BEST_WORTH = 0.6  # of a cluster in the seeded problems, so that a rival may promise more
CONCENTRATION = 0.15  # of their random moves: low, so that actions steer


def lock(
    *, memory: int = 3, actions: int = 2, seed: int = 0, win: float = 1.0, luck: float = 0.0
) -> EpisodicPOMDP:
    """The combination lock of Proposition 3.3: one secret sequence of `memory` actions opens it.

    Nothing is seen until a last observation shows a win, which pays 1, or a loss. The secret wins
    with probability `win`, and any other sequence with probability `luck`.
    """
    check_whole(1, memory=memory, actions=actions)
    check_whole(0, seed=seed)
    check_probabilities(win=win, luck=luck)
    _check_size(memory + 1, 2, actions, 3)
    secret = np.random.default_rng(seed).integers(actions, size=memory)
    moves = np.zeros((memory, actions, 2, 2))  # The good state is the first, as is a win.
    moves[np.arange(memory), secret, 0, 0] = 1
    moves[-1, ..., 0] = np.where(moves[-1, ..., 0], win, luck)
    moves[..., 1] = 1 - moves[..., 0]
    model = episodic_model(
        list(moves),
        [np.eye(3)[[0, 0]]] * memory + [np.eye(3)[1:]],
        observation_rewards=np.tile([0, 1, 0], (memory + 1, 1)),
        start=[1, 0],
        observations=("nothing", "win", "loss"),
        name="lock",
    )
    return replace(model, family="lock", memory=memory)


def hadamard(*, observations: int = 16, noisy: bool = False) -> EpisodicPOMDP:
    """The instance of Appendix D, whose Bellman rank is `observations` − 1.

    The first observation is uniform and means nothing. The first action earns 1/2 and the second
    3/4, after one step in the dark. With `noisy`, these are chances of earning 1.
    """
    check_whole(2, observations=observations)
    if observations & (observations - 1):
        raise InputError(f"observations must be a power of 2, not {observations}")
    _check_size(3, 2, 2, observations + 3)
    symbols = sparse.eye_array(observations + 3, format="csr")
    ending = [[0.5, 0.5], [0.25, 0.75]] if noisy else np.eye(2)
    prizes = np.zeros((3, observations + 3))
    prizes[2, -2:] = (0, 1) if noisy else (0.5, 0.75)
    first = np.append(np.full(observations, 1 / observations), np.zeros(3))
    model = episodic_model(
        [np.eye(2)[:, None], [ending, ending]],
        [first[None], symbols[[observations] * 2], symbols[-2:]],
        observation_rewards=prizes,
        observations=[*map(str, range(observations)), "dark", "low", "high"],
        name="hadamard",
    )
    return replace(model, family="hadamard", memory=2, return_range=(0.0, 1.0))


def decodable(
    *,
    states: int = 4,
    actions: int = 2,
    observations: int = 8,
    memory: int = 2,
    horizon: int = 5,
    seed: int = 0,
) -> EpisodicPOMDP:
    """A seeded model whose least m is `memory`.

    Levels 0, m, 2m, … and the last show the state, and are entered at random. In between, the
    observations are noise and each action permutes the states. The last observation pays.
    """
    model = linear_mdp(
        rank=states,
        states=states,
        actions=actions,
        observations=observations,
        memory=memory,
        horizon=horizon,
        seed=seed,
    )
    return replace(model, name="decodable")


def linear_mdp(
    *,
    rank: int = 3,
    states: int = 12,
    actions: int = 2,
    observations: int = 24,
    memory: int = 2,
    horizon: int = 5,
    seed: int = 0,
) -> EpisodicPOMDP:
    """A seeded model whose least m is `memory`, and whose hidden dynamics have a low rank.

    The states form `rank` equal clusters. A move picks a cluster, then a place within it. Levels
    0, m, 2m, … and the last show the state, and their cluster is drawn at random. The others show
    only the place, and their cluster follows from the last state and action. The last observation
    pays what its cluster is worth.
    """
    check_whole(2, states=states, rank=rank)
    check_whole(1, actions=actions, memory=memory)
    check_whole(states, observations=observations)
    check_whole(memory + 1, horizon=horizon)
    check_whole(0, seed=seed)
    if states % rank:
        raise InputError(f"states must be a multiple of rank, and {states} is not one of {rank}")
    _check_size(horizon, states, actions, observations)
    check_entries(horizon * actions * states * observations)
    rng, places = np.random.default_rng(seed), states // rank
    worth = BEST_WORTH * rng.random(rank)
    shown = [level % memory == 0 or level == horizon - 1 for level in range(horizon)]
    features, measures = [], []
    for level in range(1, horizon):
        if shown[level]:
            features.append(rng.dirichlet(np.full(rank, CONCENTRATION), (actions, states)))
        else:
            clusters = np.broadcast_to(np.arange(rank)[:, None], (actions, rank, places))
            features.append(np.eye(rank)[rng.permuted(clusters, axis=1).reshape(actions, states)])
        within = rng.dirichlet(np.full(places, 4.0), rank)
        measures.append((np.eye(rank)[..., None] * within).reshape(rank, states))
    symbols = np.arange(observations)
    by_state = _sharing(np.arange(states), symbols % states)
    by_place = _sharing(np.arange(states) % places, symbols % places)
    prizes = np.zeros((horizon, observations))
    prizes[-1] = worth[symbols % states // places]
    model = episodic_model(
        [feature @ measure for feature, measure in zip(features, measures, strict=True)],
        [by_state if visible else by_place for visible in shown],
        observation_rewards=prizes,
        name="linear-mdp",
    )
    linear = LinearDynamics(features, measures)
    return replace(
        model, linear=linear, family="linear-mdp", memory=memory, return_range=(0.0, 1.0)
    )


def _sharing(state_labels: Ints, symbol_labels: Ints) -> Floats:
    """Emissions that are uniform on the symbols with the state's label."""
    matches = state_labels[:, None] == symbol_labels
    return matches / matches.sum(axis=1, keepdims=True)


def _check_size(levels: int, states: int, actions: int, observations: int) -> None:
    if levels > MAX_LEVELS:
        raise TooLargeError(f"{levels:,} levels are more than the limit of {MAX_LEVELS:,}")
    check_sizes(levels * states + 1, actions, observations)
