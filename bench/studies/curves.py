"""Validation curves, from which a choice takes both its score and its time, and pruning by them."""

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
_LEAST_VALIDATIONS = 3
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


class _Finished(NamedTuple):
    """A trial's best score, and what it took to come near that."""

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
        best = Curve.of(validations).score
        near = next(row for row in validations if row["valid_score"] >= best - self.within)
        self._finished.append(_Finished(number, best, near[clock_of(near)], near["passes"]))

    def reason(self, validations: Sequence[Row], settings: Settings) -> str | None:
        """Time alone would end a slow setting that scores more, and passes alone a cheap one."""
        if len(validations) < _LEAST_VALIDATIONS:
            return None
        last = validations[-1]
        if settings.stopping in ("epochs", "patience") and last["epoch"] >= settings.epochs:
            return None  # nothing is left to save
        hoped = Curve.of(validations).projected_score
        for other in self._finished:
            had_as_much = last[clock_of(last)] >= other.seconds and last["passes"] >= other.passes
            if had_as_much and hoped < other.score - max(MARGIN, self.within):
                return f"far behind trial {other.number} after as much time and as many passes"
        return None
