"""Opening a policy file."""

from pathlib import Path
from typing import Any

import shortmem.features.by_level
import shortmem.features.decoded
import shortmem.policies.function_class
import shortmem.sources.environment.interface
import shortmem.sources.log_interface  # noqa: F401
from shortmem import storage
from shortmem.errors import InputError
from shortmem.features.custom import function_to_load
from shortmem.formats.checkpoints import SavedRun
from shortmem.formats.controller_json import read_controller
from shortmem.policies import Policy


def load_policy(path: storage.FilePath, features: Any = None) -> Policy:
    """Load a saved `.npz` policy, or a controller's `.json`. Loading never runs code.

    A policy that was learned with a Python function for its features needs that function again.
    """
    if Path(path).suffix.lower() == ".json":
        return read_controller(path)
    token = function_to_load.set(features)
    try:
        policy = storage.load(path)
    finally:
        function_to_load.reset(token)
    if isinstance(policy, SavedRun):
        raise InputError(
            f"{path} is a checkpoint, not a policy. Repeat its `learn` command, with --out."
        )
    if not isinstance(policy, Policy):
        raise InputError(f"{path} is not a policy")
    return policy
