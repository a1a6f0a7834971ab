"""The command line: one thin file a command, over the Python function of the same name."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from shortmem.cli import (
    certify,
    evaluate,
    export,
    info,
    learn,
    memory,
    plan,
    report,
    simulate,
    sweep,
)
from shortmem.errors import InputError, ShortmemError

app = typer.Typer(
    name="shortmem",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    info.info,
    learn.learn,
    evaluate.evaluate,
    simulate.simulate,
    memory.memory,
    plan.plan,
    certify.certify,
    export.export,
    report.report,
    sweep.sweep,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"shortmem {version('shortmem')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Learn, check and ship short-memory controllers for systems whose state is hidden."""


def main() -> None:
    atexit.register(gc.freeze)  # The last collection would take a quarter of a second.
    try:
        app()
    except ShortmemError as error:
        typer.echo(f"shortmem: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
