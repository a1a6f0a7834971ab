"""Linear Q-learning converges under Assumption 5, and can diverge without it (Theorem 3)."""

import numpy as np
from _figures import BLUE, RED, arguments, new_figure, save

import shortmem
from shortmem.analysis import finite_window as theory

options = arguments(__doc__)
STICKY = [[0.8, 0.2], [0.2, 0.8]]
FEATURE = np.array([[0.5, 1], [0.4, 0.8]])  # by observation and action
steps = 2000 if options.small else 1_000_000


def equation_13(model, rng):
    """θ after each step of uniform exploration, with steps t^−0.7.

    `shortmem.learn` would stop this run as soon as its values left the range of the costs.
    """
    states = np.cumsum(rng.random(steps + 1) < 0.2) % 2
    seen, actions = states ^ (rng.random(steps + 1) < 0.2), rng.integers(2, size=steps)
    costs, rows = -model.rewards[actions, states[:-1]], FEATURE[seen[1:]].tolist()
    theta, path = 0.0, []
    for feature, cost, row in zip(
        FEATURE[seen[:-1], actions].tolist(), costs.tolist(), rows, strict=True
    ):
        target = cost + model.discount * min(theta * row[0], theta * row[1])
        theta += (len(path) + 1) ** -0.7 * feature * (target - theta * feature)
        path.append(theta)
    return np.array(path)


figure, panel = new_figure("Q-learning with one feature, at two discounts")
for discount, colour in [(0.7, BLUE), (0.95, RED)]:
    model = shortmem.POMDP.from_arrays(
        [STICKY] * 2, STICKY, costs=-np.eye(2), discount=discount, first_observation=True
    )
    uniform = shortmem.WindowPolicy.uniform(model.interface)
    law = theory.stationary_law(theory.WindowSpace(model, 0), uniform)
    verdict = theory.check_exploration(law, FEATURE[..., None])
    path = equation_13(model, np.random.default_rng(0))
    label = f"β = {discount}: Assumption 5 {'holds' if verdict.holds else 'fails'}"
    times = np.geomspace(10, steps, 300).astype(int)
    panel.loglog(times, np.abs(path[times - 1]), color=colour, label=label)
    print(f"{label}, and θ ends at {path[-1]:.4g}")
    if verdict.holds:
        limit = theory.q_learning_limit(law, FEATURE[..., None]).theta[0]
        panel.axhline(
            abs(limit), color=colour, linestyle=":", label=f"its computed limit, {limit:.3f}"
        )
panel.set(xlabel="steps", ylabel="|θ|")
panel.legend()
save(figure, options.folder, "divergence")
