"""Arithmetic on eight doubles at a time, for tables with one short row a feature.

Numba does not vectorise a loop over five or so actions, and that loop is most of the work of a
linear policy. So rows are padded to whole blocks, each one cache line, and kernels add blocks.
"""

from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from shortmem.compiled import Floats

BLOCK = 8
_LANE = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)


def width_for(columns: int) -> int:
    return -(-columns // BLOCK) * BLOCK


def zeros(rows: int, columns: int) -> Floats:
    """A table whose rows are whole blocks and begin on cache lines."""
    width = width_for(columns)
    memory = np.zeros(rows * width + BLOCK)
    skip = -memory.ctypes.data // memory.itemsize % BLOCK
    return memory[skip : skip + rows * width].reshape(rows, width)


def padded(table: Floats, rows: int = 0) -> Floats:
    """`table` if it is made of whole blocks and has that many rows, or else such a copy."""
    fits = table.shape[1] % BLOCK == 0 and table.dtype == np.float64 and table.flags.carray
    if fits and len(table) >= rows:
        return table
    rows = len(table) if len(table) >= rows else max(rows, len(table) * 3 // 2)
    copy = zeros(rows, table.shape[1])
    copy[: len(table), : table.shape[1]] = table
    return copy


class _Block(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Block")


_block = _Block()


@register_model(_Block)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], table, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _constant(number: float) -> Any:
    return ir.Constant(_VECTOR, [number] * BLOCK)


def _repeat(builder: Any, number: Any) -> Any:
    block = _constant(0.0)
    for lane in range(BLOCK):
        block = builder.insert_element(block, number, _LANE(lane))
    return block


@intrinsic  # type: ignore[untyped-decorator]
def zero_block(_: Any) -> Any:
    return _block(), lambda *_: _constant(0.0)


@intrinsic  # type: ignore[untyped-decorator]
def load_block(_: Any, table: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _block(table, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store_block(_: Any, table: Any, row: Any, column: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(table, types.intp, types.intp, _block), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Start to bring a block into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [builder.bitcast(first, cgutils.voidptr_t), *map(_LANE, (0, 3, 1))])

    return types.void(table, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_scaled(_: Any, total: Any, factor: Any, block: Any) -> Any:
    """total + factor · block"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(
            arguments[0], builder.fmul(_repeat(builder, arguments[1]), arguments[2])
        )

    return _block(_block, types.float64, _block), emit


@intrinsic  # type: ignore[untyped-decorator]
def multiply(_: Any, first: Any, second: Any) -> Any:
    return _block(_block, _block), lambda _, builder, __, blocks: builder.fmul(*blocks)


@intrinsic  # type: ignore[untyped-decorator]
def over_root(_: Any, block: Any, squares: Any, offset: Any) -> Any:
    """block / √(squares + offset)"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{BLOCK}f64")
        total = builder.fadd(arguments[1], _repeat(builder, arguments[2]))
        return builder.fdiv(arguments[0], builder.call(root, [total]))

    return _block(_block, _block, types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def front(_: Any, block: Any, count: Any, filler: Any) -> Any:
    """The first `count` entries, and `filler` in place of the rest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept = _positions(builder, "<", arguments[1])
        return builder.select(kept, arguments[0], _repeat(builder, arguments[2]))

    return _block(_block, types.intp, types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def unit(_: Any, position: Any) -> Any:
    """1 at `position`, if that is inside the block, and 0 elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(
            _positions(builder, "==", arguments[0]), _constant(1.0), _constant(0.0)
        )

    return _block(types.intp), emit


def _positions(builder: Any, comparison: str, number: Any) -> Any:
    repeated = _repeat(builder, builder.sitofp(number, ir.DoubleType()))
    return builder.fcmp_ordered(
        comparison, ir.Constant(_VECTOR, [*map(float, range(BLOCK))]), repeated
    )


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_LANE, BLOCK), lanes))


def _fold(builder: Any, block: Any, combine: Any) -> Any:
    for span in (4, 2, 1):
        block = combine(block, _shuffle(builder, block, block, [i ^ span for i in range(BLOCK)]))
    return builder.extract_element(block, _LANE(0))


@intrinsic  # type: ignore[untyped-decorator]
def block_sum(_: Any, block: Any) -> Any:
    return types.float64(_block), lambda _, builder, __, blocks: _fold(
        builder, blocks[0], builder.fadd
    )


@intrinsic  # type: ignore[untyped-decorator]
def block_max(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(first: Any, second: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", first, second), first, second)

        return _fold(builder, arguments[0], larger)

    return types.float64(_block), emit


@intrinsic  # type: ignore[untyped-decorator]
def running_sums(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for span in (1, 2, 4):
            shifted = [i - span if i >= span else BLOCK for i in range(BLOCK)]
            sums = builder.fadd(sums, _shuffle(builder, sums, _constant(0.0), shifted))
        return sums

    return _block(_block), emit


@intrinsic  # type: ignore[untyped-decorator]
def first_reaching(_: Any, block: Any, level: Any) -> Any:
    """The position of the first entry that is at least `level`, or BLOCK if there is none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        reached = builder.fcmp_ordered(">=", arguments[0], _repeat(builder, arguments[1]))
        position = builder.cttz(builder.bitcast(reached, ir.IntType(BLOCK)), ir.IntType(1)(0))
        return builder.zext(position, context.get_value_type(types.intp))

    return types.intp(_block, types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def exp_below(_: Any, block: Any, highest: Any, factor: Any) -> Any:
    """exp(factor · (block − highest)) to about 12 digits, and 0 where that is under e⁻³².

    It is 2ⁿ · exp(r · ln 2), for a whole n and |r| ≤ ½. Entries above `highest` give 0 too.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, top, scale = arguments[0], *(_repeat(builder, each) for each in arguments[1:])
        x = builder.fmul(builder.fsub(values, top), builder.fmul(scale, _constant(1 / log(2))))
        in_range = builder.and_(
            builder.fcmp_ordered(">", x, _constant(-32 / log(2))),
            builder.fcmp_ordered("<=", x, _constant(0.0)),
        )
        x = builder.select(in_range, x, _constant(0.0))
        # Adding this rounds x to n, and leaves the exponent of 2ⁿ in the lowest bits.
        rounder = _constant(1.5 * 2**52 + 1023)
        rounded = builder.fadd(x, rounder)
        rest = builder.fsub(x, builder.fsub(rounded, rounder))
        words = ir.VectorType(ir.IntType(64), BLOCK)
        whole = builder.shl(builder.bitcast(rounded, words), ir.Constant(words, [52] * BLOCK))
        series = _polynomial(builder, [log(2) ** k / factorial(k) for k in range(11)], rest)
        power = builder.fmul(series, builder.bitcast(whole, _VECTOR))
        return builder.select(in_range, power, _constant(0.0))

    return _block(_block, types.float64, types.float64), emit


def _polynomial(builder: Any, coefficients: list[float], x: Any) -> Any:
    """By Estrin's scheme, whose steps can overlap, unlike Horner's."""
    terms, fused = [_constant(each) for each in coefficients], ["contract"]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [
            builder.fadd(low, builder.fmul(high, x, flags=fused), flags=fused)
            for low, high in pairs
        ] + terms[len(terms) // 2 * 2 :]
        x = builder.fmul(x, x)
    return terms[0]
