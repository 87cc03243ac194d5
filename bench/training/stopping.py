"""When a run ends. A rule sees the validations so far, and reads no clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from bench.config.settings import Settings

# Less than this is not progress: in the score, and as a share of the validation loss.
SCORE_GAIN = 0.0005
LOSS_GAIN = 0.01
# Progress doubles a run, so a long one must show more: up to this much, by so many steps.
LONG_SCORE_GAIN, LONG_LOSS_GAIN, LONG_STEPS = 0.002, 0.03, 1000
# The work rule waits for all three: steps, validations, and a share of the steps before them.
PATIENT_STEPS = 150
PATIENT_VALIDATIONS = 10
PATIENT_SHARE = 1.0
# A run is still improving if its last quarter gained this much, in the same two measures.
_LATE_SCORE_GAIN = 0.003
_LATE_LOSS_GAIN = 0.03


class Validation(NamedTuple):
    epoch: int
    ends_epoch: bool
    steps: int
    score: float
    loss: float  # on the validation part


class StoppingRule(Protocol):
    def update(self, validation: Validation) -> str | None:
        """The `stop_reason`, if the run should end here."""


@dataclass
class WorkRule:
    """Ends a run that has done much work since its score rose or its validation loss fell.

    An epoch may be 2 steps or 300, so none is counted. The steps protect a method with few and
    large ones. Validations are spaced by work, and protect one with many small steps. The share
    protects a slow and steady climb.
    """

    scale: float = 1.0
    _score: float = field(default=-math.inf, init=False)
    _loss: float = field(default=math.inf, init=False)
    _least_fall: float = field(default=0.0, init=False)
    _steps: int = field(default=0, init=False)
    _waited: int = field(default=0, init=False)

    def update(self, validation: Validation) -> str | None:
        if self._score == -math.inf:  # a loss that tends to 0 always falls by a share of itself
            self._least_fall = 0.1 * LOSS_GAIN * validation.loss
        length = min(1, validation.steps / LONG_STEPS) / max(1, self.scale)
        rose = validation.score >= self._score + max(SCORE_GAIN, length * LONG_SCORE_GAIN)
        share = max(LOSS_GAIN, length * LONG_LOSS_GAIN)
        fell = validation.loss < min((1 - share) * self._loss, self._loss - self._least_fall)
        self._score = validation.score if rose else self._score
        self._loss = validation.loss if fell else self._loss
        if rose or fell:
            self._steps, self._waited = validation.steps, 0
            return None
        self._waited += 1
        patience = self.scale * max(PATIENT_STEPS, PATIENT_SHARE * self._steps)
        has_waited = self._waited >= self.scale * PATIENT_VALIDATIONS
        return "converged" if has_waited and validation.steps - self._steps >= patience else None


@dataclass
class Patience:
    """Ends a run after so many epochs without a higher score."""

    epochs: int
    _score: float = field(default=-math.inf, init=False)
    _epoch: int = field(default=0, init=False)

    def update(self, validation: Validation) -> str | None:
        if validation.score > self._score:
            self._score, self._epoch = validation.score, validation.epoch
        has_waited = validation.ends_epoch and validation.epoch - self._epoch >= self.epochs
        return "patience" if has_waited else None


@dataclass
class EpochLimit:
    epochs: int

    def update(self, validation: Validation) -> str | None:
        return "epochs" if validation.ends_epoch and validation.epoch >= self.epochs else None


def stopping_rules(settings: Settings) -> list[StoppingRule]:
    """The rules of a run, which ends when one gives a reason. `Schedule` enforces a budget."""
    work, limit = WorkRule(settings.patience_scale), EpochLimit(settings.epochs)
    rules: dict[str, list[StoppingRule]] = {
        "work": [work],
        "epochs": [limit, work],
        "patience": [Patience(settings.patience), limit],
        "budget": [],
    }
    return rules[settings.stopping]


def is_improving(history: Sequence[Validation]) -> bool:
    """Whether the score or the loss gained clearly in the last quarter of the run's steps."""
    earlier = [v for v in history if v.steps <= 0.75 * history[-1].steps]
    if not earlier:
        return True
    score, loss = max(v.score for v in earlier), min(v.loss for v in earlier)
    least_fall = _LATE_LOSS_GAIN * max(loss, 0.1 * history[0].loss)
    return any(v.score >= score + _LATE_SCORE_GAIN or v.loss < loss - least_fall for v in history)
