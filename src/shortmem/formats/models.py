"""Model files: `load_model` and `save_model`."""

import re
from pathlib import Path

from shortmem.errors import InputError
from shortmem.formats.cassandra import cassandra_lines, read_cassandra
from shortmem.formats.files import read_bytes
from shortmem.formats.pomdpx import read_pomdpx
from shortmem.models.pomdp import POMDP
from shortmem.storage import FilePath, replacing

MODEL_SUFFIXES = (".pomdp", ".pomdpx")
XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<")


def load_model(path: FilePath) -> POMDP:
    """Read a Cassandra `.pomdp` file or a POMDPX file, which may have any extension."""
    path = Path(path)
    content = read_bytes(path)
    is_xml = path.suffix.lower() == ".pomdpx" or XML_START.match(content)
    return (read_pomdpx if is_xml else read_cassandra)(content, path)


def save_model(model: POMDP, path: FilePath) -> None:
    """Write a `.pomdp` file. A model that the format cannot express is an error."""
    if Path(path).suffix.lower() != ".pomdp":
        raise InputError(f"cannot write {path}: a model is saved under a name that ends in .pomdp")
    with replacing(path) as file:
        try:
            file.writelines(map(str.encode, cassandra_lines(model)))
        except InputError as error:
            raise InputError(f"cannot write {path}: {error}") from None
