"""The inner loop of every sparse product: a weighted sum of some rows of a table.

A tile of columns is summed in registers and stored once. The same loop written in numba stores its
total after each row, and on short rows spends most of its time in its remainder.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bench.kernels.jit import emit_prefetch, inline

LINE = 16  # float32 values in a cache line
_TILES = (64, 32, 16, 8, 1)  # the widest takes half of AVX2's registers
_LINES_AHEAD = 128  # between a prefetch and its use
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


@inline
def sum_rows(
    table: np.ndarray,
    indices: np.ndarray,
    by_entry: np.ndarray | None,
    by_row: np.ndarray | None,
    start: int,
    stop: int,
    out: np.ndarray,
    at: int,
) -> None:
    """Write the sum of `table[indices[start:stop]]` to `out`, from its flat position `at`.

    Entry e weighs `by_entry[e] * by_row[indices[e]]`, and either may be None. The arrays are
    C-contiguous. A column's terms are added in their order, whatever the table's width.
    """
    width, done = table.shape[1], 0
    while done < width:
        size = 64
        while size > 8 and (size > width or 2 * (width - done) <= size):
            size //= 2
        size = size if size <= width else 1
        first = min(done, width - size)  # the last tile overlaps the one before
        _sum_tile(size, table, first, indices, by_entry, by_row, start, stop, out, at + first)
        done = first + size


@intrinsic
def _sum_tile(
    typing_context: Any,
    size: Any,
    table: Any,
    first: Any,
    indices: Any,
    by_entry: Any,
    by_row: Any,
    start: Any,
    stop: Any,
    out: Any,
    at: Any,
) -> Any:
    """`sum_rows` for `size` columns from `first`, with a loop for each of `_TILES`."""
    index = numba.int64
    signature = numba.void(index, table, index, indices, by_entry, by_row, index, index, out, index)
    arrays = (kind for kind in signature.args if isinstance(kind, numba.types.Array))
    if any(kind.layout != "C" for kind in arrays) or table.dtype != numba.float32:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for tile in _TILES:
            with builder.if_then(builder.icmp_signed("==", arguments[0], _INT64(tile))):
                _emit_tile(context, builder, signature.args[1:], arguments[1:], tile)
        return context.get_dummy_value()

    return signature, emit


def _emit_tile(context: Any, builder: Any, kinds: Any, arguments: Any, size: int) -> None:
    def opened(kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            return context.make_array(kind)(context, builder, value)
        return None if kind == numba.none else value

    table, first, indices, by_entry, by_row, start, stop, out, at = map(opened, kinds, arguments)
    vector, width = ir.VectorType(ir.FloatType(), size), builder.extract_value(table.shape, 1)
    last = builder.sub(indices.nitems, _INT64(1))

    def address(array: Any, place: Any, count: int = 1) -> Any:
        for end in (0, count - 1) if context.enable_boundscheck else ():
            cgutils.do_boundscheck(context, builder, builder.add(place, _INT64(end)), array.nitems)
        return builder.gep(array.data, [place])

    def tile_at(array: Any, place: Any) -> Any:
        return builder.bitcast(address(array, place, size), vector.as_pointer())

    def row_of(entry: Any) -> tuple[Any, Any]:
        row = builder.sext(builder.load(address(indices, entry)), _INT64)
        return row, builder.add(builder.mul(row, width), first)

    total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
    with cgutils.for_range(builder, stop, start) as loop:
        later = builder.add(loop.index, _INT64(_LINES_AHEAD * LINE // max(size, LINE)))
        _, ahead = row_of(builder.select(builder.icmp_signed("<", later, last), later, last))
        for offset in sorted({*range(0, size, LINE), size - 1}):
            emit_prefetch(builder, builder.gep(table.data, [builder.add(ahead, _INT64(offset))]))
        row, place = row_of(loop.index)
        term = builder.load(tile_at(table, place), align=4)
        factors = (by_entry, loop.index), (by_row, row)
        if weights := [builder.load(address(*each)) for each in factors if each[0] is not None]:
            weight = builder.fmul(*weights) if len(weights) == 2 else weights[0]
            weight = builder.fptrunc(weight, vector.element)  # a plug-in's may be float64
            lane = builder.insert_element(ir.Constant(vector, None), weight, _INT32(0))
            lanes = builder.shuffle_vector(lane, lane, ir.VectorType(_INT32, size)(None))
            term = builder.fmul(term, lanes, flags=("contract",))
        builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    builder.store(builder.load(total), tile_at(out, at), align=4)
