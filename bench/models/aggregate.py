"""Aggregation with a stored transpose: stock routes sort the indices on every backward pass."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.graph.batch import NO_DETAILS, Block, BlockDetails
from bench.kernels.device_graph import TensorBlock
from bench.kernels.edges import transpose
from bench.kernels.products import pair_dots, sparse_product


class Csr(NamedTuple):
    indptr: Tensor
    indices: Tensor
    weights: Tensor


def build_transpose(block: Block) -> None:
    """Store the block's transpose in it. For learned weights it holds their order, not values."""
    if block._transpose is not None or (block.symmetric and not block.learned):
        return
    if isinstance(block, TensorBlock):
        block._transpose = block._transposed()
    else:
        values = torch.arange(len(block.indices)).numpy() if block.learned else block.weights
        block._transpose = transpose(block.indptr, block.indices, values, len(block.sources))


def with_transpose(block: "DeviceBlock") -> "DeviceBlock":
    """The block with its transpose, built on the block's own device."""
    if block._transpose is None:
        parts = block.indptr, block.indices, block.weights.detach()
        if block.indices.is_cpu:
            indptr, indices, weights = (part.numpy() for part in parts)
            arrays = transpose(indptr, indices, weights, block.num_sources)
            block._transpose = Csr(*map(torch.from_numpy, arrays))
        else:
            sizes = range(block.num_targets), range(block.num_sources)
            block._transpose = Csr(*TensorBlock(*sizes, *parts)._transposed())
    return block


def runs_numba(values: Tensor) -> bool:
    return values.is_cpu and values.dtype == torch.float32


def in_float32(values: Tensor) -> Tensor:
    """Widen bf16 values, whose sums over many neighbours would lose their small terms."""
    return values.float() if values.dtype == torch.bfloat16 else values


def _multiply(matrix: Csr, values: Tensor) -> Tensor:
    values = values.detach().contiguous()
    if runs_numba(values):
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
    """A Block on the device. `block @ h` aggregates, and is differentiable in h.

    Attributes:
        indptr, indices, weights: Those of the Block, as tensors.
        num_sources: The number of rows that h must have.
    """

    indptr: Tensor
    indices: Tensor
    weights: Tensor
    num_sources: int
    _transpose: Csr | None = None
    _learned: bool = False
    _details: BlockDetails = NO_DETAILS
    _forms: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # a layer's

    @property
    def num_targets(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    @property
    def edge_type(self) -> Tensor:
        """Each entry's relation, from 0. Among several relations, a self loop has -1."""
        types = self._details.edge_type
        return self.indptr.new_zeros(len(self.indices)) if types is None else types

    @property
    def edge_attr(self) -> Tensor | None:
        """A row of attributes for each entry, if the edges have any. A self loop's is zeros."""
        return self._details.edge_attr

    @property
    def node_type(self) -> Tensor:
        """Each source's type, from 0."""
        types = self._details.node_type
        return self.indptr.new_zeros(self.num_sources) if types is None else types

    def entry_rows(self) -> Tensor:
        """The row of each entry, as `indices` holds its column."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))

    @cached_property
    def edge_index(self) -> Tensor:
        """For PyG's layers: each entry's source in the first row, and its target in the second."""
        return torch.stack([self.indices.long(), self.entry_rows()])

    @cached_property
    def dgl_block(self) -> Any:
        """For DGL's layers: a block whose edges are the entries, in their order."""
        import dgl

        ids = torch.arange(len(self.indices), device=self.indices.device)
        csc = self.indptr.long(), self.indices.long(), ids
        return dgl.create_block(("csc", csc), self.num_sources, self.num_targets)

    def with_weights(self, weights: Tensor) -> "DeviceBlock":
        """The same entries with other weights, which may need a gradient."""
        if not self._learned:
            raise ValueError("set `learned = True` on a block whose weights the model replaces")
        if weights.shape != self.indices.shape:
            raise ValueError(f"the block has {len(self.indices)} entries, not {weights.shape}")
        return replace(self, weights=weights)

    def transposed_product(self, values: Tensor) -> Tensor:
        """`block.T @ values`, outside autograd."""
        if self._transpose is None:
            raise RuntimeError("the first block has no transpose, as features need no gradient")
        if len(values) != self.num_targets:
            raise ValueError(f"the block has {self.num_targets} targets but got {len(values)} rows")
        indptr, indices, weights = self._transpose
        if self._learned:
            weights = self.weights.detach()[weights]
        return _multiply(Csr(indptr, indices, weights), values)

    def __matmul__(self, values: Tensor) -> Tensor:
        self._check_rows(values)
        return _Aggregate.apply(in_float32(values), self.weights, self)

    def _check_rows(self, values: Tensor) -> None:
        if len(values) != self.num_sources:
            raise ValueError(f"the block has {self.num_sources} sources but got {len(values)} rows")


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
        if runs_numba(values):
            arrays = (part.contiguous().numpy() for part in (gradient, values, rows, block.indices))
            return to_values, torch.from_numpy(pair_dots(*arrays)), None
        return to_values, (gradient[rows] * values[block.indices]).sum(dim=1), None


def beside_targets(block: DeviceBlock, values: Tensor) -> Tensor:
    """`block @ values`, and beside it the targets' own rows. The weights take no gradient."""
    block._check_rows(values)
    return _BesideTargets.apply(in_float32(values), block)


class _BesideTargets(torch.autograd.Function):
    """`beside_targets` as one operation. Autograd would give the slice a table of zeros."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, block: DeviceBlock) -> Tensor:
        ctx.block = block
        sums = _multiply(Csr(block.indptr, block.indices, block.weights), values)
        return torch.cat([sums, values[: len(sums)]], dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        of_sums, of_own = gradient.tensor_split(2, dim=1)
        to_values = ctx.block.transposed_product(of_sums)
        to_values[: len(of_own)] += of_own
        return to_values, None
