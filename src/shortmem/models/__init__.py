"""Sparse POMDPs, the belief filter and the built-in problems."""

from shortmem.models.belief import (
    belief_after,
    observation_probabilities,
    start_belief,
    update_belief,
)
from shortmem.models.pomdp import POMDP

__all__ = ["POMDP", "belief_after", "observation_probabilities", "start_belief", "update_belief"]
