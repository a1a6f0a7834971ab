"""The kernels that check what the lanes show, and write it to the rows of a batch."""

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, kernel
from shortmem.sources.environment.interface import LARGEST_READING
from shortmem.sources.environment.reader import Reader
from shortmem.steps import STEP, TERMINATED, TRUNCATED

FINE, BAD_REWARD = -1, -2  # what the kernels return in place of a faulty coordinate


@kernel
def _read(
    reader: Reader,
    observations: Floats,
    lane: int,
    symbols: Ints,
    readings: Floats,
    row: int,
    last: bool,
) -> int:
    """Store a lane's observation. Returns FINE, or the flat position of a faulty coordinate.

    No action follows an episode's `last` observation, so the policy need not know it.
    """
    for k in range(observations.shape[1]):
        value, size = observations[lane, k], reader.offsets[k + 1] - reader.offsets[k]
        rank = value - reader.starts[k]
        if size == 0 and abs(value) <= LARGEST_READING:
            readings[row, reader.targets[k]] = value
        elif 0 <= rank < size and rank == int(rank):
            symbol = reader.symbols[reader.offsets[k] + int(rank)]
            symbols[row, reader.targets[k]] = max(symbol, 0)
            if symbol < 0 and not last:
                return lane * observations.shape[1] + k
        else:
            return lane * observations.shape[1] + k
    return FINE


@kernel
def record_start(
    reader: Reader,
    observations: Floats,
    lanes: Ints,
    cursors: Ints,
    running: Bools,
    returns: Floats,
    symbols: Ints,
    readings: Floats,
    ages: Ints,
) -> int:
    fault = FINE
    for lane in lanes:
        row = cursors[lane]
        fault = max(fault, _read(reader, observations, lane, symbols, readings, row, False))
        ages[row], returns[lane], running[lane] = 0, 0.0, True
    return fault


@kernel
def record_step(
    reader: Reader,
    observations: Floats,
    paid: Floats,
    terminated: Bools,
    truncated: Bools,
    lanes: Ints,
    cursors: Ints,
    running: Bools,
    returns: Floats,
    over: Ints,
    symbols: Ints,
    readings: Floats,
    rewards: Floats,
    ages: Ints,
    kinds: Ints,
    horizon: int,
    length: int,
) -> tuple[int, int]:
    """Returns a fault or FINE, and how many lanes ended an episode. `over` lists those."""
    ended = 0
    for lane in lanes:
        row = cursors[lane]
        age = ages[row + 1] = ages[row] + 1
        last = terminated[lane] or truncated[lane] or age >= min(horizon, length)
        fault = _read(reader, observations, lane, symbols, readings, row + 1, last)
        if fault != FINE or not np.isfinite(paid[lane]):
            return (BAD_REWARD if fault == FINE else fault), ended
        rewards[row], rewards[row + 1] = paid[lane], 0.0
        returns[lane] += paid[lane]
        if terminated[lane] or age == horizon:
            kinds[row] = TERMINATED
        else:
            kinds[row] = TRUNCATED if truncated[lane] or age == length else STEP
        running[lane] = kinds[row] == STEP
        cursors[lane] += 1 if running[lane] else 2
        over[ended] = lane
        ended += not running[lane]
    return FINE, ended
