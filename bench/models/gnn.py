"""The built-in models: a kind of layer, a normalisation and a residual connection, stacked."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.config.settings import Settings
from bench.errors import unknown
from bench.kernels.dense import relu_dropout, relu_dropout_gradient
from bench.models.aggregate import DeviceBlock
from bench.models.attention import GatLayer
from bench.models.linear import GinLayer, LinearLayer
from bench.models.model import Model
from bench.models.relational import RgcnLayer

BUILT_IN_MODELS = ("gcn", "sage", "gat", "gin", "rgcn")


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, h: Tensor) -> Tensor:
        """Normalise a batch. A single row has no spread, so it takes the running statistics."""
        if len(h) > 1:
            return super().forward(h)
        moments = self.running_mean, self.running_var
        return nn.functional.batch_norm(h, *moments, self.weight, self.bias, eps=self.eps)


_NORMS = {"none": nn.Identity, "batch": _BatchNorm, "layer": nn.LayerNorm}


def _layer(
    model: str, width_in: int, width_out: int, settings: Settings, first: bool, last: bool
) -> nn.Module:
    if model == "gat":
        return GatLayer(width_in, width_out, settings.heads, average=last)
    if model == "gin":
        return GinLayer(width_in, width_out, settings.hidden)
    if model == "rgcn":
        if settings.num_relations == settings.num_node_types == 1:
            return LinearLayer(width_in, width_out, "sage")
        # Each type's features have columns, and so weights, of their own.
        types = 1 if first else settings.num_node_types
        return RgcnLayer(width_in, width_out, settings.num_relations, types)
    if model not in ("gcn", "sage"):
        raise unknown("built-in model", model, BUILT_IN_MODELS)
    return LinearLayer(width_in, width_out, model)


class GNN(Model):
    """`settings.depth` layers of the kind `settings.model`, with `activate` between them.

    A hidden layer is `activate(norm(layer(h)))`. With `settings.residual` it is
    `activate(norm(layer(h) + h))`, where the first takes a linear map of the features for its h,
    every layer is a hidden one, and a linear layer gives the outputs.

    Args:
        width_in: The number of features.
        width_out: The number of classes, or the width of a link's embeddings.
        settings: It reads `model`, `depth`, `hidden`, `dropout`, `norm`, `residual` and `heads`,
            and for `rgcn` the numbers of relations and node types.
    """

    def __init__(self, width_in: int, width_out: int, settings: Settings) -> None:
        super().__init__()
        # A subclass with a name of its own takes the layers that suit its aggregation.
        model = self.aggregation if getattr(self, "name", "") == settings.model else settings.model
        hidden = settings.depth if settings.residual else settings.depth - 1
        widths = [width_in, *[settings.hidden] * hidden, width_out][: settings.depth + 1]
        self.layers = [
            _layer(model, a, b, settings, first=index == 0, last=index == hidden)
            for index, (a, b) in enumerate(pairwise(widths))
        ]
        self._registered = nn.ModuleList(self.layers)
        self._norms = nn.ModuleList(_NORMS[settings.norm](settings.hidden) for _ in range(hidden))
        self._residual = settings.residual
        if settings.residual:
            self._shortcut = nn.Linear(width_in, settings.hidden, bias=False)
            self._head = nn.Linear(settings.hidden, width_out)
        self.dropout = settings.dropout

    def activate(self, h: Tensor) -> Tensor:
        """ReLU, and dropout while training."""
        if not self.training or self.dropout == 0:
            return h.relu()
        if h.is_cpu and h.dtype == torch.float32:
            return _ReluDropout.apply(h, self.dropout)
        return nn.functional.dropout(h.relu(), self.dropout)

    def forward_layer(self, index: int, h: Tensor, block: DeviceBlock) -> Tensor:
        out, last = self.layers[index](h, block, deep=index > 0), index == len(self.layers) - 1
        if self._residual:
            own = h[: len(out)]
            out = out + (own if index else own @ self._shortcut.weight.T)
        elif last:
            return out
        if index < len(self._norms):  # a subclass may have added layers
            out = self._norms[index](out)
        return self._head(self.activate(out)) if last else self.activate(out)

    def forward(self, h: Tensor, blocks: Sequence[DeviceBlock]) -> Tensor:
        """Output rows. With one block fewer than layers, h is the first layer's PX."""
        padded: Any = [None, *blocks] if len(blocks) < len(self.layers) else blocks
        return super().forward(h, padded)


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
        upstream, outputs = gradient.contiguous().numpy(), ctx.saved_tensors[0].detach().numpy()
        return torch.from_numpy(relu_dropout_gradient(upstream, outputs, ctx.rate)), None
