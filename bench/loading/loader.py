"""The one way from a sampler to a model, in three stages: sample, fetch, copy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse
from torch import Tensor

from bench.graph.batch import Batch, Block, Movable, Rows
from bench.loading.device import Device
from bench.loading.features import HostFeatures
from bench.models.aggregate import DeviceBlock, build_transpose

Targets = dict[str, np.ndarray]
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
    """

    outputs: Tensor
    features: Tensor
    blocks: list[DeviceBlock]
    extras: dict[str, Any]
    repeated: bool = False
    sampled: Any = field(default=None, repr=False, compare=False)


def epoch_rng(seed: int, epoch: int) -> np.random.Generator:
    """Each epoch has its own stream, and preparation has epoch 0's."""
    return np.random.default_rng([seed, epoch])


@dataclass
class BatchLoader:
    """`plan` gives an epoch's draws, which may be made in any order and by any thread.

    `needs_transpose(batch, i)` says whether the backward pass multiplies by block i's transpose.
    """

    plan: Callable[[np.random.Generator], Iterator[Draw]]
    needs_transpose: Callable[[Batch, int], bool]
    features: HostFeatures
    device: Device
    seed: int

    def draws(self, epoch: int) -> Iterator[Draw]:
        return self.plan(epoch_rng(self.seed, epoch))

    def sample(self, epoch: int) -> Iterator[Step]:
        return filter(None, map(self.make, self.draws(epoch)))

    def make(self, draw: Draw) -> Step | None:
        if step := draw():
            self.add_transposes(step[0])
        return step

    def add_transposes(self, batch: Batch) -> None:
        for index, block in enumerate(batch.blocks):
            if self.needs_transpose(batch, index):
                build_transpose(block)

    def load(self, batch: Batch, with_own: bool | None = None) -> DeviceBatch:
        """Fetch and copy. `with_own` is that of `load_ahead`."""
        loaded = self.load_ahead(batch, self.device, with_own)
        loaded.extras |= _moved(batch.extras, self.device, changing=True)
        return loaded

    def load_ahead(self, batch: Batch, device: Device, with_own: bool | None = None) -> DeviceBatch:
        """All that no step changes, through the buffers of `device`.

        Unless `with_own` is None, the first block may be applied while the features are read. The
        model then gets what it does under precompute=on.
        """
        device.start_batch()
        blocks, features = batch.blocks, self.features
        if with_own is not None and features.can_sum(device):
            rows, blocks = features.sums(blocks[0], with_own, device), blocks[1:]
        else:
            fetched = features.fetch(blocks[0].sources if blocks else batch.outputs[:0], device)
            rows = features.copy(fetched, device)
        # A subgraph serves every layer, and moves once.
        distinct: dict[int, Block] = {id(block): block for block in blocks}
        moved = {key: device.move(block) for key, block in distinct.items()}
        return DeviceBatch(
            outputs=device.copy(batch.outputs),
            features=rows,
            blocks=[moved[id(block)] for block in blocks],
            extras=_moved(batch.extras, device, changing=False),
            sampled=batch,
        )

    def load_histories(self, loaded: DeviceBatch) -> None:
        """What `load_ahead` left out, once the step before has written it."""
        self.device.start_batch()
        loaded.extras |= _moved(loaded.sampled.extras, self.device, changing=True)


def _moved(extras: Mapping[str, Movable], device: Device, changing: bool) -> dict[str, Any]:
    return {
        name: device.move(device.gather(item) if isinstance(item, Rows) else item)
        for name, item in extras.items()
        if _may_change(item) == changing
    }


def _may_change(item: Movable) -> bool:
    return isinstance(item, Rows) and not issparse(item.table) and item.table.flags.writeable
