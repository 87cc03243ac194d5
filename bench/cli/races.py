"""The commands that train."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bench.cli.options import shared
from bench.config.overrides import parse_assignments, parse_sweeps
from bench.errors import BadInput, printable

if TYPE_CHECKING:
    from bench.runs.request import Request

Seeds = Annotated[int, Option(metavar="N", help="Run seeds 0 to N-1.")]
_PLACE = "assignments plugins data_root offline out device threads"
_REQUEST = f"dataset methods config {_PLACE}"
# `recommend` keeps back some of its seconds for Python's start and exit, which it cannot time.
# Both are slow where imports are slow, so it adds half the time of its imports, up to a limit.
_MARGIN_S, _MAX_ADDED_S = 1.0, 4.0


@shared(f"{_REQUEST} minutes dry_run sweep preset devices executor timeout memory_gb force save")
def run(seeds: Seeds = 3, **given: Any) -> None:
    """Train the methods and compare them.

    Names the fastest and the most accurate, and writes the results, the figures and a report.
    """
    started = time.monotonic()
    from bench.config.resolve import shared_settings
    from bench.data.load import needs_of_dataset
    from bench.results.schema import SAVED_FOLDER
    from bench.runs.race import Race, race_of
    from bench.runs.seats import launched_size

    request = _request(given | {"offline": given["offline"] or given["dry_run"]}, seeds)
    if given["dry_run"]:
        needs = needs_of_dataset(request.dataset, request.options.data_root, request.read_keys)
        share = shared_settings(request.layers).cache_share
        print(*needs.describe(share), sep="\n", flush=True)  # first, as planning needs the dataset
        print(*map(printable, Race.of(request, started).describe()), sep="\n")
        return
    if launched_size() > 1 and request.most_ranks == 1:
        raise BadInput(f"under torchrun, add --set world_size={launched_size()}")
    with race_of(request, started) as race:
        if race is None:
            return
        race.announce()
        finished, rows = race.run(), [row for row in race.cells[0].rows if row["run_id"]]
    if rows:
        _conclude(request.folder(), _plots(request), rows)
    if request.options.save and any(row["status"] == "ok" for row in rows):
        print(f"Saved:   {request.folder() / SAVED_FOLDER}, in a folder for each run_id")
    raise Exit(int(not finished))


@shared(f"minutes dry_run {_PLACE} devices executor timeout memory_gb")
def study(
    file: Annotated[Path, Argument(metavar="FILE.yaml", help="The study file.")], **given: Any
) -> None:
    """Run a study file, and write one report.

    Tunes and trains all that the file lists, except what is stored already. An option here
    overrides the file's key of that name.
    """
    started = time.monotonic()
    from bench.runs.progress import say
    from bench.studies.study import Study

    settings, dry_run = parse_assignments(given["assignments"] or []), given["dry_run"]
    planned = Study(file, _flags(given), settings, started, download=not dry_run)
    for line in planned.describe():
        if dry_run:
            print(printable(line))
        else:
            say(line)
    if not dry_run:
        finished = planned.run()
        if any(row["run_id"] for cell in planned.race.cells for row in cell.rows):
            _conclude(planned.out, planned.out)
        raise Exit(int(not finished))


@shared(f"trials seconds {_REQUEST} timeout memory_gb")
def tune(
    seeds: Annotated[int, Option(metavar="N", help="A trial scores the mean of N seeds.")] = 1,
    confirm: Annotated[int, Option(metavar="N", help="Further seeds for each finalist.")] = 3,
    within: Annotated[float, Option(help="How much score a quicker setting may cost.")] = 0.005,
    **given: Any,
) -> None:
    """Search for each method's best settings.

    Every method gets the same budget, and the choices are written to tuned.yaml. The search follows
    validation scores and the time to reach them, and sees no test score. What you fix with --set or
    --config is not searched.
    """
    from bench.config.settings import parse_params
    from bench.runs.request import require_positive
    from bench.studies.tune import Budget, tune_all

    require_positive(trials=given["trials"], seconds=given["seconds"])
    trials = given["trials"] or (None if given["seconds"] else 20)
    request = _request(given, seeds, trials or 1)
    asked = {"trials": trials, "seconds": given["seconds"], "seeds": seeds}
    asked |= {"confirm": confirm, "within": within}
    raise Exit(int(not tune_all(request, parse_params(Budget, asked, "tune."))))


@shared(f"{_REQUEST} memory_gb")
def recommend(
    seconds: Annotated[float, Option(metavar="S", help="Wall time for the whole command.")] = 120,
    **given: Any,
) -> None:
    """Race the methods briefly, and say which to use.

    The winner and its settings are written to recommended.yaml. Only validation scores are used.
    What you fix with --set or --config is not varied.
    """
    started = time.monotonic()
    from bench.runs.execute import Executor
    from bench.runs.request import require_positive
    from bench.runs.supervisor import start_fork_server
    from bench.studies import recommend

    require_positive(seconds=seconds)
    reserved = _MARGIN_S + min((time.monotonic() - started) / 2, _MAX_ADDED_S)
    request = _request(given)
    executor = Executor.configure(request.options)
    executor.deadline = started + seconds - reserved
    start_fork_server()
    raise Exit(int(not recommend.recommend(request, executor, seconds)))


@shared(f"{_REQUEST} sweep preset")
def diagnose(
    repeats: Annotated[int, Option(metavar="N", help="Epochs of batches to measure.")] = 20,
    warm_epochs: Annotated[int, Option(metavar="N", help="Epochs to train before measuring.")] = 3,
    seeds: Seeds = 1,
    **given: Any,
) -> None:
    """Measure each method's bias and variance.

    All are measured at the same fixed weights, and drawn against the cost of a batch.
    """
    request = _request(given, seeds)
    from bench.report.diagnosis import publish_diagnosis
    from bench.studies import diagnose

    statuses = {row["status"] for row in diagnose.diagnose(request, warm_epochs, repeats)}
    print(f"Results: {(path := request.folder() / 'diagnosis.csv')}")
    if "ok" in statuses:
        publish_diagnosis(path, plots := _plots(request))
        print(f"Figure:  {plots / 'diagnosis.png'}")
    raise Exit(int("failed" in statuses))


def _flags(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the user gave and that are fields of `Options`."""
    from bench.runs.request import Options

    if given.get("devices") is not None:
        if given["device"] not in (None, "auto"):
            raise BadInput("--device and --devices say the same thing; give one of them")
        given = given | {"device": given["devices"]}
    return {k: v for k, v in given.items() if k in Options.model_fields and v is not None}


def _plots(request: "Request") -> Path:
    """The folder for the request's figures."""
    return request.options.out or Path("plots", request.folder().name)


def _request(given: dict[str, Any], seeds: int = 1, trials: int = 1) -> "Request":
    """The request that a command's arguments make."""
    from bench.runs.request import Request

    names = ("dataset", "methods", "config", "preset")
    named = {key: given[key] for key in names if given.get(key) is not None}
    named["settings"] = parse_assignments(given["assignments"] or [])
    named["sweep"] = parse_sweeps(given.get("sweep") or [])
    return Request.read(seeds=seeds, trials=trials, **named, **_flags(given))


def _conclude(folder: Path, plots: Path, rows: list[dict[str, Any]] | None = None) -> None:
    """Print the summary of `rows`, or of all rows, and draw the folder's figures and report."""
    from filelock import FileLock

    from bench.report.answers import print_summary
    from bench.report.publish import publish
    from bench.results.read import read_results

    # With the lock, the later of two commands that share the folder draws the runs of both.
    with FileLock(folder / ".lock"):
        results = read_results(folder)
        print_summary(results.only(row["run_id"] for row in rows) if rows else results)
        print(f"\nResults: {folder / 'runs.csv'}, {folder / 'epochs.csv'}", flush=True)
        publish(results, plots, report=folder / "report.html")
    print(f"Figures: {plots}\nReport:  {folder / 'report.html'}")
