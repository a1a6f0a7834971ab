"""Controllers, window policies and bounds on the optimal value, from a known model."""

from shortmem.planning.planner import Plan, Planner, controller_value, optimal_bracket
from shortmem.planning.rewards import showing_rewards

__all__ = ["Plan", "Planner", "controller_value", "optimal_bracket", "showing_rewards"]
