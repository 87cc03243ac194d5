"""A command's runs from start to end: the plan, the targets, and then the methods, seed by seed."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from bench.config.overrides import as_assignments
from bench.errors import BadInput
from bench.results.schema import SAVED_FOLDER
from bench.results.target import Target, target_under
from bench.results.warnings import GRAPH_FREE, is_at_chance, is_busy
from bench.runs.execute import Executor, Job
from bench.runs.plan import plan_runs
from bench.runs.progress import outcome_of
from bench.runs.records import make_folder
from bench.runs.request import Request
from bench.runs.seats import Launch, launched_size
from bench.runs.spec import Record, goal_of, panel_of
from bench.runs.store import Store, Targets
from bench.runs.supervisor import start_fork_server
from bench.runs.timetable import Cell, Timetable

# Seconds reserved for the figures and the report: a fixed part, and one for each panel, drawn
# series and run. They are about twice what two cores need.
_REPORT_S, _PANEL_S, _SERIES_S, _RUN_S = 6.0, 4.0, 0.6, 0.02


class Race:
    """Runs every method and seed of some cells, after finding their targets.

    `started` is when the command began, by `time.monotonic`. With `draws`, time is reserved for the
    figures and the report.
    """

    def __init__(
        self, cells: Sequence[Cell], executor: Executor, started: float, draws: bool = True
    ) -> None:
        self._executor, self._reporter = executor, executor.reporter
        self._minutes = executor.policy.limits.minutes
        for spec in (spec for cell in cells for spec in cell.plan.specs):
            executor.check(spec)
        # Small graphs go first, as they leave the most unused time for the others.
        self.cells = sorted(cells, key=lambda cell: cell.plan.specs[0].work if self._minutes else 0)
        self._found: Targets = {}  # the exact model's, in any cell so far
        self._count, self._total = 0, sum(len(cell.plan.specs) for cell in cells)
        self.timetable = Timetable(self.cells, executor, started, _drawing_s(cells) if draws else 0)

    @classmethod
    def of(
        cls,
        request: Request,
        started: float,
        quiet: bool = False,
        draws: bool = True,
        launch: Launch | None = None,
    ) -> "Race":
        """Plan the race of one request. All bad input is refused before this returns."""
        executor = Executor.configure(request.options, quiet)
        executor.launch = launch
        with loading_within(request.options.minutes, started):
            plan = plan_runs(request, with_references=True)
        return cls([Cell(request, plan, Store(request.folder()))], executor, started, draws)

    def describe(self) -> list[str]:
        """The plan as lines of text. Raises BadInput if it does not fit in the minutes."""
        lines, summary = [], list(self.timetable.describe())
        for cell in self.cells:
            request, first = cell.request, cell.plan.specs[0]
            shared = {"task": first.settings.task, "model": first.settings.model}
            shared = {k: v for k, v in (shared | first.shared).items() if k not in request.sweep}
            parts = {
                "settings": as_assignments(shared),
                "methods": ", ".join(cell.plan.methods),
                "sweep": as_assignments(request.sweep),
                "tuning": cell.searches,
                "seeds": request.seeds,
                "folder": cell.store.out,
            }
            lines.append(request.name or request.stored.name)
            lines += [f"  {key:<10}{text}" for key, text in parts.items() if text]
            lines += [f"  note: {notice}" for notice in cell.plan.notices]
        return lines + summary

    def announce(self) -> None:
        """Print the plan. Raises BadInput if it does not fit, or a folder cannot be written."""
        lines = self.describe()
        for cell in self.cells:
            make_folder(cell.store.out)
        for line in lines:
            self._reporter.say(line)

    def run(self) -> bool:
        """Do the runs and fill each cell's `rows`. Returns whether all have the status `ok`."""
        # Slurm gets all cells at once. Locally, a cell is finished before the next one starts.
        for cells in [self.cells] if self._executor.cluster else [[cell] for cell in self.cells]:
            for cell in cells:
                if cell.request.name:
                    self._reporter.say(f"== {cell.request.name}, in {cell.store.out}")
                self._note(cell.store.begin(cell.plan.specs))
            try:
                self._run_references(cells)
                for cell in cells:
                    self._tune(cell)
                self._run_rounds(cells)
            finally:
                for cell in cells:
                    self._conclude(cell)
        rows = [row for cell in self.cells for row in cell.rows]
        if self._minutes and len(rows) < self._total:
            self._note([f"{self._total - len(rows)} runs did not fit; the same command does them"])
        return sum(row["status"] == "ok" for row in rows) == self._total

    def _run_references(self, cells: Sequence[Cell]) -> None:
        """Run the references, and print each target.

        They are the exact model where a target is missing, and the `mlp` control if the request
        leaves it out.
        """
        self._estimate_end()
        jobs: dict[tuple[Any, ...], Job] = {}
        for cell in cells:
            known = self._targets(cell)  # an earlier cell may have found one
            for spec in self.timetable.start_references(cell):
                goal = goal_of(spec.columns)
                key = (cell.store.out, goal) if spec.method == GRAPH_FREE else goal
                if key not in known and key not in jobs:
                    cell.store.references.begin([spec])
                    jobs[key] = self.timetable.job(spec, cell.store.references)

        def done(job: Job, record: Record, _: bool) -> None:
            name = "The mlp control" if job.spec.method == GRAPH_FREE else "The exact model"
            self._reporter.say(f"{name}: {outcome_of(record.run)}", with_time=True)

        records = self._executor.execute(list(jobs.values()), done)
        for job, record in zip(jobs.values(), records, strict=True):
            if record and record.finished and job.spec.method != GRAPH_FREE:
                assert isinstance(job.store, Store)
                scores = [row["valid_score"] for row in record.epochs]
                score = target_under(scores, job.spec.valid_size)
                target = {"target": score, "target_source": "full-graph"}
                has_learnt = not is_at_chance(record.run["warnings"])
                job.store.conclude(targets={goal_of(record.run): target} if has_learnt else {})
        for cell in cells:
            targets = self._targets(cell)
            for goal in dict.fromkeys(goal_of(spec.columns) for spec in cell.plan.specs):
                text = "none, as the exact model has no score above chance; --set target=SCORE"
                if columns := targets.get(goal):
                    origin = Target(*columns.values()).origin
                    text = f"a validation score of {columns['target']:.4g}, {origin}"
                self._reporter.say(f"Target: {text}")

    def _tune(self, cell: Cell) -> None:
        """Run the cell's searches, if it has any, and plan its runs with what they chose."""
        if searches := cell.searches:
            seconds = self.timetable.share() if self._minutes else None
            plan = searches.run(self._executor, seconds)
            self._note([notice for notice in plan.notices if notice not in cell.plan.notices])
            cell.plan, cell.searches = plan, None
            self.timetable.replan(cell)

    def _run_rounds(self, cells: Sequence[Cell]) -> None:
        targets = {cell: self._targets(cell) for cell in cells}
        rounds = [each for each in self.timetable.rounds if each.cell in cells]
        # With --minutes, a round's seconds depend on what earlier ones used, so it waits for them.
        has_devices = len(self._executor.placements) > 1
        all_at_once = self._executor.cluster or (has_devices and not self._minutes)
        for batch in [rounds] if all_at_once else ([each] for each in rounds):
            self._estimate_end()
            jobs, job_cells = [], []
            for each in batch:
                cell = each.cell
                save_in = (
                    cell.store.out.resolve() / SAVED_FOLDER if cell.request.options.save else None
                )
                for job in self.timetable.start(each) or []:
                    spec = job.spec.with_columns(**targets[cell].get(goal_of(job.spec.columns), {}))
                    jobs.append(replace(job, spec=replace(spec, save_in=save_in)))
                    job_cells.append(cell)
            records = self._executor.execute(jobs, self._on_run_end)
            self._repeat_busy(jobs, records)
            for cell, record in zip(job_cells, records, strict=True):
                if record:
                    cell.rows.append(record.run)

    def _repeat_busy(self, jobs: Sequence[Job], records: list[Record | None]) -> None:
        """Repeat the runs that other work on the machine slowed down, and update `records`.

        It stops when time is short, or when a repeat fails or is slowed down too.
        """
        for index, (job, record) in enumerate(zip(jobs, records, strict=True)):
            if record is None or not is_busy(record.run) or self._executor.cluster:
                continue
            if not self.timetable.can_spare(record.wall_s):
                return
            (again,) = self._executor.execute([replace(job, force=True)])
            if again is None or not again.finished:
                return
            records[index] = again
            self._reporter.say(f"Again, {job.spec.name}: {outcome_of(again.run)}")
            if is_busy(again.run):
                return

    def _on_run_end(self, job: Job, record: Record, was_stored: bool) -> None:
        self._count += 1
        self.timetable.costs.learn(record)
        text = f"[{self._count}/{self._total}] {job.spec.name}: {outcome_of(record.run)}"
        if job.store.is_failed_repeat(record.run):
            text += " (the finished run is kept)"
        self._reporter.say(f"{text} (stored)" if was_stored else text, with_time=not was_stored)

    def _conclude(self, cell: Cell) -> None:
        """Write the folder's CSVs, and give the cell's rows their targets and warnings."""
        self._note(cell.store.conclude(cell.plan.specs, self._targets(cell)))
        for index, row in enumerate(cell.rows):
            if row["status"] == "ok" and (record := cell.store.get(row["run_id"])):
                cell.rows[index] = record.run

    def _targets(self, cell: Cell) -> Targets:
        """The cell's targets, by goal.

        A stored target is replaced only by one that the user gives, or by an edit of the card that
        it came from. A cell without one takes what the exact model gave an earlier cell, so that
        the same problem from memory and from disk races to one score.
        """
        targets = dict(cell.store.targets())
        found = {goal: t for goal, t in targets.items() if t["target_source"] == "full-graph"}
        self._found = {**found, **self._found}
        for columns in (spec.columns for spec in cell.plan.specs if spec.seed == 0):
            source, goal = columns["target_source"], goal_of(columns)
            earlier = targets.get(goal, columns)["target_source"]
            if source == "user" or (source and earlier == source):
                targets[goal] = {"target": columns["target"], "target_source": source}
        return {**self._found, **targets}

    def _estimate_end(self) -> None:
        """Without --minutes, give the reporter a new estimate of when the command will end."""
        if not self._minutes and not self._executor.cluster:
            most_s = self.timetable.most_s()
            self._reporter.end = most_s and time.monotonic() + most_s

    def _note(self, notices: Sequence[str]) -> None:
        for notice in notices:
            self._reporter.say(f"note: {notice}")


@contextmanager
def race_of(
    request: Request, started: float, quiet: bool = False, draws: bool = True
) -> Iterator[Race | None]:
    """Yield the request's race, or None on torchrun's ranks other than 0.

    Those ranks first train their part of every run that rank 0 starts.
    """
    if launched_size() == 1 or request.most_ranks == 1:
        yield Race.of(request, started, quiet, draws)
        return
    with closing(Launch()) as launch:
        try:
            race = Race.of(request, started, quiet or launch.rank > 0, draws, launch)
        except BadInput as error:
            launch.report_ready(str(error))
            raise
        specs = race.cells[0].plan.specs
        versions = {
            (s.columns["fingerprint"], s.columns["code"], s.columns["versions"]) for s in specs
        }
        if launch.rank == 0:
            launch.wait_until_ready(versions)
            yield race
            return
        launch.report_ready(versions)
        race._executor.follow(request.stored.folder)
    yield None


def _drawing_s(cells: Sequence[Cell]) -> float:
    """The seconds to reserve for the figures and the report of the planned and stored runs."""
    planned = (spec.columns for cell in cells for spec in cell.plan.specs)
    runs = [*planned, *(record.run for cell in cells for record in cell.store.all())]
    series = {(panel_of(run), run["method"], run["params"]) for run in runs}
    sizes = Counter(panel for panel, _, _ in series).values()
    return _REPORT_S + sum(_PANEL_S + _SERIES_S * min(n, 40) for n in sizes) + _RUN_S * len(runs)


class _OutOfTime(BaseException):
    """Loading has used up the minutes.

    It is no `Exception`, so that the error handling of readers and downloads lets it through.
    """


@contextmanager
def loading_within(minutes: float | None, started: float) -> Iterator[None]:
    """Raise BadInput if loading the dataset takes all the minutes.

    A download that is stopped resumes the next time. The limit needs SIGALRM and the main thread.
    """
    has_alarm = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    if not minutes or not has_alarm:
        yield
        return

    def on_alarm(*_: object) -> None:
        raise _OutOfTime

    start_fork_server()  # so that it imports torch while the dataset loads
    before = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, max(started + 60 * minutes - 2 - time.monotonic(), 1))
    try:
        yield
    except _OutOfTime:
        raise BadInput(
            f"loading took all of --minutes {minutes:g}; give more, or `yoso-bench fetch` it first"
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
