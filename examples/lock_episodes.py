"""On the combination lock, episodes grow as A^m (Proposition 3.3)."""

import numpy as np
from _episodes_needed import golf_episodes, task_for
from _figures import BLUE, GREY, ORANGE, arguments, new_figure, save

from shortmem.learning.ucbvi import UCBVI
from shortmem.models.episodic_problems import lock

options = arguments(__doc__)
seeds = range(3 if options.small else 7)
sizes = {2: [1, 4], 3: [1, 2]} if options.small else {2: range(1, 8), 3: range(1, 5)}


def ucbvi_episodes(model, seed):
    """The episodes until UCB-VI first opens the lock, after which its output is optimal."""
    task = task_for(model, seed)
    learner = UCBVI(task)
    while learner.total_return == 0:
        learner.advance(task.budget)
    return task.budget.episodes


figure, panels = new_figure("Episodes to open a lock with A actions and a secret of length m", 2)
needed = {}
for panel, (actions, memories) in zip(panels, sizes.items(), strict=True):
    for name, colour, count in [
        ("m-GOLF", BLUE, golf_episodes),
        ("UCB-VI", ORANGE, ucbvi_episodes),
    ]:
        needed[name, actions] = [
            np.mean([count(lock(memory=m, actions=actions, seed=s), s) for s in seeds])
            for m in memories
        ]
        panel.semilogy(memories, needed[name, actions], "o-", color=colour, label=name)
        print(f"A = {actions}, {name}: {np.round(needed[name, actions]).tolist()}")
    panel.semilogy(memories, actions ** np.array(memories), ":", color=GREY, label="$A^m$")
    panel.set(title=f"A = {actions}", xlabel="m", xticks=memories)
    panel.set(ylabel=f"episodes, mean of {len(seeds)} seeds")
    panel.legend()
save(figure, options.folder, "lock_episodes")
