"""`plan --method window-mdp`: the greedy policy of the fixed-prior window MDP."""

from typing import Any

import numpy as np

from shortmem.analysis.finite_window.filtering import MAX_ENTRIES
from shortmem.analysis.finite_window.mdp import WindowMDP
from shortmem.analysis.finite_window.space import WindowSpace
from shortmem.analysis.finite_window.start import Start
from shortmem.compiled import clock
from shortmem.errors import InputError
from shortmem.models import POMDP
from shortmem.policies import WindowPolicy

TOLERANCE = 1e-6  # in the model's units, or as a share of its largest payoff if that is below 1


def plan_window_mdp(
    model: POMDP, window: int | None, seconds: float | None = None, max_entries: int = MAX_ENTRIES
) -> tuple[WindowPolicy, dict[str, Any]]:
    """The policy, and details to show. The MDP's own value is not the policy's true one."""
    if window is None:
        raise InputError("--method window-mdp needs --window")
    deadline = clock() + (np.inf if seconds is None else seconds)
    mdp = WindowMDP(WindowSpace(model, window, max_entries))
    tolerance = TOLERANCE * min(np.abs(model.rewards).max() or 1, 1)
    solution, start = mdp.solve(tolerance, deadline - clock()), Start(mdp.space)
    return solution.policy(), {
        "windows": len(mdp.space),
        "window_mdp_value": start.mean(solution.values[start.windows]),
        "window_mdp_error": solution.error,
    }
