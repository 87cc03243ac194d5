"""What a Graph's arrays must be. The kernels rely on all of it, and check no bounds."""

import numba
import numpy as np
from scipy.sparse import csr_array

from bench.errors import BadInput

_FAULTS = (
    "",
    "names a node outside the graph",
    "is not sorted, or names a neighbour twice",
    "holds a self loop",
)


def validate_arrays(
    indptr: np.ndarray, indices: np.ndarray, features: np.ndarray, directed: bool
) -> None:
    """Raise BadInput unless these are a graph's sorted CSR rows, and its features."""
    for name, array in (("indptr", indptr), ("indices", indices)):
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise BadInput(
                f"a graph's {name} should be a vector of integers, "
                f"not {array.dtype} of shape {array.shape}"
            )
    spans = len(indptr) and indptr[0] == 0 and indptr[-1] == len(indices)
    if not spans or np.any(indptr[1:] < indptr[:-1]):
        raise BadInput(
            f"a graph's indptr should start at 0, never fall, and end at {len(indices)}, "
            "the length of its indices"
        )
    if features.ndim != 2 or features.shape[0] != len(indptr) - 1:
        raise BadInput(
            f"a graph's features should have a row for each of its {len(indptr) - 1} nodes, "
            f"not the shape {features.shape}"
        )
    # Not narrowed to int32 yet, which could wrap a wrong id into a valid one.
    wide = indices if indices.dtype == np.int32 else indices.astype(np.int64)
    fault, row, balance = _scan(indptr.astype(np.int64, copy=False), wide)
    if fault:
        raise BadInput(f"row {row} of a graph's indices {_FAULTS[fault]}")
    if balance and not directed:
        raise BadInput("a graph should hold each edge in both directions, or have directed=True")


def validate_weights(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, directed: bool
) -> None:
    """Raise BadInput unless each entry has a positive weight, the same both ways if it is due."""
    if weights.shape != indices.shape or not np.all((weights > 0) & np.isfinite(weights)):
        raise BadInput(f"a graph's weights should be {len(indices)} positive, finite numbers")
    if not directed:
        count = len(indptr) - 1
        matrix = csr_array((weights, indices, indptr), (count, count))
        probe = np.random.default_rng(0).uniform(1, 2, count)
        if not np.allclose(matrix @ probe, probe @ matrix, rtol=1e-5, atol=0):
            raise BadInput("an edge should have one weight both ways, or the graph directed=True")


@numba.njit(cache=True, nogil=True)
def _scan(indptr: np.ndarray, indices: np.ndarray) -> tuple[int, int, np.uint64]:
    """The first fault, its row, and a hash that is 0 if each edge is there in both directions."""
    count, balance = len(indptr) - 1, np.uint64(0)
    half, odd = np.uint64(32), np.uint64(0xD6E8FEB86659FD93)
    for v in range(count):
        previous = -1
        for u in indices[indptr[v] : indptr[v + 1]]:
            if not 0 <= u < count:
                return 1, v, balance
            if u <= previous:
                return 2, v, balance
            if u == v:
                return 3, v, balance
            previous = u
            bits = ((np.uint64(min(u, v)) << half) | np.uint64(max(u, v))) * odd
            bits = (bits ^ (bits >> half)) * odd
            bits ^= bits >> half
            balance = balance + bits if u < v else balance - bits
    return 0, 0, balance
