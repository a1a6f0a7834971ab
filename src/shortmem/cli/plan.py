from functools import partial
from typing import Annotated

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.output import run_with_progress


def plan(
    model: flags.Model,
    method: Annotated[str, Option(metavar="M", help="auto, or window-mdp with --window.")] = "auto",
    seconds: Annotated[
        float | None, Option(metavar="S", help="A budget of wall time.  [default: 10]")
    ] = None,
    gap: Annotated[
        float | None,
        Option(metavar="G", help="Stop sooner, once the bracket on the optimum is this narrow."),
    ] = None,
    max_nodes: Annotated[
        int | None, Option(metavar="K", help="The best controller with at most K nodes.")
    ] = None,
    window: Annotated[
        int | None,
        Option(metavar="N", help="The best policy on the newest observation and N steps before."),
    ] = None,
    out: flags.Out = None,
    plot: flags.Plot = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    discount: flags.Discount = None,
    horizon: flags.Horizon = None,
) -> None:
    """Plan a small controller from a model, with a proven gap."""
    work = partial(
        shortmem.plan,
        model,
        method=method,
        seconds=seconds,
        gap=gap,
        max_nodes=max_nodes,
        window=window,
        discount=discount,
        horizon=horizon,
        seed=seed,
        jobs=jobs,
        out=out,
        plot=plot,
    )
    run_with_progress("Planning", work, as_json)
