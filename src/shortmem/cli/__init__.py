"""The command line: one thin file a command, over the Python function of the same name."""

import sys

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
    help="Learn, check and ship short-memory controllers for systems whose state is hidden.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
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


def main() -> None:
    try:
        app()
    except ShortmemError as error:
        typer.echo(f"shortmem: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
