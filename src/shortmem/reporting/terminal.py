"""Results and progress for a person at a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

QUIET_SECONDS = 10  # between lines of progress, when they go to a file or a pipe


def print_result(result: Mapping[str, Any]) -> None:
    """Print a line for each key, then a table for each list of records."""
    # Names come from users' files, so nothing is read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    tables = {key: value for key, value in result.items() if is_table(value)}
    lines = {key: as_text(value) for key, value in result.items() if key not in tables}
    if "interval" in result and (
        key := next((k for k in ("value", "estimate") if k in result), "")
    ):
        spread = "exact" if is_exact(result) else f"95% interval {lines['interval']}"
        lines[key] += f"  ({spread})"
        del lines["interval"]
    width = max(map(len, lines), default=0)
    for key, text in lines.items():
        console.print(f"{_title(key):{width}}  {text}", soft_wrap=True)
    for key, records in tables.items():
        console.print(_table(key, records))


def is_exact(result: Mapping[str, Any]) -> bool:
    """Episodes that all return the same give an interval of no width too."""
    low, high = result["interval"]
    return low == high and "value_episodes" not in result and result.get("method") != "rollouts"


def is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _table(title: str, records: Sequence[Mapping[str, Any]]) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    table = Table(
        title=f"\n{_title(title)}",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    for key in keys:
        numeric = any(type(record.get(key)) in (int, float) for record in records)
        table.add_column(
            _title(key),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=any(type(record.get(key)) in (int, float, bool) for record in records),
        )
    for record in records:
        table.add_row(*(as_text(record.get(key)) for key in keys))
    return table


def _title(key: str) -> str:
    return key.replace("_", " ")


def as_text(value: Any) -> str:
    match value:
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.6g}"
        case [float() as low, float() as high]:
            return f"{as_text(low)} to {as_text(high)}"
        case list():
            return ", ".join(map(as_text, value)) or "none"
        case dict():
            return ", ".join(f"{_title(key)} {as_text(item)}" for key, item in value.items())
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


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
