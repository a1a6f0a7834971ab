"""The parameters and sample sizes of Efroni et al., for returns between 0 and 1.

The paper leaves its absolute constant unstated, so `constant` is an argument and the results are
orders of magnitude, not guarantees. `memory` is the paper's m, the window plus 1. A log covering
number is a number, such as ln |F| for a finite class, or a function of the cover's width.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from shortmem.errors import InputError

LogCover = float | Callable[[float], float]


class GolfParameters(NamedTuple):
    start_episodes: int  # K_est
    cover_width: float  # ρ
    radius: float  # β
    epochs: int  # K
    episodes: int  # K_est + K H


def megastate_episodes(
    *,
    observations: int,
    actions: int,
    memory: int,
    horizon: int,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
    horizon_power: float = 1.0,
) -> int:
    """Corollary 3.2: c O^m A^m poly(H) ln(1/δ) / ε². Its proof has H for the polynomial."""
    _check(epsilon, delta, observations, actions, memory, horizon, constant)
    pairs = (observations * actions) ** memory
    return _scaled(pairs, constant * horizon**horizon_power * -math.log(delta) / epsilon**2)


def golf_parameters(
    *,
    rank: int,
    actions: int,
    memory: int,
    horizon: int,
    epsilon: float,
    delta: float,
    log_cover: LogCover,
    log_extra_cover: LogCover | None = None,
    constant: float = 1.0,
) -> GolfParameters:
    """Theorem 4.1 if `rank` is the number of states, and Theorem 4.3 if it is the dimension.

    `log_cover` is F's and `log_extra_cover` is G's, by default the same. K is spelled out as at the
    end of the proof, with the logarithms that the theorem's statement hides.
    """
    _check(epsilon, delta, rank, actions, memory, horizon, constant)
    log_rank = math.log(rank / epsilon)
    difficulty = horizon**2 * actions**memory * rank * log_rank / epsilon**2
    width = 1 / difficulty
    log_extra = _at(log_cover if log_extra_cover is None else log_extra_cover, width)
    log_size = math.log(horizon * rank * actions**memory / (delta * epsilon))
    epochs = math.ceil(constant * difficulty * (log_size + log_extra))
    starts = math.ceil(constant * (_at(log_cover, epsilon) - math.log(delta)) / epsilon**2)
    radius = theorem_radius(log_extra, epochs, horizon, delta, width, constant)
    return GolfParameters(starts, width, radius, epochs, starts + epochs * horizon)


def theorem_radius(
    log_cover: float,
    epochs: int,
    horizon: int,
    delta: float,
    cover_width: float = 0.0,
    constant: float = 1.0,
) -> float:
    """Lemma B.3: c (ln(N_G(ρ) K H / δ) + K ρ). A finite class covers itself at ρ = 0."""
    return constant * (log_cover + math.log(epochs * horizon / delta) + epochs * cover_width)


def start_episodes_for(log_size: float, epsilon: float, delta: float) -> int:
    """Lemma B.4 with Hoeffding's constant: draws that put that many means within ε at once."""
    return math.ceil((log_size + math.log(2 / delta)) / (2 * epsilon**2))


def importance_sampling_episodes(
    *,
    actions: int,
    horizon: int,
    epsilon: float,
    delta: float,
    log_policies: float,
    constant: float = 1.0,
) -> int:
    """Lemma C.3: c H A^H ln(|Π|/δ) / ε²."""
    _check(epsilon, delta, actions, horizon, constant)
    factor = constant * horizon * (log_policies - math.log(delta)) / epsilon**2
    return _scaled(actions**horizon, factor)


def log_belief_policies(*, states: int, actions: int, observations: int, horizon: int) -> float:
    """Corollary C.2: the logarithm of (SA)^(2SHOA)."""
    return 2 * states * horizon * observations * actions * math.log(states * actions)


def _scaled(count: int, factor: float) -> int:
    """⌈count · factor⌉, for a count that may be too large for a float."""
    numerator, denominator = factor.as_integer_ratio()
    return -(-count * numerator // denominator)


def _at(log_cover: LogCover, width: float) -> float:
    return log_cover(width) if callable(log_cover) else log_cover


def _check(epsilon: float, delta: float, *sizes: float) -> None:
    if not (0 < epsilon < 1 and 0 < delta <= 1 and min(sizes) > 0):
        raise InputError("epsilon and delta must lie between 0 and 1, and sizes must be positive")
