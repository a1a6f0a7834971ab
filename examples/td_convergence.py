"""TD(0) on one trajectory converges to the limit that the model predicts (Theorem 1)."""

import numpy as np
from _figures import COLOURS, GREY, arguments, new_figure, save

import shortmem
from shortmem.analysis import finite_window as theory
from shortmem.models.problems import machine_repair

options = arguments(__doc__)
model = machine_repair(discount=0.8)
# Usually repair after two bad readings in a row. The rows are (reading, action, reading).
table = [[0.2, 0.8] if old and new else [0.9, 0.1] for old, _, new in np.ndindex(2, 2, 2)]
policy = shortmem.WindowPolicy.from_table(model.interface, table, 1)
features = np.array([[1, old - 0.5, new - 0.5] for old, _, new in np.ndindex(2, 2, 2)])

law = theory.stationary_law(theory.WindowSpace(model, 1), policy)
limit = theory.td_limit(law, features)

budgets = np.geomspace(100, 1e4 if options.small else 1e7, 3 if options.small else 16).astype(int)
settings = {"method": "td", "window": 1, "features": features, "one_trajectory": True}
thetas = np.array(
    [shortmem.evaluate(model, policy, steps=int(steps), **settings).theta for steps in budgets]
)
distances = np.linalg.norm(thetas - limit.theta, axis=1)
print(f"limit {limit.theta.round(4)}, learned {thetas[-1].round(4)}")

figure, (left, right) = new_figure("TD reaches the limit that was computed without sampling", 2)
for k, name in enumerate(["constant", "older reading", "newest reading"]):
    left.semilogx(budgets, thetas[:, k], "o-", color=COLOURS[k], markersize=3, label=name)
    left.axhline(limit.theta[k], color=COLOURS[k], linestyle=":")
left.set(xlabel="steps", ylabel="weight (dotted: its limit)")
left.legend(loc="center right", bbox_to_anchor=(1, 0.68))
right.loglog(budgets, distances, "o-", color=GREY, markersize=3)
right.set(xlabel="steps", ylabel="distance from the limit")
save(figure, options.folder, "td_convergence")
