"""The graph attention layer (Veličković et al. 2018), on sampled blocks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu

from bench.kernels.attention import SLOPE, attend, attend_backward
from bench.kernels.jit import balanced_chunks
from bench.models.aggregate import DeviceBlock, in_float32, runs_numba


class GatLayer(nn.Module):
    """Each head attends to a node's neighbours and to the node itself.

    A softmax is a ratio of two sums, so no weighting makes it unbiased. Both sums are corrected: a
    drawn neighbour's exponential is multiplied by its weight, the inverse of its probability. The
    bias that is left shrinks with the draws, and is gone when all neighbours are drawn.
    """

    def __init__(self, width_in: int, width_out: int, heads: int, average: bool) -> None:
        """The heads share `width_out` out among them, unless their outputs are averaged."""
        super().__init__()
        width, self.average = width_out if average else width_out // heads, average
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width_in, heads * width)))
        self.left = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))
        self.right = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))
        self.bias = nn.Parameter(torch.zeros(width_out))

    def forward(self, h: Tensor, block: DeviceBlock, deep: bool = True) -> Tensor:
        block._check_rows(h)
        values = in_float32(h @ self.weight)
        # One product for all heads' scores, which is quicker than a sum over each head's columns.
        left, right = (in_float32(torch.block_diag(*a) @ values.T) for a in (self.left, self.right))
        left, right = left.T[: block.num_targets], right.T
        values = values.view(len(h), *self.left.shape)
        route = _Attend.apply if runs_numba(values) else _attend_in_torch
        out = route(left, right, values, block)
        return (out.mean(dim=1) if self.average else out.flatten(1)) + self.bias


def _attend_in_torch(left: Tensor, right: Tensor, values: Tensor, block: DeviceBlock) -> Tensor:
    rows, columns, count = block.entry_rows(), block.indices.long(), block.num_targets
    scores = leaky_relu(left.index_select(0, rows) + right.index_select(0, columns), SLOPE)
    own = leaky_relu(left + right[:count], SLOPE)
    top = own.detach().scatter_reduce(0, rows[:, None].expand_as(scores), scores.detach(), "amax")
    shares = block.weights[:, None] * (scores - top.index_select(0, rows)).exp()
    own = (own - top).exp()
    sums = [
        embedding_bag(
            columns,
            head.contiguous(),
            block.indptr,
            mode="sum",
            per_sample_weights=share.contiguous(),
            include_last_offset=True,
        )
        for head, share in zip(values.unbind(1), shares.unbind(1), strict=True)
    ]
    total = own.index_add(0, rows, shares)
    return (torch.stack(sums, dim=1) + own[..., None] * values[:count]) / total[..., None]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, values: Tensor, block: DeviceBlock) -> Any:
        inputs = [part.detach().contiguous() for part in (left, right, values)]
        arrays = [part.numpy() for part in (block.indptr, block.indices, block.weights, *inputs)]
        out, shares = map(torch.from_numpy, attend(balanced_chunks(arrays[0]), *arrays))
        ctx.save_for_backward(block.indptr, block.indices, *inputs, out, shares)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arrays = (part.detach().contiguous().numpy() for part in (*ctx.saved_tensors, gradient))
        return *map(torch.from_numpy, attend_backward(*arrays)), None
