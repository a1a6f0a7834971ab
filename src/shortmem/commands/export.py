"""`export`: a policy in a form that runs without shortmem."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from shortmem import specs, storage
from shortmem.analysis.conversion import as_controller
from shortmem.commands.result import Result
from shortmem.errors import InputError
from shortmem.formats.controller_json import write_controller
from shortmem.formats.policies import load_policy
from shortmem.policies import Mixture, Policy


@dataclass(kw_only=True)
class Exported(Result):
    format: str
    out: str


def _controller_json(policy: Policy, out: storage.FilePath) -> dict[str, Any]:
    try:
        controller = as_controller(policy)
    except InputError as error:
        raise type(error)(f"{str(error).rstrip('.')}. Try --format python or c.") from None
    write_controller(controller, out)
    return {"nodes": controller.nodes}


# Each writes a policy to a path, and returns the details to show.
FORMATS: dict[str, str | Callable[[Policy, storage.FilePath], dict[str, Any]]] = {
    "controller": _controller_json,
    "python": "shortmem.formats.exports.code:write_python",
    "c": "shortmem.formats.exports.code:write_c",
    "dot": "shortmem.formats.exports.dot:write_dot",
}
SUFFIXES = {".json": "controller", ".py": "python", ".h": "c", ".dot": "dot", ".gv": "dot"}


def export(
    policy: Policy | storage.FilePath, *, format: str | None = None, out: storage.FilePath
) -> Exported:
    """Write a policy or a policy file to `out`. A mixture is written as its best member.

    The format is controller, python, c or dot. By default it follows the suffix of `out`.
    """
    format = SUFFIXES.get(Path(out).suffix.lower()) if format is None else format.lower()
    if format is None:
        raise InputError(f"give --format, or end the name {out} in one of {', '.join(SUFFIXES)}")
    write = specs.look_up("format", format, FORMATS)
    policy = policy_to_write(policy, out)
    while isinstance(policy, Mixture):
        policy = policy.best_member
    return Exported(format=format, out=str(out), details=write(policy, out))


def policy_to_write(policy: Policy | storage.FilePath, out: storage.FilePath) -> Policy:
    """The policy or the one in a file, once it is clear that `out` can be written safely."""
    storage.check_writable(out)
    if isinstance(policy, str | PathLike):
        path, policy = Path(policy), load_policy(policy)
        if Path(out).exists() and path.samefile(out):
            raise InputError(f"--out {out} is the policy's own file; give another name")
    if not isinstance(policy, Policy):
        raise InputError(f"cannot use a {type(policy).__name__} as a policy")
    return policy
