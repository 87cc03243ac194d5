"""Spending one method's budget.

Runs are stored as they end and the search is seeded, so a repeated command walks through the
stored trials in moments and goes on where it stopped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from bench.config.resolve import SettingsLayer
from bench.errors import BadInput
from bench.runs.machine import describe_hardware
from bench.runs.plan import plan_runs
from bench.runs.records import Records
from bench.runs.request import Request
from bench.runs.spec import Placement, Record, RunPolicy, RunSpec
from bench.runs.supervisor import supervise
from bench.tuning.search import Search
from bench.tuning.space import Point, space_of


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


@dataclass(frozen=True)
class Trial:
    """A row of trials.csv. The score is the mean over the seeds; `seconds` is their sum."""

    method: str
    number: int
    settings: Point
    status: str
    error: str | None
    valid_score: float | None
    seconds: float


@dataclass(frozen=True)
class Tuner:
    request: Request
    seeds: int
    budget: Budget
    records: Records
    placement: Placement
    policy: RunPolicy

    def trials(self, defaults: RunSpec) -> Iterator[Trial]:
        """The defaults first. A point that cannot be planned costs nothing."""
        name = defaults.method
        fixed = {key for layer in self.request.layers for key in layer.values}
        search = Search(*space_of(defaults, fixed))
        count, seconds = 0, 0.0
        while not self.budget.is_spent(count, seconds) and (point := search.propose()) is not None:
            try:
                specs = self._plan(name, point)
            except BadInput:
                if count == 0:  # the defaults did plan, so the fault is in the declared space
                    raise
                search.report(None)
                continue
            trial = self._try(specs, count + 1, point)
            search.report(trial.valid_score or 0.0)  # a failure steers the search away
            count, seconds = count + 1, seconds + trial.seconds
            yield trial

    def _plan(self, name: str, point: Point) -> list[RunSpec]:
        tried = SettingsLayer("tuned", {f"{name}.{key}": value for key, value in point.items()})
        request = self.request
        layers = [*request.layers, tried]
        return plan_runs(request.dataset, request.registry, [name], self.seeds, layers).specs

    def _try(self, specs: list[RunSpec], number: int, point: Point) -> Trial:
        scores, seconds = [], 0.0
        for spec in specs:
            record = self._run(spec)
            run = record.run
            if run["status"] != "ok":
                seconds += record.wall_s
                return Trial(spec.method, number, point, run["status"], run["error"], None, seconds)
            # Not wall time, or whoever first needs a kernel would pay for compiling it.
            seconds += run["total_s"] + run["eval_s"]
            scores.append(run["valid_score"])
        return Trial(specs[0].method, number, point, "ok", None, fmean(scores), seconds)

    def _run(self, spec: RunSpec) -> Record:
        run_id = spec.run_id(self.placement, describe_hardware(self.placement.device))
        with self.records.lock(run_id):
            record = self.records.accepted(run_id, spec, self.policy)
            if record is None:
                record = supervise(replace(spec, blind=True), self.placement, self.policy.limits)
                self.records.put(record)
        return record
