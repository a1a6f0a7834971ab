"""Whether a window decodes the hidden state (Assumption 2.2), and the shortest that does.

The least m is 1 + the greatest ℓ between different states (see `pairs`), so the least window is
that ℓ. A model with no first observation and a spread-out start is undecodable at once, so the
least window is also found for the steps at which it is full of real observations.

With a horizon the decoder knows the level, and only the levels at which an action is taken count.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.analysis.episodic.pairs import ALWAYS, MAX_WORK, likenesses
from shortmem.analysis.episodic.reach import Reach
from shortmem.arrays import expand
from shortmem.compiled import Ints
from shortmem.errors import TooLargeError
from shortmem.models import POMDP

SUMMARY_WORK = 4_000_000_000
PROBE_STEPS = 200
PROBE_WORK = 100_000_000  # entries of the model's tables, over all the probe's steps


@dataclass(frozen=True)
class Decodability:
    """The least window that decodes at every step, and once it is full. None if there is none."""

    window: int | None
    window_once_full: int | None

    @property
    def memory(self) -> int | None:
        """The paper's least m."""
        return None if self.window is None else self.window + 1


def least_window(model: POMDP, max_work: int = MAX_WORK) -> Decodability:
    """Decide it in polynomial time. Raises TooLargeError past the limits in `pairs`."""
    reach = Reach(model)
    return _decide(reach, reach.first_fork() is not None, max_work)


def decodability_summary(model: POMDP) -> dict[str, Any]:
    """The keys that `info` reports, within a few seconds. `decodable` says what a null means."""
    reach, forks = Reach(model), False
    try:
        forks = reach.first_fork() is not None
        found = _decide(reach, forks, SUMMARY_WORK)
    except TooLargeError:
        found = Decodability(None, None)
        verdict = "not at every step; " * forks + "too large to decide" + " the rest" * forks
    else:
        verdict = "at every step" if found.window is not None else "once the window is full"
        verdict = "never" if found.window_once_full is None else verdict
    return {
        "decodable": verdict,
        "decodable_window": found.window,
        "decodable_window_once_full": found.window_once_full,
    }


def _decide(reach: Reach, forks: bool, max_work: int) -> Decodability:
    horizon = reach.model.horizon
    if (forks or horizon is None) and _stays_ambiguous(reach):
        return Decodability(None, None)
    longest = length = 0
    unseen = reach.model.first_emissions is None  # `<start>` is no observation
    for level, likeness in enumerate(likenesses(reach, max_work)):
        length = likeness.longest()[0]
        if horizon is None and length < ALWAYS:
            return Decodability(None if forks else length, length)
        longest = max(longest, min(length, level + 1 - unseen))
    if horizon is None or length == ALWAYS or (forks and longest >= horizon - unseen):
        return Decodability(None, None)
    return Decodability(None if forks else longest, longest)


def _stays_ambiguous(reach: Reach) -> bool:
    """Look for a history that leaves two states possible for ever, or at the last level.

    It follows the largest set of possible states. That often settles, in a few linear passes, a
    model with far too many pairs to compare. False means only that no such history was found.
    """
    model = reach.model
    states, symbols = reach.first_sightings()
    possible = states[symbols == np.bincount(symbols).argmax()] if model.horizon else reach.ever
    met = {possible.tobytes()}
    affordable = PROBE_WORK * model.n_states / (model.transitions.nnz + model.emissions.nnz)
    for level in range(PROBE_STEPS):
        if level + 1 == model.horizon:
            return len(possible) > 1
        if (affordable := affordable - len(possible)) < 0:
            break
        following = _largest_successor(reach, possible)
        # From a set that returns, the same actions and observations can go on for ever.
        returns = (
            np.array_equal(following, possible) if model.horizon else following.tobytes() in met
        )
        if returns:
            return len(following) > 1
        met.add((possible := following).tobytes())
    return False


def _largest_successor(reach: Reach, states: Ints) -> Ints:
    model, arrivals = reach.model, reach.arrivals(states)
    which, entries = expand(model.emissions.indptr, arrivals)
    actions, targets = np.divmod(arrivals[which], model.n_states)
    signals = actions * reach.n_symbols + model.emissions.indices[entries]
    kinds, counts = np.unique(signals, return_counts=True)
    return targets[signals == kinds[counts.argmax()]]
