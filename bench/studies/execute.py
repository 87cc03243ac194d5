"""Executing a planned study, and gathering its cells' rows into its own CSVs."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from filelock import FileLock

from bench.data.digests import hash_text
from bench.errors import BadInput
from bench.results.cells import with_unix_rows
from bench.results.saved_files import SAVED
from bench.results.schema import TARGET_FOLDER
from bench.runs.adoption import read_whole_rows
from bench.runs.campaign import run_plan
from bench.runs.executor import Executor
from bench.runs.files import backup_path, make_folder, write_atomically
from bench.runs.plan import Plan
from bench.runs.progress import Reporter, say
from bench.runs.records import Records
from bench.runs.spec import Row, RunSpec, series_of
from bench.runs.store import Store
from bench.studies.file import Study
from bench.studies.plan import PlannedCell
from bench.studies.tuning import Tuning, tunings_of


@dataclass(frozen=True)
class Outcome:
    has_rows: bool
    is_complete: bool


@dataclass(frozen=True)
class Job:
    """A cell, and the searches that decide its methods' settings."""

    planned: PlannedCell
    tunings: list[Tuning]
    save: bool

    def plan(self, tunings: Sequence[Tuning]) -> Plan:
        """The runs of the methods of `tunings`, or of all if the cell is not tuned."""
        planned, plan = self.planned, self.planned.plan
        if tunings:
            tuned = {key: v for tuning in tunings for key, v in (tuning.chosen or {}).items()}
            plan = planned.with_tuned(tuned, [tuning.method for tuning in tunings])
        elif self.tunings:
            return Plan([], [])
        save_in = planned.folder.resolve() / SAVED if self.save else None
        return replace(plan, specs=[replace(spec, save_in=save_in) for spec in plan.specs])


def jobs_of(study: Study, cells: Sequence[PlannedCell], executor: Executor) -> list[Job]:
    place = study.options.plugins, executor.placements[0], executor.policy.limits
    return [Job(planned, tunings_of(planned, *place), study.options.save) for planned in cells]


def execute_study(out: Path, jobs: list[Job], executor: Executor, command: str | None) -> Outcome:
    """On this machine cell by cell. Slurm gets all the searches at once, and then all the runs."""
    make_folder(out)
    stores = [Store(job.planned.folder) for job in jobs]
    searches = {t.choice_file: t for job in jobs for t in job.tunings if t.chosen is None}
    for choice_file in searches:  # a search in which no trial finished is tried again
        choice_file.unlink(missing_ok=True)

    def begin(job: Job, store: Store) -> Plan:
        plan = job.plan([tuning for tuning in job.tunings if tuning.has_ended])
        specs = [spec.with_columns(command=command) for spec in plan.specs]
        late = (notice for notice in plan.notices if notice not in job.planned.plan.notices)
        for notice in (*late, *store.begin(specs)):
            say(f"note: {job.planned.cell.name}: {notice}")
        return replace(plan, specs=specs)

    plans: list[Plan] = []
    if cluster := executor.cluster:
        for index, error in cluster.search(list(searches.values()), out, Reporter(0)).items():
            say(f"{list(searches.values())[index].method} is not tuned, so it waits: {error}")
        plans = list(map(begin, jobs, stores))
    ahead = [run for plan, store in zip(plans, stores, strict=False) for run in _runs(plan, store)]

    rows: dict[Path, list[Row]] = {}
    with cluster.submitted(ahead, out, executor.policy, Reporter(0)) if cluster else nullcontext():
        for index, (job, store) in enumerate(zip(jobs, stores, strict=True)):
            say(f"== {job.planned.cell.name}, in {store.folder}")
            for tuning in job.tunings:
                if not cluster and not tuning.has_ended:
                    tuning()
                if tuning.has_ended:
                    say(tuning.describe())
            plan = plans[index] if cluster else begin(job, store)
            if plan.specs:
                rows.setdefault(store.folder, []).extend(run_plan(plan, store, executor.execute))

    run_ids = {folder: {row["run_id"] for row in each} - {None} for folder, each in rows.items()}
    run_ids = {folder: ids for folder, ids in run_ids.items() if ids}
    with FileLock(out / ".lock"):
        for notice in gather_tables(out, run_ids) if run_ids else []:
            say(f"note: {notice}")
    finished = all(row["status"] == "ok" for each in rows.values() for row in each)
    tuned = all(tuning.chosen is not None for tuning in searches.values())
    return Outcome(bool(run_ids), finished and tuned)


def _runs(plan: Plan, store: Store) -> list[tuple[RunSpec, Store]]:
    """All that `run_plan` will execute, with the runs that only give a target."""
    planned = {(series_of(spec.columns), spec.seed) for spec in plan.specs}
    extra = [
        spec for spec in plan.references if (series_of(spec.columns), spec.seed) not in planned
    ]
    targets = [(spec, Store(store.folder / TARGET_FOLDER)) for spec in extra]
    return [*((spec, store) for spec in plan.specs), *targets]


def check_folder(out: Path) -> None:
    if (out / "runs" / ".locks").is_dir():
        raise BadInput(f"{out} holds the results of a `run`; give the study another `out`")


def gather_tables(out: Path, run_ids: Mapping[Path, Collection[str]]) -> list[str]:
    """Returns a notice for each file that was backed up, as it is not what was last written."""
    parts: dict[str, list[pd.DataFrame]] = {"epochs.csv": [], "runs.csv": []}
    for folder, ids in run_ids.items():
        with Records(folder / "runs").lock("tables"):
            for name, tables in parts.items():
                cells = read_whole_rows(folder / name)
                tables.append(cells[cells["run_id"].isin(ids)])
    notices = []
    for name, tables in parts.items():
        path, seal = out / name, out / f".{name}.hash"
        text = with_unix_rows(pd.concat(tables).to_csv(index=False, lineterminator="\r\n"))
        if path.exists():
            content, written = path.read_bytes(), seal.exists() and seal.read_text(errors="replace")
            if content != text.encode() and hash_text(content) != written:
                write_atomically(backup := backup_path(out, path), content)
                notices.append(f"{path} is written anew; it is kept as it was in {backup}")
        write_atomically(path, text)
        write_atomically(seal, hash_text(text.encode()))
    return notices
