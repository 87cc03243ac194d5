"""A study from its file to its CSVs: a folder and a tuning for each cell, and one race for all."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from bench.config.overrides import Overrides, as_assignments
from bench.config.settings import PER_METHOD, Settings
from bench.contract.support import Unsupported
from bench.data.digests import hash_text
from bench.data.load import StoredDataset
from bench.data.obtain import NotFetched
from bench.errors import BadInput
from bench.results.files import encodable, with_unix_rows
from bench.runs.execute import Executor
from bench.runs.plan import Plan, plan_runs
from bench.runs.progress import say
from bench.runs.race import Race, loading_within
from bench.runs.records import make_folder, write_atomically
from bench.runs.request import Request, format_command
from bench.runs.spec import RunSpec, series_of
from bench.runs.store import Store
from bench.runs.tables import TABLES, read_whole_rows, write_with_backup
from bench.runs.timetable import Cell
from bench.studies.file import ListedCell, error_context, read_study
from bench.studies.tune import FINALISTS, Budget, tune

_TUNING_OVERRUN = 1.3  # a search overruns its seconds by its last trial and its processes' starts


class Study:
    """A study file, planned and ready to run.

    Making one loads its datasets and plans every run, but writes no result.
    """

    def __init__(
        self,
        path: Path,
        flags: Mapping[str, Any],
        assignments: Overrides,
        started: float,
        download: bool = True,
    ) -> None:
        listed = read_study(path, flags, assignments)
        options = listed[0].request.options
        self.out = options.out or Path()
        self.notes: list[str] = []
        self._executor = Executor.configure(options)
        if (self.out / "runs").is_dir() and not any(self.out.glob("*/*-*-*/runs")):
            raise BadInput(f"{self.out} holds the results of a `run`; give the study another `out`")
        typed = dict(flags)
        plugins = typed.pop("plugins", ())
        command = format_command(typed, assignments, {}, plugins, "study", str(path))
        offline = options.model_copy(update={"offline": options.offline or not download})
        cells, needs_fetch = [], False
        for each in listed:
            request = replace(each.request, command=command, options=offline)
            with error_context(f"{path}: {request.name}"), loading_within(options.minutes, started):
                try:
                    if request.methods == []:
                        self.notes.append(f"{request.name}: its two `methods` have none in common")
                    else:
                        cells.append(self._cell(each._replace(request=request)))
                except NotFetched as error:
                    if options.offline:
                        raise
                    needs_fetch = True
                    self.notes.append(f"{request.name} is not planned: run `{error.command}` first")
                except Unsupported as error:
                    self.notes.append(f"{request.name} has no method that can run; {error.notice}")
        if not cells and not needs_fetch:
            raise BadInput(f"{path}: {self.notes[0]}")
        self.race = Race(cells, self._executor, started)

    def describe(self) -> list[str]:
        return [*(f"note: {note}" for note in self.notes), *self.race.describe()]

    def run(self) -> bool:
        """Do the searches and runs that are not stored. Returns whether all of them ended well."""
        make_folder(self.out)
        cells = self.race.cells
        tunings = (cell.searches for cell in cells if isinstance(cell.searches, _CellTuning))
        searches = {s.choice_file: s for each in tunings for s in each.searches if s.chosen is None}
        for choice_file in searches:  # a search in which no trial finished is tried again
            choice_file.unlink(missing_ok=True)
        if cluster := self._executor.cluster:
            tasks, slurm = list(searches.values()), cluster.options
            for index, error in cluster.run(tasks, self.out, slurm.tune_time or slurm.time, say):
                if error:
                    say(f"{tasks[index].method} is not tuned, so it waits: {error}")
        finished = self.race.run()
        self._gather_tables()
        return finished and all(search.chosen is not None for search in searches.values())

    def _cell(self, listed: ListedCell) -> Cell:
        """Plan a cell's runs, and give it its folder and its tuning."""
        request, plan = listed.request, plan_cell(listed.request)
        # The folder is named by what is compared, so that entries can move within the file.
        shared = {k: v for k, v in plan.specs[0].shared.items() if k not in request.sweep}
        swept = sorted(request.sweep.keys() & Settings.model_fields.keys() - set(PER_METHOD))
        digest = hash_text(request.stored.fingerprint, sorted(shared.items()), swept)[:8]
        name = f"{shared.get('task', 'node')}-{shared.get('model', Settings().model)}-{digest}"
        store = Store(self.out / encodable(request.stored.name) / name)
        tuning = None
        if listed.tune:
            tuning = _CellTuning.of(request, listed.tune, store.out, self._executor)
            plan = replace(tuning.plan(plan.methods), references=plan.references)
        return Cell(request, replace(plan, notices=[*listed.notices, *plan.notices]), store, tuning)

    def _gather_tables(self) -> None:
        """Write the study's own CSVs, from the cells' rows that the file currently asks for."""
        ids: dict[Path, set[str]] = {}
        for cell in self.race.cells:
            for row in filter(lambda row: row["run_id"], cell.rows):
                ids.setdefault(cell.store.out, set()).add(row["run_id"])
        with FileLock(self.out / ".lock"):
            for name in TABLES if ids else ():
                tables = ((read_whole_rows(folder / name), keep) for folder, keep in ids.items())
                table = pd.concat(rows[rows["run_id"].isin(keep)] for rows, keep in tables)
                text = with_unix_rows(table.to_csv(index=False, lineterminator="\r\n"))
                # The study keeps its own checksum, so that what a `run` wrote here is backed up.
                for notice in write_with_backup(self.out, self.out / name, text, "hash"):
                    say(f"note: {notice}")


def plan_cell(request: Request, tuned: Overrides | None = None) -> Plan:
    """Plan a cell's runs, with the `tuned` values if there are any.

    A sweep starts from the untuned settings instead if a tuned value cannot work at one of its
    points.
    """
    try:
        swept = plan_runs(request, tuned, with_references=not tuned)
    except BadInput as error:
        if not tuned or not request.sweep:
            raise
        swept = plan_runs(request)
        swept.notices.append(f"the sweep starts from the untuned settings, as {error}")
    if len({bool(spec.columns["sweep"]) for spec in swept.specs}) == 1:
        return swept
    # Swept runs are not ranked, so a swept method also runs without its sweep.
    ranked = plan_runs(replace(request, sweep={}), tuned, with_references=not tuned)
    specs = [*ranked.specs, *(spec for spec in swept.specs if spec.columns["sweep"])]
    notices = list(dict.fromkeys([*ranked.notices, *swept.notices]))
    return replace(ranked, specs=sorted(specs, key=lambda spec: spec.seed), notices=notices)


@dataclass(frozen=True)
class _MethodSearch:
    """The tuning of one method of one cell. It can be pickled, and called as a Slurm job."""

    request: Request
    spec: RunSpec  # the method's run with its defaults
    budget: Budget
    executor: Executor
    choice_file: Path  # JSON: the choice, or null if no trial finished

    @property
    def method(self) -> str:
        return self.spec.method

    @property
    def has_ended(self) -> bool:
        return self.choice_file.exists()

    @property
    def chosen(self) -> Overrides | None:
        """The stored choice, as `METHOD.key` overrides, or None if there is none."""
        with suppress(OSError, ValueError):
            if isinstance(values := json.loads(self.choice_file.read_bytes()), dict):
                return values
        return None

    def __getstate__(self) -> dict[str, Any]:
        """Pickle it without the plug-ins' classes and the cluster.

        A job loads the plug-ins again, and runs its trials on its own node.
        """
        datasets = {k: v for k, v in self.request.cache.items() if isinstance(v, StoredDataset)}
        place = self.executor.placements, self.executor.policy
        request = replace(self.request, cache=datasets)
        return vars(self) | {"request": request, "executor": Executor(*place)}

    def __call__(self, seconds: float | None = None) -> None:
        """Run the search and store its choice. `seconds` bounds each of its runs."""
        make_folder(folder := self.choice_file.parent)
        with FileLock(folder / ".lock"):
            if self.chosen is None:  # another command may have tuned it in the meantime
                trial = tune(self.request, self.method, self.budget, self.executor, folder, seconds)
                values = trial and {f"{self.method}.{k}": v for k, v in trial.point.items()}
                # A search that the deadline cut short had less than the others, so it is not kept.
                if self.executor.left > 0:
                    write_atomically(self.choice_file, json.dumps(values))


@dataclass(frozen=True)
class _CellTuning:
    """The tuning of one cell, as the timetable's `Searches`.

    Each method has a search of its own, so that adding a method leaves the others' choices alone.
    """

    request: Request
    budget: Budget
    searches: Sequence[_MethodSearch]
    folder: Path

    @classmethod
    def of(cls, request: Request, budget: Budget, out: Path, executor: Executor) -> "_CellTuning":
        """Make a search for each of the cell's methods.

        A search's folder is named by the settings that it starts from, and its choice's file also
        by the budget and the machine. A larger budget therefore reuses the trials, and chooses
        again.
        """
        folder, placement, searches = out.resolve() / "tuning", executor.placements[0], []
        for spec in plan_runs(replace(request, sweep={}, seeds=1)).specs:
            user_keys = {key.removeprefix(f"{spec.method}.") for key in request.fixed}
            fixed = sorted(user_keys & {*PER_METHOD, *spec.params})
            search = f"{spec.method}-{hash_text(spec.columns['params'], fixed)[:8]}"
            machine = placement.device.partition(":")[0], placement.threads
            choice = hash_text(series_of(spec.columns), budget.model_dump(), machine)[:8]
            choice_file = folder / search / f"chosen-{choice}.json"
            searches.append(_MethodSearch(request, spec, budget, executor, choice_file))
        return cls(request, budget, searches, folder)

    def __str__(self) -> str:
        stored = sum(search.chosen is not None for search in self.searches)
        return f"{self.budget} each; {stored} of {len(self.searches)} stored"

    def plan(self, methods: list[str]) -> Plan:
        """Plan the runs of these methods with the choices that are stored."""
        tuned = {key: v for search in self.searches for key, v in (search.chosen or {}).items()}
        return plan_cell(replace(self.request, methods=methods), tuned) if methods else Plan([], [])

    def pending(self) -> tuple[list[RunSpec], float]:
        budget, specs = self.budget, [s.spec for s in self.searches if s.chosen is None]
        if budget.seconds:
            return specs, len(specs) * budget.seconds * _TUNING_OVERRUN
        trials = budget.trials or 0
        return specs * (trials * budget.seeds + min(trials, FINALISTS) * budget.confirm), 0.0

    def run(self, executor: Executor, seconds: float | None) -> Plan:
        if seconds:  # a resumed command gives the remaining methods what the first ones had
            make_folder(self.folder)
            memo = self.folder / f".seconds-of-{executor.policy.limits.minutes:g}-minutes"
            with suppress(OSError, ValueError):
                seconds = float(memo.read_text())
            write_atomically(memo, str(seconds))
        for search in self.searches:
            if not executor.cluster and not search.has_ended:
                search(seconds)
            if (chosen := search.chosen) is not None:
                values = {key.partition(".")[2]: value for key, value in chosen.items()}
                say(f"{search.method} is tuned: {as_assignments(values)}")
            elif search.has_ended:
                say(f"{search.method}: no trial finished, so it runs untuned")
        return self.plan([search.method for search in self.searches if search.has_ended])
