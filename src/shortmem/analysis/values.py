"""What a policy is worth: exactly where a model allows it, and otherwise by rollouts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shortmem.analysis.chain import MAX_LINKS, joint_chain
from shortmem.compiled import Floats
from shortmem.errors import InputError, TooLargeError
from shortmem.models import POMDP
from shortmem.policies import Mixture, Policy
from shortmem.sources import BATCH, ModelSource, Source, Stream, meet
from shortmem.steps import IDLE, Steps
from shortmem.value import Value

NEGLIGIBLE = 1e-6  # rollouts of an endless system stop when the discount has fallen to this
LONGEST_ROLLOUT = 2_000_000
FEWEST_EPISODES, FEWEST_LONG_EPISODES = 30, 8
MOST_EPISODES = 100_000


def exact_value(model: POMDP, policy: Policy, max_links: int = MAX_LINKS) -> float:
    """The expected reward from the start. Raises TooLargeError if the joint chain does not fit."""
    model.require_finite_value()
    if isinstance(policy, Mixture):
        share = max(max_links // len(policy.members), 1000)
        values = [exact_value(model, member, share) for member in policy.members]
        return float(policy.probabilities @ values)
    policy = policy.aligned(model.interface)
    chain = joint_chain(model.aligned(policy.interface), policy, max_links)
    return float(chain.start @ chain.values(model.discount, model.horizon))


def play(
    stream: Stream, policy: Policy, episodes: int, watch: Callable[[Steps], None] | None = None
) -> Floats:
    """The returns of that many whole episodes. `watch` is shown each batch."""
    returns: list[Floats] = [np.zeros(0)]
    while episodes > 0:
        batch = stream.collect(policy, BATCH, episodes)
        returns.append(batch.returns)
        episodes -= len(batch.returns)
        if watch:
            watch(batch)
    return np.concatenate(returns)


def rollout_value(
    source: Source,
    policy: Policy,
    rng: np.random.Generator,
    episodes: int | None = None,
    steps: int | None = None,
) -> Value:
    """The mean return of fresh episodes: that many, or about what `steps` buys."""
    if steps is not None and steps < 0:
        raise InputError(f"--steps cannot be {steps}")
    allowance = source.evaluation_steps if steps is None else steps
    if episodes is not None and episodes < 2:
        raise InputError("an interval needs at least 2 episodes")
    source, policy = meet(source, policy)
    length = None
    if source.endless:
        decay = max(-math.log(max(source.discount, NEGLIGIBLE)), 1e-300)
        length = min(math.ceil(-math.log(NEGLIGIBLE) / decay), LONGEST_ROLLOUT)
    stream = source.open(rng, policy.window, length)
    used: list[int] = []
    paid: list[float] = []

    def watch(batch: Steps) -> None:
        rewards = batch.rewards[batch.kinds != IDLE]
        used.append(len(rewards))
        paid.extend([rewards.min(), rewards.max()] if len(rewards) else [])

    long_ones = max(allowance // (length or source.horizon or 1), FEWEST_LONG_EPISODES)
    returns = play(stream, policy, episodes or min(FEWEST_EPISODES, long_ones), watch)
    if episodes is None:
        affordable = min(allowance * len(returns) // sum(used), MOST_EPISODES)
        returns = np.append(returns, play(stream, policy, affordable - len(returns), watch))
    value = Value.of_sample(returns)
    if source.reward_range is None:
        return replace(value, cut=stream.cut)
    least, most = source.reward_range
    # By the rule of three, a reward more extreme than any seen may come in 3 episodes of n.
    rare = 3 / len(returns)
    if np.ptp(returns) == 0:  # So may any other, if the episodes were all alike.
        paid = [float(np.mean(paid))]
    low, high = value.low + rare * (least - min(paid)), value.high + rare * (most - max(paid))
    if source.discount == 1 and (stated := getattr(source, "return_range", None)):
        low, high = max(low, min(stated[0], value.mean)), min(high, max(stated[1], value.mean))
    # Something was also left unpaid when the rollouts of an endless system stopped.
    unpaid = 0.0 if length is None else source.discount**length * source.lookahead
    return Value(
        value.mean, low + unpaid * min(least, 0), high + unpaid * max(most, 0), value.episodes
    )


def value_of(
    source: Source, policy: Policy, rng: np.random.Generator, episodes: int | None = None
) -> Value:
    """The value in rewards: exact if the source is a model and that fits, or else by rollouts."""
    if isinstance(source, ModelSource):
        try:
            return Value.exactly(exact_value(source.model, policy))
        except TooLargeError:
            pass
    return rollout_value(source, policy, rng, episodes)
