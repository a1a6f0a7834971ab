"""The Bellman rank can be O − 1 while the moment-matched rank is at most S (Lemma B.9)."""

import numpy as np
from _figures import BLUE, GREY, RED, arguments, new_figure, save

from shortmem.analysis import episodic
from shortmem.models.episodic_problems import hadamard

options = arguments(__doc__)
counts = [4, 8] if options.small else [2, 4, 8, 16, 32, 64, 128]


def analysed(count):
    model = hadamard(observations=count)
    return episodic.ClassOnModel(model, episodic.own_class(model))


plain = [analysed(count).bellman_rank() for count in counts]
matched = [episodic.moment_matched_rank(analysed(count)) for count in counts]
print(f"O {counts}\nBellman rank {plain}\nmoment-matched rank {matched}")

figure, (left, middle, right) = new_figure("Average Bellman errors on the Hadamard instance", 3)
sixteen = analysed(16)
past, future = episodic.factorise(sixteen, level=1)
for panel, title, errors in [
    (left, "E(π, f) at O = 16", sixteen.bellman_errors(level=1)),
    (middle, "Moment-matched E*(π, f) at O = 16", past @ future.T),
]:
    image = panel.imshow(errors, vmin=0, vmax=0.25, cmap="Blues")
    panel.set(title=title, xlabel="function f (the last is Q*)", ylabel="roll-in policy π")
    panel.set(xticks=range(0, 16, 5), yticks=range(0, 16, 5))
    panel.grid(False)
figure.colorbar(image, ax=middle, shrink=0.8)
right.loglog(counts, plain, "o-", color=RED, label="Bellman rank, O − 1")
right.loglog(counts, matched, "o-", color=BLUE, label="moment-matched rank")
right.loglog(counts, np.full(len(counts), sixteen.mdp.model.width), ":", color=GREY, label="S")
right.set_xticks(counts, map(str, counts))
right.minorticks_off()
right.set(xlabel="observations, O", ylabel="rank")
right.legend()
save(figure, options.folder, "bellman_rank")
