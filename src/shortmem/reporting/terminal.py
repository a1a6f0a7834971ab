"""Results and progress for a person at a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from shortmem.reporting.text import cell, facts_of, is_table, title

QUIET_SECONDS = 10  # between lines of progress, when they go to a file or a pipe


def print_result(result: Mapping[str, Any]) -> None:
    """Print a line for each key, then a table for each list of records."""
    # Names come from users' files, so nothing is read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    lines = facts_of(result)
    width = max(map(len, lines), default=0)
    for name, text in lines.items():
        console.print(f"{name:{width}}  {text}", soft_wrap=True)
    for key, records in result.items():
        if is_table(records):
            console.print(_table(key, records))


def _table(name: str, records: Sequence[Mapping[str, Any]]) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    table = Table(
        title=f"\n{title(name)}",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    for key in keys:
        numeric = any(type(record.get(key)) in (int, float) for record in records)
        table.add_column(
            title(key),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=any(type(record.get(key)) in (int, float, bool) for record in records),
        )
    for record in records:
        table.add_row(*(cell(key, record.get(key)) for key in keys))
    return table


@contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[float, float | None], None]]:
    """A bar on standard error or, if that is no terminal, a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn(activity), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(
        *columns,
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    task, last_line = bar.add_task("", total=1), monotonic()

    def report(fraction: float, value: float | None) -> None:
        nonlocal last_line
        figure = "" if value is None else f"value about {value:.4g}"
        bar.update(task, completed=fraction, description=figure)
        if not console.is_terminal and monotonic() > last_line + QUIET_SECONDS:
            console.print(f"{activity} {fraction:.0%} {figure}")
            last_line = monotonic()

    with bar:
        yield report
