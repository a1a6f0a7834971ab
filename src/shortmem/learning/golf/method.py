"""`--method golf`, which picks the kind of class."""

from dataclasses import replace
from functools import partial
from typing import Any

from shortmem import specs
from shortmem.errors import InputError, TooLargeError, unknown
from shortmem.features.basis import check_window
from shortmem.learning.base import DEFAULT_WINDOW, Task
from shortmem.learning.episodes import RewardScale, check_counts, declared, horizon_of
from shortmem.learning.golf.encoders import read_encoder
from shortmem.learning.golf.exact import as_radius, brings_class, exact_golf
from shortmem.learning.golf.guided import Estimates, GuidedGolf
from shortmem.learning.golf.learned import LearnedClass
from shortmem.learning.golf.linear import PRACTICAL_RADIUS, LinearClass
from shortmem.learning.golf.loop import GolfLoop
from shortmem.policies.function_class import FiniteClass
from shortmem.specs import Range

LEARNED = "learned"
COLLECTIONS = ("guided", "paper")
MAX_HORIZON = 10_000
SAMPLE_STEPS = 2000  # to which an unfitted transformer is fitted


def golf(
    task: Task,
    *,
    window: int | None = None,
    features: Any = None,
    remember_rewards: bool = False,
    encoder: Any = None,
    functions: FiniteClass | None = None,
    collection: str | None = None,
    radius: str | float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    epochs: int | None = None,
    start_episodes: int | None = None,
    plain: bool = False,
    single_policy: bool = False,
    reward_range: Range | None = None,
    return_range: Range | None = None,
) -> GolfLoop:
    """The class is finite if `functions` or the problem gives one, linear in any `features`, and
    otherwise learned. `features="learned"` asks for that even where the problem brings a class."""
    if collection is not None and collection not in COLLECTIONS:
        raise unknown("collection", str(collection), COLLECTIONS)
    learned = isinstance(features, str) and features.strip().lower() == LEARNED
    finite_only = specs.given(epsilon=epsilon, delta=delta, start_episodes=start_episodes)
    unasked = features is None and encoder is None and collection != "guided"
    if functions is not None or (unasked and brings_class(task.source)):
        guided = collection == "guided"
        others = specs.given(features=features, encoder=encoder, remember_rewards=remember_rewards)
        _refuse("finite", others | specs.given(collection=guided))
        options = specs.given(
            functions=functions, window=window, radius=radius, epochs=epochs, plain=plain,
            single_policy=single_policy, reward_range=reward_range, return_range=return_range,
        )  # fmt: skip
        return exact_golf(task, **options, **finite_only)

    check_counts(epochs=epochs)
    task = _with_horizon(task)
    source = task.source
    ranges = reward_range, return_range, source.reward_range, declared(source, "return_range")
    scale = RewardScale(source, reward_range, return_range) if any(ranges) else None
    candidates: Estimates
    if learned or features is None:
        _refuse(
            LEARNED, finite_only | specs.given(radius=radius, remember_rewards=remember_rewards)
        )
        window = DEFAULT_WINDOW if window is None else window
        check_window(window)
        sample = partial(task.sample, 0, SAMPLE_STEPS)
        percept, clusterer = read_encoder(encoder, source.interface, sample)
        window = min(window, horizon_of(source, "golf") - 1)
        hindsight = window == 0 and collection != "paper"
        candidates = LearnedClass(source, percept, window, task.rng, clusterer, hindsight)
    else:
        _refuse("linear", finite_only | specs.given(encoder=encoder))
        if radius == "theorem":
            raise InputError("the theorem's radius needs a finite class. Give a number instead.")
        size = PRACTICAL_RADIUS if radius is None or radius == "practical" else as_radius(radius)
        basis = task.basis(features, window, remember_rewards)
        candidates = LinearClass(source, basis, size, task.rng)
    as_printed = collection == "paper"
    return GuidedGolf(task, candidates, scale, epochs=epochs, plain=plain, as_printed=as_printed)


def _refuse(kind: str, options: dict[str, Any]) -> None:
    for name in options:
        raise InputError(f"--method golf with a {kind} class cannot honour {specs.as_flag(name)}")


def _with_horizon(task: Task) -> Task:
    """An environment's own time limit stands in for a horizon that was not given."""
    source = task.source
    if source.horizon is None and (limit := getattr(source, "time_limit", None)):
        source = source.with_objective(None, limit)
    if horizon_of(source, "golf") > MAX_HORIZON:
        raise TooLargeError(f"golf learns each step apart, so --horizon is {MAX_HORIZON:,} at most")
    return replace(task, source=source)
