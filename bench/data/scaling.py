"""Feature scaling, a chunk of rows at a time."""

from collections.abc import Iterator

import numpy as np

_CHUNK_VALUES = 1 << 22


def _chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def default_scaling(features: np.ndarray | None, rows: np.ndarray | None = None) -> str:
    """Counts and TF-IDF get unit rows; dense embeddings, known by their signs, are standardised.

    Only `rows` are looked at, if they are given.
    """
    if features is None:
        return "l2"
    rows = np.arange(len(features)) if rows is None else rows
    return "standard" if features[rows[:: max(1, len(rows) // 1000)]].min() < 0 else "l2"


def random_features(num_nodes: int, width: int) -> np.ndarray:
    """What stands in for the features of a graph that has none."""
    return np.random.default_rng(0).standard_normal((num_nodes, width), dtype=np.float32)


def moments(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The columns' means over `rows`, and under them their spreads."""
    parts = list(_chunks(len(rows), features.shape[1]))
    mean = sum(features[rows[part]].sum(axis=0, dtype=np.float64) for part in parts) / len(rows)
    squares = sum(np.square(features[rows[part]] - mean).sum(axis=0) for part in parts)
    spread = np.sqrt(squares / len(rows))
    return np.stack([mean, np.where(spread == 0, 1, spread)])


def scale_features(
    features: np.ndarray, scaling: str, standard: np.ndarray | None, out: np.ndarray
) -> None:
    """Write scaled rows to `out`. `standard` holds the `moments` for the scaling of that name."""
    for part in _chunks(*features.shape):
        if scaling == "none":
            out[part] = features[part]
        elif scaling == "standard":
            assert standard is not None
            out[part] = (features[part] - standard[0]) / standard[1]
        else:
            rows = features[part].astype(np.float64)
            norms = np.linalg.norm(rows, ord=2 if scaling == "l2" else 1, axis=1, keepdims=True)
            out[part] = rows / np.where(norms > 0, norms, 1)
