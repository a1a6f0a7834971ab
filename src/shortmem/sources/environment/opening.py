"""Opening an environment: by its ID, as an object, or from a function that makes one."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from shortmem.errors import InputError, ShortmemError
from shortmem.sources.environment.source import PREFIX, EnvironmentSource


def is_environment(source: Any) -> bool:
    """Whether this is `gym:ID`, an environment, or a function that may make one."""
    if isinstance(source, str):
        return source.lower().startswith(PREFIX)
    return callable(source) or _is_instance(source)


def open_environment(
    environment: Any,
    discount: float | None = None,
    horizon: int | None = None,
    jobs: int = 1,
    *,
    action_levels: int | None = None,
) -> EnvironmentSource:
    """The source for an ID, a single or vector environment, or a function that makes either.

    Box actions are laid on a grid with `action_levels` points along each axis.
    """
    if _is_instance(environment):
        return EnvironmentSource(environment, None, jobs, action_levels).with_objective(
            discount, horizon
        )
    first, make = _by_id(environment) if isinstance(environment, str) else _by_call(environment)
    try:
        return EnvironmentSource(first, make, jobs, action_levels).with_objective(discount, horizon)
    except ShortmemError:
        first.close()
        raise


def _is_instance(source: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # Without it loaded, there can be no environment.
    return gymnasium is not None and isinstance(source, gymnasium.Env | gymnasium.vector.VectorEnv)


def _by_id(name: str) -> tuple[Any, Callable[[], Any]]:
    import gymnasium

    name = name[len(PREFIX) :] if name.lower().startswith(PREFIX) else name
    try:
        first: Any = gymnasium.make(name, disable_env_checker=True)
    except Exception as error:
        raise InputError(
            f"cannot make {PREFIX}{name}: {str(error).rstrip('.')}. An environment that another "
            f"package registers is written {PREFIX}PACKAGE:ID."
        ) from error
    return first, partial(gymnasium.make, first.spec)


def _by_call(make: Callable[[], Any]) -> tuple[Any, Callable[[], Any]]:
    try:
        first = make()
    except Exception as error:
        raise InputError(f"cannot make the environment: {type(error).__name__}: {error}") from error
    if not _is_instance(first):
        raise InputError(f"the function made a {type(first).__name__}, not a Gymnasium environment")
    return first, make
