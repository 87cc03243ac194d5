"""When a run is validated: after each epoch, by the work done, or at the times of a budget."""

import math
from dataclasses import dataclass, field

from bench.config.settings import Settings

# Training between two validations, in evaluations' worth of work, and as a share of all so far.
SPACING = 4.0
GROWTH = 0.04


@dataclass
class Schedule:
    settings: Settings
    _work: float = field(default=0.0, init=False)
    _slot: int = field(default=0, init=False)

    def is_due(self, work: float, seconds: float, ends_epoch: bool) -> bool:
        """Asked after each step and each epoch. `work` is counted in evaluations."""
        settings, is_due = self.settings, False
        if settings.stopping in ("epochs", "patience"):
            is_due = ends_epoch
        elif settings.stopping == "work" and work >= self._work + max(SPACING, GROWTH * work):
            self._work, is_due = work, True
        if settings.budget is not None and not ends_epoch:
            share = min(seconds / settings.budget, 1)
            earlier, self._slot = self._slot, math.floor(share * settings.validations)
            is_due |= self._slot > earlier
        return is_due

    @property
    def is_spent(self) -> bool:
        """Whether the budget's last validation was due."""
        return self._slot >= self.settings.validations
