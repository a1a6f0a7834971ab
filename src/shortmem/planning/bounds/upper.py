"""The search for a proven upper bound on the optimal value."""

from __future__ import annotations

import numpy as np

from shortmem.arrays import owners_of
from shortmem.compiled import clock
from shortmem.planning.beliefs.space import Space
from shortmem.planning.beliefs.stacks import Stack, reserved
from shortmem.planning.bounds.informed import stays_certain
from shortmem.planning.bounds.lower import LowerBound
from shortmem.planning.bounds.mesh import EDGE, OPTION, UNEXPANDED, Mesh, add_points, reprice, sweep
from shortmem.planning.bounds.packing import PIVOTS, Mixture, Packing
from shortmem.planning.bounds.trials import STEPS_A_JOB, Trials, run
from shortmem.planning.controllers.library import Library
from shortmem.planning.deadline import Deadline, Pace
from shortmem.planning.fixed_point import ROUNDING, descend, repeats_for

# The mesh stops growing at these sizes, which hold it to about 1 GB.
POINT_ENTRIES = 24_000_000
OPTIONS = 8_000_000
EDGES = 3_000_000
SHARES = 24_000_000
CORNER_ENTRIES = 4_000_000  # corners are points only if they fit in this
LONGEST_TRIAL = 5000  # unless there is a horizon
MOST_BRANCHES = 30_000  # jobs × observations between looks at the clock; a job's cost varies widely
TRIMMED = 0.05  # the share of the gap that trimming the points' tiny cells may cost


class UpperBound:
    """`value` is the bound. The lower bound tells where to look, and is improved on the way."""

    def __init__(self, lower: LowerBound) -> None:
        self.lower, self.space = lower, lower.space
        space, task, largest = self.space, self.space.task, int(self.space.sizes.max())
        live = not stays_certain(task) and int((space.sizes**2).sum()) <= CORNER_ENTRIES
        points = Library.empty(space, POINT_ENTRIES + len(space.roots.data))
        first_root, n_roots = live * len(space.tables.cell_states), len(space.roots.blocks)
        room = min(len(points.scores), OPTIONS // task.n_actions + first_root + n_roots)
        self.mesh = Mesh(
            points=points,
            corners=lower.bound.max(axis=1)[space.tables.cell_states],
            live_corners=live,
            uppers=reserved(room),
            lowers=reserved(room),
            cornered=reserved(room),
            visits=reserved(room, np.int64),
            lagging=reserved(room, bool),
            supports=reserved(room, np.int32),
            options=reserved(room * task.n_actions, OPTION).reshape(room, -1),
            edges=reserved(EDGES, EDGE),
            share_points=reserved(SHARES, np.uint32),
            share_weights=reserved(SHARES),
            used=np.zeros(2, np.int64),
        )
        if live:
            add_points(space.tables, self.mesh, lower.bound, _corners(space), False, space.scratch)
        add_points(
            space.tables, self.mesh, lower.bound, space.roots.normalised(), True, space.scratch
        )
        self.mesh.lowers[: points.size] = self.mesh.uppers[: points.size]
        self._trials = Trials(
            roots=np.arange(first_root, first_root + n_roots, dtype=np.uint32),
            chances=space.roots.sums(),
            threshold=np.array([0.1]),
            path=np.zeros(task.horizon or int(min(5 * task.lookahead, LONGEST_TRIAL)), np.int64),
            gaps=np.zeros((2, space.width)),
        )
        mixture = Mixture(np.zeros(PIVOTS + largest, np.int64), np.zeros(PIVOTS + largest))
        self._workspace = (space.scratch, Packing.of(space, points), mixture)
        self._pace = Pace(16)
        self.value = np.inf
        self.cap(self._root_value())
        # Roughly the most that knowing the state can be worth.
        self._spread = (
            np.ptp(self.mesh.corners) + abs(self.value - lower.best.value) + space.precision
        )

    def cap(self, bound: float) -> None:
        self.value = min(self.value, bound)

    def _root_value(self) -> float:
        """The bound at the start, with an allowance for rounding."""
        uppers = self.mesh.uppers[self._trials.roots]
        rounding = 4 * ROUNDING * np.abs(uppers).max() * self.space.task.lookahead
        return float(self._trials.chances @ uppers + rounding)

    def catch_up(self, deadline: Deadline) -> None:
        """Bring the points' lower bounds up to date."""
        points = self.mesh.points.vectors
        _, values = self.lower.library.best_at(points, self.space.scratch, deadline=deadline)
        np.copyto(self.mesh.lowers[: len(values)], values, where=values > -np.inf)

    def explore(self, deadline: Deadline, trials: Trials | None = None) -> None:
        """Run a few trials, and back up the lower bound where they found it lagging."""
        space, mesh, lower = self.space, self.mesh, self.lower
        jobs = min(self._pace.batch, MOST_BRANCHES // space.width + 1)
        trials = trials or self._trials
        tiny = TRIMMED * (self.value - lower.best.value) / (self._spread * space.task.lookahead)
        tiny = min(max(tiny, 1e-9), 0.1 / space.sizes.max())
        began = clock()
        draws = lower.rng.random(int(4 * STEPS_A_JOB * jobs) + 2 * len(trials.path))
        run(
            space.tables,
            mesh,
            lower.library,
            lower.bound,
            trials,
            draws,
            jobs,
            float(tiny),
            *self._workspace,
        )
        self._pace.record(jobs, began)
        self.cap(self._root_value())

        due = np.flatnonzero(mesh.lagging[: mesh.points.size])
        mesh.lagging[due] = False
        # The busiest come first, so they are backed up last, after what lies beyond them.
        due = due[np.argsort(-mesh.visits[due], kind="stable")[: 4 + lower.pace.batch // 2]]
        if len(due):
            beliefs = mesh.points.stack.take(due)
            lower.improve(beliefs, deadline)
            mesh.lowers[due] = lower.library.best_at(beliefs, space.scratch)[1]

    def highest(self, deadline: Deadline) -> float:
        """A bound for every belief, which is the highest corner's. Trials from there lower it."""
        mesh, count = self.mesh, len(self.mesh.corners)
        if not mesh.live_corners:
            return float(mesh.corners.max())
        self.catch_up(deadline)
        roots, exploring = np.arange(count, dtype=np.uint32), deadline.share(0.7)
        while not exploring.passed:
            high = mesh.uppers[:count] >= np.median(mesh.uppers[:count])
            self.explore(
                exploring, self._trials._replace(roots=roots[high], chances=np.ones(high.sum()))
            )
        self.solve(self.space.precision, deadline)
        return float(mesh.uppers[:count].max())

    def solve(self, error: float, deadline: Deadline) -> None:
        """Bring the bounds down to within about `error` of the mesh's fixed point."""
        space, mesh, size, task = self.space, self.mesh, self.mesh.points.size, self.space.task
        if deadline.passed:
            return
        order = np.flatnonzero((mesh.options[:size]["first"] != UNEXPANDED).any(axis=1))[
            ::-1
        ].copy()
        repeats, uppers = repeats_for(mesh.used.sum() + 10 * len(order)), mesh.uppers[:size].copy()
        descend(
            lambda values: sweep(mesh, task.discount, order, values, repeats),
            uppers,
            task.lookahead,
            error,
            deadline,
        )
        mesh.uppers[:size] = uppers
        self.cap(self._root_value())
        if mesh.live_corners:
            mesh.corners[:] = uppers[: len(mesh.corners)]
            reprice(mesh.points.vectors, space.tables.cell_offsets, mesh.corners, mesh.cornered)


def _corners(space: Space) -> Stack:
    """For each cell, the belief that is certain of it."""
    starts = space.tables.cell_offsets
    corners = space.zeros(owners_of(starts))
    corners.data[corners.offsets[:-1] + np.arange(starts[-1]) - starts[corners.blocks]] = 1
    return corners
