"""Step sizes: scale / (1 + decay · (count − 1))^power.

The count is n, the visits to the weight that is being changed, or t, the steps so far. For a
table the default is 1/(1 + (1 − β)(n − 1)). The textbook 1/n also converges, but its error falls
only as n^−(1 − β).
"""

import re
from typing import NamedTuple

from shortmem.compiled import inline
from shortmem.errors import InputError
from shortmem.features import Basis

_POWER = re.compile(r"1/(?P<inverse>[nt])|(?P<count>[nt])\^-(?P<power>0?\.\d+|1)")


class Schedule(NamedTuple):
    scale: float
    decay: float
    power: float
    by_visits: bool
    normalised: bool  # divide by the largest ‖φ‖² so far
    floor: float = 0.0  # for learners whose targets keep moving


def schedule_for(step_size: str | float | None, basis: Basis, lookahead: float) -> Schedule:
    """Read `rescaled`, `1/n`, `1/t`, `n^-0.6`, `t^-0.7` and the like, or a constant."""
    text = "rescaled" if step_size is None else str(step_size).replace(" ", "").lower()
    if text == "rescaled":
        # Overlapping features have slow directions, in which a power of 1 would stall.
        return Schedule(1.0, 1 / lookahead, 1.0 if basis.one_hot else 0.7, True, True)
    if match := _POWER.fullmatch(text):
        count = match["inverse"] or match["count"]
        return Schedule(1.0, 1.0, float(match["power"] or 1), count == "n", False)
    try:
        constant = float(text)
    except ValueError:
        constant = 0.0
    if not 0 < constant <= 1:
        raise InputError(
            f"cannot read the step size {step_size!r}. Give rescaled, 1/n, 1/t, a power such as "
            "n^-0.6 or t^-0.7, or a constant in (0, 1]."
        )
    return Schedule(constant, 0.0, 1.0, False, False)


@inline
def step_size(schedule: Schedule, power: float | None, count: float) -> float:
    """A `power` of None stands for 1, and compiles to a loop with no call and no branch."""
    slowness = 1 + schedule.decay * (count - 1)
    if power is not None:
        slowness **= power
    size = schedule.scale / slowness
    return size if size > schedule.floor else schedule.floor
