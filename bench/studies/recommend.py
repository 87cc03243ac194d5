"""Racing the methods, and writing race.csv, recommended.yaml and the advice."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.config.overrides import as_assignments
from bench.config.settings import LOADER_SETTINGS, PER_METHOD, Settings
from bench.config.yaml_text import as_line
from bench.contract.capabilities import capabilities
from bench.contract.method import Method, WholeGraphMethod
from bench.data.cache import open_dataset
from bench.data.load import StoredDataset
from bench.errors import BadInput
from bench.results.warnings import GRAPH_FREE
from bench.runs.execute import Executor
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.records import Records, backup_path, make_folder, write_atomically, write_csv
from bench.runs.request import Request
from bench.runs.spec import Record, Row, RunSpec
from bench.runs.worker import load_classes, open_task
from bench.studies.advice import Advice, ValidationSet
from bench.studies.direction import choose_direction
from bench.studies.rounds import MAX_SEEDS, NEAR, Candidate, Rounds
from bench.studies.search import Point, Runs, Search
from bench.studies.tune import write_config

_NOTABLE_SHARE = 0.15  # one-time work that takes more of the seconds than this gets a note
_FILES = ("race.csv", "recommended.yaml", "recommendation.txt", "graph.yaml")
# `bench.Loader` takes these names itself, so it cannot pass on a method's parameter of that name.
LOADER_ARGUMENTS = (
    *("graph", "method", "nodes", "batch_size", "format", "seed", "shuffle", "depth", "model"),
    *("device", "plugins", "data_root", "offline"),
)


def recommend(request: Request, executor: Executor, seconds: float) -> bool:
    """Race the methods, then print and store the advice. Returns whether one is recommended.

    The race ends by the executor's deadline, which is about `seconds` after the command began.
    """
    request = replace(request, seeds=1 + MAX_SEEDS)
    plan, out = plan_runs(request), request.folder("recommend")
    # An earlier recommendation stays until this race has one.
    folder = out / "unfinished" if (out / "recommended.yaml").exists() else out
    make_folder(folder)
    for notice in plan.notices:
        say(f"note: {notice}")
    valid = _validation_set(plan.specs[0])
    starting_s = seconds - executor.left
    rows: list[Row] = []

    def report(stage: str, changes: Point, record: Record) -> None:
        rows.append(row := _row(stage, changes, record))
        write_csv(folder / "race.csv", list(row), rows)
        name = " ".join(filter(None, [row["method"], as_assignments(changes)]))
        if row["total_s"]:
            outcome = f"valid {row['valid_score']:.4f} in {row['total_s']:.2f} s"
        else:
            outcome = f"{row['status']}: {row['error']}"
        left = f"[{max(executor.left, 0):.0f} s left]"
        say(f"{left} {stage}: {name} seed {row['seed']}: {outcome}")

    with TemporaryDirectory() as scratch:
        store = Records(Path(scratch, "runs"), blind=True)
        directed, direction_note = choose_direction(request, executor, store, valid)
        if direction_note:
            say(f"note: {direction_note}")
        if directed is not request:
            request, plan = directed, plan_runs(directed)
        roles = {spec.method: spec.columns["role"] for spec in plan.specs}
        with suppress(BadInput):  # the MLP races for comparison wherever it can run
            roles |= {plan_runs(replace(request, methods=[GRAPH_FREE])).methods[0]: "control"}
        candidates = [
            Candidate(
                Search(request, name, executor, store, NEAR),
                has_loader=not why_no_loader(request.registry.methods[name].cls),
                eligible=name in plan.methods,
                is_control=role == "control",
            )
            for name, role in roles.items()
        ]
        max_budget = plan.specs[0].settings.budget or math.inf
        Rounds(candidates, lambda: executor.left, report, max_budget).run()

    advice = Advice(candidates, valid)
    caveats = direction_note, *advice.caveats(), *_one_time_costs(starting_s, rows, seconds)
    notes = [f"Note: {caveat}" for caveat in caveats if caveat]
    lines = ["", *advice.table(), ""] if rows else []
    if advice.ranking:
        if folder != out:
            _replace_earlier(out, folder)
        folder, spec = out, advice.ranking[0].best.specs[0]
        lines += [f"Use {spec.method} with {as_assignments(_settings_of(spec))}", *advice.reasons()]
        lines += [*notes, "", *_run_lines(request, spec, out)]
        lines += _loader_lines(request, advice.ranking, out)
    else:
        lines += [advice.why_no_winner(), *notes]
        if folder != out:
            lines.append(f"The earlier recommendation in {out} stands; this race is in {folder}.")
    write_atomically(folder / "recommendation.txt", text := "\n".join(lines) + "\n")
    print(text, end="")
    return bool(advice.ranking)


def _replace_earlier(out: Path, unfinished: Path) -> None:
    """Back up the earlier recommendation's files, and move this race's table into `out`."""
    for name in (name for name in _FILES if (out / name).exists()):
        (out / name).rename(backup_path(out, out / name))
    (unfinished / "race.csv").rename(out / "race.csv")
    (unfinished / "recommendation.txt").unlink(missing_ok=True)
    with suppress(OSError):  # only if it is empty
        unfinished.rmdir()


def _validation_set(spec: RunSpec) -> ValidationSet:
    task = open_task(spec, load_classes(spec)[1])
    unit = "edges" if spec.settings.task == "link" else "nodes"
    return ValidationSet(task.metric, task.valid_size, unit, task.is_at_chance, task.effective_size)


def _settings_of(spec: RunSpec) -> Point:
    """The run's per-method settings, where they are set, and the method's parameters."""
    values = {key: getattr(spec.settings, key) for key in PER_METHOD} | spec.params
    return {key: v for key, v in values.items() if v is not None or key in spec.params}


def _run_lines(request: Request, spec: RunSpec, out: Path) -> list[str]:
    """Write recommended.yaml, and return the lines that say how to train with it."""
    path, chosen = out / "recommended.yaml", {spec.method: _settings_of(spec)}
    name = request.stored.name
    heading = f"# Chosen on the validation scores of {name!r}; see recommendation.txt."
    write_config(path, heading, request, chosen, methods=[spec.method])
    return ["Train it:", f"  {request.run_command({}, {}, config=path)}"]


def _loader_lines(request: Request, ranking: list[Candidate], out: Path) -> list[str]:
    """The lines that give the `bench.Loader` call of the best method that has one.

    If the graph needs `read` keys, this also writes graph.yaml, which the call then names.
    """
    lines, winner = [], ranking[0]
    if reason := why_no_loader(request.registry.methods[winner.method].cls):
        lines.append(f"{winner.method} has no bench.Loader form, as it {reason}.")
    if (chosen := next((each for each in ranking if each.has_loader), None)) is None:
        return lines
    spec, graph = chosen.best.specs[0], request.dataset
    options: dict[str, Any] = {"plugins": list(map(str, request.options.plugins))}
    if request.read_keys.given:
        write_atomically(graph := out / "graph.yaml", reading_card(request.stored))
    elif request.options.data_root:
        options["data_root"] = str(request.options.data_root)
    which = ""
    if chosen is not winner:
        which = f", the best that has one is {chosen.method} (valid {chosen.score:.4f}"
        which += ", on one seed)" if len(chosen.records) == 1 else ")"
    return [
        *lines,
        f"In a loop of your own{which}, with Adam at lr={spec.settings.lr:g} and "
        f"weight_decay={spec.settings.weight_decay:g}:",
        f"  loader = {loader_line(graph, spec, options)}",
        *loader_differences(spec),
    ]


def _one_time_costs(starting_s: float, rows: Sequence[Row], seconds: float) -> Iterator[str]:
    """Notes on work that took much of the race's time, and that a second race need not repeat."""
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


def _row(stage: str, changes: Point, record: Record) -> Row:
    """The run's row of race.csv."""
    run, runs = record.run, Runs([record])
    return {
        "stage": stage,
        "method": run["method"],
        "changes": json.dumps(changes),
        "seed": run["seed"],
        "budget": run["allowed_s"],
        **{key: run[key] for key in ("status", "error", "stop_reason", "warnings")},
        "valid_score": runs.score,
        "time_to_near_best_s": runs.time_to_best(NEAR),
        "total_s": runs.curve.seconds[-1] if runs.curves else None,
        "wall_s": record.wall_s,
        "compiling_s": record.compiling_s,
    }


def why_no_loader(method_class: type[Method]) -> str | None:
    """Why `bench.Loader` cannot run the method, as words to follow "it", or None if it can."""
    if issubclass(method_class, WholeGraphMethod):
        return "trains on the whole graph"
    if not method_class.follows_edges:
        return "joins nodes that have no edge"
    return "has a forward pass of its own" if capabilities(method_class).own_forward else None


def loader_line(graph: str | Path, spec: RunSpec, options: Mapping[str, Any]) -> str:
    """The source of a `bench.Loader` call with the run's batches, features and settings."""
    settings, dataset = spec.settings, open_dataset(spec.dataset_folder)
    arguments: Point = {"batch_size": settings.batch_size} if settings.batch_size else {}
    arguments |= {key: v for key, v in spec.params.items() if key not in LOADER_ARGUMENTS}
    # A setting is spelt out only where it differs from what the loader does by default.
    first_split = next(iter(dataset.node_splits), None)
    defaults = Settings(scaling="none", precompute="off", split=first_split)
    if settings.task == "link":
        defaults = defaults.model_copy(update={"split": settings.split})
        if isinstance(arguments.get("edges"), int):  # GraphSAINT's size, also set by `batch_size`
            arguments["batch_size"] = arguments["edges"]
        arguments["edges"] = "train"
        if settings.link_targets == "hidden":
            arguments["hide_targets"] = True
            settings = settings.model_copy(update={"precompute": "off"})
    arguments |= {"depth": settings.depth, "model": settings.model}
    if not dataset.symmetric:
        arguments["direction"] = settings.direction
    for key in LOADER_SETTINGS:
        if key not in spec.params and getattr(settings, key) != getattr(defaults, key):
            arguments[key] = getattr(settings, key)
    arguments |= {key: value for key, value in options.items() if value}
    words = [repr(str(graph)), repr(spec.method), *(f"{k}={v!r}" for k, v in arguments.items())]
    return f"bench.Loader({', '.join(words)})"


def loader_differences(spec: RunSpec) -> Iterator[str]:
    """Notes on what a loop needs besides `loader_line`, and how it differs from the race."""
    settings = spec.settings
    if settings.precompute == "on" and settings.link_targets == "kept":
        yield "precompute='on' is for bench.GNN; leave it out with format='pyg' or 'dgl'."
    if settings.protocol == "inductive":
        yield "Score on the graph of a loader without protocol='inductive'."
    if settings.task == "link" and settings.link_targets == "hidden":
        yield "The loader hides each batch's own targets, while the race hid a fixed share."
    if any(not node_type.width for node_type in open_dataset(spec.dataset_folder).node_types):
        yield "A type without features has fixed random rows, while the race learned them."
    for key in (key for key in spec.params if key in LOADER_ARGUMENTS):
        yield f"The loader cannot set {spec.method}.{key}, and takes its default."


def reading_card(dataset: StoredDataset) -> str:
    """The text of a dataset card that holds the dataset's `read` keys.

    `bench.Loader` takes no such keys, but it takes a card.
    """
    files = dataset.files
    assert files is not None
    keys = files.keys.given
    path = files.paths.get("edges")
    if not path and "edges 1" not in files.paths:  # the edges are in one file
        path = files.paths["edges 0"]
    if path:
        keys |= {"edges": files.name(path)}
    values = {
        "name": "graph",
        "description": "The graph of the race, and how its tables are read",
        "format": "tables",
        "folder": str(files.folder.absolute()),
        "read": keys,
    }
    return "".join(f"{as_line(key, value)}\n" for key, value in values.items())
