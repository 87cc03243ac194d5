"""Executing a plan on this machine: only the runs that the store lacks."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from bench.runs.machine import describe_hardware
from bench.runs.progress import Reporter
from bench.runs.save import settle_saved
from bench.runs.spec import Placement, Row, RunPolicy, RunSpec
from bench.runs.store import Store
from bench.runs.supervisor import supervise
from bench.runs.versions import require_versions

_RETRY_S = 0.2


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
                settle_saved(spec.save_in / run_id, record.finished)
            for notice in store.put(record):
                reporter.say(f"note: {notice}")
    reporter.finished(record.run, stored, store.records.is_failed_repeat(record.run))
    return record.run
