"""Rows of float32 in a file, read and written past the system's page cache.

Rows are sorted, those that lie close are joined into one span, and many spans are in flight at
once. A call to the disk costs as much as moving about 12 kB, so a small gap is read too.
"""

import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numba import types

from bench.errors import BadInput
from bench.kernels.jit import inline, serial

_BLOCK = 4096  # bytes, to which direct transfers are aligned on any disk
_GAP, _SPAN = 3 << 12, 1 << 19  # the most bytes that are joined over, and that a span has
_IN_FLIGHT = 32
_CALL = types.int64(types.int32, types.intp, types.int64, types.int64)
_pread, _pwrite = (types.ExternalFunction(name, _CALL) for name in ("pread", "pwrite"))
_thread = threading.local()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The threads that read and write, by process id, as a forked process needs its own."""
    return ThreadPoolExecutor(_IN_FLIGHT, "disk")


class RowFile:
    """An open file of rows, switched to direct I/O. `folder` names its place in an error."""

    def __init__(self, file: IO[bytes], width: int, folder: Path) -> None:
        import fcntl

        self._file, self.width, self.folder = file, width, folder
        try:
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        except OSError:
            raise BadInput(
                f"the file system of {folder} has no direct reads, which features=disk needs; "
                "let YOSO_BENCH_CACHE name a folder on a local disk"
            ) from None

    def __del__(self) -> None:
        self._file.close()

    def reserve(self, rows: int) -> None:
        """Take the room for so many rows of zeros now, so that no later write lacks it."""
        size = (4 * self.width * rows // _BLOCK + 1) * _BLOCK
        try:
            os.posix_fallocate(self._file.fileno(), 0, size)
        except OSError as error:
            cause = f"cannot take {size / 1e9:,.1f} GB in {self.folder}: {error.strerror}"
            raise BadInput(f"{cause}; YOSO_BENCH_CACHE names another folder") from None

    def transfer(self, places: np.ndarray, rows: np.ndarray, slots: np.ndarray, write: bool) -> int:
        """Read the file's rows `places` into `rows[slots]`, or write them. Gives the bytes moved.

        Of a place that is written twice, the later row stays.
        """
        order = np.argsort(places, kind="stable")
        places, slots = places[order].astype(np.int64), slots[order].astype(np.int64)
        bounds = _join(places, 4 * self.width)
        spans, size = np.arange(len(bounds) - 1), _SPAN + 4 * self.width + 2 * _BLOCK

        def serve(own: np.ndarray) -> int:
            if len(getattr(_thread, "buffer", ())) < size // 4:
                _thread.buffer = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.float32)
            arrays = bounds, places, slots, rows, _thread.buffer
            moved = _transfer(self._file.fileno(), own.copy(), *arrays, write)
            if moved < 0:
                raise OSError(f"cannot {'write' if write else 'read'} rows in {self.folder}")
            return moved

        # Neighbouring spans may share a block, and so must not be written at once.
        total = 0
        for turn in (spans[::2], spans[1::2]) if write else (spans,):
            shares = [turn[first::_IN_FLIGHT] for first in range(min(len(turn), _IN_FLIGHT))]
            apply: Any = _pool(os.getpid()).map if len(shares) > 1 else map
            total += sum(apply(serve, shares))
        return total


@serial
def _join(places: np.ndarray, row_bytes: int) -> np.ndarray:
    """Where each span starts among the sorted `places`, and their number last."""
    bounds, count = np.empty(len(places) + 1, np.int64), 0
    for i, place in enumerate(places):
        if (
            i == 0
            or (place - places[i - 1] - 1) * row_bytes > _GAP
            or (place - places[bounds[count - 1]]) * row_bytes > _SPAN
        ):
            bounds[count] = i
            count += 1
    bounds[count] = len(places)
    return bounds[: count + 1]


@inline
def _read(file: int, buffer: np.ndarray, start: int, offset: int, size: int) -> bool:
    return _pread(np.int32(file), buffer.ctypes.data + offset, size, start + offset) == size


@serial
def _transfer(
    file: int,
    spans: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
    buffer: np.ndarray,
    write: bool,
) -> int:
    """Read or write these spans. Returns the bytes moved, or -1 if the disk failed."""
    width, moved = rows.shape[1], 0
    for span in spans:
        first, last = bounds[span], bounds[span + 1]
        begin, end = 4 * width * places[first], 4 * width * (places[last - 1] + 1)
        start = begin // _BLOCK * _BLOCK
        size = (end + _BLOCK - 1) // _BLOCK * _BLOCK - start
        has_gaps = not write
        for i in range(first + 1, last):
            has_gaps |= places[i] > places[i - 1] + 1
        if has_gaps:
            moved += size
            if not _read(file, buffer, start, 0, size):
                return -1
        else:  # only the blocks at its ends hold anything that stays
            for offset, is_shared in ((0, begin > start), (size - _BLOCK, end < start + size)):
                moved += _BLOCK * is_shared
                if is_shared and not _read(file, buffer, start, offset, _BLOCK):
                    return -1
        for i in range(first, last):
            there, here = buffer[width * places[i] - start // 4 :], rows[slots[i]]
            source, target = (here, there) if write else (there, here)
            for j in range(width):
                target[j] = source[j]
        if write:
            moved += size
            if _pwrite(np.int32(file), np.intp(buffer.ctypes.data), size, start) != size:
                return -1
    return moved
