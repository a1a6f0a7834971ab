"""Reading the state of a decodable model: from a window, or step by step (Lemma C.1)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shortmem.analysis.episodic.reach import Reach
from shortmem.arrays import expand, within
from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.models.limits import MAX_ENTRIES
from shortmem.policies import Controller
from shortmem.steps import PAD, Windows

IMPOSSIBLE, AMBIGUOUS = -1, -2


def decode(model: POMDP, windows: Windows) -> Ints:
    """The decoder φ* of Assumption 2.2: each window's state, or IMPOSSIBLE, or AMBIGUOUS.

    It lists no windows. It follows the states that are possible through each one.
    """
    reach, seen = Reach(model), windows.observations
    if not (within(seen, PAD, reach.n_symbols) and within(windows.actions, PAD, model.n_actions)):
        raise InputError(f"the windows hold observations or actions that {model.name} lacks")
    oldest = np.maximum(windows.length - windows.ages, 0)  # the first filled slot
    levels = windows.ages - (windows.length - oldest)
    if model.horizon is None:  # Only the padding tells that a window began with its episode.
        levels = 1 * (oldest == 0)
    result = np.full(len(windows), IMPOSSIBLE)
    for level, slot in np.unique(np.column_stack([levels, oldest]), axis=0):
        owners = np.flatnonzero((levels == level) & (oldest == slot))
        states, symbols = reach.sightings(level) if level else reach.first_sightings()
        order = symbols.argsort()
        offsets = np.searchsorted(symbols[order], np.arange(reach.n_symbols + 1))
        which, entries = expand(offsets, seen[owners, slot])
        owners, states = owners[which], states[order[entries]]
        for step in range(slot, windows.length):
            each = model.outcomes(windows.actions[owners, step] * np.int64(model.n_states) + states)
            owners = owners[each.origins]
            fits = each.observations == seen[owners, step + 1]
            pairs = np.unique(owners[fits] * model.n_states + each.next_states[fits])
            owners, states = np.divmod(pairs, model.n_states)
        result[owners] = np.where(np.bincount(owners)[owners] > 1, AMBIGUOUS, states)
    return result


class BeliefOperator:
    """Lemma C.1: the next state as a function of the state, the action and the next observation."""

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.reach = Reach(model)
        if self.reach.first_fork() is not None:
            raise InputError(
                f"even the whole history does not decode the state of {model.name}, so it has no "
                "belief operator. find_witness(model, 0) shows why."
            )
        states, symbols = self.reach.first_sightings()
        self.first = np.full(self.reach.n_symbols, IMPOSSIBLE)  # the state for each first symbol
        self.first[symbols] = states

    def successors(self, states: Ints, actions: Ints) -> Ints:
        """(states, symbols): the next state, or IMPOSSIBLE, after each state's action."""
        table = np.full((len(states), self.reach.n_symbols), IMPOSSIBLE)
        each = self.model.outcomes(np.asarray(actions, np.int64) * self.model.n_states + states)
        table[each.origins, each.observations] = each.next_states
        return table

    def controller(self, actions: Sequence[Ints] | None = None) -> Controller:
        """A controller with a node for each level and state, which takes `actions[level][state]`.

        By default it is optimal among all policies (Corollary C.2).
        """
        horizon = require_horizon(self.model)
        levels = [self.reach.at(level) for level in range(horizon)]
        offsets = np.cumsum([0, *map(len, levels)])
        if offsets[-1] * self.reach.n_symbols > MAX_ENTRIES:
            raise TooLargeError(f"the controller would have over {MAX_ENTRIES:,} links")
        if actions is None:
            chosen = [values.argmax(axis=1) for values in latent_values(self.model)]
        else:
            chosen = [np.asarray(own)[states] for own, states in zip(actions, levels, strict=True)]
        links = [
            offsets[h + 1] + np.searchsorted(levels[h + 1], self.successors(levels[h], chosen[h]))
            for h in range(horizon - 1)
        ]
        links.append(np.zeros((len(levels[-1]), self.reach.n_symbols), int))
        start = np.searchsorted(levels[0], self.first)
        return Controller.deterministic(
            self.model.interface, np.concatenate(chosen), np.vstack(links), start
        )


def latent_values(model: POMDP, rewards: Floats | None = None) -> list[Floats]:
    """Q* if the state were seen: for each level, (its possible states in order, actions)."""
    reach, values = Reach(model), np.zeros(model.n_states)
    paid = (model.rewards if rewards is None else rewards).ravel()
    tables = []
    for level in reversed(range(require_horizon(model))):
        rows = reach.rows(reach.at(level))
        backups = paid[rows] + model.discount * (model.transitions[rows] @ values)
        tables.append(backups.reshape(model.n_actions, -1).T)
        values[reach.at(level)] = tables[-1].max(axis=1)
    return tables[::-1]


def require_horizon(model: POMDP) -> int:
    if model.horizon is None:
        raise InputError(
            f"{model.name} has no horizon. Give it one with with_objective(horizon=H)."
        )
    return model.horizon
