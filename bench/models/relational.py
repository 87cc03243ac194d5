"""The relational layer of R-GCN (Schlichtkrull et al. 2018), on sampled blocks."""

from typing import Any

import torch
from torch import Tensor, nn

from bench.models.aggregate import DeviceBlock, with_transpose
from bench.models.sparse_rows import SparseRows


class RgcnLayer(nn.Module):
    """`Σ_r P_r h W_r + h W_own + b`, where P_r is the mean over a node's edges of relation r.

    Each of `node_types` has a W_own of its own.
    """

    def __init__(self, width_in: int, width_out: int, relations: int, node_types: int) -> None:
        super().__init__()
        bound = (6 / (width_in + width_out)) ** 0.5  # Glorot's, for each matrix
        self.weight = nn.Parameter(
            torch.empty(width_in, relations, width_out).uniform_(-bound, bound)
        )
        self.own_weight = nn.Parameter(
            torch.empty(node_types, width_in, width_out).uniform_(-bound, bound)
        )
        self.bias = nn.Parameter(torch.zeros(width_out))

    def forward(self, h: Any, block: DeviceBlock, deep: bool = True) -> Tensor:
        block._check_rows(h)
        (width_in, relations, width_out), out = self.weight.shape, self._own_terms(h, block)
        if isinstance(h, SparseRows) or relations * width_out <= width_in:
            messages = (h @ self.weight.flatten(1)).view(-1, width_out)
            return out + _by_source(block, relations) @ messages
        details, sums = block._details, _with_gradient(_by_target(block), h) @ h
        messages = _times_each(sums, details.group_counts, self.weight.unbind(1))
        return out.index_add(0, details.group_targets, messages.to(out.dtype))

    def _own_terms(self, h: Any, block: DeviceBlock) -> Tensor:
        own = h[: block.num_targets]
        if len(self.own_weight) == 1:
            return own @ self.own_weight[0] + self.bias
        order, counts = block._details.type_order, block._details.type_counts
        rows = _times_each(own.index_select(0, order), counts, self.own_weight.unbind())
        return torch.empty_like(rows).index_copy(0, order, rows) + self.bias


def _times_each(rows: Tensor, counts: tuple[int, ...], weights: tuple[Tensor, ...]) -> Tensor:
    """The first `counts[0]` rows times the first weight, and so on."""
    return torch.cat([run @ w for run, w in zip(rows.split(list(counts)), weights, strict=True)])


def _with_gradient(block: DeviceBlock, values: Tensor | None = None) -> DeviceBlock:
    is_needed = torch.is_grad_enabled() and (values is None or values.requires_grad)
    return with_transpose(block) if is_needed else block


def _by_source(block: DeviceBlock, relations: int) -> DeviceBlock:
    """The block with a column for each source and relation."""
    if "by source" not in block._forms:
        columns = (block.indices * relations + block.edge_type.clamp(min=0)).int()
        block._forms["by source"] = DeviceBlock(
            block.indptr, columns, block.weights, block.num_sources * relations
        )
    return _with_gradient(block._forms["by source"])


def _by_target(block: DeviceBlock) -> DeviceBlock:
    """The block with a row for each relation and target that have an edge."""
    if "by target" not in block._forms:
        indptr, order = block._details.group_indptr, block._details.group_order
        entries = block.indices[order], block.weights[order]
        block._forms["by target"] = DeviceBlock(indptr, *entries, block.num_sources)
    return block._forms["by target"]
