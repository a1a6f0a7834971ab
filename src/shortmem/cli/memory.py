from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import show


def curve_flags(
    max_window: Annotated[int | None, Option(metavar="N", help="The longest window tried.")] = None,
    seconds: flags.Seconds = None,
    steps: Annotated[int | None, Option(metavar="K", help="A budget of steps.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curve as .png, .svg or .pdf.")
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
) -> None:
    """How the curve is measured."""


@flags.with_flags(curve_flags, flags.source_flags, log_flags)
def memory(source: flags.Source, as_json: flags.Json = False, **options: Any) -> None:
    """Say how long a window is needed, or how many frames to stack."""
    from shortmem.reporting.memory_curve import memory_chart
    from shortmem.reporting.terminal import progress_bar

    with progress_bar("Measuring") as progress:
        result = shortmem.memory(source, progress=progress, **options)
    show(result, as_json)
    if not as_json:
        typer.echo("\n" + memory_chart(result.as_dict()))
