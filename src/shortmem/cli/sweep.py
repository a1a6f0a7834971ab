from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.output import show


def sweep(
    spec: Annotated[Path, Argument(metavar="SPEC.toml", help="The grid of runs.")],
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Save the results here. Runs already there are kept.")
    ],
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, not on local cores.")
    ] = None,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Learn over a grid of sources, methods, windows and seeds."""
    from shortmem.reporting.terminal import progress_bar

    with progress_bar("Sweeping") as progress:
        result = shortmem.sweep(spec, out=out, scheduler=scheduler, jobs=jobs, progress=progress)
    show(result, as_json)
    if result.failed:
        raise Exit(1)
