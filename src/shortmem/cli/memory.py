from typing import Any

import typer

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import show


@flags.with_flags(flags.source_flags, log_flags)
def memory(
    source: flags.Source,
    max_window: flags.MaxWindow = None,
    steps: flags.Steps = None,
    seconds: flags.Seconds = None,
    plot: flags.Plot = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Say how long a window is needed, or how many frames to stack."""
    from shortmem.reporting.memory_curve import memory_chart
    from shortmem.reporting.terminal import progress_bar

    options |= {"max_window": max_window, "steps": steps, "seconds": seconds, "plot": plot}
    with progress_bar("Measuring") as progress:
        result = shortmem.memory(source, seed=seed, jobs=jobs, progress=progress, **options)
    show(result, as_json)
    if not as_json:
        typer.echo("\n" + memory_chart(result.as_dict()))
