"""The base class of all models."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from bench.models.aggregate import DeviceBlock


class Model(nn.Module):
    """A stack of layers, each a function of source rows and a block.

    A subclass that sets `name` is found as a method is, and chosen with `model=NAME`. The harness
    calls it as `Subclass(width_in, width_out, settings)`, and it should then put `settings.depth`
    modules in `self.layers`. Training and evaluation both go through `forward_layer`.

    Attributes:
        name: Lower-case letters, digits and hyphens.
        aggregation: What `block @ h` estimates, as the name of a built-in model: `sage` for the
            neighbours' mean, `gin` for their sum, `rgcn` for a mean within each relation, or
            `gcn`, whose blocks hold self loops too.
        requires: Modules without which it is unavailable.
    """

    name: ClassVar[str]
    aggregation: ClassVar[str] = "sage"
    requires: ClassVar[Sequence[str]] = ()

    layers: Any

    def forward_layer(self, index: int, h: Tensor, block: DeviceBlock) -> Tensor:
        """Layer `index`, with its normalisation and activation.

        Args:
            index: From 0, which reads the features.
            h: A row for each of the block's sources. The first `block.num_targets` are its targets.
            block: The sampled edges, or in evaluation all the edges of a chunk of nodes.

        Returns:
            A row for each of the block's targets.
        """
        return self.layers[index](h, block)

    def forward(self, h: Tensor, blocks: Sequence[DeviceBlock]) -> Tensor:
        """Output rows from the features `h` of the first block's sources."""
        if len(blocks) != len(self.layers):
            raise ValueError(
                f"the model has {len(self.layers)} layers and the batch {len(blocks)} blocks; "
                "a model should have settings.depth layers"
            )
        for index, block in enumerate(blocks):
            h = self.forward_layer(index, h, block)
        return h
