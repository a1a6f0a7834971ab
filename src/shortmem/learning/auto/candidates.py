"""The learners that race on a source with discrete observations and cheap steps."""

from functools import partial
from typing import Any

from shortmem.learning.actor_critic import ActorCritic
from shortmem.learning.auto.race import Candidate
from shortmem.learning.sarsa import Sarsa, Watkins
from shortmem.sources import Source

LEARNERS = {"actor-critic": ActorCritic, "sarsa": Sarsa, "watkins": Watkins}

RECIPES: tuple[tuple[str, dict[str, int], dict[str, Any]], ...] = (
    ("actor-critic", {"lags": 8, "suffixes": 3}, {}),
    ("actor-critic", {"lags": 8, "suffixes": 3}, {"optimism": 0.95}),
    ("actor-critic", {"suffixes": 4}, {"optimism": 0.5}),
    ("watkins", {"openings": 24}, {}),
    ("sarsa", {"suffixes": 6}, {}),
    ("actor-critic", {"suffixes": 1}, {}),
    ("actor-critic", {"suffixes": 0}, {}),
    ("actor-critic", {"lags": 24, "suffixes": 1}, {}),
)


def discrete_candidates(
    source: Source, window: int | None, features: Any, remember_rewards: bool
) -> list[Candidate]:
    candidates = {}
    for method, terms, options in RECIPES:
        longest = max(terms.values()) if window is None else window
        own = "+".join(f"{name}:{min(length, longest)}" for name, length in terms.items())
        chosen = own if features is None else features
        label = {
            "method": method,
            "features": chosen if isinstance(chosen, str) else "custom",
        } | options
        make = partial(
            LEARNERS[method],
            window=window,
            features=chosen,
            remember_rewards=remember_rewards,
            **options,
        )
        candidates[str(label)] = Candidate(label, make)
    return list(candidates.values())
