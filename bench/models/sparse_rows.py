"""The first layer's input, where the features are sparse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.graph.features import Features
from bench.kernels.products import sparse_product
from bench.kernels.sparse_rows import transposed_product
from bench.models.aggregate import runs_numba


@dataclass
class SparseRows:
    """Rows of features in CSR form, which support `len`, `[:count]` and `@` as a tensor does."""

    indptr: Tensor  # int64
    indices: Tensor  # int32, rising within a row
    values: Tensor
    width: int
    starts: np.ndarray  # `indptr` on the host, so that cutting rows does not wait for the device
    tail: Tensor | None = None  # dense rows that are added to the last columns

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, first: slice) -> "SparseRows":
        start, stop, step = first.indices(len(self))
        if (start, step) != (0, 1):
            raise IndexError("sparse rows can only be cut as [:count]")
        tail = None if self.tail is None else self.tail[:stop]
        end = int(self.starts[stop])
        entries = self.indices[:end], self.values[:end]
        return SparseRows(
            self.indptr[: stop + 1], *entries, self.width, self.starts[: stop + 1], tail
        )

    def __matmul__(self, weight: Tensor) -> Tensor:
        if len(weight) != self.width:
            raise ValueError(f"the rows have {self.width} features, and the weights {len(weight)}")
        if weight.ndim == 1:
            return (self @ weight[:, None])[:, 0]
        product = self._product(weight)
        return product if self.tail is None else product + self.tail @ weight[-self.tail.shape[1] :]

    def _product(self, weight: Tensor) -> Tensor:
        if runs_numba(weight):
            return _Product.apply(weight, self)
        return embedding_bag(
            self.indices,
            weight.contiguous(),
            self.indptr.to(self.indices.dtype),
            mode="sum",
            per_sample_weights=self.values.to(weight.dtype),
            include_last_offset=True,
        )

    @classmethod
    def of(cls, table: Features, move: Callable[[np.ndarray], Tensor]) -> "SparseRows":
        """All rows of a table, with each of its arrays made a tensor by `move`."""
        indptr, indices, values = table.arrays()
        starts = indptr.astype(np.int64)
        return cls(move(starts), move(indices), move(values), table.shape[1], starts)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.indptr.numpy(), self.indices.numpy(), self.values.numpy()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, rows: SparseRows) -> Tensor:
        ctx.rows = rows
        return torch.from_numpy(
            sparse_product(*rows.arrays(), weight.detach().contiguous().numpy())
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = torch.empty(ctx.rows.width, gradient.shape[1])
        rows: SparseRows = ctx.rows
        threads = numba.get_num_threads()
        transposed_product(*rows.arrays(), gradient.contiguous().numpy(), out.numpy(), threads)
        return out, None
