"""Giving each method the same search, and writing trials.csv and tuned.yaml.

Columns:
    method, number, settings: The trial, with its point as JSON.
    status, error: A run's status or `pruned`, and the cause.
    valid_score: The mean over the search's seeds, or what a trial had reached when it was ended.
    seconds: What the trial cost in training and validation.
    time_to_best_s, time_to_near_best_s: The mean training time to its best score, and to within
        `--within` of that.
    confirm_seeds, confirm_score, confirm_time_to_near_best_s, confirm_seconds: The same for a
        finalist's further seeds.
    chosen: Whether it is in tuned.yaml.
"""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from bench.config.limits import MAX_COUNTS
from bench.config.overrides import as_assignments, flatten, read_config
from bench.config.settings import Params
from bench.config.yaml_text import as_line, parse_yaml
from bench.errors import BadInput, install_command
from bench.results.files import read_cells, restore
from bench.runs.execute import Executor
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.records import Records, backup_path, make_folder, write_atomically, write_csv
from bench.runs.request import TUNED_AS, TUNED_ON, Request, checksums
from bench.runs.spec import PRUNED, Row
from bench.runs.timetable import LONGEST_S
from bench.studies.curves import MARGIN, choose
from bench.studies.search import Point, Runs, Search, Trial, best_of, confirm

FINALISTS = 4
_CONFIRMING_SHARE = 1 / 3  # at most this much of a budget of seconds is kept for the finalists


class Budget(Params):
    """What each method's search may spend: the options of `tune`, or a study's `tune:` section."""

    trials: int | None = Field(default=None, ge=1, le=MAX_COUNTS["trials"])
    seconds: float | None = Field(default=None, gt=0)
    seeds: int = Field(default=1, ge=1, le=MAX_COUNTS["seeds"])
    confirm: int = Field(default=3, ge=0, le=MAX_COUNTS["seeds"])
    within: float = Field(default=0.005, ge=0, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.trials is None and self.seconds is None:
            raise ValueError("it needs `trials: N` or `seconds: S`, for each method")
        if find_spec("optuna") is None:
            raise ValueError(f"it needs Optuna: {install_command('optuna')}")
        return self

    def __str__(self) -> str:
        parts = {"trials": self.trials, "seconds": self.seconds}
        return " or ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


@dataclass
class Tuner:
    """Spends one method's budget: first on trials, and then on confirming the finalists.

    No trial starts once the budget is spent. `seconds` bounds the training of each run.
    """

    search: Search
    budget: Budget
    seconds: float | None = None

    def explore(self) -> Iterator[Trial]:
        """Run and yield trials until the budget is spent, or the search has no more points."""
        for trial in self.search.explore(self.budget.seeds, self.seconds):
            yield trial
            if self._is_spent():
                return

    def finalists(self) -> list[Trial]:
        """The trials to confirm on further seeds, at most `FINALISTS` of them.

        In order: the defaults, the highest score, the quickest near it, and others near it by their
        merit.
        """
        finished = [trial for trial in self.search.trials if trial.search_runs.status == "ok"]
        if not finished:
            return []
        curves, within = [trial.search_runs.curve for trial in finished], self.budget.within
        min_score = max(curve.score for curve in curves) - within - MARGIN
        near = [trial for trial, c in zip(finished, curves, strict=True) if c.score >= min_score]
        ranked = [
            *(trial for trial in finished if trial.number == 1),
            finished[choose(curves, 0)],
            finished[choose(curves, within)],
            *sorted(near, key=lambda trial: -trial.merit(within)),
        ]
        return list(dict.fromkeys(ranked))[:FINALISTS]

    def choose(self) -> Trial | None:
        """Confirm the finalists on further seeds, and return the best. None if no trial finished.

        One that fails on a further seed is chosen only if all do.
        """
        budget, finalists = self.budget, self.finalists()
        remaining = confirm(
            finalists,
            range(budget.seeds, budget.seeds + budget.confirm),
            lambda trial, seed: self.search.run(trial.specs[seed], self.seconds),
            lambda trials: len(trials) > 1 and self._spent_s() < (budget.seconds or math.inf),
        )
        return best_of(remaining or finalists, budget.within) if finalists else None

    def _spent_s(self) -> float:
        return sum(
            trial.search_runs.seconds + trial.confirm_runs.seconds for trial in self.search.trials
        )

    def _is_spent(self) -> bool:
        """Whether the search must stop. A budget of seconds keeps some back for the finalists."""
        budget, reserved = self.budget, 0.0
        if budget.seconds and len(finalists := self.finalists()) > 1:
            searched_s = sum(trial.search_runs.seconds for trial in finalists)
            needed = searched_s * budget.confirm / budget.seeds
            reserved = min(needed, _CONFIRMING_SHARE * budget.seconds)
        is_over = self._spent_s() + reserved >= (budget.seconds or math.inf)
        return is_over or len(self.search.trials) >= (budget.trials or math.inf)


def tune(
    request: Request,
    method: str,
    budget: Budget,
    executor: Executor,
    folder: Path,
    seconds: float | None = None,
) -> Trial | None:
    """Search one method's settings, and add it to the folder's files. None if no trial finished."""
    request = replace(request, seeds=budget.seeds + budget.confirm, sweep={})
    store, within = Records(folder / "trials", blind=True), budget.within
    search = Search(request, method, executor, store, within)
    settings = search.plan({})[0].settings
    is_endless = settings.stopping == "work" and settings.budget is None
    tuner = Tuner(search, budget, seconds or (LONGEST_S if is_endless else None))
    for trial in tuner.explore():
        say(_describe(method, trial, trial.search_runs, within))
    chosen = tuner.choose()
    for trial in (trial for trial in search.trials if trial.confirm_runs.records):
        say(f"finalist {_describe(method, trial, trial.confirm_runs, within)}")
    with store.lock("tables"):
        path = folder / "tuned.yaml"
        others = _earlier_choices(request, path) if path.exists() else {}
        rows = [_row(method, trial, trial is chosen, within) for trial in search.trials]
        _write_trials(folder / "trials.csv", method, rows)
        if chosen:
            heading = (
                f"# Chosen on the validation scores of {request.stored.name!r}; see trials.csv.\n"
                f"# Of a method's finalists, the first to come within {within:g} of the best score."
            )
            write_config(path, heading, request, others | {method: chosen.point})
    return chosen


def tune_all(request: Request, budget: Budget) -> bool:
    """Tune each method in turn, and print the choices. Returns whether every one has a choice."""
    executor, plan = Executor.configure(request.options), plan_runs(request)
    make_folder(folder := request.folder(f"tuning-{plan.specs[0].settings.task}"))
    for notice in plan.notices:
        say(f"note: {notice}")
    say(f"Each method gets {budget}, and the default rule at most {LONGEST_S:g} s a run")
    chosen = {method: tune(request, method, budget, executor, folder) for method in plan.methods}
    for method, trial in chosen.items():
        print(_describe_choice(method, trial, budget.within))
    if tuned := [method for method, trial in chosen.items() if trial]:
        command = request.run_command({}, {}, methods=tuned, config=folder / "tuned.yaml")
        print(f"Use them with: {command}")
    return len(tuned) == len(chosen)


def _describe_choice(method: str, trial: Trial | None, within: float) -> str:
    if trial is None:
        return f"{method}: no trial finished"
    warnings = [record.run["warnings"] for record in trial.deciding_runs.records]
    if trial.confirm_runs.status != "ok":
        warnings.append("every finalist failed on a further seed")
    caveats = "".join(f"; {warning}" for warning in dict.fromkeys(filter(None, warnings)))
    return f"chose {_describe(method, trial, trial.deciding_runs, within)}{caveats}"


def write_config(
    path: Path, heading: str, request: Request, chosen: Mapping[str, Point], **more: Any
) -> None:
    """Write a `--config` file with the chosen settings and all that the user fixed.

    It also holds the graph's fingerprint and checksums of the values, by which a run can tell that
    it is on another graph or that the file was edited.
    """
    values = more | _shared(request)
    for name, point in chosen.items():
        fixed = {
            k.partition(".")[2]: v for k, v in request.fixed.items() if k.startswith(f"{name}.")
        }
        values[name] = fixed | point
    if request.read_keys.given:
        values["read"] = request.read_keys.given
    values[TUNED_AS] = list(checksums(_as_read(values, *more, TUNED_ON, "read")).values())
    write_atomically(path, "\n".join([heading, *(as_line(k, v) for k, v in values.items()), ""]))


def _shared(request: Request) -> dict[str, Any]:
    """The keys of the file that belong to no method: the fingerprint and the fixed settings."""
    fixed = {key: value for key, value in request.fixed.items() if "." not in key}
    return {TUNED_ON: request.stored.fingerprint} | fixed


def _as_read(values: Mapping[str, Any], *without: str) -> dict[str, Any]:
    """The values as `--config` will read them back, less the keys in `without`."""
    lines = (as_line(key, value) for key, value in values.items() if key not in without)
    return flatten(parse_yaml("\n".join(lines), "the settings") or {})


def _earlier_choices(request: Request, path: Path) -> dict[str, Point]:
    """Read the methods' choices from an earlier tuned.yaml, so that the new file keeps them.

    If that file is for another problem or was edited, it is moved to backups/ with its trials.csv,
    and no choice is kept.
    """
    with suppress(BadInput):
        values = {k: v for k, v in read_config(path).items() if not k.startswith("read.")}
        sums = values.pop(TUNED_AS, None)
        is_same = {k: v for k, v in values.items() if "." not in k} == _as_read(_shared(request))
        values.pop(TUNED_ON, None)
        if is_same and (sums is None or set(sums) == set(checksums(values).values())):
            choices: dict[str, Point] = {}
            for key, value in values.items():
                method, dot, setting = key.partition(".")
                if dot:
                    choices.setdefault(method, {})[setting] = value
            return choices
    for file in filter(Path.exists, (path, path.with_name("trials.csv"))):
        file.rename(backup := backup_path(path.parent, file))
        say(f"note: {file} is of another search, or was edited; it is kept as {backup}")
    return {}


def _write_trials(path: Path, method: str, rows: list[Row]) -> None:
    """Replace the method's rows, and keep those of the others."""
    earlier = []
    if path.exists():
        try:
            stored = read_cells(path).map(restore).to_dict("records")
            earlier = [row for row in stored if row.get("method") != method]
        except BadInput:
            path.rename(backup_path(path.parent, path))
    if rows:
        write_csv(path, list(rows[0]), [*earlier, *rows])


def _row(method: str, trial: Trial, is_chosen: bool, within: float) -> Row:
    """The trial's row of trials.csv."""
    first, further = trial.search_runs, trial.confirm_runs
    return {
        "method": method,
        "number": trial.number,
        "settings": json.dumps(trial.point),
        "status": first.status,
        "error": first.error or further.error,
        "valid_score": first.score,
        "seconds": first.seconds,
        "time_to_best_s": first.time_to_best(),
        "time_to_near_best_s": first.time_to_best(within),
        "confirm_seeds": len(further.records),
        "confirm_score": further.score,
        "confirm_time_to_near_best_s": further.time_to_best(within),
        "confirm_seconds": further.seconds if further.records else None,
        "chosen": is_chosen,
    }


def _describe(method: str, trial: Trial, runs: Runs, within: float) -> str:
    outcome = runs.error if runs.status == PRUNED else f"{runs.status}: {runs.error}"
    if runs.status == "ok":
        outcome = f"valid {runs.score:.4f}, near it after {runs.time_to_best(within):.2f} s"
        if len(runs.records) > 1:
            outcome += f", on {len(runs.records)} seeds"
    return f"{method} trial {trial.number}: {outcome} ({as_assignments(trial.point)})"
