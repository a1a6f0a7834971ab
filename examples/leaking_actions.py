"""A policy with memory leaks older history through its actions, against Section III-A's claim."""

import numpy as np
from _figures import BLUE, GREY, ORANGE, RED, arguments, new_figure, save

import shortmem
from shortmem.analysis import finite_window as theory
from shortmem.analysis.finite_window import as_printed

options = arguments(__doc__)
# Nothing is observed. Action 0 nudges the state to 0, and action 1 nudges it to 1, which costs 1.
model = shortmem.POMDP.from_arrays(
    [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.1, 0.9]]],
    [[1], [1]],
    costs=[[0, 1], [0, 1]],
    discount=0.25,
    first_observation=True,
)
space = theory.WindowSpace(model, 1)

habits, rows = np.linspace(0.5, 0.98, 3 if options.small else 25), []
for habit in habits:  # the chance of repeating the last action
    table = [[habit, 1 - habit], [1 - habit, habit]]
    policy = shortmem.WindowPolicy.from_table(model.interface, table, 1)
    theorems = theory.Theorems(model, policy, features=np.eye(2), warm_up=True)
    law, bound = theorems.law(), theorems.td_value()
    fixed = theory.WindowMDP(space, space.filtered(law.states))
    printed = as_printed.theorem_2(
        model,
        theory.filter_stability(fixed),
        theorems.limit().projection,
        fixed.policy_values(policy),
    )
    rows.append([law.beliefs[1, 1], fixed.beliefs[1, 1], bound.total, printed, bound.error[0]])
stationary, filtered, corrected, printed, errors = np.transpose(rows)
print(f"Theorem 2 as printed fails from a chance of {habits[printed < errors][0]:.2f}")

figure, (left, right) = new_figure("The last action tells of the ones before it", 2)
left.plot(habits, stationary, color=BLUE, label="in the long run")
left.plot(habits, filtered, color=GREY, linestyle="--", label="filter from the stationary prior")
left.set(xlabel="chance of repeating an action", ylabel="P(state 1 | last action 1)")
left.legend()
right.plot(habits, corrected, color=ORANGE, label="Theorem 2, corrected")
right.plot(habits, printed, color=RED, linestyle="--", label="Theorem 2, as printed")
right.plot(habits, errors, color=BLUE, label="exact error of TD's limit")
right.set(xlabel="chance of repeating an action", ylabel="expected error")
right.legend()
save(figure, options.folder, "leaking_actions")
