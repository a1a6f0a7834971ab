from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import run_with_progress


@flags.with_flags(flags.source_flags, log_flags)
def report(
    policy: flags.SavedPolicy,
    out: Annotated[Path, Option(metavar="FILE.html", help="Write the page here.")],
    source: Annotated[
        str | None,
        Option(
            "--source",
            metavar="SOURCE",
            help="Run the policy on this, and add the memory curve and a model's certificate.",
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        Option(
            metavar="S", help="A budget of wall time for those.  [default: as memory and certify]"
        ),
    ] = None,
    max_window: flags.MaxWindow = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Write one HTML page on what a policy does and is worth."""
    options |= {"seconds": seconds, "max_window": max_window, "seed": seed, "jobs": jobs}
    work = partial(shortmem.report, policy, out=out, source=source, **options)
    run_with_progress("Measuring", work, as_json)
