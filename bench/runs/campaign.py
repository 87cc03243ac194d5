"""Carrying out a plan: only the runs that the store lacks."""

from bench.runs.machine import describe_hardware
from bench.runs.plan import Plan
from bench.runs.progress import Reporter
from bench.runs.spec import Limits, Placement, Row
from bench.runs.store import Store
from bench.runs.supervisor import supervise


def carry_out(
    plan: Plan, store: Store, placement: Placement, limits: Limits, force: bool, quiet: bool
) -> list[Row]:
    reporter, rows = Reporter(len(plan.specs), quiet), []
    for notice in plan.notices:
        reporter.say(f"note: {notice}")
    with reporter.live:
        for spec in plan.specs:
            record = store.get(spec.run_id(placement, describe_hardware(placement.device)))
            stored = record is not None and not force and record.run["status"] == "ok"
            if record is None or not stored:
                with reporter.running(spec) as on_epoch:
                    record = supervise(spec, placement, limits, on_epoch)
                store.put(record)
            reporter.finished(record.run, stored)
            rows.append(record.run)
    store.write_tables()
    return rows
