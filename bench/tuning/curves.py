"""Validation curves, from which a choice takes both its score and its time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from typing import Self

import numpy as np

from bench.results.schema import clock_of
from bench.runs.spec import Row

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Curve:
    """The best validation score so far, against the seconds on the training clock."""

    seconds: Sequence[float]
    scores: Sequence[float]

    @classmethod
    def of(cls, validations: Sequence[Row]) -> Self:
        scores = accumulate((row["valid_score"] for row in validations), max)
        return cls([row[clock_of(row)] for row in validations], list(scores))

    @classmethod
    def mean(cls, curves: Sequence[Self]) -> Self:
        """Over seeds. A run that has ended keeps its score."""
        seconds = sorted({second for curve in curves for second in curve.seconds})
        return cls(seconds, [fmean(curve.at(second) for curve in curves) for second in seconds])

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def projected_score(self) -> float:
        """After as much time again, if the error falls by the same share as in the last half."""
        earlier = float(np.interp(self.seconds[-1] / 2, self.seconds, self.scores))
        return 1 - (1 - self.score) ** 2 / max(1 - earlier, _ROUNDING)

    def at(self, second: float) -> float:
        count = int(np.searchsorted(self.seconds, second, side="right"))
        return self.scores[count - 1] if count else 0.0

    def time_to(self, score: float) -> float:
        """Infinite if it is never reached."""
        index = int(np.searchsorted(self.scores, score - _ROUNDING))
        return self.seconds[index] if index < len(self.seconds) else math.inf


def choose(curves: Sequence[Curve], within: float) -> int:
    """Which comes near the best score first: a gain that is noise must not buy a slow run."""
    enough = max(curve.score for curve in curves) - within
    return min(range(len(curves)), key=lambda index: curves[index].time_to(enough))
