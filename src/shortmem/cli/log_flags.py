"""The flags that say how to read a log."""

from typing import Annotated, Any

from typer import Option


def _column(holds: str) -> Any:
    return Option(metavar="NAME", help=f"Logs: the column of {holds}.")


def _columns(meaning: str) -> Any:
    return Option(metavar="A,B", help=f"Logs: {meaning}")


def log_flags(
    episode_column: Annotated[str | None, _column("episode names")] = None,
    step_column: Annotated[str | None, _column("step numbers or times")] = None,
    action_column: Annotated[str | None, _column("actions")] = None,
    reward_column: Annotated[str | None, _column("rewards")] = None,
    cost_column: Annotated[str | None, _column("costs")] = None,
    terminated_column: Annotated[str | None, _column("marks after which nothing is paid")] = None,
    truncated_column: Annotated[str | None, _column("marks where an episode was cut off")] = None,
    observation_columns: Annotated[
        str | None, _columns("what is seen before acting.  [default: all other columns]")
    ] = None,
    category_columns: Annotated[str | None, _columns("observations that are categories.")] = None,
    number_columns: Annotated[str | None, _columns("observations that are numbers.")] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="Logs: the decimal mark, if thousands are grouped.")
    ] = None,
    missing: Annotated[
        str | None, Option(metavar="A,B", help="Logs: what marks a missing value, such as NA,-999.")
    ] = None,
    reward_range: Annotated[
        str | None,
        Option(
            metavar="LOW,HIGH",
            help="Logs and episodic methods: the least and most that one step can pay or cost.",
        ),
    ] = None,
) -> None:
    """How a log is read."""
