from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import run_with_progress


@flags.with_flags(flags.source_flags, flags.restart_flags, log_flags)
def simulate(
    source: flags.Source,
    policy: flags.Policy,
    out: Annotated[
        Path, Option(metavar="LOG", help="Write the log here, as .csv, .tsv or .parquet.")
    ],
    steps: flags.Steps = None,
    episodes: flags.Episodes = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Run a policy, and write what happens as a log."""
    options |= {"steps": steps, "episodes": episodes, "seed": seed, "jobs": jobs}
    work = partial(shortmem.simulate, source, policy, out=out, **options)
    run_with_progress("Simulating", work, as_json)
