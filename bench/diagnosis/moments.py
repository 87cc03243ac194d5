"""Splitting errors into bias and variance.

The square of a mean of n noisy errors overstates the squared bias by variance / n. That term, the
floor, is subtracted, so the estimate is unbiased and may come out negative.
"""

from typing import NamedTuple

import numpy as np


class Decomposition(NamedTuple):
    bias2: float
    variance: float
    floor: float

    def relative_to(self, square: float) -> "Decomposition":
        return Decomposition(*(value / square for value in self))


class RowErrors:
    """The errors of output rows, each of which is drawn some number of times."""

    def __init__(self, rows: int, width: int) -> None:
        self._sums, self._squares = np.zeros((rows, width)), np.zeros(rows)
        self._counts = np.zeros(rows, np.int64)

    def add(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """`rows` are distinct."""
        self._sums[rows] += errors
        self._squares[rows] += np.square(errors, dtype=np.float64).sum(axis=1)
        self._counts[rows] += 1

    @property
    def measured(self) -> np.ndarray:
        """One draw cannot tell bias from variance."""
        return self._counts >= 2

    def decompose(self) -> Decomposition:
        """The mean over the measured rows."""
        rows = self.measured
        n = self._counts[rows]
        square_of_mean = np.square(self._sums[rows]).sum(axis=1) / n**2
        variance = np.maximum(self._squares[rows] - n * square_of_mean, 0) / (n - 1)
        floor = float(np.mean(variance / n))
        return Decomposition(float(square_of_mean.mean()) - floor, float(variance.mean()), floor)


class StepErrors:
    """An error vector for each step. Epochs are independent, and the steps of one are not."""

    def __init__(self) -> None:
        self._sums: list[np.ndarray] = []
        self._counts: list[int] = []
        self._squares = 0.0

    def start_epoch(self, width: int) -> None:
        self._sums.append(np.zeros(width))
        self._counts.append(0)

    def add(self, error: np.ndarray) -> None:
        self._sums[-1] += error
        self._counts[-1] += 1
        self._squares += float(error @ error)

    def decompose(self) -> Decomposition:
        sums, counts = np.array(self._sums), np.array(self._counts)
        steps, epochs = counts.sum(), len(counts)
        mean = sums.sum(axis=0) / steps
        # The variance of a ratio of sums, as epochs may differ in length.
        floor = np.square(sums - np.outer(counts, mean)).sum() / steps**2 * epochs / (epochs - 1)
        bias2 = float(mean @ mean - floor)
        return Decomposition(bias2, max(self._squares / steps - bias2, 0.0), float(floor))
