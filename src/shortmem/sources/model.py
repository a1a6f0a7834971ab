"""A known model as a source: a compiled simulator that shows no state."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shortmem import blocks
from shortmem.arrays import owners_of
from shortmem.compiled import Floats, Ints
from shortmem.features import Indicators
from shortmem.features.trie import walkers
from shortmem.interface import Interface
from shortmem.models import POMDP
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.sources import rollouts
from shortmem.sources.alias import AliasTable, random_bits
from shortmem.sources.base import Source
from shortmem.sources.lockstep import LockstepStream, Rectangle
from shortmem.sources.rollouts import Simulation
from shortmem.steps import Steps

MAX_JOINT_OUTCOMES = 100_000  # up to here, one draw settles both the state and the observation


class Dynamics(NamedTuple):
    moves: AliasTable  # draws the next state, the position of the reward and, if joint, the symbol
    emissions: AliasTable | None  # draws the symbol if `moves` does not
    rewards: Floats
    n_states: int


class ModelSource(Source):
    thread_safe = True
    evaluation_steps = 10_000_000

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.name = model.name
        self.interface = model.interface
        self.discount = model.discount
        self.horizon = model.horizon
        self.sign = model.sign
        self.reward_range = model.reward_range
        # More kinds of step need more experience.
        kinds_of_step = model.n_actions * model.n_observations
        self.training_steps = 4_000_000 * min(max(round(kinds_of_step**0.5), 3), 12)

    @cached_property
    def dynamics(self) -> Dynamics:
        model = self.model
        table, outcomes = model.transitions, model.outcome_offsets[-1]
        if model.pays_by_observation or outcomes <= max(MAX_JOINT_OUTCOMES, 2 * table.nnz):
            _, states, symbols, chances, paid = model.outcomes()
            offsets, emissions = model.outcome_offsets[table.indptr], None
        else:
            offsets, states, symbols, chances = (
                table.indptr,
                table.indices,
                table.indices,
                table.data,
            )
            by_state = model.rewards.ravel()[owners_of(offsets)]
            paid = by_state if model.payoffs is None else model.payoffs
            emissions = AliasTable.of(model.emissions)
        rewards, positions = np.unique(paid, return_inverse=True)
        moves = AliasTable.labelled(offsets, chances, states, positions, symbols)
        return Dynamics(moves, emissions, rewards, model.n_states)

    @cached_property
    def beginning(self) -> tuple[AliasTable, AliasTable]:
        """The laws of the first state and of the first symbol."""
        start = sparse.csr_array(self.model.start[None])
        return AliasTable.of(start), AliasTable.of(self.model.opening)

    @property
    def endless(self) -> bool:
        return self.horizon is None

    def open(self, rng: np.random.Generator, window: int, length: int | None = None) -> ModelStream:
        self.model.require_finite_value()
        return ModelStream(self, rng, window, length)

    def aligned(self, interface: Interface) -> ModelSource:
        model = self.model.aligned(interface)
        return self if model is self.model else ModelSource(model)

    def with_objective(self, discount: float | None, horizon: int | None) -> ModelSource:
        return ModelSource(self.model.with_objective(discount, horizon))

    def identity(self) -> list[Any]:
        model = self.model
        tables = model.transitions, model.emissions, model.opening
        entries = [
            (each.indptr.astype(int), each.indices.astype(int), each.data) for each in tables
        ]
        paid = model.rewards, model.payoffs
        return [self.interface, self.discount, self.horizon, model.start, *entries, *paid]

    def possible_rewards(self) -> Floats:
        return self.dynamics.rewards

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "states": model.n_states,
            "actions": model.n_actions,
            "observations": model.n_observations,
            "discount": model.discount,
            "horizon": model.horizon,
            "objective": "cost" if model.costs else "reward",
            "step_range": sorted(model.sign * bound + 0.0 for bound in model.reward_range),
            "first_observation": model.first_emissions is not None,
            "transitions": model.transitions.nnz,
        }


class ModelStream(LockstepStream):
    source: ModelSource

    def begin(self, steps: Steps, rows: Ints) -> None:
        self.states = np.empty(len(rows), np.uint32)
        bits = random_bits(self.rng, 2 * len(rows))
        rollouts.begin(*self.source.beginning, self.states, steps.symbols, rows, bits)

    def advance(self, steps: Steps, rows: Ints) -> None:
        bits = random_bits(self.rng, 2 * len(rows))
        rollouts.advance(self._simulation(steps), rows, bits)

    def run(self, policy: Policy, steps: Steps, shape: Rectangle, memory: Ints) -> None:
        def rollout() -> tuple[Simulation, Ints, Rectangle, Ints]:
            draws = 2 if self.source.dynamics.emissions is None else 3
            bits = random_bits(self.rng, draws * shape.lanes * shape.length)
            return self._simulation(steps), steps.ages, shape, bits

        if isinstance(policy, Controller):
            rollouts.run_controller(*rollout(), policy.tables, memory)
        elif isinstance(policy, WindowPolicy) and policy.exploration == 1:
            rollouts.run_uniform(*rollout(), policy.interface.n_actions)
        elif isinstance(policy, WindowPolicy) and isinstance(policy.basis, Indicators):
            basis, lanes = policy.basis, min(shape.lanes, rollouts.GROUP)
            found = steps.indicators = np.empty((len(steps), basis.width), np.int32)
            found.reshape(shape.lanes, shape.stride, -1)[:, : shape.history] = 0
            scores = blocks.zeros(lanes, policy.weights.shape[1])
            rule = policy.compiled_rule
            rollouts.run_linear(
                *rollout(),
                steps.symbols,
                basis.trie,
                policy.weights,
                rule,
                found,
                scores,
                np.empty(lanes),
                walkers(lanes),
            )
        else:
            super().run(policy, steps, shape, memory)

    def _simulation(self, steps: Steps) -> Simulation:
        return Simulation(
            *self.source.dynamics, self.states, steps.symbols.ravel(), steps.actions, steps.rewards
        )
