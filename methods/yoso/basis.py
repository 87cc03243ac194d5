"""The first U: leading left singular vectors of P²X, filled up where they run out."""

import numpy as np
import torch
from torch import Tensor

import bench

_EIGENVALUE_FLOOR = 1e-10
_SPARE_COLUMNS = 16
_CHUNK_ROWS = 1 << 13


def feature_basis(
    smoothed: np.ndarray, rank: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Up to `rank` orthonormal columns U, and the float64 map A with U = `smoothed` A."""
    span = torch.from_numpy(smoothed)
    if span.shape[1] <= 2 * rank:
        return _singular_vectors(span, rank)
    directions = _leading_directions(span, rank + _SPARE_COLUMNS, rng)
    basis, transform = _singular_vectors(span @ directions, rank)
    return basis, directions.double() @ transform


def initial_basis(
    graph: bench.Graph, smoothed: np.ndarray, rank: int, rng: np.random.Generator
) -> np.ndarray:
    """An orthonormal N × `rank` matrix from `smoothed`, which is P²X."""
    latest, _ = feature_basis(smoothed, rank, rng)
    if latest.shape[1] == rank:
        return latest.numpy()

    basis, filled = torch.from_numpy(np.empty((graph.num_nodes, rank), np.float32)), 0
    noise_hops = [0, 2]  # plain noise is for a P whose own rank is too low, as a clique's is
    while True:
        basis[:, filled : filled + latest.shape[1]] = latest
        filled += latest.shape[1]
        if filled == rank:
            return basis.numpy()
        if latest.shape[1]:
            more = bench.propagate(graph, latest[:, : rank - filled].numpy())
        else:
            more = rng.standard_normal((graph.num_nodes, rank - filled), dtype=np.float32)
            for _ in range(noise_hops.pop() if noise_hops else 0):
                more = bench.propagate(graph, more)
        latest = _new_directions(torch.from_numpy(more), basis[:, :filled])


def _leading_directions(matrix: Tensor, width: int, rng: np.random.Generator) -> Tensor:
    """Of the rows, by a randomised range finder with one power step."""
    probe = torch.from_numpy(rng.standard_normal((matrix.shape[1], width), dtype=np.float32))
    sharpened = sum((rows.T @ (rows @ probe)).double() for rows in matrix.split(_CHUNK_ROWS))
    return torch.linalg.qr(sharpened).Q.float()


def _new_directions(columns: Tensor, basis: Tensor) -> Tensor:
    """Twice, because normalising a small remainder magnifies what rounding left of the basis."""
    for _ in range(2):
        if columns.shape[1]:
            scale = float(torch.linalg.vector_norm(columns, dim=0).max()) ** 2
            columns.addmm_(basis, basis.T @ columns, alpha=-1)
            columns, _ = _singular_vectors(columns, columns.shape[1], scale)
    return columns


def _singular_vectors(
    matrix: Tensor, most: int, scale: float | None = None
) -> tuple[Tensor, Tensor]:
    """The left ones that are not noise beside `scale`, and the map from `matrix` to them."""
    gram = torch.zeros(matrix.shape[1], matrix.shape[1], dtype=torch.float64)
    for rows in matrix.split(_CHUNK_ROWS):
        rows = rows.double()
        gram.addmm_(rows.T, rows)
    values, vectors = (part.flip(-1) for part in torch.linalg.eigh(gram))
    count = min(most, int((values > _EIGENVALUE_FLOOR * (scale or values[0])).sum()))
    transform = vectors[:, :count] / values[:count].sqrt()
    if count and values[count - 1] > 1e-4 * values[0]:
        return matrix @ transform.float(), transform
    return apply_map(matrix, transform), transform


def apply_map(matrix: Tensor, transform: Tensor) -> Tensor:
    """In float64, as a map that magnifies faint directions would magnify float32's rounding."""
    return torch.cat([(rows.double() @ transform).float() for rows in matrix.split(_CHUNK_ROWS)])
