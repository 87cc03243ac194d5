"""Ending a trial that will be neither the best nor the quickest.

The rule reads only curves that are stored, so a repeated command prunes the same trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.config.settings import Settings
from bench.results.schema import clock_of
from bench.runs.spec import Row
from bench.tuning.curves import Curve

MARGIN = 0.01
_LEAST_VALIDATIONS = 3


class _Finished(NamedTuple):
    """A trial's best score, and what it took to come near that."""

    number: int
    score: float
    seconds: float
    passes: float


@dataclass
class Pruner:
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
