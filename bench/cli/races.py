"""The commands that train."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bench.cli import options
from bench.config.overrides import parse_assignments, parse_sweeps
from bench.errors import BadInput, printable

if TYPE_CHECKING:
    from bench.runs.request import Request

DEFAULT_TRIALS = 20
# Kept for Python's start, before the clock is read, and for its exit. Both are slow where the
# imports are, so half of their time is added, up to a limit.
_MARGIN_S, _MOST_ADDED_S = 1.0, 4.0


def run(
    dataset: options.Dataset = "demo",
    methods: options.Methods = None,
    seeds: options.Seeds = 3,
    minutes: options.Minutes = None,
    dry_run: options.DryRun = False,
    data_root: options.DataRoot = None,
    out: options.Out = None,
    device: options.Device = "auto",
    devices: Annotated[
        str | None, Option(metavar="cuda:0,cuda:1", help="One run at a time on each.")
    ] = None,
    executor: Annotated[str, Option(metavar="local|slurm")] = "local",
    threads: options.Threads = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    sweep: options.Sweeps = None,
    preset: options.Preset = None,
    plugins: options.Plugins = None,
    timeout: options.Timeout = None,
    memory_gb: options.MemoryGb = None,
    force: Annotated[bool, Option("--force", help="Repeat runs that are stored.")] = False,
    save: Annotated[
        bool, Option("--save", help="Keep each run's best weights and its predictions.")
    ] = False,
) -> None:
    """Train the methods, name the fastest and the most accurate, and draw the figures."""
    given, started = dict(locals()), time.monotonic()
    if devices is not None and device != "auto":
        raise BadInput("--device and --devices say the same thing; give one of them")
    from bench.results.schema import SAVED
    from bench.runs.race import Race

    changed = {"device": device if devices is None else devices, "offline": offline or dry_run}
    race = Race.of(request := _request(given | changed), started)
    if dry_run:
        print(*map(printable, race.describe()), sep="\n")
        return
    race.announce()
    finished, rows = race.run(), [row for row in race.cells[0].rows if row["run_id"]]
    if rows:
        _conclude(request.folder(), out or Path("plots", request.folder().name), rows)
    if save and any(row["status"] == "ok" for row in rows):
        print(f"Saved:   {request.folder() / SAVED}, in a folder for each run_id")
    raise Exit(int(not finished))


def study(
    file: Annotated[Path, Argument(metavar="FILE.yaml", help="The study.")],
    minutes: options.Minutes = None,
    dry_run: options.DryRun = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: results/FILE.")] = None,
    data_root: options.DataRoot = None,
    executor: Annotated[str | None, Option(metavar="local|slurm")] = None,
    device: Annotated[
        str | None,
        Option("--device", "--devices", metavar="auto|cpu|cuda:0,cuda:1", help="A run on each."),
    ] = None,
    threads: options.Threads = None,
    offline: options.Offline = False,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    timeout: options.Timeout = None,
    memory_gb: options.MemoryGb = None,
) -> None:
    """Tune and train all that FILE lists, as far as it is not stored, and write one report.

    An option here overrides the file's key of that name.
    """
    given, started = dict(locals()), time.monotonic()
    from bench.runs.progress import say
    from bench.studies.study import Study

    flags = _flags(given | {"offline": offline or None})
    planned = Study(file, flags, parse_assignments(assignments or []), started, not dry_run)
    for line in planned.describe():
        print(printable(line)) if dry_run else say(line)
    if not dry_run:
        finished = planned.run()
        if any(row["run_id"] for cell in planned.race.cells for row in cell.rows):
            _conclude(planned.out, planned.out)
        raise Exit(int(not finished))


def tune(
    dataset: options.Dataset = "demo",
    methods: options.Methods = None,
    trials: Annotated[
        int | None, Option(metavar="N", help=f"For each method. Default: {DEFAULT_TRIALS}.")
    ] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="Training and validation time for each method.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="A trial scores the mean of N seeds.")] = 1,
    confirm: Annotated[
        int, Option(metavar="N", min=0, max=1000, help="Further seeds for each finalist.")
    ] = 3,
    within: Annotated[
        float,
        Option(metavar="SCORE", min=0, max=1, help="Take the first to come so near the best."),
    ] = 0.005,
    data_root: options.DataRoot = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: results/DATASET/tuning-TASK.")
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    timeout: options.Timeout = None,
    memory_gb: options.MemoryGb = None,
) -> None:
    """Give each method the same search for its settings, and write them to tuned.yaml.

    It follows validation scores and the time to reach them, and sees no test score.
    What you fix with --set or --config is not searched.
    """
    given = dict(locals())
    from bench.config.settings import parse_params
    from bench.runs.request import require_positive
    from bench.studies.tune import Budget, tune_all

    require_positive(trials=trials, seconds=seconds)
    trials = trials or (None if seconds else DEFAULT_TRIALS)
    request = _request(given, trials or 1)
    asked = {key: given[key] for key in Budget.model_fields} | {"trials": trials}
    raise Exit(int(not tune_all(request, parse_params(Budget, asked, "tune."))))


def recommend(
    dataset: options.Dataset = "demo",
    seconds: Annotated[float, Option(metavar="S", help="Wall time for the whole command.")] = 120,
    methods: options.Methods = None,
    data_root: options.DataRoot = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: results/DATASET/recommend.")
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    memory_gb: options.MemoryGb = None,
) -> None:
    """Race the methods for some seconds, say which to use, and write it to recommended.yaml.

    Only validation scores are used. What you fix with --set or --config is not varied.
    """
    given, started = dict(locals()), time.monotonic()
    from bench.runs.execute import Executor
    from bench.runs.request import require_positive
    from bench.runs.supervisor import start_fork_server
    from bench.studies import recommend

    require_positive(seconds=seconds)
    kept = _MARGIN_S + min((time.monotonic() - started) / 2, _MOST_ADDED_S)
    executor = Executor.configure((request := _request(given)).options)
    executor.deadline = started + seconds - kept
    start_fork_server()
    raise Exit(int(not recommend.recommend(request, executor, seconds)))


def diagnose(
    dataset: options.Dataset = "demo",
    methods: options.Methods = None,
    repeats: Annotated[int, Option(metavar="N", help="Epochs of batches to measure.")] = 20,
    warm_epochs: Annotated[int, Option(metavar="N", help="Training of the fixed weights.")] = 3,
    seeds: options.Seeds = 1,
    data_root: options.DataRoot = None,
    out: options.Out = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    sweep: options.Sweeps = None,
    preset: options.Preset = None,
    plugins: options.Plugins = None,
) -> None:
    """Measure each method's bias and variance at fixed weights, against the cost of a batch."""
    request = _request(locals())
    from bench.report.diagnosis import publish_diagnosis
    from bench.studies import diagnose

    statuses = {row["status"] for row in diagnose.diagnose(request, warm_epochs, repeats)}
    print(f"Results: {(path := request.folder() / 'diagnosis.csv')}")
    if "ok" in statuses:
        publish_diagnosis(path, plots := out or Path("plots", request.folder().name))
        print(f"Figure:  {plots / 'diagnosis.png'}")
    raise Exit(int("failed" in statuses))


def _flags(given: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are `Options`."""
    from bench.runs.request import Options

    return {k: v for k, v in given.items() if k in Options.model_fields and v is not None}


def _request(given: dict[str, Any], trials: int = 1) -> "Request":
    """The request that a command's arguments make."""
    from bench.runs.request import Request

    named = {key: given[key] for key in given.keys() & {"methods", "seeds", "config", "preset"}}
    settings = parse_assignments(given["assignments"] or [])
    sweep = parse_sweeps(given.get("sweep") or [])
    return Request.read(
        given["dataset"], settings=settings, sweep=sweep, trials=trials, **named, **_flags(given)
    )


def _conclude(folder: Path, plots: Path, rows: list[dict[str, Any]] | None = None) -> None:
    """Print the answer for these rows, or for all, and draw all that the folder holds."""
    from filelock import FileLock

    from bench.report.answers import print_summary
    from bench.report.publish import publish
    from bench.results.read import read_results

    # Of two commands that share the folder, the later one draws all that both did.
    with FileLock(folder / ".lock"):
        results = read_results(folder)
        print_summary(results.only(row["run_id"] for row in rows) if rows else results)
        print(f"\nResults: {folder / 'runs.csv'}, {folder / 'epochs.csv'}", flush=True)
        publish(results, plots, report=folder / "report.html")
    print(f"Figures: {plots}\nReport:  {folder / 'report.html'}")
