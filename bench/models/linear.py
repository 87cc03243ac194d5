"""The layers whose aggregation is linear: GCN's, GraphSAGE's and GIN's."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.models.aggregate import DeviceBlock, beside_targets
from bench.models.sparse_rows import SparseRows

# A sparse multiply-add waits on memory, and costs about this many dense ones.
_SPARSE_COST = 8
_NARROW = 64


class Aggregated(NamedTuple):
    """The targets' rows of P h W, summed on the host. A layer takes it in place of a block."""

    messages: Tensor

    @property
    def num_targets(self) -> int:
        return len(self.messages)


def _laid_out(weight: Tensor) -> Tensor:
    """The weight, column-major if narrow: its gradient is then (gᵀh)ᵀ, up to ten times as fast."""
    return weight.T.contiguous().T if weight.shape[1] < _NARROW else weight


def _add_product(base: Tensor, h: Tensor | SparseRows, weight: Tensor) -> Tensor:
    return base + h @ weight if isinstance(h, SparseRows) else torch.addmm(base, h, weight)


class LinearLayer(nn.Module):
    """`P h W + b`; for `sage`, plus `h W_own`."""

    def __init__(self, width_in: int, width_out: int, model: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width_in, width_out)))
        self.bias = nn.Parameter(torch.zeros(width_out))
        self.own_weight = None
        if model == "sage":
            self.own_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.weight)))

    @property
    def has_self_term(self) -> bool:
        return self.own_weight is not None

    def transforms_first(self, targets: int, sources: int, entries: int, deep: bool) -> bool:
        """Whether P(hW) is cheaper than (Ph)W. `deep` means that h needs a gradient too."""
        width_in, width_out = self.weight.shape
        dense = width_in * width_out * (2 + deep)
        aggregating = _SPARSE_COST * entries * width_in * (1 + deep) + targets * dense
        return _SPARSE_COST * entries * width_out * 2 + sources * dense < aggregating

    def forward(self, h: Any, block: DeviceBlock | Aggregated | None, deep: bool = True) -> Tensor:
        """The targets' rows. Without a block h is PX, or [PX, X] if there is a self term."""
        is_sparse = isinstance(h, SparseRows)
        layout = Tensor.contiguous if is_sparse else _laid_out
        weight, own = self.weight, self._own_matrix()
        if isinstance(block, Aggregated):
            out = block.messages + self.bias
        elif block is not None and (
            is_sparse
            or self.transforms_first(block.num_targets, block.num_sources, len(block.indices), deep)
        ):
            out = block @ (h @ layout(weight)) + self.bias
        elif block is not None and (own is None or not deep or block.weights.requires_grad):
            out = torch.addmm(self.bias, block @ h, layout(weight))
        else:
            rows = h if block is None else beside_targets(block, h)
            both = weight if own is None else torch.cat([weight, own])
            return self._update(_add_product(self.bias, rows, layout(both)))
        if own is not None:
            out = _add_product(out, h[: block.num_targets], layout(own))
        return self._update(out)

    def _own_matrix(self) -> Tensor | None:
        return self.own_weight

    def _update(self, out: Tensor) -> Tensor:
        return out


class GinLayer(LinearLayer):
    """A two-layer MLP of the neighbours' sum plus (1 + ε) times the node (Xu et al. 2019)."""

    has_self_term = True

    def __init__(self, width_in: int, width_out: int, hidden: int) -> None:
        super().__init__(width_in, hidden, "gin")
        self.epsilon = nn.Parameter(torch.zeros(()))
        self.second = nn.Linear(hidden, width_out)

    def _own_matrix(self) -> Tensor:
        return (1 + self.epsilon) * self.weight

    def _update(self, out: Tensor) -> Tensor:
        return self.second(out.relu())
