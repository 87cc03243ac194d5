"""Feature scaling, which keeps a sparse table sparse unless every column is to be centred."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.sparse import issparse

from bench.data.memory import allocate, require_table
from bench.graph.features import Matrix, compact, dense, row_chunks

SCALING_MEANINGS = {
    "auto": "each type's rows are scaled as suits them, to about unit length",
    "l2": "each row has unit length",
    "l1": "each row's absolute values add up to 1",
    "standard": "each column has mean 0 and spread 1",
    "mixed": "columns of measurements are standardised, and the rest of a row has unit length",
    "none": "the features are used as they are",
}
_SAMPLE_ROWS = 4096
# A column whose values are this many times larger or smaller than the usual has units of its own.
_OTHER_UNITS = 10


def default_scaling(features: Matrix | None, rows: np.ndarray | None = None) -> str:
    """Choose the scaling that suits the features, looking only at `rows` if they are given.

    Counts, TF-IDF and one-hot columns get unit rows. Embeddings and measurements are standardised.
    """
    if features is None:
        return "l2"
    sample = _sample(features, np.arange(features.shape[0]) if rows is None else rows)
    if not issparse(features) and (sample.min() < 0 or 2 * sample.nnz > np.prod(sample.shape)):
        return "standard"
    return "mixed" if _measurements(sample)[0].any() else "l2"


def _sample(features: Matrix, rows: np.ndarray) -> Matrix:
    """A random sample of `rows`, as CSR. A stride could misjudge a sorted or periodic table."""
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))
    if issparse(features):
        return scipy.sparse.csr_array(features[rows])
    # A few at a time, as each row of a mapped table brings many pages with it.
    parts = [features[rows[part]] for part in row_chunks(len(rows), 1 << 14, features)]
    return scipy.sparse.csr_array(np.concatenate(parts))


def _measurements(sample: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the columns that would swamp the rest of a row or vanish beside it, such as a year.

    Returns a mask of those, a mask of the mostly nonzero columns, and each column's root mean
    square over its nonzero values.
    """
    count, width = sample.shape
    filled = np.bincount(sample.indices, minlength=width)
    squares = np.bincount(sample.indices, np.square(sample.data, dtype=np.float64), width)
    size, is_full = np.sqrt(squares / np.maximum(filled, 1)), 2 * filled > count
    others = size[~is_full & (filled > 0)]
    usual = np.median(others) if len(others) else 1.0
    # A rare word may be counted dozens of times in the one text that has it.
    is_large = (size > _OTHER_UNITS * usual) & ((100 * filled > count) | (size > 1000 * usual))
    return is_large | (is_full & (_OTHER_UNITS * size < usual)), is_full, size


def random_features(num_nodes: int, width: int) -> np.ndarray:
    """Seeded standard normal features, for a graph that has none."""
    rng, out = np.random.default_rng(0), allocate((num_nodes, width), np.float32)
    for part in row_chunks(num_nodes, width, out):
        rng.standard_normal(dtype=np.float32, out=out[part])
    return out


def with_embeddings(features: Matrix | None, num_nodes: int) -> Matrix:
    """Append a one-hot column per node, whose row of the first layer's weights is its embedding."""
    one_hot = scipy.sparse.csr_array(scipy.sparse.identity(num_nodes, np.float32))
    if features is None:
        return one_hot
    return scipy.sparse.hstack([scipy.sparse.csr_array(features), one_hot], "csr")


def moments(features: Matrix, rows: np.ndarray) -> np.ndarray:
    """Two rows: each column's mean over `rows`, and its standard deviation, with 1 for 0."""

    def chunks() -> Iterator[np.ndarray]:
        parts = row_chunks(len(rows), features.shape[1], features)
        return (dense(features[rows[part]]) for part in parts)

    mean = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in chunks()) / len(rows)
    squares = sum(np.square(chunk - mean).sum(axis=0) for chunk in chunks())
    spread = np.sqrt(squares / len(rows))
    return np.stack([mean, np.where(spread == 0, 1, spread)])


def fit_scaling(features: Matrix, scaling: str, rows: np.ndarray) -> np.ndarray | None:
    """What `scale_features` subtracts from each column and divides it by, taken over `rows`.

    Under `mixed`, a column that is no measurement has the divisor 0. One that is mostly zeros is
    not centred, so that it stays so.
    """
    if scaling == "standard":
        if issparse(features):
            require_table("scaling=standard", features.shape[0], features.shape[1], copies=1)
        return moments(features, rows)
    if scaling != "mixed":
        return None
    is_measured, is_full, size = _measurements(_sample(features, rows))
    fitted = np.stack([np.zeros(len(size)), np.where(is_measured, size, 0)])
    if len(centred := np.flatnonzero(is_measured & is_full)):
        fitted[:, centred] = moments(features[:, centred], rows)
    return fitted


def scale_features(
    features: Matrix, scaling: str, fitted: np.ndarray | None, out: np.ndarray
) -> None:
    """Write scaled rows to the dense `out`. `fitted` is from `fit_scaling`."""
    for part in row_chunks(*features.shape, features, out):
        rows = dense(features[part])
        if scaling == "standard":
            assert fitted is not None
            out[part] = (rows - fitted[0]) / fitted[1]
        elif scaling == "mixed":
            out[part] = _mixed(scipy.sparse.csr_array(rows), fitted).toarray()
        elif scaling == "none":
            out[part] = rows
        else:
            rows = rows.astype(np.float64)
            norms = np.linalg.norm(rows, ord=2 if scaling == "l2" else 1, axis=1, keepdims=True)
            out[part] = rows / np.where(norms > 0, norms, 1)


def stays_sparse(features: Matrix, scaling: str) -> bool:
    return issparse(features) and scaling != "standard"


def scaled(features: Matrix, scaling: str, fitted: np.ndarray | None) -> Matrix:
    """The scaled features, computed without the cache."""
    if not stays_sparse(features, scaling):
        out = allocate(features.shape, np.float32)
        scale_features(features, scaling, fitted, out)
        return out
    if scaling == "none":
        return features
    return compact(
        _mixed(features, fitted) if scaling == "mixed" else _unit_rows(features, scaling)
    )


def _unit_rows(features: Matrix, scaling: str = "l2") -> Matrix:
    rows = features.astype(np.float64)
    norms = np.sqrt(rows.power(2).sum(axis=1)) if scaling == "l2" else abs(rows).sum(axis=1)
    rows.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(rows.indptr))
    return rows


def _mixed(features: Matrix, fitted: np.ndarray | None) -> Matrix:
    """Standardise a sparse table's measurements, and give the rest of each row unit length."""
    assert fitted is not None
    mean, spread = fitted
    is_measured = spread != 0
    factors = np.divide(1, spread, out=np.zeros_like(spread), where=is_measured)
    rest = _unit_rows(features @ scipy.sparse.diags_array(1.0 - is_measured))
    ones = scipy.sparse.csr_array(np.ones((features.shape[0], 1)))
    shift = ones @ scipy.sparse.csr_array((mean * factors)[None])
    return rest + features @ scipy.sparse.diags_array(factors) - shift
