"""Racing the methods, and writing race.csv, recommended.yaml and the advice."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config.settings import PER_METHOD
from bench.errors import BadInput
from bench.recommending.advice import Advice, ValidationSet
from bench.recommending.candidates import NEAR, Candidate, Result
from bench.recommending.loader_line import (
    loader_differences,
    loader_line,
    reading_card,
    why_no_loader,
)
from bench.recommending.rounds import Rounds
from bench.recommending.runner import SEEDS, LocalRunner
from bench.results.warnings import GRAPH_FREE
from bench.runs.command_line import format_command
from bench.runs.files import as_cells, make_folder, write_atomically, write_csv
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.request import Request
from bench.runs.spec import Limits, Placement, Row, RunSpec
from bench.runs.worker import load_classes, open_task
from bench.tuning.config_file import describe_point, line, method_line, shared_lines
from bench.tuning.space import Point, plan_point

_NOTABLE_SHARE = 0.15  # of the seconds, for work that is done once


@dataclass(frozen=True)
class GivenOptions:
    """The options, as the user gave them, that the printed lines need too."""

    dataset: str
    plugins: Sequence[Path] = ()
    data_root: Path | None = None
    device: str | None = None
    threads: int | None = None


def recommend(
    request: Request,
    methods: Sequence[str] | None,
    seconds: float,
    left: Callable[[], float],
    out: Path,
    placement: Placement,
    limits: Limits,
    source: GivenOptions,
) -> bool:
    """Whether there is a recommendation. `left` gives what remains of the `seconds`."""
    plan = plan_runs(request.dataset, request.registry, methods, SEEDS, request.layers)
    make_folder(out)
    for notice in (*request.notices, *plan.notices):
        say(f"note: {notice}")
    specs, first = plan.specs, plan.specs[0]
    asked = {spec.method for spec in specs}
    if GRAPH_FREE not in asked:
        with suppress(BadInput):
            specs = specs + plan_point(request, GRAPH_FREE, {}, SEEDS)
    candidates = [
        Candidate(name, not _why_no_loader(request, name, first), name in asked, role == "control")
        for name, role in {spec.method: spec.columns["role"] for spec in specs}.items()
    ]
    valid, starting_s = _validation_set(first), seconds - left()

    rows: list[Row] = []

    def report(stage: str, result: Result) -> None:
        rows.append(_row(stage, result))
        write_csv(out / "race.csv", list(rows[0]), map(as_cells, rows))
        say(f"[{max(left(), 0):.0f} s left] {stage}: {_describe(result)}")

    runner = LocalRunner(request, specs, placement, limits, left)
    Rounds(candidates, runner, left, report, first.settings.budget or math.inf).run()

    advice = Advice(candidates, valid)
    notes = [*advice.doubts(), *_done_once(starting_s, rows, seconds)]
    lines = ["", *advice.table(), ""] if rows else []
    if advice.order:
        chosen = [runner.specs(s.method, s.best_run.changes)[0] for s in advice.order]
        lines.append(f"Use {chosen[0].method} with {describe_point(_settings_of(chosen[0]))}")
        lines += [*advice.reasons(), *(f"Note: {note}" for note in notes), ""]
        lines += _run_lines(request, chosen[0], out, source)
        lines += _loader_lines(request, chosen, advice.order, out, source)
    else:
        (out / "recommended.yaml").unlink(missing_ok=True)  # or an earlier one would pass for it
        lines += [advice.refusal(), *(f"Note: {note}" for note in notes)]
    text = "\n".join(lines) + "\n"
    write_atomically(out / "recommendation.txt", text)
    print(text, end="")
    return bool(advice.order)


def _why_no_loader(request: Request, method: str, spec: RunSpec) -> str | None:
    if spec.settings.task == "link":
        return "was raced on links, and the loader serves nodes"
    return why_no_loader(request.registry.methods[method].kind)


def _validation_set(spec: RunSpec) -> ValidationSet:
    task, settings = open_task(spec, load_classes(spec)[1]), spec.settings
    if settings.task == "link":
        assert task.dataset.edge_split is not None
        size, unit = len(task.dataset.edge_split.valid), "edges"
    else:
        size, unit = len(task.dataset.node_splits[str(settings.split)].valid), "nodes"
    return ValidationSet(task.metric, size, unit, task.is_at_chance)


def _settings_of(spec: RunSpec) -> Point:
    values = {key: getattr(spec.settings, key) for key in PER_METHOD} | spec.params
    return {key: v for key, v in values.items() if v is not None or key in spec.params}


def _run_lines(request: Request, spec: RunSpec, out: Path, source: GivenOptions) -> list[str]:
    path = out / "recommended.yaml"
    content = [
        f"# Chosen on the validation scores of {request.dataset.name!r}; see recommendation.txt.",
        line("methods", [spec.method]),
        *shared_lines(request),
        method_line(request, spec.method, _settings_of(spec)),
    ]
    write_atomically(path, "\n".join(content) + "\n")
    options = {"dataset": source.dataset, "config": path, "data_root": source.data_root}
    options |= {"device": source.device, "threads": source.threads}
    return ["Train it:", f"  {format_command(options, {}, {}, source.plugins)}"]


def _loader_lines(
    request: Request, specs: list[RunSpec], order: list[Candidate], out: Path, source: GivenOptions
) -> list[str]:
    lines = []
    if reason := _why_no_loader(request, specs[0].method, specs[0]):
        lines.append(f"{specs[0].method} has no bench.Loader form, as it {reason}.")
    place = next((index for index, candidate in enumerate(order) if candidate.has_loader), None)
    if place is None:
        return lines
    spec, graph = specs[place], source.dataset
    options: dict[str, Any] = {"plugins": list(map(str, source.plugins))}
    if request.read_keys.given:
        graph = str(out / "graph.yaml")
        write_atomically(Path(graph), reading_card(request.dataset))
    elif source.data_root:
        options["data_root"] = str(source.data_root)
    which = ""
    if place > 0:
        best = order[place]
        which = f", the best that has one is {best.method} (valid {best.score:.4f}"
        which += ", on one seed)" if len(best.results) == 1 else ")"
    settings = spec.settings
    return [
        *lines,
        f"In a loop of your own{which}, with Adam at lr={settings.lr:g} and "
        f"weight_decay={settings.weight_decay:g}:",
        f"  loader = {loader_line(graph, spec, options)}",
        *loader_differences(spec),
    ]


def _done_once(starting_s: float, rows: Sequence[Row], seconds: float) -> Iterator[str]:
    if starting_s > _NOTABLE_SHARE * seconds:
        yield (
            f"Starting and loading the graph took {starting_s:.0f} s of the {seconds:g}. "
            "A download or conversion is done only once."
        )
    if (compiling_s := sum(row["compiling_s"] for row in rows)) > _NOTABLE_SHARE * seconds:
        yield (
            f"Compiling and loading kernels took {compiling_s:.0f} s of the {seconds:g}. What was "
            "compiled is kept, so after a first race the same command has more time to train."
        )


def _row(stage: str, result: Result) -> Row:
    run, curve = result.record.run, result.curve if result.has_score else None
    return {
        "stage": stage,
        "method": result.method,
        "changes": json.dumps(result.changes),
        "seed": result.seed,
        "budget": result.budget,
        **{key: run[key] for key in ("status", "error", "stop_reason", "warnings")},
        "valid_score": curve and curve.score,
        "time_to_near_best_s": curve and curve.time_to(curve.score - NEAR),
        "total_s": curve and curve.seconds[-1],
        "wall_s": result.record.wall_s,
        "compiling_s": result.compiling_s,
    }


def _describe(result: Result) -> str:
    outcome = f"{result.status}: {result.record.run['error']}"
    if result.has_score:
        outcome = f"valid {result.curve.score:.4f} in {result.curve.seconds[-1]:.2f} s"
    name = " ".join(filter(None, [result.method, describe_point(result.changes)]))
    return f"{name} seed {result.seed}: {outcome}"
