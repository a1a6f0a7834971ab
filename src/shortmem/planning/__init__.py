"""Controllers, window policies and bounds on the optimal value, from a known model.

Start at `planner`. Its packages build on each other: `beliefs`, `controllers`, `bounds`, `fitting`.
"""

from shortmem.planning.bounds.rough import rough_upper_bound
from shortmem.planning.planner import Plan, Planner, controller_value, optimal_bracket
from shortmem.planning.rewards import showing_rewards

__all__ = [
    "Plan",
    "Planner",
    "controller_value",
    "optimal_bracket",
    "rough_upper_bound",
    "showing_rewards",
]
