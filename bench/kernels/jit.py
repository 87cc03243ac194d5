"""Decorators and primitives shared by the kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

prange = numba.prange
# With NUMBA_BOUNDSCHECK=1, loops are serial, as a parallel one drops its errors. Such a build is
# not cached either, or later runs would be timed on it.
_CHECKED = bool(numba.config.BOUNDSCHECK)
_OPTIONS = {"cache": not _CHECKED, "nogil": True, "error_model": "numpy"}
# Reordered sums vectorise. NaN and infinity keep their meaning, so divergence still shows.
_FAST_SUMS = {"reassoc", "contract"}


def serial(function: F) -> F:
    return numba.njit(**_OPTIONS, fastmath=_FAST_SUMS)(function)


def parallel(function: F) -> F:
    return numba.njit(**_OPTIONS, fastmath=_FAST_SUMS, parallel=not _CHECKED)(function)


def inline(function: F) -> F:
    return numba.njit(**_OPTIONS, fastmath=_FAST_SUMS, inline="always")(function)


class _QuickCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def loads_quickly(kernel: Any) -> Any:
    """Load a cached kernel without first importing numba's compiler, which takes 0.2 s.

    It must need nothing of numba but arrays and arithmetic.
    """
    if not (_CHECKED or numba.config.DISABLE_JIT):
        kernel._cache = _QuickCache(kernel.py_func)
    return kernel


def draw_key(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


@inline
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """SplitMix64 at a given position, so that a draw does not depend on which thread makes it."""
    z = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def random_below(key: np.uint64, counter: int, bound: int) -> np.int64:
    """Uniform on 0..bound-1 for bound < 2^31, to within bound / 2^33."""
    return np.int64(
        ((random_bits(key, counter) >> np.uint64(31)) * np.uint64(bound)) >> np.uint64(33)
    )


@inline
def random_unit(key: np.uint64, counter: int) -> float:
    """Uniform on [0, 1), with 53 bits."""
    return np.int64(random_bits(key, counter) >> np.uint64(11)) * 2.0**-53


def emit_prefetch(builder: Any, address: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start loading `array.flat[offset]`; an address past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        emit_prefetch(builder, builder.gep(data, [arguments[1]]))
        return context.get_dummy_value()

    return numba.void(array, numba.int64), emit


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return numba.uint64(numba.uint64), emit


def balanced_chunks(offsets: np.ndarray) -> np.ndarray:
    """Row bounds that give each thread the same number of entries, however skewed the degrees."""
    return _split_evenly(offsets, numba.get_num_threads())


@serial
def _split_evenly(offsets: np.ndarray, parts: int) -> np.ndarray:
    bounds = np.searchsorted(offsets, np.arange(parts + 1) * offsets[-1] // parts)
    bounds[-1] = len(offsets) - 1
    return bounds


@serial
def row_offsets(indptr: np.ndarray, nodes: np.ndarray, cap: int, extra: int) -> np.ndarray:
    """The running sum of min(degree, cap) + extra over `nodes`."""
    offsets = np.zeros(len(nodes) + 1, np.int64)
    for i, v in enumerate(nodes):
        offsets[i + 1] = offsets[i] + min(indptr[v + 1] - indptr[v], cap) + extra
    return offsets


NO_CAP = 1 << 62
