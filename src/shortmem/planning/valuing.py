"""What a policy is worth. Over blocks, far larger ones fit than on the joint chain."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from shortmem.analysis import Value, exact_value, rollout_value
from shortmem.analysis.chain import MAX_LINKS, discounted_steps, sum_over_horizon
from shortmem.analysis.conversion import as_controller
from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.planning.beliefs.space import Space
from shortmem.planning.beliefs.task import Task
from shortmem.planning.compiling import one_thread
from shortmem.planning.controllers.graphs import Graph, Valued, sweep_entries, sweep_values
from shortmem.planning.controllers.wiring import graph_of
from shortmem.planning.deadline import Deadline
from shortmem.policies import Controller, Policy
from shortmem.sources import ModelSource

EXACT = 100  # a value is called exact if its error is at most this many times the precision
CONTROLLER_SECONDS, WINDOW_SECONDS = 15.0, 3.0  # the most that valuing over blocks may take
LINKS_A_SECOND = 700_000  # of a joint chain, or of a window policy's controller
FEWEST_SWEEPS, ENTRIES_A_SECOND = 20, 5e8  # to tell at once that a graph is out of reach


def policy_value(
    model: POMDP, policy: Policy, rng: np.random.Generator, seconds: float = np.inf
) -> Value:
    """The value in rewards: exact if that fits in about `seconds`, or else by rollouts."""
    with suppress(TooLargeError):
        return Value.exactly(exact_policy_value(model, policy, seconds))
    return rollout_value(ModelSource(model), policy, rng)


def exact_policy_value(model: POMDP, policy: Policy, seconds: float = np.inf) -> float:
    """On the joint chain, which needs no kernels, or else over blocks. May raise TooLargeError."""
    try:
        return exact_value(model, policy, int(min(MAX_LINKS, seconds * LINKS_A_SECOND)))
    except TooLargeError:
        if isinstance(policy, Controller):
            return controller_value(model, policy, min(seconds, CONTROLLER_SECONDS))
        with suppress(InputError):
            return window_value(model, policy, min(seconds, WINDOW_SECONDS))
        raise


def window_value(model: POMDP, policy: Policy, seconds: float) -> float:
    """As `controller_value`, for a window policy."""
    return controller_value(model, as_controller(policy, int(seconds * LINKS_A_SECOND)), seconds)


def controller_value(
    model: POMDP, controller: Controller, seconds: float = CONTROLLER_SECONDS
) -> float:
    """The exact value. Raises TooLargeError if it cannot be had in that time."""
    controller, deadline = controller.aligned(model.interface), Deadline.after(seconds)
    model = model.aligned(controller.interface)
    # A controller with a node for each step is cheaper to follow with the horizon unrolled.
    horizon = model.horizon if controller.nodes < (model.horizon or 0) else None
    space = Space.of(Task.of(replace(model, horizon=None, discount=0.0) if horizon else model))
    graph = graph_of(space, controller)
    sweeps = min(model.horizon or FEWEST_SWEEPS, FEWEST_SWEEPS)
    if sweeps * sweep_entries(space, graph) <= seconds * ENTRIES_A_SECOND:
        with one_thread():
            value = (
                horizon_value(space, graph, model.discount, horizon, deadline)
                if horizon
                else proven_value(Valued.of(space, graph, None, space.precision, deadline))
            )
        if value.low == value.high:
            return value.mean
    raise TooLargeError("the controller's equations are too large to solve")


def proven_value(valued: Valued) -> Value:
    return _within(valued.value, valued.error, valued.space.precision)


def horizon_value(
    space: Space, graph: Graph, discount: float, horizon: int, deadline: Deadline
) -> Value:
    """The value over a horizon of a graph whose space has none. The space's discount is unused."""
    blank, total = space.zeros(graph.blocks), np.zeros(space.sizes.max())
    unpaid = space.tables._replace(discount=1.0, rewards=np.zeros_like(space.tables.rewards))

    def step(data: Floats, paying: bool = False) -> Floats:
        source, target = blank._replace(data=data), blank._replace(data=np.zeros_like(data))
        tables = space.tables if paying else unpaid
        sweep_values(tables, graph, source, target, space.scratch, total, 1)
        return target.data

    rewards = step(blank.data, paying=True)
    values, error = sum_over_horizon(step, rewards, discount, horizon, lambda _: deadline.passed)
    value = float(space.roots.data @ blank._replace(data=values).take(graph.starts).data)
    steps = discounted_steps(discount, horizon) / space.task.lookahead
    return _within(value, error, space.precision * steps)


def _within(value: float, error: float, precision: float) -> Value:
    if error <= EXACT * precision:
        return Value.exactly(value)
    return Value(value, value - error, value + error)
