"""Moving arrays to the device through reused buffers, pinned on CUDA."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor

from bench.graph.batch import NO_DETAILS, Block, Movable, Rows, map_arrays
from bench.graph.features import Features
from bench.graph.graph import read_only
from bench.kernels.dense import gather_rows
from bench.kernels.jit import NO_CAP, row_offsets
from bench.kernels.sparse_rows import gather_entries
from bench.kernels.tensors import as_tensor, is_gpu, on_host, pinned_bytes
from bench.loading.disk import DiskFeatures
from bench.models.aggregate import Csr, DeviceBlock
from bench.models.sparse_rows import SparseRows

_LARGE = 1 << 22  # bytes


def _checked_ids(table: Features, wanted: Any) -> np.ndarray:
    ids, count = read_only(on_host(wanted), np.int64), table.shape[0]
    if len(ids) and not 0 <= ids.min() <= ids.max() < count:
        raise IndexError(f"a batch names a row outside 0 to {count - 1}")
    return ids


class Device:
    """Copies arrays, rows and blocks to one device.

    A copy may still be in flight when a call returns, so `synchronize` before the next batch. An
    item that is `resident` stays for the whole run, and takes no buffer that a batch would reuse.
    With `evaluates`, reads bypass the caches of tables on disk.
    """

    def __init__(self, name: str, reuse_buffers: bool = True, evaluates: bool = False) -> None:
        self._evaluates = evaluates
        self.torch = torch.device(name)
        self.is_cuda = is_gpu(self.torch)
        self.traffic: Counter[str] = Counter()  # `bytes`, and a cache's `rows` and `hits`
        self._reuse_buffers = reuse_buffers
        self._buffers: dict[int, Tensor] = {}
        self._used = 0
        self._stream: Any = None  # which alone is waited for, once there are several

    def synchronize(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()
        elif self.is_cuda:
            torch.cuda.synchronize(self.torch)

    def slot(self) -> "Device":
        """The same device with other buffers and another stream, for a batch made ahead."""
        slot = Device(str(self.torch))
        if self.is_cuda:
            self._stream = torch.cuda.current_stream(self.torch)
            slot._stream = torch.cuda.Stream(self.torch)
        return slot

    def adopt_thread(self) -> None:
        """Make this the calling thread's current GPU, or it would open a context on the first."""
        if self.is_cuda and self.torch.index is not None:
            torch.cuda.set_device(self.torch)

    def on_own_stream(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._stream is None else torch.cuda.stream(self._stream)

    def start_batch(self) -> None:
        """Release the previous batch's buffers for reuse."""
        self._used = 0
        if not self._reuse_buffers:
            self._buffers = {}

    def keep(self, items: Mapping[str, Movable]) -> dict[str, Any]:
        return {name: self.move(item, True) for name, item in items.items()}

    def gather(self, table: Features, wanted: Any, resident: bool = False) -> Tensor | SparseRows:
        """Gather the rows `wanted` into a buffer on the host."""
        ids = _checked_ids(table, wanted)
        if table.is_sparse:
            return self._gather_sparse(table, ids, resident)
        shape = (len(ids), table.shape[1])
        staged = torch.empty(shape) if resident else self.buffer(shape, torch.float32)
        if isinstance(table, DiskFeatures) and self._evaluates:
            staged.numpy()[:] = table[ids]
        elif isinstance(table, DiskFeatures):
            table.fetch(ids, staged.numpy(), self.traffic)
        elif len(ids):
            gather_rows(read_only(table.matrix, np.float32), ids, staged.numpy())
        return staged

    def _gather_sparse(self, table: Features, ids: np.ndarray, resident: bool) -> SparseRows:
        starts, columns, numbers = table.arrays()
        offsets = row_offsets(starts, ids, NO_CAP, 0)
        indptr, indices, values = (
            torch.empty(size, dtype=dtype) if resident else self.buffer((size,), dtype)
            for size, dtype in (
                (len(offsets), torch.int64),
                (int(offsets[-1]), torch.int32),
                (int(offsets[-1]), torch.float32),
            )
        )
        gather_entries(starts, columns, numbers, ids, offsets, indices.numpy(), values.numpy())
        indptr.copy_(as_tensor(offsets))
        return SparseRows(indptr, indices, values, table.shape[1], offsets)

    def move(self, item: Any, resident: bool = False) -> Any:
        """Copy an array, a sparse table, a block, `Rows` or `gather`'s result to the device."""
        if isinstance(item, Rows):
            item = self.gather(Features.of(item.table), item.ids, resident)
        if isinstance(item, DiskFeatures):
            item = item.dense()
        if isinstance(item, SparseRows):
            parts = (self.move(part, resident) for part in (item.indptr, item.indices, item.values))
            return SparseRows(*parts, item.width, item.starts)  # type: ignore[call-arg]
        if issparse(item):
            return SparseRows.of(Features.of(item), lambda array: self.copy(array, resident))
        if isinstance(item, Tensor):
            if self.is_cuda and not item.is_cpu:
                return item
            self.traffic["bytes"] += item.nbytes
            return item.to(self.torch, non_blocking=not resident)
        if not isinstance(item, Block):
            return self.copy(item, resident)
        indptr, indices, weights = (
            self.copy(part, resident) for part in (item.indptr, item.indices, item.weights)
        )
        transposed = Csr(indptr, indices, weights) if item.symmetric else None
        if item._transpose is not None:
            transposed = Csr(*(self.copy(part, resident) for part in item._transpose))
        if (details := item._details) is not NO_DETAILS:
            details = map_arrays(details, lambda array: self.copy(array, resident))
        return DeviceBlock(
            indptr, indices, weights, len(item.sources), transposed, item.learned, details
        )

    def copy(self, array: np.ndarray | Tensor, resident: bool = False) -> Tensor:
        if isinstance(array, Tensor):  # it was sampled there
            return array
        tensor = as_tensor(array)
        if (self.is_cuda or not self._reuse_buffers) and not resident:
            tensor = self.buffer(array.shape, tensor.dtype)
            np.copyto(tensor.numpy(), array)  # torch would start a pool of threads for each worker
        return self.move(tensor, resident)

    def write_back(self, rows: Rows, values: Tensor, resident: bool = False) -> None:
        values = values.detach().float()
        self.traffic["bytes"] += values.nbytes
        if resident:
            values = values.cpu()
        elif self.is_cuda:
            values = self.buffer(tuple(values.shape), values.dtype).copy_(values)
        Features.of(rows.table).update(on_host(rows.ids), values.numpy())

    def buffer(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """The batch's next reused buffer. Fresh pages would cost more than filling them does."""
        size, slot = prod(shape) * dtype.itemsize, self._used
        self._used += 1
        if slot not in self._buffers or len(self._buffers[slot]) < size:
            room = size + size // 4 + 64
            if self.is_cuda and (room < _LARGE or not self._reuse_buffers):  # torch reuses these
                self._buffers[slot] = torch.empty(room, dtype=torch.uint8, pin_memory=True)
            elif self.is_cuda:
                self._buffers[slot] = pinned_bytes(room)
            else:  # NumPy asks for huge pages, and torch does not
                self._buffers[slot] = torch.from_numpy(np.empty(room, np.uint8))
        return self._buffers[slot][:size].view(dtype).view(shape)
