"""Turning what the user names into a source, a model or a policy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from shortmem import specs
from shortmem.errors import InputError, unknown
from shortmem.formats.logs import LOG_OPTIONS, is_log
from shortmem.formats.models import MODEL_SUFFIXES, load_model
from shortmem.formats.policies import load_policy
from shortmem.models import POMDP
from shortmem.models.continuous import GaussianPOMDP
from shortmem.policies import Policy, WindowPolicy
from shortmem.sources import ModelSource, Source
from shortmem.sources.continuous import GaussianSource
from shortmem.sources.environment import is_environment, open_environment
from shortmem.storage import FilePath

# The keywords that say how to read a source, as opposed to how to learn from it.
SOURCE_OPTIONS: tuple[str, ...] = ("action_levels", *LOG_OPTIONS)

# Each takes its settings by keyword, and returns a POMDP or a Source.
PROBLEMS: dict[str, str | Callable[..., POMDP | Source]] = {
    "tiger": "shortmem.models.problems:tiger",
    "t-maze": "shortmem.models.problems:t_maze",
    "machine-repair": "shortmem.models.problems:machine_repair",
    "random": "shortmem.models.problems:random_model",
    "noisy-tiger": "shortmem.models.continuous:noisy_tiger",
    "machine-wear": "shortmem.models.continuous:machine_wear",
    "pendulum": "shortmem.sources.continuous:Pendulum",
    "lock": "shortmem.models.episodic_problems:lock",
    "hadamard": "shortmem.models.episodic_problems:hadamard",
    "decodable": "shortmem.models.episodic_problems:decodable",
    "linear-mdp": "shortmem.models.episodic_problems:linear_mdp",
    "standard-lock": "shortmem.sources.locks:standard_lock",
    "aliased-lock": "shortmem.sources.locks:aliased_lock",
    "fog-lock": "shortmem.sources.locks:fog_lock",
}


def take_source_options(source: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the source's options. Except on a log, `reward_range` is a method's."""
    keys = [key for key in SOURCE_OPTIONS if key != "reward_range" or is_log(source)]
    return {key: options.pop(key) for key in keys if key in options}


@contextmanager
def opened(
    source: Any,
    discount: float | None = None,
    horizon: int | None = None,
    jobs: int = 1,
    **options: Any,
) -> Iterator[Source]:
    """The source for a name, a path or an object. It is closed afterwards, unless it was given."""
    result = _open(source, discount, horizon, jobs, specs.given(**options))
    try:
        yield result
    finally:
        if result is not source:
            result.close()


def _open(
    source: Any, discount: float | None, horizon: int | None, jobs: int, options: dict[str, Any]
) -> Source:
    if is_log(source):
        from shortmem.formats.logs.reader import read_log

        specs.check_flags("a log", read_log, options)
        return read_log(source, discount, horizon, jobs, **options)
    if is_environment(source):
        specs.check_flags("an environment", lambda action_levels=None: None, options)
        return open_environment(source, discount, horizon, jobs, **options)
    if isinstance(source, str | PathLike):
        source = _named(source)
    if isinstance(source, GaussianPOMDP):
        source = GaussianSource(source)
    if not isinstance(source, POMDP | Source):
        raise InputError(f"cannot use a {type(source).__name__} as a source")
    if options:
        raise InputError(f"{specs.as_flag(next(iter(options)))} does not apply to {source.name}")
    source = ModelSource(source) if isinstance(source, POMDP) else source
    return source.with_objective(discount, horizon)


def _named(source: FilePath) -> Any:
    if isinstance(source, str) and specs.parse(source.partition(":")[0])[0] in PROBLEMS:
        name, settings = specs.parse(source)
        problem = specs.look_up("problem", name, PROBLEMS)
        specs.check_settings(name, problem, settings)
        return problem(**settings)
    path = Path(source)
    if path.suffix.lower() in MODEL_SUFFIXES or path.exists():
        return load_model(path)
    if path.suffix and ":" not in path.name:
        raise InputError(f"cannot read {path}: there is no such file")
    raise unknown("file or built-in problem", str(source).partition(":")[0], PROBLEMS)


def open_model(model: Any, discount: float | None = None, horizon: int | None = None) -> POMDP:
    """The model for a name, a path or a POMDP."""
    with opened(model, discount, horizon) as source:
        if not isinstance(source, ModelSource):
            raise InputError(f"this needs a model with known tables, and {source.name} is not one")
        return source.model


def open_policy(policy: Policy | FilePath, source: Source | POMDP) -> Policy:
    """The policy for a path, for `uniform`, or the policy itself."""
    if isinstance(policy, Policy):
        return policy
    if policy == "uniform":
        return WindowPolicy.uniform(source.interface)
    if policy == "logged":
        raise InputError(f"the policy 'logged' needs a log, and {source.name} is not one")
    if not isinstance(policy, str | PathLike):
        raise InputError(f"cannot use a {type(policy).__name__} as a policy")
    return load_policy(policy)
