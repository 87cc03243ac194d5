"""Learned rows for the types of node that have no features."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bench.graph.edge_table import NodeTypes
from bench.models.aggregate import DeviceBlock
from bench.models.model import Model
from bench.models.sparse_rows import SparseRows


class Embeddings(nn.Module):
    """Learned rows that are added to the seeded random features of featureless nodes.

    The gradient is sparse, so a step costs as much as the rows that its batch read.
    """

    def __init__(self, types: NodeTypes) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(types.embedding_starts[-1], types.embedding_width))

    def forward(self, h: Any, block: DeviceBlock) -> Any:
        places, width = block._details.embedded, self.weight.shape[1]
        rows = nn.functional.embedding(block._details.embedding_rows, self.weight, sparse=True)
        added = rows.new_zeros(len(h), width).index_copy(0, places, rows)
        if isinstance(h, SparseRows):
            return replace(h, tail=added)
        return torch.cat([h[:, :-width], h[:, -width:] + added], dim=1)


def add_embeddings(model: Model, types: NodeTypes) -> None:
    """Make the model's `forward_layer` add learned embeddings to the first layer's input."""
    model._embeddings = Embeddings(types)
    model.forward_layer = partial(_forward_layer, model)  # type: ignore[method-assign]


def embeddings_of(model: nn.Module) -> Any:
    """The model's `Embeddings`, or None. It avoids `getattr`, which is slow on a miss."""
    return model._modules.get("_embeddings")


def _forward_layer(model: Any, index: int, h: Any, block: DeviceBlock) -> Tensor:
    inputs = h if index else model._embeddings(h, block)
    return type(model).forward_layer(model, index, inputs, block)
