"""m-GOLF: optimism over a class of Q-functions (Efroni et al., Algorithm 1)."""

from shortmem.learning.golf.loop import ConfidenceSet, GolfLoop, RollIn
from shortmem.learning.golf.method import golf

__all__ = ["ConfidenceSet", "GolfLoop", "RollIn", "golf"]
