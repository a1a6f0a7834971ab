"""What a model lets us compute exactly: values, bounds and decodability."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from shortmem.analysis.chain import JointChain, joint_chain
from shortmem.analysis.values import exact_value, rollout_value, value_of
from shortmem.value import Value

__all__ = ["JointChain", "Value", "exact_value", "joint_chain", "rollout_value", "value_of"]


def __getattr__(name: str) -> Any:
    """The theory of finite windows is imported on first use."""
    if not name.startswith("_") and find_spec(f"{__name__}.{name}") is None:
        theory = import_module("shortmem.analysis.finite_window")
        if name in theory.__all__:
            return getattr(theory, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
