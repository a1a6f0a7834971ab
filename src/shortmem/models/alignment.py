"""Renumbering a model to meet a policy, whose actions and observations go by name."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from shortmem.arrays import expand
from shortmem.compiled import Ints
from shortmem.errors import InputError
from shortmem.interface import START, Interface, positions

if TYPE_CHECKING:
    from shortmem.models.pomdp import POMDP


def aligned(model: POMDP, interface: Interface) -> POMDP:
    if interface.actions == model.actions and interface.columns == model.interface.columns:
        return model
    if len(interface.columns) != 1 or interface.readings:
        raise InputError(f"the policy reads several values a step, but {model.name} shows one")
    labels = interface.columns[0].labels
    actions = positions(interface.actions, model.actions, f"{model.name} has no action")
    rows = (actions[:, None] * model.n_states + np.arange(model.n_states)).ravel()
    emissions = model.emissions[rows]
    shown = np.union1d(emissions.indices, model.opening[np.flatnonzero(model.start)].indices)
    own = model.interface.columns[0].labels
    if not {own[symbol] for symbol in shown} <= set(labels):
        shown = _acted_on(model, actions)
    names = [own[symbol] for symbol in shown]
    # No action follows the others, so any observation can stand for them.
    symbols = np.full(len(own), labels[0] == START and len(labels) > 1, np.int32)
    symbols[shown] = positions(names, labels, "the policy has never heard of the observation")

    def renumbered(table: sparse.csr_array) -> sparse.csr_array:
        parts = (table.data, symbols[table.indices], table.indptr)
        return sparse.csr_array(parts, shape=(table.shape[0], len(labels)))

    payoffs = model.payoffs
    if payoffs is not None:
        payoffs = payoffs[expand(model.payoff_offsets[model.transitions.indptr], rows)[1]]
    return replace(
        model,
        transitions=model.transitions[rows],
        emissions=renumbered(emissions),
        first_emissions=renumbered(model.opening),
        rewards=model.rewards[actions],
        payoffs=payoffs,
        actions=interface.actions,
        observations=labels,
    )


def _acted_on(model: POMDP, actions: Ints) -> Ints:
    """The symbols that can come before an action, when only `actions` are taken."""
    reached, shown = model.start > 0, np.zeros(model.opening.shape[1], bool)
    states, left = np.flatnonzero(reached), model.horizon or np.inf
    shown[model.opening[states].indices] = True
    while len(states) and (left := left - 1):
        rows = (actions[:, None] * model.n_states + states).ravel()
        arrivals = np.unique(model.arrival_rows[expand(model.transitions.indptr, rows)[1]])
        shown[model.emissions.indices[expand(model.emissions.indptr, arrivals)[1]]] = True
        states = np.unique(arrivals % model.n_states)
        states = states[~reached[states]]
        reached[states] = True
    return np.flatnonzero(shown)
