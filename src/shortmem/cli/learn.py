from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.episodic_flags import episodic_flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import run_with_progress


def output_flags(
    out: flags.Out = None,
    plot: flags.Plot = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the run here as it goes. The same command resumes it."),
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Where the results go, and how the run is made."""


def method_flags(
    explore: Annotated[
        str | None,
        Option(metavar="POLICY", help="q-learning: the policy that acts.  [default: uniform]"),
    ] = None,
    optimism: Annotated[
        float | None,
        Option(
            metavar="X",
            help="actor-critic: how far setbacks are played down at first, from 0 to 1.",
        ),
    ] = None,
    entropy: Annotated[
        float | None,
        Option(
            metavar="X", help="actor-critic: the bonus for randomness at first.  [default: 0.2]"
        ),
    ] = None,
) -> None:
    """The options of single methods."""


@flags.with_flags(
    flags.experience_flags,
    output_flags,
    flags.source_flags,
    flags.restart_flags,
    flags.update_flags,
    method_flags,
    episodic_flags,
    log_flags,
)
def learn(
    source: flags.Source,
    method: Annotated[
        str,
        Option(
            metavar="M",
            help="auto, actor-critic, sarsa, watkins, q-learning, fitted-q, search, ucbvi, golf, "
            "olive or is-rl.",
        ),
    ] = "auto",
    **options: Any,
) -> None:
    """Learn a policy from experience, and say what it is worth."""
    as_json = options.pop("as_json")
    work = partial(shortmem.learn, source, method=method, **options)
    run_with_progress("Learning", work, as_json)
