"""A growing stack of vectors that can be searched by one sparse belief against all at once.

Beside the stack, each block has a shelf: a float32 matrix with a row for each cell and a column
for each vector, so that a search streams through only the rows that the belief touches. A last row
holds the vectors' numbers. Shelves only guide: values are read from the float64 stack.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shortmem.compiled import Bools, Floats, Ints, inline, kernel
from shortmem.planning.beliefs.motion import dot, load
from shortmem.planning.beliefs.space import Scratch, Space
from shortmem.planning.beliefs.stacks import Stack, reserved, row_of
from shortmem.planning.compiling import helper, integer, view
from shortmem.planning.deadline import Deadline, batches

MOST_VECTORS = 2**22  # float32 counts exactly up to 2**24
FIRST_COLUMNS = 8
NEGLIGIBLE = 1e-5  # a cell with less of a belief's mass has no say in which vector is best
FULL = -1
START, ROOM, COUNT = range(3)


class Library(NamedTuple):
    stack: Stack
    baseline: Floats  # by cell: subtracted on the shelves, where it keeps float32 precise
    cell_offsets: Ints
    shelves: Ints  # (blocks, 3): START in `pool`, ROOM and COUNT in columns
    pool: Floats
    used: Ints  # the number of vectors, and the numbers taken from `pool`
    scores: Floats  # scratch, by column
    rows: Ints  # scratch, by cell

    @classmethod
    def empty(cls, space: Space, entries: int, baseline: Floats | None = None) -> Library:
        """Room for that many numbers."""
        count = min(entries // int(space.sizes.min()) + 1, MOST_VECTORS)
        cells = len(space.tables.cell_states)
        # Shelves move when they double, and each has its row of numbers.
        pool = 4 * (entries + count) + FIRST_COLUMNS * (cells + len(space.sizes))
        offsets = reserved(count + 1, np.int64)
        offsets[0] = 0
        return cls(
            Stack(reserved(count, np.int64), offsets, reserved(entries)),
            np.zeros(cells) if baseline is None else baseline,
            space.tables.cell_offsets,
            np.zeros((len(space.sizes), 3), np.int64),
            reserved(pool, np.float32),
            np.zeros(2, np.int64),
            reserved(count, np.float32),
            np.zeros(space.sizes.max() + 4, np.int64),
        )

    @classmethod
    def of(
        cls, space: Space, vectors: Stack, shelved: Bools | None = None, spare: int = 0
    ) -> Library:
        """A library of value vectors, with room for `spare` more. Only `shelved` ones are found."""
        baseline = np.full(len(space.tables.cell_states), -np.inf)
        _raise_to_envelope(vectors, space.tables.cell_offsets, baseline)
        library = cls.empty(space, len(vectors.data) + spare, baseline)
        _add_all(
            library, vectors, np.ones(len(vectors.blocks), bool) if shelved is None else shelved
        )
        return library

    @property
    def size(self) -> int:
        return int(self.used[0])

    @property
    def vectors(self) -> Stack:
        blocks, offsets, data = self.stack
        return Stack(blocks[: self.size], offsets[: self.size + 1], data[: offsets[self.size]])

    def best_at(
        self,
        beliefs: Stack,
        scratch: Scratch,
        others: bool = False,
        deadline: Deadline | None = None,
    ) -> tuple[Ints, Floats]:
        """The best vector at each belief, and its value. With `others`, belief i skips vector i.

        Beliefs for which there is no time get vector 0 and −∞.
        """
        count = len(beliefs.blocks)
        found, values = np.zeros(count, np.int64), np.full(count, -np.inf)
        skipped = np.arange(count) if others else np.full(count, -1)
        for part in batches(count, deadline):
            _best_at(self, beliefs.part(part), scratch, skipped[part], found[part], values[part])
        return found, values

    def covers(self, numbers: Ints, deadline: Deadline) -> tuple[Ints, Floats]:
        """For each vector, the shelved one whose least lead over it is greatest, and that lead."""
        found, leads = numbers.copy(), np.full(len(numbers), -np.inf)
        for part in batches(len(numbers), deadline):
            _covers(self, numbers[part], found[part], leads[part])
        return found, leads


@inline
def highest(values: Floats) -> int:
    winner = 0
    for index in range(1, len(values)):
        if values[index] > values[winner]:
            winner = index
    return winner


@view
def shelf_row(library: Library, block: int, row: int) -> Floats:
    start = library.shelves[block, START] + row * library.shelves[block, ROOM]
    return library.pool[start : start + library.shelves[block, COUNT]]


@view
def numbers_of(library: Library, block: int) -> Floats:
    return shelf_row(library, block, library.cell_offsets[block + 1] - library.cell_offsets[block])


@inline
def add(library: Library, block: int, vector: Floats, shelved: bool) -> int:
    """Returns the vector's number, or FULL."""
    number, stack, pool, size = library.used[0], library.stack, library.pool, len(vector)
    if number == len(stack.blocks) or stack.offsets[number] + size > len(stack.data):
        return FULL
    stack.blocks[number], stack.offsets[number + 1] = block, stack.offsets[number] + size
    copy = row_of(stack, number)
    for cell in range(size):
        copy[cell] = vector[cell]
    library.used[0] += 1
    if not shelved:
        return number
    shelf = library.shelves[block]
    if shelf[COUNT] == shelf[ROOM]:
        # A length that is not a power of 2 keeps the rows from sharing lines of the cache.
        start, room = library.used[1], 2 * shelf[ROOM] + FIRST_COLUMNS
        for row in range(size + 1):
            old, new = shelf_row(library, block, row), pool[start + row * room :]
            for column in range(len(old)):
                new[column] = old[column]
        shelf[START], shelf[ROOM] = start, room
        library.used[1] += (size + 1) * room
    top, baseline = shelf[START] + shelf[COUNT], library.baseline[library.cell_offsets[block] :]
    for cell in range(size):
        pool[top + cell * shelf[ROOM]] = vector[cell] - baseline[cell]
    pool[top + size * shelf[ROOM]] = number
    shelf[COUNT] += 1
    return number


@helper
def best(
    library: Library, block: int, scratch: Scratch, count: int, mass: float, skipped: int
) -> tuple[int, float]:
    """The best vector but `skipped` at the sparse belief in `scratch`, and its value there."""
    numbers, rows, kept = numbers_of(library, block), library.rows, integer(0)
    for entry in range(count):
        rows[kept] = entry
        kept += scratch.weights[entry] > NEGLIGIBLE * mass
    scores, scale = library.scores[: len(numbers)], 1 / mass
    for column in range(len(scores)):
        scores[column] = 0
    for group in range(0, kept, 4):
        a, weight_a = _weighted_row(library, block, scratch, group, kept, scale)
        b, weight_b = _weighted_row(library, block, scratch, group + 1, kept, scale)
        c, weight_c = _weighted_row(library, block, scratch, group + 2, kept, scale)
        d, weight_d = _weighted_row(library, block, scratch, group + 3, kept, scale)
        for column in range(len(scores)):
            pair = weight_a * a[column] + weight_b * b[column]
            scores[column] += pair + (weight_c * c[column] + weight_d * d[column])
    winner, highest = -1, np.float32(-np.inf)
    for column in range(len(scores)):
        if scores[column] > highest and numbers[column] != skipped:
            winner, highest = int(numbers[column]), scores[column]
    return winner, dot(scratch, count, row_of(library.stack, winner)) if winner >= 0 else -np.inf


@inline
def _weighted_row(
    library: Library, block: int, scratch: Scratch, rank: int, kept: int, scale: float
) -> tuple[Floats, np.float32]:
    entry = library.rows[min(rank, kept - 1)]
    weight = np.float32(scratch.weights[entry] * scale * (rank < kept))
    return shelf_row(library, block, scratch.cells[entry]), weight


@kernel
def _raise_to_envelope(vectors: Stack, cell_offsets: Ints, envelope: Floats) -> None:
    for index in range(len(vectors.blocks)):
        vector, own = row_of(vectors, index), envelope[cell_offsets[vectors.blocks[index]] :]
        for cell in range(len(vector)):
            own[cell] = max(own[cell], vector[cell])


@kernel
def _add_all(library: Library, vectors: Stack, shelved: Bools) -> None:
    for index in range(len(vectors.blocks)):
        add(library, vectors.blocks[index], row_of(vectors, index), shelved[index])


@kernel
def _best_at(
    library: Library, beliefs: Stack, scratch: Scratch, skipped: Ints, found: Ints, values: Floats
) -> None:
    for index in range(len(found)):
        count, mass = load(row_of(beliefs, index), scratch)
        block = beliefs.blocks[index]
        found[index], values[index] = best(library, block, scratch, count, mass, skipped[index])


@kernel
def _covers(library: Library, numbers: Ints, found: Ints, leads: Floats) -> None:
    for index in range(len(numbers)):
        block, vector = library.stack.blocks[numbers[index]], row_of(library.stack, numbers[index])
        shelved, baseline = (
            numbers_of(library, block),
            library.baseline[library.cell_offsets[block] :],
        )
        least = library.scores[: len(shelved)]
        for column in range(len(least)):
            least[column] = np.inf
        for cell in range(len(vector)):
            row, level = shelf_row(library, block, cell), np.float32(vector[cell] - baseline[cell])
            for column in range(len(least)):
                lead = row[column] - level
                least[column] = lead if lead < least[column] else least[column]
        winner = highest(least)
        found[index], leads[index] = int(shelved[winner]), least[winner]
