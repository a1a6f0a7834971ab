"""The search for a proven upper bound on the optimal value."""

from __future__ import annotations

import numpy as np

from shortmem.compiled import Floats, clock
from shortmem.planning.deadline import Deadline
from shortmem.planning import trials
from shortmem.planning.fixed_point import ROUNDING, descend, repeats_for
from shortmem.planning.informed import stays_certain
from shortmem.planning.library import Library
from shortmem.planning.lower import SLICE, LowerBound, P
from shortmem.planning.mesh import EDGE, OPTION, UNEXPANDED, Mesh, add_point, sweep
from shortmem.planning.packing import Packing
from shortmem.planning.space import Space

# The mesh stops growing at these sizes, which hold it under 1 GB.
POINT_ENTRIES = 24_000_000
OPTIONS = 8_000_000
EDGES = 3_000_000
SHARES = 24_000_000
CORNER_ENTRIES = 4_000_000  # corners are points only if they fit in this
LONGEST_TRIAL = 5000


class UpperBound:
    def __init__(self, lower: LowerBound) -> None:
        self.lower, self.space = lower, lower.space
        space, task = self.space, self.space.task
        live = not stays_certain(task) and int((space.sizes**2).sum()) <= CORNER_ENTRIES
        points = Library.empty(space, POINT_ENTRIES + len(space.roots.data))
        fixed = live * len(space.tables.cell_states) + len(space.roots.blocks)
        room = min(len(points.scores), OPTIONS // task.n_actions + fixed)
        self.mesh = Mesh(
            points=points,
            corners=lower.bound.max(axis=1)[space.tables.cell_states],
            live_corners=live,
            uppers=np.zeros(room),
            lowers=np.zeros(room),
            cornered=np.zeros(room),
            supports=np.zeros(room, np.int32),
            options=np.zeros((room, task.n_actions), OPTION),
            edges=np.zeros(EDGES, EDGE),
            share_points=np.empty(SHARES, np.uint32),
            share_weights=np.empty(SHARES),
            used=np.zeros(2, np.int64),
        )
        for block, size in enumerate(space.sizes if live else []):
            for corner in np.eye(size):
                self._add(block, corner, False)
        beliefs = np.split(space.roots.normalised().data, space.roots.offsets[1:-1])
        roots = [
            self._add(block, belief, True)
            for block, belief in zip(space.roots.blocks, beliefs, strict=True)
        ]
        self.trials = trials.Trials(
            roots=np.array(roots, np.uint32),
            chances=space.roots.sums(),
            threshold=np.array([0.1]),
            path=np.zeros(task.horizon or int(min(5 * task.lookahead, LONGEST_TRIAL)), np.int64),
            lagging=np.zeros(room, bool),
            visits=np.zeros(room, np.int64),
        )
        self._work = Packing.of(space, points)
        self._pace = 16  # jobs in a slice
        self._spread = (
            float(np.ptp(self.mesh.corners))
            + max(self.value - lower.best.value, 0)
            + 1e-12 * space.scale
        )
        self.jobs = 0
        self.tl = 0
        self.nl = 0

    def _add(self, block: int, belief: Floats, shelved: bool) -> int:
        space = self.space
        return add_point(
            space.tables, self.mesh, self.lower.lookahead, block, belief, shelved, space.scratch
        )

    @property
    def value(self) -> float:
        """The bound, with an allowance for rounding."""
        uppers = self.mesh.uppers[self.trials.roots]
        rounding = 4 * ROUNDING * float(np.abs(uppers).max()) * self.space.task.lookahead
        return float(self.trials.chances @ uppers) + rounding

    def explore(self, deadline: Deadline) -> None:
        """Run a few trials, and back up the lower bound where they found it lagging."""
        space, mesh, lower, began = self.space, self.mesh, self.lower, clock()
        gap = max(self.value - lower.best.value, 0.0)
        tiny = np.clip(
            P("TINY", 0.05) * gap / (self._spread * space.task.lookahead),
            1e-9,
            0.1 / space.sizes.max(),
        )
        draws = lower.rng.random(
            int(4 * trials.STEPS_A_JOB * self._pace) + 2 * len(self.trials.path)
        )
        arguments = (draws, self._pace, tiny, np.empty((2, space.width)), space.scratch, self._work)
        left = trials.run(space.tables, mesh, lower.lookahead, self.trials, *arguments)
        self.jobs += self._pace - left
        self._pace = int(np.clip(self._pace * SLICE / (clock() - began + 1e-6), 4, 2 * self._pace))

        due = np.flatnonzero(self.trials.lagging[: mesh.points.size])
        due = due[np.argsort(-self.trials.visits[due], kind="stable")][
            : 4 + int(P("SHARE", 0.5) * lower._pace)
        ]
        if len(due):
            t = clock()
            self.trials.lagging[: mesh.points.size] = False
            beliefs = mesh.points.stack.take(due)
            lower.improve(beliefs, deadline)
            mesh.lowers[due] = lower.lookahead.library.best_at(beliefs, space.scratch)[1]
            self.tl += clock() - t
            self.nl += len(due)

    def solve(self, error: float, deadline: Deadline) -> None:
        """Bring the bounds down to the mesh's fixed point, and the lower ones up to date."""
        space, mesh, size = self.space, self.mesh, self.mesh.points.size
        order = np.flatnonzero((mesh.options[:size]["first"] != UNEXPANDED).any(axis=1))[
            ::-1
        ].copy()
        repeats, uppers = repeats_for(mesh.used.sum() + 10 * len(order)), mesh.uppers[:size].copy()
        task = space.task
        descend(
            lambda x: sweep(mesh, task.discount, order, x, repeats),
            uppers,
            task.lookahead,
            error,
            deadline,
        )
        mesh.uppers[:size] = uppers
        if mesh.live_corners and not deadline.passed:
            mesh.corners[:] = uppers[: len(mesh.corners)]
            points = mesh.points.vectors
            mesh.cornered[:size] = points.dots(
                points._replace(data=mesh.corners[space.cells(points.blocks)])
            )

    def catch_up(self) -> None:
        mesh = self.mesh
        found = self.lower.lookahead.library.best_at(mesh.points.vectors, self.space.scratch)[1]
        mesh.lowers[: len(found)] = found
