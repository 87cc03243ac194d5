"""Products with a few columns, one for each class, which are most of a step's work."""

from torch import Tensor

_NARROW = 64


def times(matrix: Tensor, columns: Tensor) -> Tensor:
    """`matrix @ columns`. With few columns, BLAS is several times as fast on the transposes."""
    return (columns.T @ matrix.T).T if columns.shape[1] < _NARROW else matrix @ columns
