"""For how long two states can have looked alike.

ℓ_h(t, t′) is the most observations that two trajectories, ending in t and t′ at level h, can share
at their ends, along with the actions between those observations. It is 0 if the states share no
observation. It is 1 + ℓ_{h−1}(s, s′) at the best predecessors under a common action and a common
observation, and otherwise 1: the action before a window's oldest observation lies outside the
window, so it may differ. ALWAYS stands for the whole history.

Without a horizon the same step is iterated over all the states that are ever possible. After k
rounds, ALWAYS stands for more than k observations.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortmem.analysis.episodic.reach import Reach
from shortmem.arrays import expand
from shortmem.compiled import Ints, kernel
from shortmem.errors import TooLargeError

ALWAYS = np.iinfo(np.int16).max
MAX_STATES = 8000  # that are possible at one level
MAX_WORK = 20_000_000_000  # in the kernel's inner steps, of roughly a nanosecond
ROUND_WORK = 1_000_000  # charged for each level, which also keeps ℓ below ALWAYS


class Likeness(NamedTuple):
    """ℓ at one level, between the `states` that are possible there."""

    states: Ints
    lengths: Ints

    def longest(self) -> tuple[int, int, int]:
        """The greatest ℓ between two different states, and those states."""
        own = self.lengths.diagonal().copy()
        np.fill_diagonal(self.lengths, 0)
        one, other = divmod(int(self.lengths.argmax()), len(self.states))
        length = int(self.lengths[one, other])
        np.fill_diagonal(self.lengths, own)
        return length, int(self.states[one]), int(self.states[other])


class _Step(NamedTuple):
    """The ways to arrive at a level. A signal is an observation together with the action before.

    One further action, with no predecessors, stands for the unseen action before a window.
    """

    targets: Ints  # for each arrival, the position of its state
    ends: Ints  # for each arrival, where those under its action end
    origin_offsets: Ints
    origins: Ints
    signal_offsets: Ints
    signals: Ints
    emitter_offsets: Ints
    emitters: Ints


def likenesses(reach: Reach, max_work: int = MAX_WORK) -> Iterator[Likeness]:
    """ℓ at each level in turn. It stops early once nothing more can change."""
    model, work = reach.model, 0
    previous = Likeness(reach.first[:0], np.zeros((0, 0), np.int16))
    step, step_from = None, None
    for level in range(model.horizon) if model.horizon else count():
        states = reach.at(level)
        if len(states) > MAX_STATES:
            raise TooLargeError(
                f"{model.name} can be in {len(states):,} states at one step, and pairs of them "
                f"are compared up to {MAX_STATES:,}"
            )
        if step is None or step_from is not previous.states:
            step, step_from = _step(reach, previous.states, level), previous.states
        lengths = np.zeros((len(states), len(states)), np.int16)
        scratch = np.zeros(len(previous.states), np.int16), np.full(len(step.targets), -1, np.int32)
        work += ROUND_WORK + 2 * lengths.size
        work += _extend(step, previous.lengths, lengths, *scratch, max_work - work)
        if work > max_work:
            raise TooLargeError(f"{model.name} has too many pairs of states over too many steps")
        lengths = np.maximum(lengths, lengths.T)
        if level == 0:
            lengths *= ALWAYS
        if states is previous.states and np.array_equal(lengths, previous.lengths):
            return
        yield (previous := Likeness(states, lengths))


def _step(reach: Reach, origins: Ints, level: int) -> _Step:
    model, states = reach.model, reach.at(level)
    size = model.n_states
    which, moves = expand(model.transitions.indptr, reach.rows(origins))
    rows, arrival_of_move = np.unique(model.arrival_rows[moves], return_inverse=True)
    arrivals = np.append(rows, model.n_actions * size + states)
    actions = arrivals // size
    into = _table(arrival_of_move, which % max(len(origins), 1), len(arrivals), len(origins))

    emitting, entries = expand(model.emissions.indptr, rows)
    seen_states, seen_symbols = reach.sightings(level)
    if model.horizon is None:  # A window that holds `<start>` is not full yet.
        real = seen_symbols < model.n_observations
        seen_states, seen_symbols = seen_states[real], seen_symbols[real]
    emitting = np.append(emitting, len(rows) + np.searchsorted(states, seen_states))
    symbols = np.append(model.emissions.indices[entries], seen_symbols)
    kinds, signals = np.unique(actions[emitting] * reach.n_symbols + symbols, return_inverse=True)
    emits = _table(emitting, signals, len(arrivals), len(kinds))
    emitted = emits.T.tocsr()
    parts = [np.searchsorted(states, arrivals % size), np.searchsorted(actions, actions, "right")]
    parts += [part for table in (into, emits, emitted) for part in (table.indptr, table.indices)]
    return _Step(*(part.astype(np.uint32) for part in parts))


def _table(rows: Ints, columns: Ints, height: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(height, width))


@kernel
def _extend(step: _Step, before: Ints, after: Ints, best: Ints, met: Ints, allowance: int) -> int:
    """Fill in the upper triangle of `after`, and return the work done."""
    work = 0
    for one in range(len(step.targets)):
        # best[s′] is the greatest ℓ between s′ and a predecessor of this arrival.
        first, last = step.origin_offsets[one], step.origin_offsets[one + 1]
        for origin in range(len(best)):
            best[origin] = 0
        for entry in range(first, last):
            row = before[step.origins[entry]]
            for origin in range(len(best)):
                best[origin] = row[origin] if row[origin] > best[origin] else best[origin]
        work += (int(last) - int(first) + 1) * len(best) // 8
        own, unmet = after[step.targets[one]], np.int64(step.ends[one]) - one
        for signal in step.signals[step.signal_offsets[one] : step.signal_offsets[one + 1]]:
            others = step.emitters[step.emitter_offsets[signal] : step.emitter_offsets[signal + 1]]
            for position in range(len(others) - 1, -1, -1):
                other = others[np.uint64(position)]
                if other < one:
                    break
                work += 1
                if met[other] != one:
                    met[other] = one
                    unmet -= 1
                    length = 0
                    for entry in range(step.origin_offsets[other], step.origin_offsets[other + 1]):
                        length = max(length, best[step.origins[entry]])
                        work += 1
                    target = step.targets[other]
                    own[target] = max(own[target], min(length + 1, ALWAYS))
            if unmet == 0:
                break
        if work > allowance:
            break
    return work
