"""A policy as a Graphviz graph: a box for each node, and an arrow for each way to move on."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from shortmem.analysis.conversion import as_controller
from shortmem.compiled import Ints
from shortmem.errors import InputError, TooLargeError
from shortmem.interface import START
from shortmem.policies import Controller, Policy
from shortmem.policies.controller import NOWHERE
from shortmem.storage import FilePath, replacing

MAX_LINKS = 2_000_000
MOST_LISTED = 4  # observations on a node's commonest arrow, past which it just says "otherwise"
OTHERWISE = "otherwise"


def write_dot(policy: Policy, out: FilePath) -> dict[str, Any]:
    try:
        controller = as_controller(policy)
        if controller.successors.size > MAX_LINKS:
            raise TooLargeError(f"a graph with over {MAX_LINKS:,} links is too large to draw.")
    except InputError as error:
        reason = str(error).rstrip(".")
        raise type(error)(f"{reason}. `shortmem report` can summarise any policy.") from None
    with replacing(out) as file:
        file.write("\n".join(_lines(controller)).encode())
    return {"nodes": controller.nodes}


def arrows(controller: Controller, links: Ints, first: bool = False) -> dict[int, list[str]]:
    """The observations that lead to each node, for one row of links. None are listed if all do."""
    labels, leading = controller.interface.columns[0].labels, defaultdict(list)
    if first and START in labels:
        return {int(links[labels.index(START)]): []}
    for label, target in zip(labels, links.tolist(), strict=False):
        if label != START:
            leading[target].append(label)
    usual = max(leading, key=lambda target: len(leading[target]), default=0)
    if links[-1] != NOWHERE:
        leading[int(links[-1])] = [OTHERWISE]
    elif len(leading[usual]) > MOST_LISTED:
        leading[usual] = [OTHERWISE]
    return dict(leading) if len(leading) > 1 else {target: [] for target in leading}


def _lines(controller: Controller) -> Iterator[str]:
    yield "digraph policy {"
    yield "  rankdir=LR;"
    yield '  node [shape=box, style="rounded,filled", fillcolor="#e6f1f7", fontname=Helvetica];'
    yield "  edge [fontname=Helvetica, fontsize=10];"
    yield "  start [shape=point];"
    for target, labels in arrows(controller, controller.starts, first=True).items():
        yield f"  start -> {target} [label={_label(labels)}];"
    for node, (low, high) in enumerate(pairwise(controller.offsets)):
        names = [controller.interface.actions[action] for action in controller.actions[low:high]]
        if high - low == 1:
            yield f"  {node} [label={_label(names)}];"
        else:
            chances = zip(names, controller.probabilities[low:high], strict=True)
            yield f"  {node} [label={_label([f'{name} ({p:.3g})' for name, p in chances])}];"
        for name, links in zip(names, controller.successors[low:high], strict=True):
            for target, labels in arrows(controller, links).items():
                after = [f"after {name}"] if high - low > 1 else []
                yield f"  {node} -> {target} [label={_label(after + labels)}];"
    yield "}\n"


def _label(lines: list[str]) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    shown = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in shown) + '"'
