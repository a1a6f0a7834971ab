"""Printing a command's result, and keeping the policy of a run that ended early."""

import json
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import typer

from shortmem.errors import Interrupted, SourceError


def show(result: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(result.as_dict()))
    else:
        from shortmem.reporting.terminal import print_result

        print_result(result.as_dict())


def run_with_progress(activity: str, work: Callable[..., Any], as_json: bool) -> None:
    """Call `work(progress=…)` and show its result. If it ends early, its policy is still saved."""
    from shortmem.reporting.terminal import progress_bar

    try:
        with progress_bar(activity) as progress:
            result = work(progress=progress)
    except (Interrupted, SourceError) as early:
        if early.result is None:
            raise
        if early.result.out is None:
            early.result.out = _unused_name(early.result.source)
            early.result.policy.save(early.result.out)
        show(early.result, as_json)
        typer.echo(f"Stopped early. The best policy so far is in {early.result.out}.", err=True)
        if isinstance(early, SourceError):
            raise
        raise typer.Exit(130) from None
    show(result, as_json)


def _unused_name(source: str) -> str:
    stem = re.sub(r"\W+", "-", Path(source).stem)[:60] or "policy"
    names = (f"{stem}-unfinished-{number}.npz" for number in count(1))
    return next(name for name in names if not Path(name).exists())
