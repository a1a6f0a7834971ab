"""What Efroni et al. define, computed exactly on a model."""

from shortmem.analysis.episodic import sample_sizes
from shortmem.analysis.episodic.bellman import ClassOnModel
from shortmem.analysis.episodic.classes import own_class
from shortmem.analysis.episodic.decodability import Decodability, decodability_summary, least_window
from shortmem.analysis.episodic.decoder import BeliefOperator, decode, latent_values
from shortmem.analysis.episodic.megastates import MegastateMDP
from shortmem.analysis.episodic.moment_matching import (
    MomentMatching,
    factorise,
    moment_matched_rank,
)
from shortmem.analysis.episodic.witness import find_witness

__all__ = [
    "BeliefOperator",
    "ClassOnModel",
    "Decodability",
    "MegastateMDP",
    "MomentMatching",
    "decodability_summary",
    "decode",
    "factorise",
    "find_witness",
    "latent_values",
    "least_window",
    "moment_matched_rank",
    "own_class",
    "sample_sizes",
]
