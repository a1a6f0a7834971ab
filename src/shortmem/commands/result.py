"""What the public functions return."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np


def python_only(default: Any = None) -> Any:
    """A field that `--json` and the terminal leave out."""
    return field(default=default, repr=False, metadata={"shown": False})


@dataclass(kw_only=True)
class Result:
    """Its attributes are the keys of `--json`. Fields that are None do not apply.

    `details` holds keys that depend on the method or the source. They are attributes too, and are
    shown even when None.
    """

    details: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(f"this result has no {name!r}") from None

    def as_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        names = [f.name for f in fields(self) if f.metadata.get("shown", True)]
        own = {name: getattr(self, name) for name in names if name != "details"}
        return _plain({k: value for k, value in own.items() if value is not None} | self.details)


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple() | np.ndarray():
            return [_plain(item) for item in value]
        case np.generic():
            return _plain(value.item())
        case float() if not np.isfinite(value):
            return None
    return value
