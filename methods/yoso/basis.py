"""The first U: an orthonormal basis of a constant and a few powers of P times X."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor

import bench

from .tables import OnDisk, Table, as_table, chunk_rows, empty_table, mapped, total

# Shares of the largest eigenvalue: under the first is noise, and float32 serves over the second.
_EIGENVALUE_FLOOR = 1e-10
_FLOAT32_FLOOR = 1e-4
_SPARE_COLUMNS = 16
_SAMPLE_ROWS = 1 << 13


def widths_of(features: int, powers: int, rank: int) -> list[int]:
    """Columns for each power, beside the constant. The later ones get a quarter or more."""
    room = max(rank - 1, 1)
    first = min(features, room - (room // 4 if powers > 1 else 0))
    later = min(first, (room - first) // max(powers - 1, 1))
    return [first, *[later] * (powers - 1)] if later else [first]


@dataclass
class FeatureMap:
    """U = [1, S₁, S₂, ...] A on any graph. Each S is the one before it, narrowed and smoothed.

    X is narrowed to its leading directions before P is applied, so P never sees a column in vain.
    """

    setup: bench.Setup
    powers: Sequence[int]
    directions: list[np.ndarray | None] = field(default_factory=list)
    transform: Tensor = field(init=False)  # A

    def fit(self, graph: bench.Graph, rank: int, rng: np.random.Generator) -> Table:
        """Choose the directions and A, and return up to `rank` orthonormal columns."""
        tables: list[Table] = []
        nodes = rng.choice(graph.num_nodes, min(graph.num_nodes, _SAMPLE_ROWS), replace=False)
        wide = graph.compact_features.shape[1]
        for width in widths_of(wide, len(self.powers), rank):
            directions = None
            if width < wide:
                rows = self._rows(tables[-1], nodes) if tables else _rows_of_px(graph, nodes)
                directions = _leading_directions(rows, width, rng)
            self.directions.append(directions)
            tables.append(self._next_table(graph, tables))
            wide = tables[-1].shape[1]
        for dtype in (torch.float32, torch.float64)[graph.num_nodes <= _SAMPLE_ROWS :]:
            self.transform, faintest = _whitening(total(partial(_gram, dtype), *tables), rank)
            self.transform = self.transform.to(dtype)
            if faintest > _FLOAT32_FLOOR:
                break
        return self._mapped(tables)

    def __call__(self, graph: bench.Graph) -> Table:
        tables: list[Table] = []
        for _ in self.directions:
            tables.append(self._next_table(graph, tables))
        return self._mapped(tables)

    def _rows(self, table: Table, nodes: np.ndarray) -> np.ndarray:
        if isinstance(table, OnDisk):
            return table.table[nodes]
        return table.index_select(0, self.setup.put(nodes)).cpu().numpy()

    def _next_table(self, graph: bench.Graph, tables: list[Table]) -> Table:
        index, setup = len(tables), self.setup
        directions, hops = self.directions[index], int(np.diff([0, *self.powers])[index])
        table = tables[-1] if tables else as_table(graph.compact_features, setup)
        if directions is not None and isinstance(table, OnDisk):
            right = setup.put(directions)
            table = mapped(lambda rows: rows @ right, table, width=right.shape[1])
        elif directions is not None and isinstance(table, Tensor):
            table = table @ setup.put(directions)
        elif directions is not None:
            table = _times(table, directions, setup)
        values = table.table if isinstance(table, OnDisk) else table
        return as_table(setup.smooth(values, hops, graph), setup)

    def _mapped(self, tables: list[Table]) -> Table:
        right = self.transform
        return mapped(
            lambda *parts: _joined(right.dtype, *parts) @ right, *tables, width=right.shape[1]
        )


def _joined(dtype: torch.dtype, *parts: Tensor) -> Tensor:
    """Rows of [1, S₁, S₂, ...]. The constant stands in for a bias."""
    return torch.cat([parts[0].new_ones(len(parts[0]), 1), *parts], dim=1).to(dtype)


def _gram(dtype: torch.dtype, *parts: Tensor) -> Tensor:
    rows = _joined(dtype, *parts)
    return rows.T @ rows


def _whitening(gram: Tensor, most: int) -> tuple[Tensor, float]:
    """The map to the left singular vectors, and the least eigenvalue as a share of the largest."""
    # Columns count alike whatever their unit, and a column of zeros is left out.
    scales = gram.diag().rsqrt().nan_to_num(posinf=0)
    values, vectors = (part.flip(-1) for part in torch.linalg.eigh(gram * scales.outer(scales)))
    count = min(most, int((values > _EIGENVALUE_FLOOR * values[0]).sum()))
    transform = scales[:, None] * vectors[:, :count] / values[:count].sqrt()
    return transform, float(values[count - 1] / values[0])


def _rows_of_px(graph: bench.Graph, nodes: np.ndarray) -> np.ndarray | csr_array:
    table = graph.compact_features
    if not issparse(table):
        return bench.propagate(graph, table, nodes)
    block = bench.full_block(graph, nodes)
    parts = block.weights, block.sources[block.indices], block.indptr
    return csr_array(parts, (len(nodes), graph.num_nodes)) @ table


def _leading_directions(rows: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Right singular vectors, by a randomised range finder."""
    columns = min(width + _SPARE_COLUMNS, rows.shape[1])
    probe = rng.standard_normal((rows.shape[1], columns), dtype=np.float32)
    for _ in range(2):
        probe = torch.linalg.qr(torch.from_numpy(_times(rows.T, _times(rows, probe)))).Q.numpy()
    narrow = torch.from_numpy(_times(rows, probe))
    vectors = torch.linalg.eigh((narrow.T @ narrow).double()).eigenvectors
    return _times(probe, vectors.flip(-1)[:, :width].float().numpy())


def _times(table: Any, columns: np.ndarray, setup: bench.Setup | None = None) -> Any:
    """By torch if it is dense, as NumPy's BLAS does not keep to the run's threads.

    With a `setup`, the product is left on its device.
    """
    if issparse(table):
        return table @ columns
    put = setup.put if setup else torch.tensor
    right = put(columns)
    step = 8 * chunk_rows(right)
    product = empty_table(len(table), right.shape[1], right.device)
    for start in range(0, len(table), step):
        torch.mm(put(table[start : start + step]), right, out=product[start : start + step])
    return product if setup else product.numpy()
