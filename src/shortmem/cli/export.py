from pathlib import Path
from typing import Annotated

from typer import Option

import shortmem
from shortmem.cli import flags
from shortmem.cli.output import show


def export(
    policy: flags.SavedPolicy,
    out: Annotated[Path, Option(metavar="FILE", help="Write the export here.")],
    format: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="python, c (a header), controller (JSON) or dot (Graphviz).  "
            "[default: by the suffix of --out]",
        ),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Write a policy in a form that runs without shortmem."""
    show(shortmem.export(policy, format=format, out=out), as_json)
