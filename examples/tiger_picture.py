"""The README's picture: the planned controller for the tiger problem, and a learner nearing it."""

from _figures import arguments

import shortmem
from shortmem.models.problems import tiger
from shortmem.reporting.figures import new_figure, save_figure, styled
from shortmem.reporting.graph import draw_graph
from shortmem.reporting.plots import draw_curve
from shortmem.reporting.sketch import sketch_of
from shortmem.sources import ModelSource, new_generator

options = arguments(__doc__)
planned = shortmem.plan("tiger", gap=1e-6)
learned = shortmem.learn("tiger", steps=20_000 if options.small else None)

with styled():
    figure = new_figure(10.2, 3.5)
    left, right = figure.subplots(1, 2, width_ratios=[6, 3.8])
    draw_graph(left, sketch_of(planned.policy, ModelSource(tiger()), new_generator(0)))
    left.set_title(f"Planned from the model: {planned.nodes} nodes, value {planned.value:.2f}")
    draw_curve(right, learned.policy.notes | {"optimal": planned.optimal})
    right.set_ylim(bottom=0)
    right.set_title(f"Learned from experience: value {learned.value:.2f}")
    options.folder.mkdir(parents=True, exist_ok=True)
    save_figure(figure, options.folder / "tiger.png")
print(f"wrote {options.folder / 'tiger.png'}")
