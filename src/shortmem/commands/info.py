"""`info`: what a source is."""

from typing import Any

from shortmem.analysis.episodic import decodability_summary
from shortmem.commands.inputs import opened
from shortmem.commands.result import Result
from shortmem.sources import ModelSource


def info(
    source: Any, *, discount: float | None = None, horizon: int | None = None, **source_options: Any
) -> Result:
    """Summarise a source: its sizes, its objective and how it was read."""
    with opened(source, discount, horizon, **source_options) as system:
        details = {"source": system.name} | system.describe()
        if isinstance(system, ModelSource):
            details |= decodability_summary(system.model)
        return Result(details=details)
