"""The classes of Q-functions that the built-in problems bring. Each is realisable and complete."""

import numpy as np

from shortmem.analysis.episodic.decoder import latent_values
from shortmem.analysis.episodic.megastates import MegastateMDP
from shortmem.analysis.episodic.reach import Reach
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.models.episodic import EpisodicPOMDP
from shortmem.policies.function_class import FiniteClass

MAX_FUNCTIONS = 4096  # at one level


def brings_class(model: POMDP) -> bool:
    """Whether this is a built-in problem with a class, under its own horizon and discount."""
    return (
        isinstance(model, EpisodicPOMDP)
        and model.family is not None
        and (model.horizon, model.discount) == (len(model.offsets) - 1, 1)
    )


def own_class(model: POMDP) -> FiniteClass:
    if not brings_class(model):
        raise InputError(f"{model.name} brings no class of functions")
    assert isinstance(model, EpisodicPOMDP)
    builders = {"lock": _secrets, "hadamard": _hadamard_sets, "linear-mdp": _rival_prizes}
    return builders[str(model.family)](model)


def _secrets(model: EpisodicPOMDP) -> FiniteClass:
    """A product. At each level, one function for each way in which the secret could begin."""
    memory, n_actions = len(model.offsets) - 2, model.n_actions
    _check_count(n_actions**memory)
    mdp = MegastateMDP(model, memory - 1)
    good, bad = model.rewards[:, model.offsets[-3] : model.offsets[-2]].T
    luck = bad[0]
    win = good[np.abs(good - luck).argmax()]
    tables = []
    for level, windows in enumerate(mdp.windows[:-1]):
        so_far = np.maximum(windows.actions, 0) @ n_actions ** np.arange(memory - 1, 0, -1)
        tried = so_far[:, None] + np.arange(n_actions)
        secrets = np.arange(n_actions ** (level + 1))[:, None, None]
        last = level + 1 == memory
        tables.append(np.where(tried == secrets, win if last else max(win, luck), luck))
    return FiniteClass.from_tables([*tables, mdp.optimal_values[-1][None]], mdp.windows)


def _hadamard_sets(model: EpisodicPOMDP) -> FiniteClass:
    """A list: Appendix D's f_1 … f_{O−1}, then Q*.

    f_i promises 1 for the first action on the observations of the set S_i, and 0 elsewhere.
    """
    from scipy.linalg import hadamard

    count = model.n_observations - 3
    _check_count(count)
    mdp = MegastateMDP(model, 1)
    promises = hadamard(count, np.int8)[1:] > 0
    first, second, last = (np.tile(table, (count, 1, 1)) for table in mdp.optimal_values)
    first[:-1, :, 0] = promises[:, mdp.windows[0].observations[:, -1]]
    tempted = mdp.windows[1].actions[:, 0] == 0
    second[:-1, tempted] = promises[:, mdp.windows[1].observations[tempted, 0], None]
    return FiniteClass.from_tables([first, second, last], mdp.windows, product=False)


def _rival_prizes(model: EpisodicPOMDP) -> FiniteClass:
    """A product of the Q* of rival worlds, in each of which one cluster pays 1, and the true Q*.

    So the class knows the decoder and the dynamics, and the learner must find out what pays.
    """
    assert model.linear is not None
    assert model.memory is not None
    mdp, reach = MegastateMDP(model, model.memory - 1), Reach(model)
    features, paying = model.linear.features[-1], slice(*model.offsets[-3:-1])
    cluster_of = model.linear.measures[-1].argmax(axis=0)
    each = model.outcomes(reach.rows(np.arange(paying.start, paying.stop)))
    worth = np.zeros(features.shape[2])
    worth[cluster_of[each.next_states - paying.stop]] = each.rewards
    worlds = []
    for gain in [*np.diag(1 - worth), np.zeros(len(worth))]:
        rewards = model.rewards.copy()
        rewards[:, paying] += features @ gain
        worlds.append(latent_values(model, rewards))
    tables = [
        np.array([world[level] for world in worlds])[:, np.searchsorted(reach.at(level), states)]
        for level, states in enumerate(mdp.states)
    ]
    return FiniteClass.from_tables([*tables[:-1], tables[-1][:1]], mdp.windows)


def _check_count(count: int) -> None:
    if count > MAX_FUNCTIONS:
        raise TooLargeError(
            f"the problem's class would have over {MAX_FUNCTIONS:,} functions at one level"
        )
