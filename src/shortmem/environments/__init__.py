"""What shortmem offers to other Gymnasium tools: its problems as environments, and its window.

Importing this registers each built-in problem as `shortmem/NAME-v0`, with its settings as keywords.
"""

import gymnasium

from shortmem.commands.inputs import PROBLEMS
from shortmem.environments.problem import ProblemEnv, as_environment
from shortmem.environments.window import WindowWrapper

for _name in PROBLEMS:
    if f"shortmem/{_name}-v0" not in gymnasium.registry:
        gymnasium.register(
            f"shortmem/{_name}-v0", "shortmem.environments.problem:built_in", kwargs={"name": _name}
        )

__all__ = ["ProblemEnv", "WindowWrapper", "as_environment"]
