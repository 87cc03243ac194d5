"""Reading a batch's rows of the user's tables, into memory that earlier batches have freed."""

import weakref
from collections import Counter, deque
from math import prod
from threading import current_thread, main_thread
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data._utils.pin_memory import pin_memory

from bench.kernels.dense import gather_rows
from bench.loaders.threads import start_kernel_threads
from bench.loaders.user_graph import expand_ranges, sparse_entries
from bench.loading.disk import DiskFeatures

_SMALL_BYTES = 1 << 17  # bytes, under which the allocator reuses memory anyway
_CACHE_LINE = 64  # bytes
_INTEGERS = {1: np.uint8, 2: np.int16, 4: np.int32, 8: np.int64}


class FloatTable(NamedTuple):
    """A table whose rows are made float32 as they are read."""

    table: Any


class _CsrTable(NamedTuple):
    origin: Any
    starts: np.ndarray
    columns: np.ndarray
    values: Tensor


class RowReader:
    """Reads rows of any kind of table, into blocks of memory that it reuses.

    Fresh pages would cost three times the copy that fills them. A batch is the user's to keep, so
    its memory is reused only when nothing refers to it. Up to `spare` freed blocks are kept under
    each name.
    """

    def __init__(self, spare: int, pinned: bool = False) -> None:
        self._spare, self._pinned = spare, pinned
        self._freed: dict[Any, deque[np.ndarray]] = {}
        self._sparse: dict[Any, _CsrTable] = {}

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return RowReader, (self._spare,)  # another process must not touch the GPU

    @property
    def _pins(self) -> bool:
        return self._pinned and torch.utils.data.get_worker_info() is None

    def pin(self, batch: Any) -> Any:
        """Pin the rest of a batch, if this reader pins its rows."""
        return pin_memory(batch) if self._pins else batch

    def empty(self, name: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """An uninitialised tensor, in a block that was freed under `name` if one fits."""
        size = prod(shape) * dtype.itemsize
        if self._pins:  # torch reuses these itself
            return torch.empty(shape, dtype=dtype, pin_memory=True)
        if size < _SMALL_BYTES or dtype.itemsize not in _INTEGERS:
            return torch.empty(shape, dtype=dtype)
        freed = self._freed.setdefault(name, deque(maxlen=self._spare))
        try:
            block = freed.pop()
        except IndexError:
            block = None
        if block is None or not size + _CACHE_LINE <= len(block) <= 8 * size:
            block = np.empty(size + size // 4, np.uint8)  # NumPy asks for huge pages
        # Through a memoryview, so that every view and tensor of it keeps `lease` alive.
        count, skip = prod(shape), -block.ctypes.data % _CACHE_LINE
        lease = np.frombuffer(block.data, _INTEGERS[dtype.itemsize], count, skip)
        weakref.finalize(lease, freed.append, block).atexit = False
        return torch.from_numpy(lease.reshape(shape)).view(dtype)

    def concatenate(self, name: Any, parts: list[np.ndarray], dtype: torch.dtype) -> Tensor:
        """Join arrays along their last axis, in reused memory."""
        shape = *parts[0].shape[:-1], sum(part.shape[-1] for part in parts)
        out = self.empty(name, shape, dtype)
        np.concatenate(parts, axis=-1, out=out.numpy())
        return out

    def rows(self, name: Any, table: Any, ids: np.ndarray, axis: int = 0) -> Any:
        """The rows `ids` of a table, as a dense tensor if it holds numbers.

        `ids` must be int64 and within the table.
        """
        if isinstance(table, FloatTable):
            rows = self.rows(name, table.table, ids)
            if rows.dtype == torch.float32 or not rows.is_cpu:
                return rows.float()
            out = self.empty((name, "float"), rows.shape, torch.float32)
            return out.copy_(rows)
        if isinstance(table, DiskFeatures):
            out = self.empty(name, (len(ids), table.shape[1]), torch.float32)
            table.fetch(ids, out.numpy(), Counter())
            return out
        if isinstance(table, Tensor) and table.layout == torch.strided:
            is_plain = table.is_cpu and not table.requires_grad and type(table) is Tensor
            if axis or not is_plain or table.dtype.itemsize not in _INTEGERS:
                return table.index_select(axis, torch.from_numpy(ids).to(table.device))
            raw = table.view(getattr(torch, _INTEGERS[table.dtype.itemsize].__name__))
            return self._gather(name, raw.numpy(), ids, table.dtype)
        if isinstance(table, np.ndarray):
            if table.dtype.kind not in "biufc":
                return table.take(ids, axis)
            if axis or not table.dtype.isnative or table.itemsize not in _INTEGERS:
                rows = table[(slice(None),) * (axis % table.ndim) + (ids,)]
                return torch.from_numpy(rows.astype(table.dtype.newbyteorder("=")))
            dtype = getattr(torch, table.dtype.name)
            return self._gather(name, table.view(_INTEGERS[table.itemsize]), ids, dtype)
        if isinstance(table, Tensor) or hasattr(table, "tocsr"):
            return self._densify(name, table, ids)
        if isinstance(table, list | tuple):
            return [table[i] for i in ids]
        return table.iloc[ids] if hasattr(table, "iloc") else table[torch.from_numpy(ids)]

    def _gather(self, name: Any, table: np.ndarray, ids: np.ndarray, dtype: torch.dtype) -> Tensor:
        out = self.empty(name, (len(ids), *table.shape[1:]), dtype)
        raw = out.view(getattr(torch, table.dtype.name)).numpy()
        width = prod(table.shape[1:]) * table.itemsize
        if not (table.flags.c_contiguous and table.flags.aligned):  # `take` would copy all of it
            raw[:] = table[ids]
        elif raw.nbytes < _SMALL_BYTES or width < _CACHE_LINE or width % 4:
            table.take(ids, 0, raw, "clip")
        else:
            words = table.reshape(len(table), -1).view(np.float32)
            words.flags.writeable = False
            threads = torch.get_num_threads() if current_thread() is main_thread() else 1
            if threads > 1:
                start_kernel_threads()
            gather_rows(words, ids, raw.reshape(len(ids), -1).view(np.float32), threads)
        return out

    def _densify(self, name: Any, table: Any, ids: np.ndarray) -> Tensor:
        if name not in self._sparse or self._sparse[name].origin is not table:
            self._sparse[name] = _as_csr(table)
        _, starts, columns, values = self._sparse[name]
        places, rows = expand_ranges(starts[ids], starts[ids + 1] - starts[ids])
        out = self.empty(name, (len(ids), table.shape[1]), values.dtype).zero_()
        cells = torch.from_numpy(rows * table.shape[1] + columns[places])
        out.view(-1).index_add_(0, cells, values[torch.from_numpy(places)])
        return out.to(table.device) if isinstance(table, Tensor) else out


def _as_csr(table: Any) -> _CsrTable:
    if not isinstance(table, Tensor):
        matrix = table.tocsr()
        return _CsrTable(table, matrix.indptr, matrix.indices, torch.tensor(matrix.data))
    rows, columns, values = sparse_entries(table.detach().cpu())
    assert values is not None
    order = rows.argsort(stable=True)
    starts = np.searchsorted(rows[order].numpy(), np.arange(table.shape[0] + 1))
    return _CsrTable(table, starts, columns[order].numpy(), values[order])
