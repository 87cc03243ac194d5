"""Feature scaling, a chunk of rows at a time."""

from collections.abc import Iterator

import numpy as np

_CHUNK_VALUES = 1 << 22


def _chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def default_scaling(features: np.ndarray | None) -> str:
    """Counts and TF-IDF get unit rows; dense embeddings, known by their signs, are standardised."""
    if features is None:
        return "l2"
    return "standard" if features[:: max(1, len(features) // 1000)].min() < 0 else "l2"


def scale_features(features: np.ndarray, scaling: str, fit: np.ndarray, out: np.ndarray) -> None:
    """Write scaled rows to `out`. `standard` takes its moments from the rows `fit` alone."""
    width = features.shape[1]
    if scaling == "standard":
        parts = list(_chunks(len(fit), width))
        mean = sum(features[fit[part]].sum(axis=0, dtype=np.float64) for part in parts) / len(fit)
        squares = sum(np.square(features[fit[part]] - mean).sum(axis=0) for part in parts)
        spread = np.sqrt(squares / len(fit))
        spread[spread == 0] = 1
    for part in _chunks(len(features), width):
        if scaling == "standard":
            out[part] = (features[part] - mean) / spread
        else:
            rows = features[part].astype(np.float64)
            norms = np.linalg.norm(rows, ord=2 if scaling == "l2" else 1, axis=1, keepdims=True)
            out[part] = rows / np.where(norms > 0, norms, 1)
