"""Optuna's TPE over a discrete space, without repeats. The same scores give the same proposals."""

from collections.abc import Sequence
from math import prod

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from bench.tuning.space import Point, Space, is_ordered

_RANDOM_TRIALS = 5
_ASKS = 10  # for a new point, before a random one is taken


class Search:
    """`propose` a point, then `report` its score, or nothing if it cannot run."""

    def __init__(self, space: Space, first: Sequence[Point], seed: int = 0) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._rng = space, np.random.default_rng(seed)
        self._distributions = {key: _positions(choices) for key, choices in space.items()}
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        for point in first:
            self._study.enqueue_trial({key: space[key].index(point[key]) for key in space})
        self._seen: set[tuple[int, ...]] = set()

    def propose(self) -> Point | None:
        """A point not yet proposed, or None when the space is used up."""
        if len(self._seen) == prod(map(len, self._space.values())):
            return None
        asks = 0
        while True:
            if asks >= _ASKS:
                self._study.enqueue_trial(dict(zip(self._space, self._unseen(), strict=True)))
            self._trial, asks = self._study.ask(self._distributions), asks + 1
            positions = tuple(self._trial.params[key] for key in self._space)
            if positions not in self._seen:
                self._seen.add(positions)
                return {key: self._space[key][self._trial.params[key]] for key in self._space}
            self.report(None)

    def report(self, score: float | None) -> None:
        state = optuna.trial.TrialState.FAIL if score is None else None
        self._study.tell(self._trial, score, state)

    def _unseen(self) -> tuple[int, ...]:
        while True:
            positions = tuple(int(self._rng.integers(len(c))) for c in self._space.values())
            if positions not in self._seen:
                return positions


def _positions(choices: list) -> BaseDistribution:
    """Numbers keep their order, so that a good value speaks for its neighbours."""
    if is_ordered(choices):
        return IntDistribution(0, len(choices) - 1)
    return CategoricalDistribution(range(len(choices)))
