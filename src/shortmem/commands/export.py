"""`export`: a policy in a form that runs without shortmem."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from shortmem import specs, storage
from shortmem.commands.result import Result
from shortmem.errors import InputError
from shortmem.formats.controller_json import write_controller
from shortmem.formats.policies import load_policy
from shortmem.policies import Mixture, Policy
from shortmem.policies.conversion import as_controller


@dataclass(kw_only=True)
class Exported(Result):
    format: str
    out: str


def _controller_json(policy: Policy, out: storage.FilePath) -> dict[str, Any]:
    controller = as_controller(policy)
    write_controller(controller, out)
    return {"nodes": controller.nodes}


# Each writes a policy to a path, and returns the details to show.
FORMATS: dict[str, str | Callable[[Policy, storage.FilePath], dict[str, Any]]] = {
    "controller": _controller_json,
}


def export(policy: Policy | storage.FilePath, *, format: str, out: storage.FilePath) -> Exported:
    """Write a policy or a policy file to `out`. A mixture is written as its best member."""
    write = specs.look_up("format", format.lower(), FORMATS)
    storage.check_writable(out)
    if isinstance(policy, str | PathLike):
        source, policy = Path(policy), load_policy(policy)
        if Path(out).exists() and source.samefile(out):
            raise InputError(f"--out {out} is the policy's own file; give another name")
    if not isinstance(policy, Policy):
        raise InputError(f"cannot use a {type(policy).__name__} as a policy")
    while isinstance(policy, Mixture):
        policy = policy.best_member
    return Exported(format=format.lower(), out=str(out), details=write(policy, out))
