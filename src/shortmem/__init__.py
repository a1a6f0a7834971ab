"""Short-memory controllers for systems whose state is hidden.

>>> import shortmem
>>> result = shortmem.learn("tiger", seconds=2)
>>> agent = result.policy.agent()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shortmem.errors import (
    DivergenceError,
    InputError,
    Interrupted,
    ShortmemError,
    SourceError,
    TooLargeError,
)

if TYPE_CHECKING:
    from shortmem.commands.certify import certify
    from shortmem.commands.evaluate import evaluate
    from shortmem.commands.export import export
    from shortmem.commands.info import info
    from shortmem.commands.learn import learn
    from shortmem.commands.memory import memory
    from shortmem.commands.plan import plan
    from shortmem.commands.report import report
    from shortmem.commands.simulate import simulate
    from shortmem.commands.sweep import sweep
    from shortmem.environments import WindowWrapper, as_environment
    from shortmem.formats.logs.reader import read_log
    from shortmem.formats.models import load_model, save_model
    from shortmem.formats.policies import load_policy
    from shortmem.models import POMDP
    from shortmem.models.continuous import GaussianPOMDP
    from shortmem.models.episodic import episodic_model
    from shortmem.policies import Controller, Mixture, WindowPolicy
    from shortmem.policies.function_class import FiniteClass

# These are imported on first use, so that the command line starts at once.
_MODULES = {
    "Controller": "policies",
    "FiniteClass": "policies.function_class",
    "GaussianPOMDP": "models.continuous",
    "Mixture": "policies",
    "POMDP": "models",
    "WindowPolicy": "policies",
    "WindowWrapper": "environments",
    "as_environment": "environments",
    "certify": "commands.certify",
    "episodic_model": "models.episodic",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "info": "commands.info",
    "learn": "commands.learn",
    "load_model": "formats.models",
    "load_policy": "formats.policies",
    "memory": "commands.memory",
    "plan": "commands.plan",
    "read_log": "formats.logs.reader",
    "report": "commands.report",
    "save_model": "formats.models",
    "simulate": "commands.simulate",
    "sweep": "commands.sweep",
}

__all__ = [
    "POMDP",
    "Controller",
    "DivergenceError",
    "FiniteClass",
    "GaussianPOMDP",
    "InputError",
    "Interrupted",
    "Mixture",
    "ShortmemError",
    "SourceError",
    "TooLargeError",
    "WindowPolicy",
    "WindowWrapper",
    "as_environment",
    "certify",
    "episodic_model",
    "evaluate",
    "export",
    "info",
    "learn",
    "load_model",
    "load_policy",
    "memory",
    "plan",
    "read_log",
    "report",
    "save_model",
    "simulate",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shortmem' has no attribute {name!r}")
    return getattr(import_module(f"shortmem.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
