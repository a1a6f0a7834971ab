"""Controllers, window policies and bounds on the optimal value, from a known model."""

from shortmem.planning.planner import Plan, Planner, controller_value, optimal_bracket
from shortmem.planning.rewards import showing_rewards
from shortmem.planning.rough import rough_upper_bound

__all__ = [
    "Plan",
    "Planner",
    "controller_value",
    "optimal_bracket",
    "rough_upper_bound",
    "showing_rewards",
]
