"""Learning from one part of a log, and judging the result on the rest."""

import re
from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from shortmem.analysis import Value
from shortmem.errors import InputError
from shortmem.learning.base import Learner
from shortmem.learning.offline.learner import OfflineLearner
from shortmem.learning.offline.valuation import Valuation
from shortmem.policies import Policy
from shortmem.sources.log import LogSource

PARTS = 4  # one of which is held out
FEWEST_STEPS = 40


class Trial:
    """`make` is the learner to run on `training`. A budget cuts the log short for `auto`."""

    def __init__(
        self,
        log: LogSource,
        name: str,
        make: Callable[..., Learner],
        rng: np.random.Generator,
        steps: int | None = None,
        episodes: int | None = None,
    ) -> None:
        if name not in ("auto", "q-learning"):
            raise InputError(
                f"--method {name} must try actions out, and {log.name} is a log. Use --method "
                "auto or q-learning."
            )
        self.make, self._rng = OfflineLearner if name == "auto" else make, rng
        log = log.first(steps, episodes) if name == "auto" else log
        if log.size[0] < FEWEST_STEPS:
            raise InputError(
                f"{log.name} gives {log.size[0]} steps. Learning on some and judging on others "
                f"takes at least {FEWEST_STEPS}."
            )
        seed = int(rng.integers(1_000_000))
        self.training, self._held_out = log.split(np.random.default_rng(seed), PARTS)
        self._split = f"{len(log.records.ages)}-{_digest(log)}-{seed}"

    def judge(self, policy: Policy) -> tuple[Value, dict[str, Any]]:
        """The policy's held-out value in rewards, and how it compares with the logged behaviour."""
        valuation = Valuation.of(self._held_out, policy, self._rng)
        goal, log = valuation.goal, self._held_out
        value, remarks = valuation.appraise(self._rng)
        estimate, logged = valuation.own, valuation.logged
        gain = estimate + logged * -1
        low, high = goal.interval(gain, self._rng)
        if low > 0:
            verdict = "The policy is better than the logged behaviour on held-out data."
        elif high < 0:
            verdict = "No gain is shown: on held-out data the policy is worse than the logged one."
        else:
            verdict = "No gain is shown: held-out data cannot tell it from the logged behaviour."
        logged_value = goal.value(logged, self._rng)
        return value, {
            "value_at": log.value_at,
            "logged_value": logged_value.signed(log.sign).mean,
            "gain": value.mean - logged_value.mean,
            "gain_interval": (max(low, goal.least - goal.most), min(high, goal.most - goal.least))
            if goal.least < goal.most
            else (low, high),
            "gain_shown": bool(low > 0),
            "uncovered": estimate.uncovered,
            "held_out_steps": goal.log.size[0],
            "split": self._split,
            "verdict": " ".join([verdict, *remarks]),
        } | log.left_out


def held_out_from(log: LogSource, policy: Policy) -> LogSource | None:
    """If the policy was learned from this log, the part that had no say in it."""
    match = re.fullmatch(r"([1-9]\d*)-(\w+)-(\d+)", str(policy.notes.get("split")))
    if match is None or _digest(used := log.first(int(match[1]), None)) != match[2]:
        return None
    return used.split(np.random.default_rng(int(match[3])), PARTS)[1]


def _digest(log: LogSource) -> str:
    records = log.records
    paid = (records.rewards + 0.0).astype(np.float32)
    return f"{crc32(paid.data, crc32(records.actions.data, crc32(records.ages.data))):08x}"
