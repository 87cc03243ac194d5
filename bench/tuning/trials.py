"""Spending one method's budget: a search, and then more seeds for its finalists.

Runs are stored as they end and the search is seeded, so a repeated command walks through the
stored trials in moments and goes on where it stopped.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Protocol

from bench.errors import BadInput
from bench.results.schema import clock_of
from bench.runs.spec import Record, Row, RunSpec
from bench.tuning.curves import Curve, choose
from bench.tuning.pruning import MARGIN, Pruner
from bench.tuning.search import Search
from bench.tuning.space import Point, Space

PRUNED = "pruned"
FINALISTS = 4
_CONFIRMING_SHARE = 1 / 3  # the most of a budget of seconds that is kept from the search

Prune = Callable[[Sequence[Row]], str | None]


class Runner(Protocol):
    def plan(self, point: Point) -> Sequence[RunSpec]:
        """A spec for each seed of the search and of the confirmation. Raises BadInput."""

    def run(self, spec: RunSpec, prune: Prune | None) -> Record:
        """A run that `prune` ends has the status PRUNED."""


@dataclass(frozen=True)
class Budget:
    """For each method. No trial starts once either is spent."""

    trials: int | None = None
    seconds: float | None = None

    def is_spent(self, trials: int, seconds: float) -> bool:
        return (self.trials is not None and trials >= self.trials) or (
            self.seconds is not None and seconds >= self.seconds
        )

    def __str__(self) -> str:
        parts = {"trials": self.trials, "seconds": self.seconds}
        return " or ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


@dataclass
class Runs:
    """Seeds of one point, which end with the first that does not finish."""

    records: list[Record] = field(default_factory=list)

    @property
    def status(self) -> str:
        return self.records[-1].run["status"] if self.records else "ok"

    @property
    def error(self) -> str | None:
        return self.records[-1].run["error"] if self.records else None

    @property
    def curves(self) -> list[Curve]:
        """Empty after a failure."""
        is_scored = self.status in ("ok", PRUNED)
        return [Curve.of(record.epochs) for record in self.records] if is_scored else []

    @property
    def score(self) -> float | None:
        return fmean(curve.score for curve in curves) if (curves := self.curves) else None

    @property
    def seconds(self) -> float:
        return sum(map(_cost, self.records))

    def time_to_best(self, within: float = 0.0) -> float | None:
        times = [curve.time_to(curve.score - within) for curve in self.curves]
        return fmean(times) if times else None


def _cost(record: Record) -> float:
    """Not wall time, or whoever first needs a kernel would pay for compiling it."""
    if record.run["status"] not in ("ok", PRUNED):
        return record.wall_s
    totals = record.run if record.finished else record.epochs[-1]
    return totals[clock_of(totals)] + totals["eval_s"]


@dataclass
class Trial:
    """A point, its seeds in the search, and as a finalist its further seeds."""

    method: str
    number: int
    settings: Point
    specs: Sequence[RunSpec]
    search: Runs = field(default_factory=Runs)
    confirmation: Runs = field(default_factory=Runs)
    chosen: bool = False

    @property
    def deciding(self) -> Runs:
        """The seeds of the search favour whoever was lucky in it, so new ones are judged alone."""
        further = self.confirmation.records if self.confirmation.status == "ok" else []
        return Runs(further if len(further) > 1 else self.search.records + further)

    def merit(self, within: float) -> float:
        """What the search follows: half the time is worth `within` of score."""
        score, seconds = self.search.score, self.search.time_to_best(within)
        if score is None or seconds is None:
            return -math.inf
        return score - within * math.log2(max(seconds, 1e-6))


@dataclass
class Tuner:
    """One method's trials."""

    runner: Runner
    seeds: int
    confirm: int
    budget: Budget
    within: float
    trials: list[Trial] = field(default_factory=list, init=False)

    def search(self, method: str, space: Space, first: Sequence[Point]) -> Iterator[Trial]:
        """It starts with `first`, led by the defaults. A point that is refused costs nothing."""
        search, pruner = Search(space, first), Pruner(self.within)
        while not self._is_spent() and (point := search.propose()) is not None:
            try:
                trial = Trial(method, len(self.trials) + 1, point, self.runner.plan(point))
            except BadInput:
                if not self.trials:  # the defaults did plan, so the fault is in the declared space
                    raise
                search.report(None)
                continue
            prune: Prune | None = partial(pruner.reason, settings=trial.specs[0].settings)
            for spec in trial.specs[: self.seeds]:
                if trial.search.status == "ok":
                    trial.search.records.append(self.runner.run(spec, prune))
                prune = None  # first seeds are compared with first seeds
            if trial.search.status == "ok":
                pruner.add(trial.number, trial.search.records[0].epochs)
            search.report(trial.merit(self.within))
            self.trials.append(trial)
            yield trial

    def finalists(self) -> list[Trial]:
        """The defaults, the highest score, the quickest near it, and others by their merit."""
        finished = [trial for trial in self.trials if trial.search.status == "ok"]
        if not finished:
            return []
        curves = [Curve.mean(trial.search.curves) for trial in finished]
        least = max(curve.score for curve in curves) - self.within - MARGIN
        near = [trial for trial, c in zip(finished, curves, strict=True) if c.score >= least]
        ranked = [
            *(trial for trial in finished if trial.number == 1),
            finished[choose(curves, 0)],
            finished[choose(curves, self.within)],
            *sorted(near, key=lambda trial: -trial.merit(self.within)),
        ]
        return list({trial.number: trial for trial in ranked}.values())[:FINALISTS]

    def choose(self) -> Trial | None:
        """Give all finalists each further seed in turn, and choose one that never failed."""
        finalists = standing = self.finalists()
        if not finalists:
            return None
        for seed in range(self.seeds, self.seeds + self.confirm):
            if len(standing) < 2 or self.budget.is_spent(0, self._seconds()):
                break
            for trial in standing:
                trial.confirmation.records.append(self.runner.run(trial.specs[seed], None))
            standing = [trial for trial in standing if trial.confirmation.status == "ok"]
        standing = standing or finalists
        chosen = standing[choose([Curve.mean(t.deciding.curves) for t in standing], self.within)]
        chosen.chosen = True
        return chosen

    def _seconds(self) -> float:
        return sum(trial.search.seconds + trial.confirmation.seconds for trial in self.trials)

    def _is_spent(self) -> bool:
        """A budget of seconds must pay for the confirmation too."""
        kept = 0.0
        if self.budget.seconds and len(finalists := self.finalists()) > 1:
            needed = sum(trial.search.seconds for trial in finalists) * self.confirm / self.seeds
            kept = min(needed, _CONFIRMING_SHARE * self.budget.seconds)
        return self.budget.is_spent(len(self.trials), self._seconds() + kept)
