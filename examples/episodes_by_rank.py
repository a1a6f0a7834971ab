"""m-GOLF's episodes follow the rank, not the number of states or observations (Theorem 4.3)."""

import numpy as np
from _episodes_needed import golf_episodes
from _figures import BLUE, arguments, new_figure, save

from shortmem.models.episodic_problems import linear_mdp

options = arguments(__doc__)
seeds = range(1 if options.small else 9)
ACCURACY = 0.1
SWEEPS = {
    "rank": ([2, 3, 4, 6], {"states": 12, "observations": 12}),
    "states": ([3, 6, 12, 24], {"rank": 3, "observations": 24}),
    "observations": ([6, 12, 24, 36], {"rank": 3, "states": 6}),
}


def episodes(seed, **sizes):
    model = linear_mdp(actions=3, horizon=4, seed=seed, **sizes)
    return golf_episodes(model, seed, ACCURACY)


figure, panels = new_figure(f"m-GOLF's episodes to within {ACCURACY} of optimal, on linear MDPs", 3)
medians = {}
for panel, (name, (sizes, fixed)) in zip(panels, SWEEPS.items(), strict=True):
    sizes = sizes[:3:2] if options.small else sizes
    counts = [[episodes(seed, **fixed, **{name: size}) for seed in seeds] for size in sizes]
    low, medians[name], high = np.quantile(counts, [0.25, 0.5, 0.75], axis=1)
    panel.semilogx(sizes, medians[name], "o-", color=BLUE)
    panel.fill_between(sizes, low, high, color=BLUE, alpha=0.15, linewidth=0)
    panel.set_xticks(sizes, map(str, sizes))
    panel.minorticks_off()
    panel.set(xlabel=name, title=", ".join(f"{key} {size}" for key, size in fixed.items()))
    print(f"by {name} {sizes}: {medians[name].tolist()}")
top = max(panel.get_ylim()[1] for panel in panels)
for panel in panels:
    panel.set_ylim(0, top)
panels[0].set_ylabel(f"episodes: median and quartiles of {len(seeds)} seeds")
save(figure, options.folder, "episodes_by_rank")
