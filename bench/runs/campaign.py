"""Executing a plan on this machine: only the runs that the store lacks."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from bench.results.schema import TARGET_FOLDER
from bench.runs.machine import describe_hardware
from bench.runs.plan import Plan
from bench.runs.progress import Reporter
from bench.runs.save import commit_saved
from bench.runs.spec import Placement, Row, RunPolicy, RunSpec, series_of
from bench.runs.store import Store
from bench.runs.supervisor import supervise
from bench.runs.target import problem_of, target_from
from bench.runs.versions import require_versions

_RETRY_S = 0.2


Execute = Callable[[Sequence[RunSpec], Store], list[Row]]


def run_plan(plan: Plan, store: Store, execute: Execute, quiet: bool = False) -> list[Row]:
    """The plan's rows, with their targets and warnings. Call `store.begin(plan.specs)` first."""
    rows, say = execute(plan.specs, store), Reporter(0, quiet).say
    targets = {
        problem_of(spec.columns): {key: spec.columns[key] for key in ("target", "target_source")}
        for spec in plan.specs
        if spec.columns["target"] is not None
    }
    for reference in plan.references:
        same = (series_of(reference.columns), reference.seed)
        run = next((row for row in rows if (series_of(row), row["seed"]) == same), None)
        if run is None:
            say("note: the full-graph model gives the target; `--set target=SCORE` spares its run")
            (run,) = execute([reference], Store(store.folder / TARGET_FOLDER))
        if run["status"] == "ok":
            targets[problem_of(run)] = target_from(run)
    cells, notices = store.conclude(targets)
    for notice in notices:
        say(f"note: {notice}")
    return [row | cells.get(row["run_id"], {}) if row["status"] == "ok" else row for row in rows]


def execute(
    specs: Sequence[RunSpec],
    store: Store,
    placements: Sequence[Placement],
    policy: RunPolicy,
    reporter: Reporter,
) -> list[Row]:
    """A thread for each placement takes the next run that no other command is doing."""
    waiting, stop = deque(enumerate(specs)), Event()
    rows: dict[int, Row] = {}

    def serve(placement: Placement) -> None:
        refusals = 0
        while not stop.is_set():
            try:
                index, spec = waiting.popleft()
            except IndexError:
                return
            row = _attempt(spec, store, placement, policy, reporter, stop)
            if row is not None:
                rows[index], refusals = row, 0
                continue
            waiting.append((index, spec))
            refusals += 1
            if refusals == len(waiting):
                reporter.say("waiting for runs that another command is doing in this folder")
            if refusals >= len(waiting):
                stop.wait(_RETRY_S)

    with ThreadPoolExecutor(len(placements)) as pool:
        try:
            for server in as_completed([pool.submit(serve, place) for place in placements]):
                server.result()
        finally:
            stop.set()
    return [rows[index] for index in range(len(specs))]


def _attempt(
    spec: RunSpec,
    store: Store,
    placement: Placement,
    policy: RunPolicy,
    reporter: Reporter,
    stop: Event,
) -> Row | None:
    run_id = spec.run_id(placement, describe_hardware(placement.device))
    with store.records.claim(run_id) as claimed:
        if not claimed:
            return None
        record = store.records.accepted(run_id, spec, policy)
        stored = record is not None
        if record is None:
            require_versions(spec.columns["versions"])
            with reporter.running(spec) as on_epoch:
                record = supervise(spec, placement, policy.limits, on_epoch, stop)
            if spec.save_in is not None:
                commit_saved(spec.save_in / run_id, record.finished)
            for notice in store.put(record):
                reporter.say(f"note: {notice}")
    reporter.finished(record.run, stored, store.records.is_failed_repeat(record.run))
    return record.run
