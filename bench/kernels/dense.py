"""Passes over dense rows that stock routines make slowly on a CPU."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bench.kernels.jit import inline, loads_quickly, parallel, prange, prefetch, random_bits, serial

_LINE = 16  # float32 values in a cache line
_CACHE_BYTES = 1 << 24


def gather_rows(table: np.ndarray, ids: np.ndarray, out: np.ndarray, threads: int = 0) -> None:
    """`out[:] = table[ids]`. An output too large for the cache is written past it.

    By default on all of numba's threads. With one thread, its pool is not used at all.
    """
    streaming = out.nbytes > _CACHE_BYTES and table.shape[1] >= 2 * _LINE
    skew = out.ctypes.data // out.itemsize
    arguments = table.reshape(-1), table.shape[1], ids, out.reshape(-1), streaming, skew
    if threads == 1:
        _gather_part(*arguments, 0, len(ids))
    else:
        _gather(*arguments, threads or numba.get_num_threads())


@loads_quickly
@parallel
def _gather(
    table: np.ndarray,
    width: int,
    ids: np.ndarray,
    out: np.ndarray,
    streaming: bool,
    skew: int,
    parts: int,
) -> None:
    for part in prange(parts):
        first, last = len(ids) * np.int64(part) // parts, len(ids) * np.int64(part + 1) // parts
        _gather_part(table, width, ids, out, streaming, skew, first, last)


@loads_quickly
@serial
def _gather_part(
    table: np.ndarray,
    width: int,
    ids: np.ndarray,
    out: np.ndarray,
    streaming: bool,
    skew: int,
    first: Any,
    last: Any,
) -> None:
    for i in range(first, last):
        ahead = ids[min(i + 4, len(ids) - 1)] * width
        for offset in range(0, min(width, 8 * _LINE), _LINE):
            prefetch(table, ahead + offset)
        prefetch(table, ahead + width - 1)
        source, target, done = ids[i] * width, i * width, 0
        if streaming:
            done = -(skew + target) % _LINE
            _copy(table, source, out, target, done)
            while done + _LINE <= width:
                _stream_line(table, source + done, out, target + done)
                done += _LINE
        _copy(table, source + done, out, target + done, width - done)
    _fence()


@inline
def _copy(table: np.ndarray, source: int, out: np.ndarray, target: int, count: int) -> None:
    for j in range(count):
        out[np.uint64(target + j)] = table[np.uint64(source + j)]


@intrinsic
def _stream_line(typing_context: Any, table: Any, source: Any, out: Any, target: Any) -> Any:
    """Store an aligned cache line without first reading it, as memcpy does for large copies."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def line_at(index: int) -> Any:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            address = builder.gep(array.data, [arguments[index + 1]])
            return builder.bitcast(address, ir.VectorType(ir.FloatType(), _LINE).as_pointer())

        store = builder.store(builder.load(line_at(0), align=4), line_at(2), align=4 * _LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
        return context.get_dummy_value()

    return numba.void(table, numba.int64, out, numba.int64), emit


@intrinsic
def _fence(typing_context: Any) -> Any:
    """Make the streamed stores, which are unordered, visible to other threads and to the GPU."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return numba.void(), emit


@parallel
def relu_dropout(values: np.ndarray, rate: float, key: np.uint64) -> np.ndarray:
    """ReLU and inverted dropout in one pass. torch's CPU dropout alone costs more than a layer."""
    out = np.empty(values.shape, np.float32)
    threshold, scale = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))
    for i in prange(len(values)):
        stream = np.uint32(random_bits(key, i))
        for j in range(values.shape[1]):
            # A 32-bit hash, because it vectorises on any CPU.
            bits = np.uint32(stream + np.uint32(j) * np.uint32(0x9E3779B9))
            bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
            bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            value = values[i, j]
            out[i, j] = np.float32(0) if (bits < threshold) | (value < 0) else value * scale
    return out


@parallel
def relu_dropout_gradient(gradient: np.ndarray, outputs: np.ndarray, rate: float) -> np.ndarray:
    """The gradient of `relu_dropout`'s input, from that of its `outputs`."""
    out, scale = np.empty(gradient.shape, np.float32), np.float32(1 / (1 - rate))
    for i in prange(len(out)):
        for j in range(gradient.shape[1]):
            passed = gradient[i, j] * scale  # outside the choice, so that the loop vectorises
            out[i, j] = np.float32(0) if outputs[i, j] <= 0 else passed
    return out
