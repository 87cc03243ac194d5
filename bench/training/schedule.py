"""When a run is validated: after each epoch, by the work done, or at the times of a budget."""

import math
from dataclasses import dataclass, field

from bench.config.settings import Settings

# Training between two validations, in evaluations' worth of work, and as a share of all so far.
SPACING = 4.0
GROWTH = 0.04
# Most targets are reached early, so while its score rises a run is also validated at these marks.
_EARLY = (0.25, 0.5, 1, 2, 3, 6, 10, 14, 18)


@dataclass
class Schedule:
    """Decides when a run is validated, and when its time is spent.

    `seconds` is what the command allows the run, which ends it as a budget does.
    """

    settings: Settings
    seconds: float | None = None
    is_rising: bool = field(default=True, init=False)  # as of the last validation
    is_spent: bool = field(default=False, init=False)
    # Whether the validation that is due only refines the curve. No stopping rule counts it.
    is_extra: bool = field(default=False, init=False)
    _work: float = field(default=0.0, init=False)
    _early: int = field(default=0, init=False)
    _slot: int = field(default=0, init=False)

    def is_due(self, work: float, seconds: float, ends_epoch: bool) -> bool:
        """Whether to validate now. Ask after each step and epoch, with `work` in evaluations."""
        settings, is_due, is_early = self.settings, False, False
        if settings.stopping in ("epochs", "patience"):
            is_due = ends_epoch
        elif settings.stopping == "work":
            if work >= self._work + max(SPACING, GROWTH * work):
                self._work, is_due = work, True
            passed, self._early = self._early, sum(work >= mark for mark in _EARLY)
            is_early = self._early > passed and self.is_rising
        if settings.budget is not None and not ends_epoch:
            share = min(seconds / settings.budget, 1)
            earlier, self._slot = self._slot, math.floor(share * settings.validations)
            is_due |= self._slot > earlier
        is_over = self.seconds is not None and seconds >= self.seconds and not ends_epoch
        self.is_spent = is_over or self._slot >= settings.validations
        self.is_extra = is_early and not is_due
        return is_due or is_early or self.is_spent
