"""The graph attention layer (Veličković et al. 2018), on sampled blocks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu
from torch.utils.checkpoint import checkpoint

from bench.kernels.attention import SLOPE, attend, attend_backward
from bench.kernels.jit import balanced_chunks
from bench.models.aggregate import DeviceBlock, in_float32, runs_numba

_SPAN = 1 << 23  # entries, of which each takes about 200 bytes in a step
_RECOMPUTED: Any = {"use_reentrant": False, "preserve_rng_state": False}


class GatLayer(nn.Module):
    """Each head attends to a node's neighbours and to the node itself.

    A softmax is a ratio of two sums, so no weighting makes it unbiased. Both sums are corrected: a
    drawn neighbour's exponential is multiplied by its weight, the inverse of its probability. The
    bias that is left shrinks with the draws, and is gone when all neighbours are drawn.
    """

    def __init__(self, width_in: int, width_out: int, heads: int, average: bool) -> None:
        """Each head has `width_out / heads` columns, or with `average` all of them."""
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
    """Attention in torch operations, for a GPU or bf16.

    A large block goes in spans of entries, which the backward pass computes again.
    """
    count, entries = block.num_targets, len(block.indices)
    spans = [slice(start, start + _SPAN) for start in range(0, entries, _SPAN)]

    def scores_of(span: slice) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        columns = block.indices[span].long()
        indptr = (block.indptr - span.start).clamp(0, len(columns))
        rows = torch.repeat_interleave(indptr.diff(), output_size=len(columns))
        scores = leaky_relu(left.index_select(0, rows) + right.index_select(0, columns), SLOPE)
        return indptr, rows, columns, scores

    def sums_of(span: slice) -> tuple[Tensor, Tensor]:
        indptr, rows, columns, scores = whole or scores_of(span)
        shares = block.weights[span, None] * (scores - top.index_select(0, rows)).exp()
        sums = [
            embedding_bag(
                columns,
                head,
                indptr,
                mode="sum",
                per_sample_weights=share.contiguous(),
                include_last_offset=True,
            )
            for head, share in zip(heads, shares.unbind(1), strict=True)
        ]
        return torch.stack(sums, dim=1), torch.zeros_like(top).index_add(0, rows, shares)

    whole = scores_of(spans[0]) if len(spans) == 1 else None
    heads = [head.contiguous() for head in values.unbind(1)]
    own = leaky_relu(left + right[:count], SLOPE)
    top = own.detach()
    with torch.no_grad():
        for _, rows, _, scores in [whole] if whole else map(scores_of, spans):
            top = top.scatter_reduce(0, rows[:, None].expand_as(scores), scores, "amax")
    total = (own - top).exp()
    out = total[..., None] * values[:count]
    for span in spans:
        sums, shares = sums_of(span) if whole else checkpoint(sums_of, span, **_RECOMPUTED)
        out, total = out + sums, total + shares
    return out / total[..., None]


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
