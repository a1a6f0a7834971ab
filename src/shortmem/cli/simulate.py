from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import run_with_progress


def amount_flags(
    episodes: Annotated[int | None, Option(metavar="K", help="How many episodes.")] = None,
    steps: Annotated[int | None, Option(metavar="K", help="Or how many steps.")] = None,
    restart: Annotated[
        int | None, Option(metavar="K", help="Restart a model that never ends after K steps.")
    ] = None,
    one_trajectory: Annotated[bool, Option("--one-trajectory", help="Never restart.")] = False,
    seed: flags.Seed = 0,
) -> None:
    """How much is simulated."""


@flags.with_flags(amount_flags, flags.source_flags, log_flags)
def simulate(
    source: flags.Source,
    policy: flags.Policy,
    out: Annotated[Path, Option(metavar="LOG", help="A .csv, .tsv or .parquet file.")],
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Run a policy, and write what happens as a log."""
    work = partial(shortmem.simulate, source, policy, out=out, **options)
    run_with_progress("Simulating", work, as_json)
