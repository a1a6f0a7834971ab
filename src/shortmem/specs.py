"""Short specifications such as `t-maze:length=8`, and the options of what they name."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import Parameter, signature
from math import inf, nan
from typing import Any

from shortmem.errors import InputError, unknown

PYTHON_ONLY = ("encoder", "functions", "policies")  # options that have no flag

Range = str | tuple[float, float]


def look_up(what: str, name: str, table: Mapping[str, Any]) -> Callable[..., Any]:
    """An entry of a table of callables. One given as `module:name` is imported only now."""
    if name not in table:
        raise unknown(what, name, table)
    if callable(table[name]):
        return table[name]
    module, _, attribute = table[name].partition(":")
    return getattr(import_module(module), attribute)


def parse(spec: str, bare: str | None = None) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value,key=value`. A value with no key is the setting `bare`."""
    name, _, rest = spec.partition(":")
    settings: dict[str, Any] = {}
    for item in filter(str.strip, rest.split(",")):
        key, equals, text = (part.strip() for part in item.rpartition("="))
        if not equals and bare is None:
            raise InputError(f"in {spec!r}, write the setting {item!r} as name=value")
        settings[(key or bare or "").replace("-", "_")] = _value(text)
    return name.strip().lower(), settings


def _value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "null": None, "none": None}.get(text.lower(), text)


def read_range(given: Range | None, flag: str, sign: float) -> tuple[float, float] | None:
    """A pair or "LOW,HIGH" in a source's own units, as rewards."""
    if given is None:
        return None
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = nan
    if not -inf < low <= high < inf:
        raise InputError(f"{flag} takes two numbers, LOW,HIGH, not {given!r}")
    return (low, high) if sign > 0 else (-high, -low)


def options_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The parameters of `function` that have a default."""
    parameters = signature(function).parameters
    return {name: item for name, item in parameters.items() if item.default is not Parameter.empty}


def check_settings(name: str, function: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    """Refuse a setting that `function` lacks, or whose type differs from its default's."""
    options = options_of(function)
    for key, value in settings.items():
        if key not in options:
            raise unknown(f"{name} setting", key, options)
        expected = type(options[key].default)
        wording = {bool: "true or false", int: "a whole number", float: "a number"}
        fits = type(value) is expected or (expected is float and type(value) is int)
        if expected in wording and not fits:
            raise InputError(f"{name}: {key} must be {wording[expected]}, not {value!r}")


def check_flags(name: str, function: Callable[..., Any], flags: Mapping[str, Any]) -> None:
    """Refuse a flag that `function` cannot honour."""
    options = options_of(function)
    for key in flags:
        if key not in options:
            accepted = ", ".join(map(as_flag, options)) or "no options of its own"
            raise InputError(f"{name} cannot honour {as_flag(key)}. It takes {accepted}.")


def as_flag(keyword: str) -> str:
    return f"`{keyword}` in Python" if keyword in PYTHON_ONLY else "--" + keyword.replace("_", "-")


def given(**options: Any) -> dict[str, Any]:
    """The options that were set: None and False mean that a flag was left out."""
    return {
        key: value for key, value in options.items() if value is not None and value is not False
    }
