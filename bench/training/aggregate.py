"""Aggregation with a stored transpose: stock routes sort the indices on every backward pass."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.kernels.edges import transpose
from bench.kernels.products import pair_dots, sparse_product
from bench.sampling.batch import Block


class Csr(NamedTuple):
    indptr: Tensor
    indices: Tensor
    weights: Tensor


def build_transpose(block: Block) -> None:
    """Give the block its transpose; for learned weights, with their order in place of values."""
    if block._transpose is None and (block.learned or not block.symmetric):
        values = torch.arange(len(block.indices)).numpy() if block.learned else block.weights
        block._transpose = transpose(block.indptr, block.indices, values, len(block.sources))


def _runs_numba(values: Tensor) -> bool:
    return values.is_cpu and values.dtype == torch.float32


def _multiply(matrix: Csr, values: Tensor) -> Tensor:
    values = values.detach().contiguous()
    if _runs_numba(values):
        arrays = (part.detach().numpy() for part in (*matrix, values))
        return torch.from_numpy(sparse_product(*arrays))
    return embedding_bag(
        matrix.indices,
        values,
        matrix.indptr.to(matrix.indices.dtype),
        mode="sum",
        per_sample_weights=matrix.weights.detach().to(values.dtype),
        include_last_offset=True,
    )


@dataclass
class DeviceBlock:
    """A Block on the device. `block @ h` aggregates, and is differentiable in h."""

    indptr: Tensor
    indices: Tensor
    weights: Tensor
    num_sources: int
    _transpose: Csr | None = None
    _learned: bool = False

    @property
    def num_targets(self) -> int:
        return len(self.indptr) - 1

    def entry_rows(self) -> Tensor:
        """The row of each entry, as `indices` holds its column."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))

    def with_weights(self, weights: Tensor) -> "DeviceBlock":
        """The same entries with other weights, which may need a gradient."""
        if not self._learned:
            raise ValueError("set `learned = True` on a block whose weights the model replaces")
        return DeviceBlock(
            self.indptr, self.indices, weights, self.num_sources, self._transpose, True
        )

    def transposed_product(self, values: Tensor) -> Tensor:
        """`block.T @ values`, outside autograd."""
        if self._transpose is None:
            raise RuntimeError("the first block has no transpose, as features need no gradient")
        indptr, indices, weights = self._transpose
        if self._learned:
            weights = self.weights.detach()[weights]
        return _multiply(Csr(indptr, indices, weights), values)

    def __matmul__(self, values: Tensor) -> Tensor:
        if len(values) != self.num_sources:
            raise ValueError(f"the block has {self.num_sources} sources but got {len(values)} rows")
        return _Aggregate.apply(values, self.weights, self)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor, block: DeviceBlock) -> Tensor:
        ctx.block = block
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(values)
        return _multiply(Csr(block.indptr, block.indices, weights), values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        block = ctx.block
        to_values = block.transposed_product(gradient) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return to_values, None, None
        values, rows = ctx.saved_tensors[0].detach(), block.entry_rows()
        if _runs_numba(values):
            arrays = (part.contiguous().numpy() for part in (gradient, values, rows, block.indices))
            return to_values, torch.from_numpy(pair_dots(*arrays)), None
        return to_values, (gradient[rows] * values[block.indices]).sum(dim=1), None
