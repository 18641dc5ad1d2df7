"""A matrix product for tiles that stay in the cache, so that kernels can fuse what surrounds it.

Tiles are 2D, with room for whole blocks: rows up to a multiple of 6, columns of 16.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .launch import Array, inlined, inner
from .simd import (
    HAS_AVX512,
    LANES,
    Vector,
    address_of,
    broadcast,
    call,
    load_rows,
    padded,
    store,
    transposed,
    vector_of,
)

ROWS = 6
# A block's sums must fit in the registers: 24 vectors of 16 with AVX-512, and otherwise 6.
_WIDEST = 4 if HAS_AVX512 else 1


def _block(vectors: int) -> Any:
    """The product for one block of 6 rows and `16 * vectors` columns."""

    @intrinsic
    def block(_: Any, a: Any, b: Any, out: Any, places: Any, add: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> None:
            a_at, a_row, a_step, b_step, column, out_at, out_row, depth = cgutils.unpack_tuple(
                builder, args[3]
            )
            element, number = context.get_data_type(a.dtype), depth.type
            vector = vector_of(element)

            def offset(base: Any, index: Any, step: Any) -> Any:
                return builder.add(base, builder.mul(index, step))

            def vector_at(kind: Any, array: Any, start: Any, part: int) -> Any:
                at = builder.add(start, number(part * LANES))
                address = address_of(context, builder, kind, array, at)
                return builder.bitcast(address, vector.as_pointer())

            sums = [
                [cgutils.alloca_once_value(builder, vector(None)) for _ in range(vectors)]
                for _ in range(ROWS)
            ]
            with cgutils.for_range(builder, depth) as loop:
                start = offset(column, loop.index, b_step)
                rights = [
                    builder.load(vector_at(b, args[1], start, part), align=1)
                    for part in range(vectors)
                ]
                for row, row_sums in enumerate(sums):
                    at = offset(offset(a_at, number(row), a_row), loop.index, a_step)
                    left = builder.load(address_of(context, builder, a, args[0], at))
                    left = broadcast(context, builder, left, a.dtype, Vector(a.dtype))
                    for right, total in zip(rights, row_sums, strict=True):
                        operands = left, right, builder.load(total)
                        fused = call(builder, "llvm.fmuladd.{}", element, vector, *operands)
                        builder.store(fused, total)
            with builder.if_else(args[4]) as branches:
                for adds, branch in zip((True, False), branches, strict=True):
                    with branch:
                        for row, part in np.ndindex(ROWS, vectors):
                            start = offset(out_at, number(row), out_row)
                            target = vector_at(out, args[2], start, part)
                            value = builder.load(sums[row][part])
                            if adds:
                                value = builder.fadd(value, builder.load(target, align=1))
                            builder.store(value, target, align=1)

        return types.void(a, b, out, types.UniTuple(types.intp, 8), types.boolean), build

    return block


_block_1, _block_2, _block_3, _block_4 = map(_block, (1, 2, 3, 4))


@inlined
def multiply(a: Array, b: Array, out: Array, rows: int, depth: int, width: int) -> None:
    """`out = a @ b`, for `[rows, depth]` of a and `[depth, width]` of b."""
    _product(a, b, out, rows, depth, width, np.bool_(False), np.bool_(False))


@inlined
def add_outer_products(
    a: Array, b: Array, out: Array, rows: int, height: int, width: int, lower: bool
) -> None:
    """`out += a.T @ b` for `[height, width]` of it, as the gradient of a weight needs.

    Args:
        lower: Only what lies on and below the diagonal is needed.
    """
    _product(a, b, out, height, rows, width, np.bool_(True), np.bool_(lower))


@inner
def _product(
    a: Array, b: Array, out: Array, rows: int, depth: int, width: int, add: bool, lower: bool
) -> None:
    a_row, a_step = (1, a.shape[1]) if add else (a.shape[1], 1)
    column = 0
    while column < width:
        left = -(-(width - column) // LANES)
        vectors = min(_WIDEST, 3 if left in (5, 6) else left)  # A narrow block is slower.
        for row in range(column // ROWS * ROWS if lower else 0, rows, ROWS):
            out_at = row * out.shape[1] + column
            places = row * a_row, a_row, a_step, b.shape[1], column, out_at, out.shape[1], depth
            if vectors == 4:
                _block_4(a, b, out, places, add)
            elif vectors == 3:
                _block_3(a, b, out, places, add)
            elif vectors == 2:
                _block_2(a, b, out, places, add)
            else:
                _block_1(a, b, out, places, add)
        column += vectors * LANES


@inner
def transpose(matrix: Array, out: Array) -> None:
    """Into a tile, which needs room for whole squares of 16."""
    height, width = matrix.shape
    for row in range(0, height, LANES):
        for column in range(0, width, LANES):
            square = load_rows(matrix, row * width + column, width, height - row, width - column)
            for line, vector in enumerate(transposed(square)):
                store(out, (column + line) * out.shape[1] + row, LANES, vector)


@inner
def new_tile(like: Array, rows: int, columns: int) -> Array:
    """Zeros, on cache lines. A row takes an odd number of them, so that rows seldom collide."""
    rows, stride = -(-rows // ROWS) * ROWS, padded(columns + ROWS) | LANES
    room = np.zeros(rows * stride + LANES, like.dtype)
    skipped = -np.intp(room.ctypes.data) % 64 // room.itemsize
    return room[skipped : skipped + rows * stride].reshape(rows, stride)
