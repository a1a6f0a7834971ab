"""Models whose tables change from step to step, as in Efroni et al.

Such a model is an ordinary POMDP whose states are (level, state) pairs, followed by one state that
absorbs after the last action. Levels count from 0, so the paper's step h is level h − 1.

The paper pays r_h(o_h) on seeing an observation. Here the action that led to it is paid instead,
and the first action is also paid the mean of r_1 in its state. Every policy keeps its value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError
from shortmem.models.checks import as_belief, as_numbers, as_stack
from shortmem.models.pomdp import POMDP


@dataclass(frozen=True, eq=False)
class LinearDynamics:
    """Definition 4.2: P_h(s′ | s, a) = Σ_k features[h][a, s, k] · measures[h][k, s′]."""

    features: Sequence[Floats]
    measures: Sequence[Floats]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EpisodicPOMDP(POMDP):
    """Build one with `episodic_model`.

    - `offsets`: the states of level h are `offsets[h]` up to `offsets[h + 1]`.
    - `return_range`: bounds on the rewards from any step to the end, read off the reward tables.
    - `family`: which built-in problem this is, if it brings a class of Q-functions.
    - `memory`: the m that a built-in problem was made with.
    """

    offsets: Ints
    return_range: tuple[float, float]
    linear: LinearDynamics | None = None
    family: str | None = None
    memory: int | None = None

    @property
    def width(self) -> int:
        """The paper's S: the most states at one level."""
        return int(np.diff(self.offsets).max())


def episodic_model(
    transitions: Sequence[Any],
    emissions: Sequence[Any],
    *,
    observation_rewards: ArrayLike | None = None,
    rewards: Sequence[ArrayLike] | None = None,
    start: ArrayLike | None = None,
    actions: Sequence[str] | None = None,
    observations: Sequence[str] | None = None,
    name: str = "model",
) -> EpisodicPOMDP:
    """A model with H levels and H actions. Levels may differ in their number of states.

    - `transitions[h][a][s][s']` for the H − 1 moves between levels, dense or sparse.
    - `emissions[h][s][o]` for the H levels.
    - `observation_rewards[h][o]` as in the paper, `rewards[h][a][s]`, or both.
    - `start` is a law on the first level's states, uniform unless given.
    """
    signals = [as_stack(table, f"emissions[{h}]") for h, table in enumerate(emissions)]
    horizon, widths = len(signals), [table.shape[0] for table in signals]
    if horizon < 2 or len(transitions) != horizon - 1:
        raise InputError(
            "give emissions for 2 or more levels, and transitions for all but the last of them"
        )
    n_observations = signals[0].shape[1]
    if any(table.shape[1] != n_observations for table in signals):
        raise InputError(f"each level's emissions need {n_observations} columns, as the first has")
    if observation_rewards is None and rewards is None:
        raise InputError("give observation_rewards, rewards or both")
    offsets = np.cumsum([0, *widths])
    moves = _between_levels(transitions, offsets)
    n_states = moves.shape[1]
    first = np.full(widths[0], 1 / widths[0]) if start is None else as_belief(start, widths[0])
    model = POMDP.from_arrays(
        moves,
        sparse.vstack([*signals, sparse.eye_array(1, n_observations)]),
        _by_state(rewards, widths, moves.shape[0] // n_states),
        discount=1.0,
        start=np.pad(first, (0, n_states - widths[0])),
        first_observation=True,
        states=[f"{h}-{s}" for h, width in enumerate(widths) for s in range(width)] + ["end"],
        actions=actions,
        observations=observations,
        horizon=horizon,
        name=name,
    )
    levels = np.repeat(np.arange(horizon + 1), [*widths, 1])
    paid = model.rewards.ravel()
    origins: Ints = np.arange(len(paid))
    if observation_rewards is not None:
        table = as_numbers(observation_rewards, "observation_rewards")
        if table.shape != (horizon, n_observations):
            raise InputError(f"observation_rewards need the shape {(horizon, n_observations)}")
        each = model.outcomes()
        origins = each.origins
        opening = (model.opening @ table[0]) * (levels == 0)
        later = np.pad(table, ((0, 1), (0, 0)))[levels[each.next_states], each.observations]
        paid = each.rewards + opening[origins % n_states] + later
        model = model.with_payoffs(paid)
    least, most = np.zeros((2, horizon + 1))
    np.minimum.at(least, levels[origins % n_states], paid)
    np.maximum.at(most, levels[origins % n_states], paid)
    return EpisodicPOMDP(
        **{field.name: getattr(model, field.name) for field in fields(model)},
        offsets=offsets,
        return_range=(float(least.sum()), float(most.sum())),
    )


def _between_levels(transitions: Sequence[Any], offsets: Ints) -> sparse.csr_array:
    """The transitions of the whole model, with the last level and the end leading to the end."""
    widths, end = np.diff(offsets).tolist(), offsets[-1]
    tables = [as_stack(own, f"transitions[{h}]", widths[h]) for h, own in enumerate(transitions)]
    n_actions = max(tables[0].shape[0] // widths[0], 1)
    last = np.arange(offsets[-2], end + 1)
    rows = [(np.arange(n_actions)[:, None] * (end + 1) + last).ravel()]
    columns, chances = [np.full(len(rows[0]), end)], [np.ones(len(rows[0]))]
    for level, table in enumerate(tables):
        if table.shape != (n_actions * widths[level], widths[level + 1]):
            raise InputError(
                f"transitions[{level}] must have the shape {(n_actions, *widths[level:][:2])}: "
                "actions, this level's states and the next level's"
            )
        entries = table.tocoo()
        actions, states = np.divmod(entries.row.astype(np.int64), widths[level])
        rows.append(actions * (end + 1) + offsets[level] + states)
        columns.append(offsets[level + 1] + entries.col)
        chances.append(entries.data)
    parts = np.concatenate(chances), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(parts, shape=(n_actions * (end + 1), end + 1))


def _by_state(rewards: Sequence[ArrayLike] | None, widths: list[int], n_actions: int) -> Floats:
    if rewards is None:
        return np.zeros((n_actions, sum(widths) + 1))
    tables = [as_numbers(table, "rewards") for table in rewards]
    if [table.shape for table in tables] != [(n_actions, width) for width in widths]:
        raise InputError(f"rewards need a table (actions, states) for each of {len(widths)} levels")
    return np.hstack([*tables, np.zeros((n_actions, 1))])
