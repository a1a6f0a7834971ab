"""`info`: what a source is."""

from typing import Any

from shortmem.commands.inputs import opened
from shortmem.commands.result import Result


def info(
    source: Any, *, discount: float | None = None, horizon: int | None = None, **source_options: Any
) -> Result:
    """Summarise a source: its sizes, its objective and how it was read."""
    with opened(source, discount, horizon, **source_options) as system:
        return Result(details={"source": system.name} | system.describe())
