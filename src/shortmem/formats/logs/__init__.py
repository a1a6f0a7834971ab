"""Logs: CSV, TSV and Parquet files, and data frames, with a row for each step."""

from os import PathLike
from pathlib import Path
from typing import Any

LOG_SUFFIXES = (".csv", ".tsv", ".parquet")
ROLES = ("episode", "step", "action", "reward", "cost", "terminated", "truncated")
LOG_OPTIONS = (
    *(f"{role}_column" for role in ROLES),
    *(f"{kind}_columns" for kind in ("observation", "category", "number")),
    "decimal",
    "missing",
    "reward_range",
)


def is_log(source: Any) -> bool:
    """Whether this is the path of a log, a data frame, or a dictionary of columns."""
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in LOG_SUFFIXES
    return isinstance(source, dict) or any(
        hasattr(source, protocol) for protocol in ("__arrow_c_stream__", "__dataframe__")
    )
