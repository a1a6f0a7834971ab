"""A known model as a source: a compiled simulator that shows no state."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shortmem import blocks
from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.features import Indicators
from shortmem.features.basis import score
from shortmem.features.trie import Trie, walk
from shortmem.interface import Interface
from shortmem.models import POMDP
from shortmem.policies import Controller, Policy, WindowPolicy
from shortmem.policies.controller import Tables, next_choice
from shortmem.policies.window import Rule, choose
from shortmem.sources.alias import BITS, AliasTable, draw, random_bits
from shortmem.sources.base import Source
from shortmem.sources.lockstep import INTERLEAVED, LockstepStream, Rectangle
from shortmem.steps import Steps

# What a step's reward depends on.
BY_STATE, BY_NEXT_STATE, BY_OBSERVATION = range(3)


class Dynamics(NamedTuple):
    transitions: AliasTable
    emissions: AliasTable
    payoffs: Floats
    payoff_offsets: Ints
    payoff_kind: int
    n_states: int


class Record(NamedTuple):
    """The arrays of a batch that a step writes."""

    symbols: Ints
    actions: Ints
    rewards: Floats


class ModelSource(Source):
    evaluation_steps = 10_000_000
    training_steps = 30_000_000

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.name = model.name
        self.interface = model.interface
        self.discount = model.discount
        self.horizon = model.horizon
        self.sign = model.sign
        self.reward_range = model.reward_range

    @cached_property
    def dynamics(self) -> Dynamics:
        model = self.model
        by_observation = model.pays_by_observation
        payoffs, kind = (
            (model.rewards.ravel(), BY_STATE)
            if model.payoffs is None
            else (model.payoffs, BY_OBSERVATION if by_observation else BY_NEXT_STATE)
        )
        return Dynamics(
            transitions=AliasTable.of(model.transitions),
            emissions=AliasTable.of(model.emissions),
            payoffs=np.array(payoffs, float),
            payoff_offsets=model.outcome_offsets if by_observation else np.zeros(0, np.int64),
            payoff_kind=kind,
            n_states=model.n_states,
        )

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

    def possible_rewards(self) -> Floats:
        return np.unique(self.dynamics.payoffs)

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
        _begin(*self.source.beginning, self.states, steps.symbols, rows, bits)

    def advance(self, steps: Steps, rows: Ints) -> None:
        record = Record(steps.symbols, steps.actions, steps.rewards)
        bits = random_bits(self.rng, 2 * len(rows))
        _advance(self.source.dynamics, self.states, record, rows, bits)

    def run(self, policy: Policy, steps: Steps, shape: Rectangle, memory: Ints) -> None:
        def rollout() -> tuple[Dynamics, Ints, Record, Ints, Rectangle, Ints]:
            record = Record(steps.symbols, steps.actions, steps.rewards)
            bits = random_bits(self.rng, 3 * shape.lanes * shape.length)
            return self.source.dynamics, self.states, record, steps.ages, shape, bits

        if isinstance(policy, Controller):
            _run_controller(*rollout(), policy.tables, memory)
        elif isinstance(policy, WindowPolicy) and policy.exploration == 1:
            _run_uniform(*rollout(), policy.interface.n_actions)
        elif isinstance(policy, WindowPolicy) and isinstance(policy.basis, Indicators):
            basis = policy.basis
            found = steps.indicators = np.empty((len(steps), basis.width), np.int32)
            scores = blocks.zeros(INTERLEAVED, policy.weights.shape[1])
            _run_linear(*rollout(), basis.trie, policy.weights, policy.compiled_rule, found, scores)
        else:
            super().run(policy, steps, shape, memory)


@kernel
def _begin(
    start: AliasTable, opening: AliasTable, states: Ints, symbols: Ints, rows: Ints, bits: Ints
) -> None:
    for lane, row in enumerate(rows):
        states[lane] = start.columns[draw(start, 0, bits[2 * lane])]
        symbols[row, 0] = opening.columns[draw(opening, states[lane], bits[2 * lane + 1])]


@inline
def _step(
    model: Dynamics,
    states: Ints,
    lane: int,
    record: Record,
    row: int,
    action: int,
    bits: Ints,
    used: int,
) -> None:
    """Take one step in one lane, with the two random integers from `bits[used]` on."""
    origin = action * model.n_states + states[np.uint64(lane)]
    move = draw(model.transitions, origin, bits[np.uint64(used)])
    state = model.transitions.columns[move]
    arrival = action * model.n_states + state
    signal = draw(model.emissions, arrival, bits[np.uint64(used + 1)])
    payoff = origin if model.payoff_kind == BY_STATE else np.int64(move)
    if model.payoff_kind == BY_OBSERVATION:
        payoff = model.payoff_offsets[move] + signal - model.emissions.offsets[arrival]
    states[np.uint64(lane)] = state
    record.actions[np.uint64(row)] = action
    record.rewards[np.uint64(row)] = model.payoffs[np.uint64(payoff)]
    record.symbols[np.uint64(row + 1), 0] = model.emissions.columns[signal]


@kernel
def _advance(model: Dynamics, states: Ints, record: Record, rows: Ints, bits: Ints) -> None:
    for lane, row in enumerate(rows):
        _step(model, states, lane, record, row, record.actions[row], bits, 2 * lane)


# The rollouts take a few lanes at a time through the whole batch. Their steps are independent, so
# the processor overlaps them, and their rows stay in its nearest cache.


@inline
def _row(shape: Rectangle, lane: int, step: int) -> int:
    return lane * (shape.history + shape.length + 1) + shape.history + step


@kernel
def _run_uniform(
    model: Dynamics,
    states: Ints,
    record: Record,
    ages: Ints,
    shape: Rectangle,
    bits: Ints,
    n_actions: int,
) -> None:
    used = 0
    for group in range(0, shape.lanes, INTERLEAVED):
        for step in range(shape.length):
            for lane in range(group, min(group + INTERLEAVED, shape.lanes)):
                action = bits[np.uint64(used)] * n_actions >> BITS
                _step(model, states, lane, record, _row(shape, lane, step), action, bits, used + 1)
                used += 3


@kernel
def _run_controller(
    model: Dynamics,
    states: Ints,
    record: Record,
    ages: Ints,
    shape: Rectangle,
    bits: Ints,
    controller: Tables,
    choices: Ints,
) -> None:
    used = 0
    for group in range(0, shape.lanes, INTERLEAVED):
        for step in range(shape.length):
            for lane in range(group, min(group + INTERLEAVED, shape.lanes)):
                row = _row(shape, lane, step)
                symbol, chance = record.symbols[row, 0], bits[used] / 2.0**BITS
                choices[lane, 0], action = next_choice(
                    controller, choices[lane, 0], symbol, ages[row], chance
                )
                _step(model, states, lane, record, row, action, bits, used + 1)
                used += 3


@kernel
def _run_linear(
    model: Dynamics,
    states: Ints,
    record: Record,
    ages: Ints,
    shape: Rectangle,
    bits: Ints,
    trie: Trie,
    weights: Floats,
    rule: Rule,
    found: Ints,
    scores: Floats,
) -> None:
    used = 0
    symbols, actions, rewards = record
    for group in range(0, shape.lanes, INTERLEAVED):
        lanes = range(group, min(group + INTERLEAVED, shape.lanes))
        for step in range(shape.length + 1):
            for lane in lanes:
                row = _row(shape, lane, step)
                walk(trie, symbols, actions, rewards, row, ages[np.uint64(row)], found, row, 0, 0)
            if step == shape.length:
                break
            for lane in lanes:
                score(found, None, _row(shape, lane, step), weights, scores[lane - group :])
            for lane in lanes:
                chance = bits[np.uint64(used)] / 2.0**BITS
                action = choose(scores[lane - group :], trie.n_actions, rule, chance)
                _step(model, states, lane, record, _row(shape, lane, step), action, bits, used + 1)
                used += 3
