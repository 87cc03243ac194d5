"""The one way from a sampler to a model, in three stages: sample, fetch, copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from bench.graph.batch import Batch, Block, Rows
from bench.graph.sparse import Table
from bench.loading.device import Device
from bench.models.aggregate import DeviceBlock, build_transpose
from bench.models.sparse_rows import SparseRows

Targets = dict[str, np.ndarray]
Step = tuple[Batch, Targets]  # a batch, and what the loss compares its outputs with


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


class Fetched(NamedTuple):
    """A batch with its rows gathered. `features` is None if their table is on the device."""

    batch: Batch
    features: Tensor | SparseRows | None
    extras: dict[str, Any]


def epoch_rng(seed: int, epoch: int) -> np.random.Generator:
    """Each epoch has its own stream, and preparation has epoch 0's."""
    return np.random.default_rng([seed, epoch])


@dataclass
class BatchLoader:
    """`draw` gives an epoch's steps, and features are rows of `inputs`, on the host or the device.

    `needs_transpose(batch, i)` says whether the backward pass multiplies by block i's transpose.
    """

    draw: Callable[[np.random.Generator], Iterator[Step]]
    needs_transpose: Callable[[Batch, int], bool]
    inputs: Table | Tensor
    device: Device
    seed: int

    def sample(self, epoch: int) -> Iterator[Step]:
        for batch, targets in self.draw(epoch_rng(self.seed, epoch)):
            self.add_transposes(batch)
            yield batch, targets

    def add_transposes(self, batch: Batch) -> None:
        for index, block in enumerate(batch.blocks):
            if self.needs_transpose(batch, index):
                build_transpose(block)

    def fetch(self, batch: Batch) -> Fetched:
        device, features = self.device, None
        device.start_batch()
        if not isinstance(self.inputs, Tensor):
            features = device.gather(Rows(self.inputs, _input_nodes(batch)))
        extras = {
            k: device.gather(v) if isinstance(v, Rows) else v for k, v in batch.extras.items()
        }
        return Fetched(batch, features, extras)

    def copy(self, fetched: Fetched) -> DeviceBatch:
        device, batch = self.device, fetched.batch
        if isinstance(self.inputs, Tensor):
            features = self.inputs.index_select(0, device.copy(_input_nodes(batch)))
        else:
            assert fetched.features is not None
            features = device.move(fetched.features)
        # A subgraph serves every layer, and moves once.
        distinct: dict[int, Block] = {id(block): block for block in batch.blocks}
        moved = {key: device.move(block) for key, block in distinct.items()}
        return DeviceBatch(
            outputs=device.copy(batch.outputs),
            features=features,
            blocks=[moved[id(block)] for block in batch.blocks],
            extras={name: device.move(item) for name, item in fetched.extras.items()},
        )

    def load(self, batch: Batch) -> DeviceBatch:
        return self.copy(self.fetch(batch))


def _input_nodes(batch: Batch) -> np.ndarray:
    return batch.blocks[0].sources if batch.blocks else batch.outputs[:0]
