"""The kernels that simulate a model, with the policy inside the loop.

A rollout takes a group of lanes at a time through the whole batch. Their steps are independent,
so the processor overlaps them, and their rows stay in its nearest cache.
"""

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Floats, Ints, inline, kernel
from shortmem.features.basis import score, warm
from shortmem.features.trie import FROZEN, Trie, walk
from shortmem.policies.controller import Tables, next_choice
from shortmem.policies.window import Rule, choose, weigh
from shortmem.sources.alias import BITS, AliasTable, draw
from shortmem.sources.lockstep import Rectangle

GROUP = 32


class Simulation(NamedTuple):
    """A model's dynamics, each lane's hidden state, and the batch's arrays that a step writes."""

    moves: AliasTable
    emissions: AliasTable | None
    payments: Floats
    n_states: int
    states: Ints
    symbols: Ints
    actions: Ints
    rewards: Floats


@kernel
def begin(
    start: AliasTable, opening: AliasTable, states: Ints, symbols: Ints, rows: Ints, bits: Ints
) -> None:
    for lane, row in enumerate(rows):
        states[lane] = draw(start, 0, bits[2 * lane])[0]
        symbols[row, 0] = draw(opening, states[lane], bits[2 * lane + 1])[0]


@inline
def _step(
    run: Simulation,
    emissions: AliasTable | None,
    lane: int,
    row: int,
    action: int,
    bits: Ints,
    used: int,
) -> int:
    """Take a step with the random integers from `bits[used]` on, and return how many are used."""
    block = action * run.n_states
    state, payment, symbol = draw(
        run.moves, block + run.states[np.uint64(lane)], bits[np.uint64(used)]
    )
    if emissions is not None:  # An argument of its own, so that the compiler can drop this.
        used += 1
        symbol = draw(emissions, block + state, bits[np.uint64(used)])[0]
    run.states[np.uint64(lane)] = state
    run.actions[np.uint64(row)] = action
    run.rewards[np.uint64(row)] = run.payments[payment]
    run.symbols[np.uint64(row + 1)] = symbol
    return used + 1


@kernel
def advance(run: Simulation, rows: Ints, bits: Ints) -> None:
    for lane, row in enumerate(rows):
        _step(run, run.emissions, lane, row, run.actions[row], bits, 2 * lane)


@inline
def _row(shape: Rectangle, lane: int, step: int) -> int:
    return lane * (shape.history + shape.length + 1) + shape.history + step


@kernel
def run_uniform(run: Simulation, ages: Ints, shape: Rectangle, bits: Ints, n_actions: int) -> None:
    used = 0
    for first in range(0, shape.lanes, GROUP):
        for step in range(shape.length):
            for lane in range(first, min(first + GROUP, shape.lanes)):
                action = bits[np.uint64(used)] * n_actions >> BITS
                used = _step(
                    run, run.emissions, lane, _row(shape, lane, step), action, bits, used + 1
                )


@kernel
def run_controller(
    run: Simulation, ages: Ints, shape: Rectangle, bits: Ints, controller: Tables, choices: Ints
) -> None:
    used = 0
    for first in range(0, shape.lanes, GROUP):
        for step in range(shape.length):
            for lane in range(first, min(first + GROUP, shape.lanes)):
                row, chance = _row(shape, lane, step), bits[used] / 2.0**BITS
                choices[lane, 0], action = next_choice(
                    controller, choices[lane, 0], run.symbols[row], ages[row], chance
                )
                used = _step(run, run.emissions, lane, row, action, bits, used + 1)


@kernel
def run_linear(
    run: Simulation,
    ages: Ints,
    shape: Rectangle,
    bits: Ints,
    symbols: Ints,
    trie: Trie,
    weights: Floats,
    rule: Rule,
    found: Ints,
    scores: Floats,
    totals: Floats,
    space: Ints,
) -> None:
    used, stride = 0, shape.history + shape.length + 1
    for first in range(0, shape.lanes, GROUP):
        count = min(GROUP, shape.lanes - first)
        for step in range(shape.length + 1):
            top = _row(shape, first, step)
            for i in range(count):
                space[0, i] = top + i * stride
            walk(
                trie,
                symbols,
                run.actions,
                run.rewards,
                ages,
                space,
                count,
                found,
                top,
                stride,
                0,
                FROZEN,
            )
            if step == shape.length:
                break
            for i in range(count):
                warm(found, top + i * stride, weights)
            for i in range(count):
                score(found, None, top + i * stride, weights, scores, i)
            for i in range(count):
                totals[i] = weigh(scores, i, trie.n_actions, rule)
            for i in range(count):
                chance = bits[np.uint64(used + i)] / 2.0**BITS
                space[0, i] = choose(scores, i, trie.n_actions, totals[i], rule, chance)
            used += count
            for i in range(count):
                used = _step(
                    run, run.emissions, first + i, top + i * stride, space[0, i], bits, used
                )
