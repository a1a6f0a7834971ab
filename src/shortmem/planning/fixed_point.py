"""Fixed points of sweeps, found quickly at any discount, with a proof of how near they are.

A sweep applies a monotone Bellman operator to each value in turn. If it raises no value by more
than ρ, then no value is left more than ρ · lookahead below the fixed point, and likewise for
falls. That holds wherever the sweep started, so Anderson's extrapolation is free to guess.
"""

from collections.abc import Callable

import numpy as np

from shortmem.compiled import Floats, clock
from shortmem.planning.deadline import Deadline

Sweep = Callable[[Floats], tuple[float, float]]  # works in place; the greatest rise and fall

HISTORY = 12
HISTORY_ENTRIES = 24_000_000
PATIENCE = 40  # sweeps without progress before the history is dropped
ROUNDING = 2.0**-50  # four units in the last place
SMALL_SWEEP, LARGE_SWEEP = 30_000, 10_000_000  # entries


def repeats_for(entries: float) -> int:
    """Sweeps between extrapolations, which cost as much as a sweep, or many small ones."""
    return 1 if entries > LARGE_SWEEP else int(min(max(SMALL_SWEEP / max(entries, 1), 3), 16))


def settle(
    sweep: Sweep,
    values: Floats,
    tolerance: float,
    deadline: Deadline,
    hopeless: Callable[[float], bool] = lambda rise: False,
) -> tuple[float, float]:
    """Sweep `values` until they move by at most `tolerance`, stall, or run out of time.

    They are left as the best sweep left them. Returns that sweep's greatest rise and fall.
    `hopeless` is told that rise as it improves, and can end the work.
    """
    began, best = clock(), sweep(values)
    deadline = deadline.earlier(clock() - began)  # so that the last sweep ends in time
    while max(best) > tolerance and not deadline.passed:
        before, best = best, sweep(values)
        if max(best) > max(before) / 2:
            break
    if max(best) <= tolerance or deadline.passed:
        return best

    depth = int(np.clip(HISTORY_ENTRIES // len(values), 3, HISTORY))
    results, steps = np.empty((2, depth, len(values)))
    products, guess = np.zeros((depth, depth)), values.copy()
    tolerance = max(tolerance, ROUNDING * np.abs(values).max())
    known = idle = stalls = 0
    while max(best) > tolerance and not deadline.passed and stalls < 8 and not hopeless(best[0]):
        slot, count = known % depth, min(known + 1, depth)
        results[slot] = guess
        moved = sweep(results[slot])
        np.subtract(results[slot], guess, out=steps[slot])
        known, idle = known + 1, idle + 1
        if max(moved) < max(best):
            idle, stalls = (0, 0) if known > 1 else (idle, stalls)
            best, values[:] = moved, results[slot]
        if idle > PATIENCE << stalls // 2 or not np.isfinite(moved).all():
            known, idle, stalls, guess = 0, 0, stalls + 1, values.copy()
            continue
        products[slot, :count] = products[:count, slot] = steps[:count] @ steps[slot]
        guess = _mixture(products[:count, :count]) @ results[:count]
    return best


def _mixture(products: Floats) -> Floats:
    """The weights, summing to 1, that make the shortest mixture of steps with these products."""
    inverse = 1 / np.sqrt(products.diagonal() + 1e-300)
    system = products * inverse * inverse[:, None]
    system.flat[:: len(system) + 1] = 1 + 1e-14
    try:
        weights = np.linalg.solve(system, inverse / inverse.max()) * (inverse / inverse.max())
    except np.linalg.LinAlgError:
        return np.full(len(system), 1 / len(system))
    return weights / weights.sum()


def descend(
    sweep: Sweep, bounds: Floats, lookahead: float, error: float, deadline: Deadline
) -> None:
    """Lower `bounds`, which lie above the fixed point, to within about `error` of it."""
    began, moved = clock(), sweep(bounds)
    if max(moved) * lookahead <= error or deadline.left < clock() - began:
        return
    guess = bounds.copy()
    rise, _ = settle(sweep, guess, error / lookahead, deadline)
    guess += (rise + ROUNDING * np.abs(guess).max()) * lookahead
    np.minimum(bounds, guess, out=bounds)
