"""Controllers, window policies and bounds on the optimal value, from a known model.

Start at `planner`. Its packages build on each other: `beliefs`, `controllers`, `bounds`, `fitting`.
"""

from shortmem.planning.bounds.rough import rough_upper_bound
from shortmem.planning.planner import Plan, Planner, optimal_bracket
from shortmem.planning.rewards import showing_rewards
from shortmem.planning.valuing import controller_value, exact_policy_value, policy_value

__all__ = [
    "Plan",
    "Planner",
    "controller_value",
    "exact_policy_value",
    "optimal_bracket",
    "policy_value",
    "rough_upper_bound",
    "showing_rewards",
]
