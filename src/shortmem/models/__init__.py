"""Sparse POMDPs, the belief filter and the built-in problems."""

from shortmem.models.pomdp import POMDP

__all__ = ["POMDP"]
