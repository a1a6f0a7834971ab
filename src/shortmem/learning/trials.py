"""Playing whole episodes, for the learners that compare policies by their returns."""

from collections.abc import Callable, Sequence

import numpy as np

from shortmem.compiled import Floats
from shortmem.learning.budget import Budget
from shortmem.learning.episodes import whole_episodes
from shortmem.policies import Policy
from shortmem.sources import Stream
from shortmem.sources.environment.stream import EnvironmentStream
from shortmem.steps import Steps


def play(
    stream: Stream,
    policy: Policy,
    budget: Budget,
    episodes: int,
    seeds: Sequence[int] = (),
    keep: Callable[[Steps], None] | None = None,
) -> Floats | None:
    """The returns of that many episodes in the order of their starts, or None if the budget ends.

    An environment starts them from `seeds`, so that policies can meet the same luck. `keep` is
    given each batch.
    """
    if isinstance(stream, EnvironmentStream):
        stream.restart(seeds)
    returns, count = np.zeros(episodes), 0
    for batch in whole_episodes(stream, policy, budget, episodes):
        in_turn = slice(count, count := count + len(batch.returns))
        returns[stream.finished if isinstance(stream, EnvironmentStream) else in_turn] = (
            batch.returns
        )
        if keep is not None:
            keep(batch)
    return returns if count == episodes else None
