"""Tables that stay on disk: the features under features=disk, and all that is made from them."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.graph.features import DenseFeatures, Features
from bench.kernels.row_file import RowFile
from bench.loading.row_cache import RowCache

_PIECE_VALUES = 1 << 23
_SORTED_VALUES = 1 << 25  # that are put in order at once
_SMALL_VALUES = 1 << 25  # of a table that evaluation keeps in memory all the same


@dataclass
class Disk:
    """What a run's tables share: a folder for files, a cache's share, and a count of bytes."""

    folder: Path
    cache_share: float
    moved: int = 0
    _lock: Any = field(default_factory=threading.Lock)

    def scratch(self, rows: int, width: int) -> RowFile:
        """A file of rows of zeros. It has no name, so it is gone however the process ends."""
        file = RowFile(tempfile.TemporaryFile(dir=self.folder, buffering=0), width, self.folder)  # noqa: SIM115
        file.reserve(rows)
        return file

    def transfer(
        self, file: RowFile, places: np.ndarray, rows: np.ndarray, write: bool, slots: Any = None
    ) -> None:
        moved = file.transfer(places, rows, np.arange(len(rows)) if slots is None else slots, write)
        with self._lock:
            self.moved += moved


class DiskFeatures(Features):
    """A table on disk with a row for each node, in which neighbours lie together.

    `table[ids]` reads rows into a NumPy array, and `table[ids] = rows` writes them if the table is
    from `like`. `Rows(table, ids)` goes through its cache.

    Attributes:
        shape: As an array's.
    """

    is_on_disk, is_whole = True, False
    ndim, dtype = 2, np.dtype(np.float32)

    def __init__(self, _file: RowFile, _places: np.ndarray, _disk: Disk, _writeable: bool) -> None:
        self._file, self._places, self._disk, self.writeable = _file, _places, _disk, _writeable
        self._lock = threading.Lock()

    @property
    def matrix(self) -> "DiskFeatures":
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._places), self._file.width

    @property
    def disk_bytes(self) -> int:
        return self._disk.moved

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, ids: Any) -> np.ndarray:
        if isinstance(ids, tuple):
            raise IndexError("a table on disk is read by whole rows")
        places = self._places_of(ids)
        rows = np.empty((places.size, self._file.width), np.float32)
        self._disk.transfer(self._file, places.ravel(), rows, write=False)
        return rows.reshape(*places.shape, self._file.width)

    def __setitem__(self, ids: Any, rows: np.ndarray) -> None:
        self.update(ids if isinstance(ids, np.ndarray) else np.arange(len(self))[ids], rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.dense(), dtype)

    def like(self, width: int) -> "DiskFeatures":
        """A table of zeros that is laid out as this one, and lasts as long as the run."""
        places = self._places if self._is_packed else self._packed(np.arange(len(self)))
        return DiskFeatures(self._disk.scratch(len(self), width), places, self._disk, True)

    def beside(self, *others: "DiskFeatures") -> "DiskFeatures":
        """A new table with its columns, and then those of the `others`."""
        out = self.like(sum(table.shape[1] for table in (self, *others)))
        for ids, rows in self.pieces():
            out[ids] = np.hstack([rows, *(table[ids] for table in others)])
        return out

    def pieces(self, ids: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Any]]:
        """Each row once, in the order of the file and read ahead, as pairs of ids and rows.

        Given `ids`, it reads those rows, and gives positions among them in place of ids.
        """
        order = self._order if ids is None else np.argsort(self._places_of(ids))
        step = max(1, _PIECE_VALUES // self._file.width)
        parts = np.split(order, range(step, len(order), step))
        with ThreadPoolExecutor(1, "ahead") as reader:
            reads = (reader.submit(self.__getitem__, p if ids is None else ids[p]) for p in parts)
            coming = next(reads)
            for part in parts:
                rows, coming = coming.result(), next(reads, coming)
                yield part, rows

    def read(self, ids: np.ndarray | slice) -> Features:
        return DenseFeatures(self[ids])

    def dense(self) -> np.ndarray:
        return self[:]

    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        if not self.writeable:
            raise TypeError("the features on disk are read-only")
        if np.shape(rows) != (shape := (len(ids), self._file.width)):
            rows = np.broadcast_to(rows, shape)
        rows = np.require(rows, np.float32, ["C", "W"])
        with self._lock:
            self._disk.transfer(self._file, self._places_of(ids), rows, write=True)
            if "_cache" in vars(self):
                self._cache.refresh(ids, rows)

    def fetch(self, ids: np.ndarray, out: np.ndarray, traffic: Counter[str]) -> None:
        """Read a batch's rows into `out`, from the cache where it has them."""
        if len(ids) == 0:
            return
        with self._lock:
            cache = self._cache
        misses = cache.fetch(ids, out)
        self._disk.transfer(self._file, self._places_of(ids[misses]), out, False, misses)
        cache.offer(ids, out, misses)
        traffic.update(rows=len(ids), hits=len(ids) - len(misses))

    def in_order(self, ids: np.ndarray) -> np.ndarray:
        return ids[np.argsort(self._places[ids])]

    def empty(self, shape: tuple[int, ...], ids: np.ndarray) -> Features:
        if len(shape) != 1 or len(ids) * shape[0] <= _SMALL_VALUES:
            return super().empty(shape, ids)
        file = self._disk.scratch(len(ids), shape[0])
        return DiskFeatures(file, self._packed(ids), self._disk, True)

    def among(self, nodes: np.ndarray) -> "DiskFeatures":
        """A read-only view whose row i is this table's row `nodes[i]`."""
        return DiskFeatures(self._file, self._places[nodes], self._disk, False)

    @cached_property
    def _cache(self) -> RowCache:
        size = max(1, round(self._disk.cache_share * len(self)))
        return RowCache(len(self), size, self._file.width)

    @property
    def _order(self) -> np.ndarray:
        if not self._is_packed:
            return np.argsort(self._places)
        order = np.empty(len(self), np.int32)
        order[self._places] = np.arange(len(self), dtype=np.int32)
        return order

    @cached_property
    def _is_packed(self) -> bool:
        return bool(self._places.max() == len(self) - 1)

    def _packed(self, ids: np.ndarray) -> np.ndarray:
        """For each node, its row in a file that has only `ids`, in this table's order; or -1."""
        places = np.full(len(self), -1, np.int32)
        places[self.in_order(ids)] = np.arange(len(ids))
        return places

    def _places_of(self, ids: Any) -> np.ndarray:
        places = np.asarray(self._places[ids if isinstance(ids, slice) else np.asarray(ids)])
        if places.size and places.min() < 0:
            raise IndexError("the table lacks a row that was asked for")
        return places


def write_in_order(file: RowFile, places: np.ndarray, chunks: Iterable[np.ndarray]) -> None:
    """Put row i of the `chunks` at `places[i]`, in two passes of long writes.

    The first appends each row to its stretch of the file, and the second sorts each stretch.
    """
    count, disk = len(places), Disk(file.folder, 0)
    size = max(1, _SORTED_VALUES // file.width)
    arrivals = np.argsort(places // size, kind="stable")  # the rows as the first pass leaves them
    first = np.empty(count, np.int32)
    first[arrivals] = np.arange(count, dtype=np.int32)
    file.reserve(count)
    held, start = np.empty((min(size, count), file.width), np.float32), 0
    filled = 0
    for chunk in chunks:
        while len(chunk):
            taken, chunk = np.split(chunk, [len(held) - filled])
            held[filled : filled + len(taken)] = taken
            filled += len(taken)
            if filled == len(held) or start + filled == count:
                disk.transfer(file, first[start : start + filled], held[:filled], write=True)
                start, filled = start + filled, 0
    for start in range(0, count, size):
        stretch = np.arange(start, min(start + size, count))
        disk.transfer(file, stretch, held[: len(stretch)], write=False)
        disk.transfer(file, places[arrivals[stretch]], held[: len(stretch)], write=True)
