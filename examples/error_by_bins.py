"""More bins lose less of a continuous reading (Theorem 4)."""

import numpy as np
from _figures import BLUE, GREEN, GREY, ORANGE, arguments, new_figure, save

from shortmem.analysis import exact_value
from shortmem.analysis import finite_window as theory
from shortmem.models.continuous import GaussianPOMDP

options = arguments(__doc__)
# Guess a state that is drawn anew at each step. Only the newest reading matters, so the window
# costs nothing, and the best policy is known: guess the state that makes the reading likeliest.
chances = np.array([0.5, 0.3, 0.2])
model = GaussianPOMDP.from_arrays(
    np.tile(chances, (3, 3, 1)), [-1, 0, 1], [0.5, 0.3, 0.7], np.eye(3), discount=0.5, start=chances
)
readings = np.linspace(-8, 8, 400_001)
likeliest = (chances[:, None] * model.density(readings)).max(axis=0)
optimum = np.trapezoid(likeliest, readings) / (1 - model.hidden.discount)

counts = 2 ** np.arange(3 if options.small else 8)
losses, bounds = [], []
for count in counts:
    binning = theory.Binning(model, np.linspace(-2.5, 2.5, count + 1)[1:-1])
    policy, _ = theory.plan_window_mdp(binning.model, 0)
    losses.append(optimum - exact_value(binning.model, policy))
    bounds.append(binning.gain())
    print(f"{count} bins: loss {losses[-1]:.3g}, discretisation term {bounds[-1]:.3g}")

figure, (left, right) = new_figure("What a policy loses by seeing only the bin of a reading", 2)
shown = np.linspace(-3, 3, 300)
for state, density in enumerate(model.density(shown)):
    left.plot(shown, density, color=(BLUE, ORANGE, GREEN)[state], label=f"state {state}")
left.set(xlabel="reading", ylabel="density")
left.legend()
right.loglog(counts, bounds, "o-", color=ORANGE, label="discretisation term")
right.loglog(counts, losses, "o-", color=BLUE, label="exact loss")
right.axhline(
    theory.value_span(model.hidden), color=GREY, linestyle=":", label="vacuous above this"
)
right.set(xlabel="bins", ylabel="loss")
right.set_xticks(counts, labels=counts)
right.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
right.legend()
save(figure, options.folder, "error_by_bins")
