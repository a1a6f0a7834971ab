"""On the Hadamard instance OLIVE's episodes grow with O, and m-GOLF's do not (Proposition 5.1)."""

import numpy as np
from _episodes_needed import golf_episodes
from _figures import BLUE, RED, arguments, new_figure, save

import shortmem
from shortmem.models.episodic_problems import hadamard

options = arguments(__doc__)
counts = [4, 32] if options.small else [4, 8, 16, 32, 64, 128, 256]
seeds = range(1 if options.small else 5)
SETTINGS = {"epsilon": 1 / 8, "delta": 0.05}

golf, olive = [], []
for count in counts:
    model = hadamard(observations=count)
    golf.append(np.median([golf_episodes(model, seed, **SETTINGS) for seed in seeds]))
    runs = [shortmem.learn(model, method="olive", seed=seed, **SETTINGS) for seed in seeds]
    olive.append(np.median([run.episodes - run.start_episodes for run in runs]))
    print(f"O = {count}: m-GOLF {golf[-1]:.0f} episodes, OLIVE {olive[-1]:.0f}")

figure, panel = new_figure("Episodes to the optimal policy on the Hadamard instance")
panel.loglog(counts, olive, "o-", color=RED, label="OLIVE")
panel.loglog(counts, golf, "o-", color=BLUE, label="m-GOLF")
panel.set_xticks(counts, map(str, counts))
panel.minorticks_off()
panel.set(
    xlabel="observations, O", ylabel=f"episodes after $K_{{est}}$, median of {len(seeds)} seeds"
)
panel.legend()
save(figure, options.folder, "olive_against_golf")
