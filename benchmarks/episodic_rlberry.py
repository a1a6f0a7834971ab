"""rlberry's side of episodic.py, run in its own environment. Prints seconds and sums of returns."""

import json
import sys
from time import perf_counter

import numba
import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents.ucbvi import ucbvi

path, episodes, stage_dependent, real_time, scale = json.loads(sys.argv[1])

# Its planning loops are written for Numba, but this release no longer compiles them.
for name in dir(ucbvi):
    if name.startswith(("backward_induction", "update_value_and_get_action")):
        setattr(ucbvi, name, numba.njit(getattr(ucbvi, name)))

tables = np.load(path)
FiniteMDP._check = lambda _: None  # It wants sums within 1e-15 of 1, which 500 terms can miss.
environment = FiniteMDP(*(np.ascontiguousarray(tables[key]) for key in ("rewards", "moves")))
agent = ucbvi.UCBVIAgent(
    environment,
    horizon=10,
    bonus_scale_factor=scale,
    stage_dependent=stage_dependent,
    real_time_dp=real_time,
    seeder=0,
)
agent.set_writer(None)
agent._run_episode()
agent.reset()
started = perf_counter()
returns = [agent._run_episode() for _ in range(episodes)]
print(json.dumps([perf_counter() - started, sum(returns[: episodes // 2]), sum(returns)]))
