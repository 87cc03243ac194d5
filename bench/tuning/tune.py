"""Tuning every method in turn, and writing trials.csv and tuned.yaml."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.results.cells import encodable
from bench.runs.files import as_cells, write_atomically, write_csv
from bench.runs.machine import describe_hardware
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.records import Records
from bench.runs.request import Request
from bench.runs.spec import Limits, Placement, Record, Row, RunPolicy, RunSpec
from bench.runs.supervisor import supervise
from bench.tuning.config_file import describe_point, method_line, shared_lines
from bench.tuning.space import Point, first_points, plan_point, space_of
from bench.tuning.trials import PRUNED, Budget, Prune, Runs, Trial, Tuner

CONFIRM = 3


def tune(
    request: Request,
    methods: Sequence[str] | None,
    seeds: int,
    budget: Budget,
    within: float,
    out: Path | None,
    placement: Placement,
    limits: Limits,
    confirm: int = CONFIRM,
    command: Callable[[Path, list[str]], str] | None = None,
) -> bool:
    """Whether every method had a trial that finished.

    `command` makes the line to print, from the path of tuned.yaml and the methods in it.
    """
    plan = plan_runs(request.dataset, request.registry, methods, 1, request.layers)
    task = plan.specs[0].settings.task
    folder = out or Path("results", encodable(request.dataset.name), f"tuning-{task}")
    records = Records(folder / "trials", blind=True)
    for notice in plan.notices:
        say(f"note: {notice}")
    heading = [
        f"# Chosen on the validation scores of {request.dataset.name!r}: {budget} for each method, "
        f"{seeds} seed(s) a trial and up to {confirm} more a finalist.",
        f"# Of the finalists, the first to come within {within:g} of the best score.",
    ]

    trials: list[Trial] = []
    best: dict[str, Trial] = {}

    def write() -> None:
        rows = [as_cells(_row(trial, within)) for trial in trials]
        with records.lock("tables"):
            write_csv(folder / "trials.csv", list(rows[0]), rows)
            if best:
                lines = [*heading, *shared_lines(request)] + [
                    f"{method_line(request, name, t.settings)}  # valid {t.deciding.score:.4f}"
                    for name, t in best.items()
                ]
                write_atomically(folder / "tuned.yaml", "\n".join(lines) + "\n")

    for defaults in plan.specs:
        name, policy = defaults.method, RunPolicy(limits)
        runner = _StoredRunner(request, name, seeds + confirm, records, placement, policy)
        tuner = Tuner(runner, seeds, confirm, budget, within)
        space, point = space_of(defaults, request)
        for trial in tuner.search(name, space, first_points(space, point)):
            trials.append(trial)
            write()
            say(_describe(trial, trial.search, within))
        if chosen := tuner.choose():
            best[name] = chosen
            write()
        for trial in (trial for trial in tuner.trials if trial.confirmation.records):
            say(f"finalist {_describe(trial, trial.confirmation, within)}")

    for name in (spec.method for spec in plan.specs):
        print(
            _describe_choice(best[name], within) if name in best else f"{name}: no trial finished"
        )
    if best and command:
        print(f"Use them with: {command(folder / 'tuned.yaml', list(best))}")
    return len(best) == len(plan.specs)


@dataclass(frozen=True)
class _StoredRunner:
    request: Request
    method: str
    seeds: int
    records: Records
    placement: Placement
    policy: RunPolicy

    def plan(self, point: Point) -> list[RunSpec]:
        return plan_point(self.request, self.method, point, self.seeds)

    def run(self, spec: RunSpec, prune: Prune | None) -> Record:
        """A pruned run is stored as one that timed out, and stands while its curve is hopeless."""
        run_id = spec.run_id(self.placement, describe_hardware(self.placement.device))
        with self.records.lock(run_id):
            if pruned := _as_pruned(self.records.get(run_id), prune):
                return pruned
            record = self.records.accepted(run_id, spec, self.policy)
            if record is None or record.run["error"] == PRUNED:
                record = supervise(
                    replace(spec, blind=True),
                    self.placement,
                    self.policy.limits,
                    end_early=lambda run: PRUNED if prune and prune(run.validations) else None,
                )
                self.records.put(record)
        return _as_pruned(record, prune) or record


def _as_pruned(record: Record | None, prune: Prune | None) -> Record | None:
    if record and record.run["error"] == PRUNED and prune and (reason := prune(record.epochs)):
        return replace(record, run=record.run | {"status": PRUNED, "error": reason})
    return None


def _row(trial: Trial, within: float) -> Row:
    search, confirmation = trial.search, trial.confirmation
    return {
        "method": trial.method,
        "number": trial.number,
        "settings": json.dumps(trial.settings),
        "status": search.status,
        "error": search.error or confirmation.error,
        "valid_score": search.score,
        "seconds": search.seconds,
        "time_to_best_s": search.time_to_best(),
        "time_to_near_best_s": search.time_to_best(within),
        "confirm_seeds": len(confirmation.records),
        "confirm_score": confirmation.score,
        "confirm_time_to_near_best_s": confirmation.time_to_best(within),
        "confirm_seconds": confirmation.seconds if confirmation.records else None,
        "chosen": trial.chosen,
    }


def _describe(trial: Trial, runs: Runs, within: float) -> str:
    outcome = f"{runs.status}: {runs.error}"
    if runs.status == "ok":
        outcome = f"valid {runs.score:.4f}, near it after {runs.time_to_best(within):.2f} s"
        outcome += f", on {len(runs.records)} seeds" * (len(runs.records) > 1)
    return f"{trial.method} trial {trial.number}: {outcome} ({describe_point(trial.settings)})"


def _describe_choice(trial: Trial, within: float) -> str:
    doubts = [record.run["warnings"] for record in trial.deciding.records]
    if trial.confirmation.status != "ok":
        doubts.append("every finalist failed on a further seed")
    warning = "".join(f"; {doubt}" for doubt in dict.fromkeys(filter(None, doubts)))
    return f"chose {_describe(trial, trial.deciding, within)}{warning}"
