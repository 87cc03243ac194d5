"""The plan of a study as the terminal shows it, with what is stored already."""

from collections.abc import Iterator, Sequence

from bench.config.overrides import as_typed
from bench.runs.executor import Executor
from bench.runs.store import Store
from bench.studies.execute import Job
from bench.studies.plan import StudyPlan, shared_values


def describe_plan(plan: StudyPlan, jobs: Sequence[Job], executor: Executor) -> Iterator[str]:
    """Reads the study's folders, and makes none."""
    runs = stored = searches = 0
    for job in jobs:
        planned, cell = job.planned, job.planned.cell
        count, first = len(planned.plan.specs), planned.plan.specs[0]
        tuned, done = [tuning for tuning in job.tunings if tuning.chosen is not None], 0
        if planned.folder.is_dir():
            store = Store(planned.folder)
            done = sum(executor.is_stored(spec, store) for spec in job.plan(tuned).specs)
        runs, stored = runs + count, stored + done
        searches += len(job.tunings) - len(tuned)

        shared = {"task": first.settings.task, "model": first.settings.model} | shared_values(first)
        lines = {
            "settings": " ".join(
                f"{k}={as_typed(v)}" for k, v in shared.items() if k not in cell.sweep
            ),
            "methods": ", ".join(planned.methods),
            "sweep": " ".join(f"{key}={as_typed(values)}" for key, values in cell.sweep.items()),
            "tuning": cell.tune and f"{cell.tune} each; {len(tuned)} of {len(job.tunings)} stored",
            "runs": f"{count} with {cell.seeds} seed{'s' * (cell.seeds > 1)}; {done} stored",
            "folder": str(planned.folder),
        }
        yield cell.name
        yield from (f"  {key:<10}{text}" for key, text in lines.items() if text)
        yield from (f"  note: {notice}" for notice in (*cell.notices, *planned.plan.notices))
    for name, error in plan.absent.items():
        yield name
        yield f"  note: not planned, as a dry run downloads nothing; run `{error.command}`"
    yield from (f"note: {notice}" for notice in plan.notices)
    to_tune = f", after {searches:,} searches" * bool(searches)
    yield f"In all: {runs:,} runs, {stored:,} stored, {runs - stored:,} to do{to_tune}"
