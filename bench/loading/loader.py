"""The one way from a sampler to a model, in three stages: sample, finish, load."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from bench.graph.batch import Batch, Block, Movable, Rows, Targets
from bench.graph.features import Features
from bench.graph.graph import Graph
from bench.kernels.device_graph import host_block
from bench.kernels.edge_weights import with_details
from bench.loading.device import Device
from bench.loading.disk import DiskFeatures
from bench.loading.features import summed_rows
from bench.models.aggregate import DeviceBlock, build_transpose

Step = tuple[Batch, Targets]  # a batch, and what the loss compares its outputs with
Draw = Callable[[], Step | None]  # samples a step, unless it has nothing to learn from


@dataclass
class DeviceBatch:
    """A Batch on the device.

    Attributes:
        outputs, blocks, extras: Those of the Batch.
        features: A row for each source of the first block, or no rows without blocks.
        repeated: Whether `outputs` are the previous step's, so that what was selected for them
            still holds.
        sampled: The Batch that it was made from.
        first_layer_applied: Whether `features` are aggregated already, as under precompute=on, so
            that the first layer has no block.
    """

    outputs: Tensor
    features: Tensor
    blocks: list[DeviceBlock]
    extras: dict[str, Any]
    repeated: bool = False
    sampled: Any = field(default=None, repr=False, compare=False)
    first_layer_applied: bool = False


def epoch_rng(seed: int, epoch: int) -> np.random.Generator:
    """The random stream of an epoch. Preparation has epoch 0's."""
    return np.random.default_rng([seed, epoch])


def for_model(graph: Graph, block: Block) -> Block:
    """A method's block with the types and attributes that the model reads.

    On a graph whose P is not symmetric, it also clears the block's `symmetric`.
    """
    if graph._defies_symmetry:
        block.symmetric = False
    return with_details(graph, host_block(block)) if graph._has_details else block


@dataclass
class BatchLoader:
    """Samples an epoch's batches and loads them onto a device.

    `plan` gives an epoch's draws, which may be made in any order and by any thread.

    `needs_transpose(batch, i)` says whether the backward pass multiplies by block i's transpose.
    If `features` are `precomputed`, they are PX.
    """

    graph: Graph
    features: Features
    device: Device
    precomputed: bool = False
    plan: Callable[[np.random.Generator], Iterator[Draw]] = lambda rng: iter(())
    needs_transpose: Callable[[Batch, int], bool] = lambda batch, index: False
    seed: int = 0

    def draws(self, epoch: int) -> Iterator[Draw]:
        return self.plan(epoch_rng(self.seed, epoch))

    def sample(self, epoch: int) -> Iterator[Step]:
        return filter(None, map(self.make, self.draws(epoch)))

    def make(self, draw: Draw) -> Step | None:
        if step := draw():
            self.finish(step[0])
        return step

    def finish(self, batch: Batch) -> None:
        """Add what the model needs beside the sample: types, attributes and transposes."""
        batch._layers = self._layers_of(batch)
        for index, block in enumerate(batch._layers):
            if self.needs_transpose(batch, index):
                build_transpose(block)

    def _layers_of(self, batch: Batch) -> list[Block]:
        if not (self.graph._has_details or self.graph._defies_symmetry):
            return list(batch.blocks)
        return _once_each(batch.blocks, lambda block: for_model(self.graph, block))

    def load(self, batch: Batch, self_term: bool | None = None) -> DeviceBatch:
        """Gather a batch's features, and copy all of it. For `self_term`, see `load_ahead`."""
        loaded = self.load_ahead(batch, self.device, self_term)
        loaded.extras |= _moved(batch.extras, self.device, changing=True)
        return loaded

    def load_ahead(
        self, batch: Batch, device: Device, self_term: bool | None = None
    ) -> DeviceBatch:
        """Load all of a batch but its histories, which an earlier step may still write.

        It uses the buffers of `device`. Unless `self_term` is None, the first block may be applied
        while the features are read.
        """
        device.start_batch()
        blocks = self._layers_of(batch) if batch._layers is None else batch._layers
        table = None if self_term is None else self.features.whole_on(device)
        if table is None:
            rows = self.features.load(batch._inputs, device)
        else:
            rows, blocks = summed_rows(table, blocks[0], bool(self_term), device), blocks[1:]
        return DeviceBatch(
            blocks=_once_each(blocks, device.move),
            outputs=device.copy(batch.outputs),
            features=rows,
            extras=_moved(batch.extras, device, changing=False),
            sampled=batch,
            first_layer_applied=self.precomputed or table is not None,
        )

    def load_histories(self, loaded: DeviceBatch) -> None:
        """Load what `load_ahead` left out, once the step before has written it."""
        self.device.start_batch()
        loaded.extras |= _moved(loaded.sampled.extras, self.device, changing=True)


def _once_each(blocks: Sequence[Block], function: Callable[[Block], Any]) -> list[Any]:
    """Map over the blocks, computing only once for a block that serves several layers."""
    distinct = {id(block): block for block in blocks}
    results = {key: function(block) for key, block in distinct.items()}
    return [results[id(block)] for block in blocks]


def _moved(extras: Mapping[str, Movable], device: Device, changing: bool) -> dict[str, Any]:
    return {
        name: device.move(item) for name, item in extras.items() if _may_change(item) == changing
    }


def _may_change(item: Movable) -> bool:
    table = item.table if isinstance(item, Rows) else None
    if isinstance(table, DiskFeatures):
        return table.writeable
    return isinstance(table, np.ndarray) and table.flags.writeable
