"""The objects and bounds of Kara's "Learning POMDPs with Linear Function Approximation and Finite
Memory", computed exactly for a known model.

Everything is indexed by the windows of a `WindowSpace`, and values are in the model's own units.
"""

from shortmem.analysis.finite_window.bounds import (
    discretisation_bound,
    mean_square_bound,
    memory_bound,
    uniform_bound,
    value_span,
)
from shortmem.analysis.finite_window.certificate import window_certificate
from shortmem.analysis.finite_window.ergodic import (
    NotErgodicError,
    StationaryLaw,
    action_minorant,
    perturbed,
    state_minorant,
    stationary_law,
)
from shortmem.analysis.finite_window.exploration import Verdict, check_exploration
from shortmem.analysis.finite_window.limits import (
    Limit,
    is_exactly_linear,
    q_learning_limit,
    td_limit,
)
from shortmem.analysis.finite_window.mdp import Solution, WindowMDP, window_mdp
from shortmem.analysis.finite_window.planner import plan_window_mdp
from shortmem.analysis.finite_window.projection import Projection, pair_features, window_features
from shortmem.analysis.finite_window.quantised import Binning, binned
from shortmem.analysis.finite_window.sampling import sampled_stability
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.analysis.finite_window.stability import (
    Stability,
    contraction_rate,
    dobrushin,
    dobrushin_stability,
    filter_stability,
)
from shortmem.analysis.finite_window.start import Start
from shortmem.analysis.finite_window.theorems import Bound, Theorems

__all__ = [
    "Binning",
    "Bound",
    "Limit",
    "NotErgodicError",
    "Projection",
    "Solution",
    "Stability",
    "Start",
    "StationaryLaw",
    "Theorems",
    "Verdict",
    "WindowMDP",
    "WindowSpace",
    "action_minorant",
    "binned",
    "check_exploration",
    "contraction_rate",
    "discretisation_bound",
    "dobrushin",
    "dobrushin_stability",
    "filter_stability",
    "is_exactly_linear",
    "mean_square_bound",
    "memory_bound",
    "pair_features",
    "perturbed",
    "plan_window_mdp",
    "q_learning_limit",
    "sampled_stability",
    "state_minorant",
    "stationary_law",
    "td_limit",
    "uniform_bound",
    "value_span",
    "window_certificate",
    "window_features",
    "window_mdp",
]
