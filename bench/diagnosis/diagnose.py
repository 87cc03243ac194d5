"""Measuring every planned method, and writing diagnosis.csv."""

from pathlib import Path

from bench.config.settings import PER_METHOD
from bench.diagnosis.measure import measure
from bench.diagnosis.reference import Reference
from bench.errors import BadInput, describe
from bench.loading.device import Device
from bench.runs.files import as_cells, make_folder, write_csv
from bench.runs.machine import describe_hardware
from bench.runs.plan import Plan
from bench.runs.progress import say
from bench.runs.spec import Placement, Row
from bench.runs.worker import load_classes, open_task, use_threads
from bench.training.warm_up import warm_up

_PLANNED = (
    *(
        "format_version",
        "dataset",
        "fingerprint",
        "split",
        "protocol",
        "synthetic",
        "method",
        "label",
    ),
    *("role", "order", "params", "sweep", "seed", "code"),
)
COLUMNS = (
    *_PLANNED,
    *("status", "error", "warm_epochs", "repeats"),
    *("output_bias2", "output_floor", "output_variance", "model_gap2", "measured_node_share"),
    *("gradient_bias2", "gradient_floor", "gradient_variance", "sampler_variance"),
    *("batch_variance", "empty_row_share", "batch_s", "batch_nodes", "batch_edges"),
    *("device", "threads", "hardware"),
)


def diagnose(
    plan: Plan, placement: Placement, warm_epochs: int, repeats: int, path: Path
) -> list[Row]:
    if any(spec.settings.task != "node" for spec in plan.specs):
        raise BadInput("diagnose needs labels to take a gradient of; the nearest is task=node")
    make_folder(path.parent)
    for notice in plan.notices:
        say(f"note: {notice}")
    use_threads(placement.threads)
    warm_up(Device(placement.device))
    common = {
        "warm_epochs": warm_epochs,
        "repeats": repeats,
        "device": placement.device,
        "threads": placement.threads,
        "hardware": describe_hardware(placement.device),
    }

    rows: list[Row] = []
    made_for = None
    for spec in plan.specs:
        method, model = load_classes(spec)
        kind, task = method.kind, open_task(spec, model)
        shared = spec.seed, spec.settings.model_dump(exclude=set(PER_METHOD))
        if shared != made_for:
            reference, made_for = Reference(task, warm_epochs, spec.seed, placement.device), shared
        outcome: Row = {"status": "skipped", "error": "its model lacks the shared weights"}
        try:
            params = kind.Params.model_validate(spec.params)
            if measured := measure(kind, params, task, reference, repeats, not method.is_tested):
                outcome = measured | {"status": "ok"}
        except Exception as error:
            outcome = {"status": "failed", "error": describe(error)}
        rows.append({key: spec.columns[key] for key in _PLANNED} | common | outcome)
        write_csv(path, COLUMNS, map(as_cells, rows))
        say(f"[{len(rows)}/{len(plan.specs)}] {spec.method} seed {spec.seed}: {_describe(outcome)}")
    return rows


def _describe(row: Row) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['error']}"
    return "; ".join(
        f"{part} bias² {row[f'{part}_bias2']:.2g} (floor {row[f'{part}_floor']:.2g}), "
        f"variance {row[f'{part}_variance']:.2g}"
        for part in ("output", "gradient")
    )
