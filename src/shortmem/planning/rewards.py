"""The model that a policy faces if it remembers its rewards, which can tell it about the state."""

import numpy as np
from scipy import sparse

from shortmem.arrays import owners_of
from shortmem.models import POMDP
from shortmem.models.limits import check_entries, check_sizes


def showing_rewards(model: POMDP) -> POMDP:
    """The same problem, in which an observation comes with the reward of its step.

    A state is an old one together with the last reward, and with the last observation too if
    rewards depend on it. A copy of each old state comes first, for the start.
    """
    outcomes, count = model.outcomes(), model.n_states
    levels, paid = np.unique(outcomes.rewards, return_inverse=True)
    seen = outcomes.observations * model.pays_by_observation
    arrivals, targets = np.unique(
        np.column_stack([outcomes.next_states, paid, seen]), axis=0, return_inverse=True
    )
    states, paid, seen = np.pad(arrivals, ((count, 0), (0, 0))).T
    states[:count] = np.arange(count)
    width = model.n_observations * len(levels)
    check_sizes(len(states), model.n_actions, width)

    rows = (np.arange(model.n_actions)[:, None] * count + states).ravel()
    parts = (outcomes.probabilities, (outcomes.origins, count + targets.ravel()))
    moves = sparse.csr_array(parts, shape=(model.rewards.size, len(states)))
    check_entries(int(np.diff(moves.indptr)[rows].sum()))
    signals = model.emissions[rows]
    owners = owners_of(signals.indptr) % len(states)
    symbols = seen[owners] if model.pays_by_observation else signals.indices
    shown = (signals.data, symbols + model.n_observations * paid[owners], signals.indptr)
    first = model.first_emissions
    if first is not None:
        first = first[states]
        first.resize(len(states), width)
    return POMDP.from_arrays(
        moves[rows],
        sparse.csr_array(shown, shape=(len(rows), width)),
        model.rewards[:, states],
        discount=model.discount,
        start=np.pad(model.start, (0, len(arrivals))),
        first_observation=False if first is None else first,
        horizon=model.horizon,
        name=model.name,
    )
