"""The window MDP's error, and its bound, fall as the window grows (Proposition 1)."""

import numpy as np
from _figures import BLUE, GREEN, GREY, ORANGE, arguments, new_figure, save

import shortmem
from shortmem.analysis import finite_window as theory

options = arguments(__doc__)
# Both actions can lead to both states, so the filter forgets its prior.
model = shortmem.POMDP.from_arrays(
    [[[0.8, 0.2], [0.25, 0.75]], [[0.9, 0.1], [0.6, 0.4]]],
    [[0.7, 0.3], [0.3, 0.7]],
    costs=[[0, 1], [0.6, 0.7]],
    discount=0.6,
    first_observation=True,
)
policy = shortmem.WindowPolicy.from_table(model.interface, [[0.9, 0.1], [0.3, 0.7]])

windows = np.arange(3 if options.small else 7)
settings = {"warm_up": True, "work": 100_000 if options.small else 5_000_000}
bounds = [theory.Theorems(model, policy, window, **settings).policy_value() for window in windows]
by_coefficients = [
    theory.memory_bound(model, theory.dobrushin_stability(model, window), warm_up=True)
    for window in windows
]
for window, bound in zip(windows, bounds, strict=True):
    print(f"window {window}: error {bound.error[0]:.3g}, bound {bound.total:.3g}")

figure, panel = new_figure("A policy's value in the window MDP, against its true value")
panel.semilogy(windows, by_coefficients, "s-", color=GREEN, label="bound from Dobrushin's α")
panel.semilogy(windows, [bound.total for bound in bounds], "o-", color=ORANGE, label="bound from L")
panel.semilogy(windows, [bound.error[0] for bound in bounds], "o-", color=BLUE, label="exact error")
panel.axhline(theory.value_span(model), color=GREY, linestyle=":", label="vacuous above this")
panel.set(xlabel="window", ylabel="expected error after a warm-up", xticks=windows)
panel.legend()
save(figure, options.folder, "error_by_window")
