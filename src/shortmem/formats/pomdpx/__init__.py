"""POMDPX, the XML format for factored models, in its table form."""

from shortmem.formats.pomdpx.reader import read_pomdpx

__all__ = ["read_pomdpx"]
