"""Validation curves: choosing among them by score and time, and pruning hopeless trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from bench.config.settings import Settings
from bench.results.schema import clock_of
from bench.runs.spec import Row

MARGIN = 0.01  # a trial that will stay this far behind another is hopeless
_MIN_VALIDATIONS = 3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Curve:
    """The best validation score so far, against the seconds on the training clock."""

    seconds: Sequence[float]
    scores: Sequence[float]

    @classmethod
    def of(cls, validations: Sequence[Row]) -> Self:
        """The curve of a run, from its rows of epochs.csv."""
        scores = accumulate((row["valid_score"] for row in validations), max)
        return cls([row[clock_of(row)] for row in validations], list(scores))

    @classmethod
    def mean(cls, curves: Sequence[Self]) -> Self:
        """The mean of several seeds' curves. A run that has ended keeps its last score."""
        seconds = sorted({second for curve in curves for second in curve.seconds})
        return cls(seconds, [fmean(curve.at(second) for curve in curves) for second in seconds])

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def projected_score(self) -> float:
        """The score to expect after as much time again.

        It assumes that the error falls by the same factor as over the second half of the curve.
        """
        earlier = float(np.interp(self.seconds[-1] / 2, self.seconds, self.scores))
        return 1 - (1 - self.score) ** 2 / max(1 - earlier, _ROUNDING)

    def at(self, second: float) -> float:
        """The best score by that second, or 0 before the first validation."""
        count = int(np.searchsorted(self.seconds, second, side="right"))
        return self.scores[count - 1] if count else 0.0

    def time_to(self, score: float) -> float:
        """The seconds until the curve reaches `score`, or infinity if it never does."""
        index = int(np.searchsorted(self.scores, score - _ROUNDING))
        return self.seconds[index] if index < len(self.seconds) else math.inf


def choose(curves: Sequence[Curve], within: float) -> int:
    """The index of the curve that first comes `within` of the best score of them all.

    The tolerance keeps a slow run from winning by a gain that is only noise.
    """
    enough = max(curve.score for curve in curves) - within
    return min(range(len(curves)), key=lambda index: curves[index].time_to(enough))


class _Finished(NamedTuple):
    """A finished trial's best score, and the seconds and passes that it took to come near it."""

    number: int
    score: float
    seconds: float
    passes: float


@dataclass
class Pruner:
    """Ends a trial that will be neither the best nor the quickest.

    It reads only curves that are stored, so a repeated command prunes the same trials.
    """

    within: float
    _finished: list[_Finished] = field(default_factory=list, init=False)

    def add(self, number: int, validations: Sequence[Row]) -> None:
        """Remember a finished trial, against which later ones are judged."""
        best = Curve.of(validations).score
        near = next(row for row in validations if row["valid_score"] >= best - self.within)
        self._finished.append(_Finished(number, best, near[clock_of(near)], near["passes"]))

    def reason(self, validations: Sequence[Row], settings: Settings) -> str | None:
        """Why a running trial should be ended, or None if it should go on.

        It is ended only after both as much time and as many passes as a better trial needed. Time
        alone would end a slow setting that scores more, and passes alone one whose passes are
        cheap.
        """
        if len(validations) < _MIN_VALIDATIONS:
            return None
        last = validations[-1]
        if settings.stopping in ("epochs", "patience") and last["epoch"] >= settings.epochs:
            return None  # the run ends here anyway
        projected = Curve.of(validations).projected_score
        for other in self._finished:
            had_as_much = last[clock_of(last)] >= other.seconds and last["passes"] >= other.passes
            if had_as_much and projected < other.score - max(MARGIN, self.within):
                return f"far behind trial {other.number} after as much time and as many passes"
        return None
