"""Results as text, for the terminal and the page. Bounds are rounded outward, to stay true."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

DIGITS = 6
UPPER_BOUNDS = ("gap", "bound")  # the keys that hold one

Record = Mapping[str, Any]


def facts_of(result: Record) -> dict[str, str]:
    """The title and the text of each key that is not a table. A value takes in its interval."""
    lines = {key: cell(key, value) for key, value in result.items() if not is_table(value)}
    for key in ("value", "estimate"):
        if key in lines and "interval" in lines:
            interval = lines.pop("interval")
            lines[key] += "  (exact)" if is_exact(result) else f"  (95% interval {interval})"
    return {title(key): text for key, text in lines.items()}


def cell(key: str, value: Any) -> str:
    if key == "optimal" and value is not None:
        return span(value)
    return rounded(value) if key in UPPER_BOUNDS and isinstance(value, float) else as_text(value)


def title(key: str) -> str:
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
            return f"{value:.{DIGITS}g}"
        case [float() as low, float() as high]:
            return f"{as_text(low)} to {as_text(high)}"
        case list():
            return ", ".join(map(as_text, value)) or "none"
        case dict():
            return ", ".join(f"{title(key)} {as_text(item)}" for key, item in value.items())
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def rounded(bound: float | None, digits: int = DIGITS, rounding: str = ROUND_CEILING) -> str:
    """An upper bound, unless `rounding` says otherwise."""
    if bound is None:
        return "infinity" if rounding == ROUND_CEILING else "-infinity"
    return f"{float(Context(digits, rounding).create_decimal(repr(bound))):.{digits}g}"


def span(ends: Sequence[float | None], digits: int = DIGITS) -> str:
    return f"{rounded(ends[0], digits, ROUND_FLOOR)} to {rounded(ends[1], digits)}"


def percent(share: float) -> str:
    """It says 0% or 100% only when that is so."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def action_name(label: str) -> str:
    """A bare number would be taken for a count or a share."""
    return label if any(map(str.isalpha, label)) else f"action {label}"


def is_exact(result: Record) -> bool:
    """Episodes that all return the same give an interval of no width too."""
    low, high = result["interval"]
    return low == high and "value_episodes" not in result and result.get("method") != "rollouts"


def is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)
