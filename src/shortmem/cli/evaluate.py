from functools import partial
from typing import Annotated, Any

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import run_with_progress


@flags.with_flags(
    flags.experience_flags, flags.source_flags, flags.restart_flags, flags.update_flags, log_flags
)
def evaluate(
    source: flags.Source,
    policy: flags.Policy,
    method: Annotated[
        str, Option(metavar="M", help="auto, exact, rollouts, td, lstd, or on a log fqe.")
    ] = "auto",
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Say what a policy is worth. On a log, the policy 'logged' is the behaviour in it."""
    work = partial(
        shortmem.evaluate, source, policy, method=method, seed=seed, jobs=jobs, **options
    )
    run_with_progress("Evaluating", work, as_json)
