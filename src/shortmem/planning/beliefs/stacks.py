"""Lists of vectors of differing lengths, end to end in one array."""

from __future__ import annotations

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shortmem.compiled import Floats, Ints, kernel
from shortmem.planning.compiling import view

HUGE = 2**22  # bytes, from which NumPy asks for huge pages


def reserved(count: int, kind: DTypeLike = float) -> NDArray[Any]:
    """Room for that many items, which costs nothing until it is written, a small page at a time."""
    size = count * np.dtype(kind).itemsize
    if size < HUGE:
        return np.empty(count, kind)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), kind)


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class Stack(NamedTuple):
    """A list of beliefs or of value vectors. Each is as long as its block."""

    blocks: Ints
    offsets: Ints
    data: Floats

    def take(self, which: Ints) -> Stack:
        offsets = offsets_of(self.offsets[which + 1] - self.offsets[which])
        taken = Stack(self.blocks[which], offsets, np.empty(offsets[-1]))
        _copy_rows(self.offsets[which], self.data, offsets, taken.data)
        return taken

    @classmethod
    def joined(cls, stacks: list[Stack]) -> Stack:
        offsets = offsets_of(np.concatenate([np.diff(stack.offsets) for stack in stacks]))
        blocks = np.concatenate([stack.blocks for stack in stacks])
        return cls(blocks, offsets, np.concatenate([stack.data for stack in stacks]))

    def part(self, which: slice) -> Stack:
        """Some vectors in a row, for a kernel. They share this stack's data."""
        return Stack(self.blocks[which], self.offsets[which.start : which.stop + 1], self.data)

    def sums(self) -> Floats:
        return np.add.reduceat(self.data, self.offsets[:-1])

    def dots(self, other: Stack) -> Floats:
        return np.add.reduceat(self.data * other.data, self.offsets[:-1])

    def normalised(self) -> Stack:
        masses = np.repeat(np.maximum(self.sums(), 1e-300), np.diff(self.offsets))
        return self._replace(data=self.data / masses)


@kernel
def _copy_rows(starts: Ints, data: Floats, offsets: Ints, copies: Floats) -> None:
    for index in range(len(starts)):
        source, copy = data[starts[index] :], copies[offsets[index] : offsets[index + 1]]
        for cell in range(len(copy)):
            copy[cell] = source[cell]


@view
def row_of(stack: Stack, index: int) -> Floats:
    return stack.data[stack.offsets[index] : stack.offsets[index + 1]]
