from typing import Any

import shortmem
from shortmem.cli import flags
from shortmem.cli.log_flags import log_flags
from shortmem.cli.output import show


@flags.with_flags(flags.source_flags, log_flags)
def info(source: flags.Source, as_json: flags.Json = False, **options: Any) -> None:
    """Describe a source."""
    show(shortmem.info(source, **options), as_json)
