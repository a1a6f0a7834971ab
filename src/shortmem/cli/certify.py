from functools import partial
from typing import Annotated

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.output import run_with_progress


def certify(
    model: flags.Model,
    policy: flags.Policy,
    seconds: Annotated[
        float | None,
        Option(metavar="S", help="A budget of wall time for bracketing the optimum.  [default: 5]"),
    ] = None,
    warm_up: Annotated[
        bool,
        Option(
            "--warm-up",
            help="Start the bounds and their errors after N unpaid random steps, as Kara does.",
        ),
    ] = False,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    discount: flags.Discount = None,
    horizon: flags.Horizon = None,
) -> None:
    """Prove how far a policy is from optimal on a model."""
    work = partial(
        shortmem.certify,
        model,
        policy,
        seconds=seconds,
        warm_up=warm_up,
        discount=discount,
        horizon=horizon,
        seed=seed,
        jobs=jobs,
    )
    run_with_progress("Certifying", work, as_json)
