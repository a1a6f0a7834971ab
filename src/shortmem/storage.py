"""Saving objects as one `.npz` file of arrays and JSON, with no pickle.

A dataclass joins the format by deriving from `Storable` under a `kind`. Its constructor's
arguments are what is saved, so renaming one changes the format. Loading calls the constructor,
which is where a class checks what it was given.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from hashlib import sha256
from os import PathLike, fsync
from pathlib import Path
from secrets import token_hex
from typing import IO, Any, ClassVar

import numpy as np

from shortmem.errors import InputError

FORMAT_VERSION = 1
DIGEST = "sha256:"

FilePath = str | PathLike[str]


class Storable:
    """The base of every dataclass that can be saved."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Storable.kinds[kind] = cls

    def stored_fields(self) -> dict[str, Any]:
        """The arguments that rebuild this object."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}  # type: ignore[arg-type]


def save(value: Storable, path: FilePath, compress: bool = True) -> None:
    arrays: dict[str, Any] = {}
    metadata = {"format": "shortmem", "version": FORMAT_VERSION, "root": _pack(value, arrays)}
    write = np.savez_compressed if compress else np.savez
    with replacing(path) as file:
        write(file, metadata=np.array(json.dumps(metadata).encode()), **arrays)


def load(path: FilePath) -> Storable:
    with reading(path), Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        metadata = json.loads(archive["metadata"].item())
        if metadata["version"] > FORMAT_VERSION:
            raise InputError(
                f"it has format version {metadata['version']}, and this shortmem reads up to "
                f"{FORMAT_VERSION}. Upgrade shortmem."
            )
        return _unpack(metadata["root"], archive)


def digest(value: Any) -> str:
    """A checksum of the contents. A function counts as its name."""
    return DIGEST + sha256(json.dumps(value, default=_outline).encode()).hexdigest()


def _outline(item: Any) -> Any:
    match item:
        case np.ndarray():
            return [item.shape, sha256(item.tobytes()).hexdigest()]
        case np.generic():
            return item.item()
        case Storable():
            return [item.kind, item.stored_fields() | {"notes": None}]  # Notes hold timings.
        case partial():
            return [item.func, item.args, item.keywords]
    for contents in ("identity", "get_params"):  # ours, and scikit-learn's
        if hasattr(item, contents):
            return getattr(item, contents)()
    return getattr(item, "__name__", type(item).__name__)


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turn whatever goes wrong in reading a saved file into one message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # A damaged file can make its readers fail in any way.
        raise InputError(f"{path} is damaged, or shortmem did not save it ({error})") from error


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, and otherwise leaves no trace."""
    with _draft(path) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            fsync(file.fileno())
        draft.replace(Path(path).resolve())


def check_writable(path: FilePath) -> None:
    """Find out, before the work starts, whether `replacing(path)` can succeed."""
    with _draft(path):
        pass


def remove_drafts(path: FilePath) -> None:
    """Clear away what a process left that was killed while it wrote `path`."""
    target = Path(path).resolve()
    for draft in target.parent.glob(_draft_name(target, "*")):
        draft.unlink(missing_ok=True)


def _draft_name(target: Path, token: str) -> str:
    return f".shortmem-{zlib.crc32(bytes(target)):08x}-{token}.part"


@contextmanager
def _draft(path: FilePath) -> Iterator[Path]:
    target = Path(path).resolve()
    draft = target.parent / _draft_name(target, token_hex(4))
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
        draft.touch(exist_ok=False)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case np.ndarray():
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        case np.generic():
            return value.item()
        case Storable():
            packed = {name: _pack(item, arrays) for name, item in value.stored_fields().items()}
            return {"kind": value.kind, "fields": packed}
        case Mapping():
            return {"mapping": {key: _pack(item, arrays) for key, item in value.items()}}
        case tuple() | list():
            return [_pack(item, arrays) for item in value]
    return value


def _unpack(value: Any, arrays: Mapping[str, Any]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"kind": kind, "fields": packed}:
            if kind not in Storable.kinds:
                raise InputError(f"it holds a {kind!r}. Import the module that defines one first.")
            return Storable.kinds[kind](**{k: _unpack(item, arrays) for k, item in packed.items()})
        case {"mapping": packed}:
            return {key: _unpack(item, arrays) for key, item in packed.items()}
        case list():
            return tuple(_unpack(item, arrays) for item in value)
    return value
