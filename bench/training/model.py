"""The one model that all methods train."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.config.settings import Settings
from bench.kernels.dense import relu_dropout
from bench.training.aggregate import DeviceBlock

# A sparse multiply-add waits on memory, and costs about this many dense ones.
_SPARSE_COST = 8
_NARROW = 64


def _laid_out(weight: Tensor) -> Tensor:
    """Column-major if narrow: its gradient is then taken as (gᵀh)ᵀ, up to ten times as fast."""
    return weight.T.contiguous().T if weight.shape[1] < _NARROW else weight


class Layer(nn.Module):
    """`P h W + b`; for `sage`, plus `h W_own`."""

    def __init__(self, width_in: int, width_out: int, model: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width_in, width_out)))
        self.bias = nn.Parameter(torch.zeros(width_out))
        self.own_weight = None
        if model == "sage":
            self.own_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.weight)))

    def transforms_first(self, targets: int, sources: int, entries: int, deep: bool) -> bool:
        """Whether P(hW) is cheaper than (Ph)W. In a `deep` layer h needs a gradient too."""
        width_in, width_out = self.weight.shape
        dense = width_in * width_out * (2 + deep)
        aggregating = _SPARSE_COST * entries * width_in * (1 + deep) + targets * dense
        return _SPARSE_COST * entries * width_out * 2 + sources * dense < aggregating

    def forward(self, h: Tensor, block: DeviceBlock | None, deep: bool = True) -> Tensor:
        """Without a block, h is already aggregated: PX, or [PX, X] for `sage`."""
        weight = _laid_out(self.weight)
        own = None if self.own_weight is None else _laid_out(self.own_weight)
        if block is None:
            return torch.addmm(self.bias, h, weight if own is None else torch.cat([weight, own]))
        if self.transforms_first(block.num_targets, block.num_sources, len(block.indices), deep):
            out = block @ (h @ weight) + self.bias
        else:
            out = torch.addmm(self.bias, block @ h, weight)
        if own is not None:
            out = torch.addmm(out, h[: block.num_targets], own)
        return out


class GNN(nn.Module):
    """`settings.depth` layers with ReLU and dropout between them."""

    def __init__(self, width_in: int, width_out: int, settings: Settings) -> None:
        super().__init__()
        widths = [width_in, *[settings.hidden] * (settings.depth - 1), width_out]
        self.layers = [Layer(a, b, settings.model) for a, b in pairwise(widths)]
        self._registered = nn.ModuleList(self.layers)
        self.dropout = settings.dropout

    def activate(self, h: Tensor) -> Tensor:
        """ReLU, and dropout while training."""
        if not self.training or self.dropout == 0:
            return h.relu()
        if h.is_cpu and h.dtype == torch.float32:
            return _ReluDropout.apply(h, self.dropout)
        return nn.functional.dropout(h.relu(), self.dropout)

    def forward(self, h: Tensor, blocks: Sequence[DeviceBlock]) -> Tensor:
        """With one block fewer than layers, h is the first layer's precomputed input."""
        padded = [None, *blocks] if len(blocks) < len(self.layers) else blocks
        for depth, (layer, block) in enumerate(zip(self.layers, padded, strict=True)):
            h = layer(self.activate(h) if depth else h, block, deep=depth > 0)
        return h


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, rate: float) -> Tensor:
        key = np.uint64(int(torch.randint(1 << 62, ())))
        out = torch.from_numpy(relu_dropout(h.detach().contiguous().numpy(), rate, key))
        ctx.rate = rate
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        passed = torch.ops.aten.threshold_backward(gradient, ctx.saved_tensors[0], 0)
        return passed.div_(1 - ctx.rate), None
