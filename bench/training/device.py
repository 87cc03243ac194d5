"""Moving batches to the device through reused buffers, pinned on CUDA."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.kernels.dense import gather_rows
from bench.sampling.batch import Batch, Block, Movable, Rows
from bench.sampling.graph import read_only
from bench.training.aggregate import Csr, DeviceBlock


@dataclass
class DeviceBatch:
    """A Batch on the device. `features` has no rows if the batch has no blocks.

    `repeated` says that `outputs` are the previous step's, so what was selected for them holds.
    """

    outputs: Tensor
    features: Tensor
    blocks: list[DeviceBlock]
    extras: dict[str, Any]
    repeated: bool = False


def as_tensor(array: np.ndarray) -> Tensor:
    """Share an array's memory, even if it is read-only; the tensor is then only read."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


class Device:
    """A copy may still be in flight when a call returns: `synchronize` before the next batch."""

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)
        self.is_cuda = self.torch.type == "cuda"
        self.bytes_moved = 0
        self._buffers: dict[int, Tensor] = {}
        self._used = 0

    def synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.torch)

    def keep(self, items: Mapping[str, Movable]) -> dict[str, Any]:
        """Move what stays for the whole run. It takes no buffer that a batch would reuse."""
        return {name: self._move(item, lasting=True) for name, item in items.items()}

    def load(self, batch: Batch, inputs: np.ndarray | Tensor) -> DeviceBatch:
        """Move a batch, gathering its features from `inputs`, on the host or already here."""
        self._used = 0
        sources = batch.blocks[0].sources if batch.blocks else batch.outputs[:0]
        if isinstance(inputs, Tensor):
            features = inputs.index_select(0, self.copy(sources))
        else:
            features = self._gather(Rows(inputs, sources), lasting=False)
        # A subgraph serves every layer, and moves once.
        distinct = {id(block): block for block in batch.blocks}
        moved = {key: self._move(block, lasting=False) for key, block in distinct.items()}
        return DeviceBatch(
            outputs=self.copy(batch.outputs),
            features=features,
            blocks=[moved[id(block)] for block in batch.blocks],
            extras={name: self._move(item, lasting=False) for name, item in batch.extras.items()},
        )

    def copy(self, array: np.ndarray, lasting: bool = False) -> Tensor:
        self.bytes_moved += array.nbytes
        tensor = as_tensor(array)
        if self.is_cuda and not lasting:
            tensor = self._buffer(array.shape, tensor.dtype).copy_(tensor)
        return tensor.to(self.torch, non_blocking=not lasting)

    def write_back(self, rows: Rows, values: Tensor) -> None:
        values = values.detach()
        self.bytes_moved += values.nbytes
        if self.is_cuda:
            values = self._buffer(tuple(values.shape), values.dtype).copy_(values)
        torch.from_numpy(rows.table).index_copy_(0, as_tensor(rows.ids), values)

    def _move(self, item: Movable, lasting: bool) -> Any:
        if isinstance(item, Rows):
            return self._gather(item, lasting)
        if not isinstance(item, Block):
            return self.copy(item, lasting)
        indptr, indices, weights = (
            self.copy(part, lasting) for part in (item.indptr, item.indices, item.weights)
        )
        transposed = Csr(indptr, indices, weights) if item.symmetric else None
        if item._transpose is not None:
            transposed = Csr(*(self.copy(part, lasting) for part in item._transpose))
        return DeviceBlock(indptr, indices, weights, len(item.sources), transposed, item.learned)

    def _gather(self, rows: Rows, lasting: bool) -> Tensor:
        shape = (len(rows.ids), rows.table.shape[1])
        staged = torch.empty(shape) if lasting else self._buffer(shape, torch.float32)
        if len(rows.ids):
            table, ids = read_only(rows.table, np.float32), read_only(rows.ids, np.int64)
            if not 0 <= ids.min() <= ids.max() < len(table):
                raise IndexError(f"a batch names a row outside 0 to {len(table) - 1}")
            gather_rows(table, ids, staged.numpy())
        self.bytes_moved += staged.nbytes
        return staged.to(self.torch, non_blocking=not lasting)

    def _buffer(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """The batch's next buffer. Fresh pages would cost more than the gather that fills them."""
        size, slot = prod(shape) * dtype.itemsize, self._used
        self._used += 1
        if slot not in self._buffers or len(self._buffers[slot]) < size:
            room = size + size // 4 + 64
            if self.is_cuda:
                self._buffers[slot] = torch.empty(room, dtype=torch.uint8, pin_memory=True)
            else:  # NumPy asks for huge pages, and torch does not
                self._buffers[slot] = torch.from_numpy(np.empty(room, np.uint8))
        return self._buffers[slot][:size].view(dtype).view(shape)
