"""`yoso-bench tune`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options
from bench.errors import BadInput, install_command

DEFAULT_TRIALS = 20


def command(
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
    if find_spec("optuna") is None:
        raise BadInput(f"tune needs Optuna: {install_command('optuna')}")
    from bench.config.overrides import parse_assignments
    from bench.runs.command_line import format_command
    from bench.runs.machine import resolve_device, resolve_threads
    from bench.runs.request import UserSettings, require_positive, split_names
    from bench.runs.spec import Limits, Placement
    from bench.tuning.trials import Budget
    from bench.tuning.tune import tune

    require_positive(
        trials=trials, seconds=seconds, seeds=seeds, timeout=timeout, memory_gb=memory_gb
    )
    budget = Budget(trials, seconds) if trials or seconds else Budget(DEFAULT_TRIALS)
    placement = Placement(resolve_device(device), resolve_threads(threads))
    names = split_names(methods, "--methods")
    user = UserSettings.read(parse_assignments(assignments or []), config)
    names = names or user.methods
    request = user.open(
        dataset, names, plugins or [], data_root, offline, seeds=seeds, trials=budget.trials or 1
    )

    def run_command(file: Path, tuned: list[str]) -> str:
        given = {"dataset": dataset, "methods": tuned, "config": file, "data_root": data_root}
        given |= {"device": None if device == "auto" else device, "threads": threads}
        return format_command(given, {}, {}, plugins or [])

    limits = Limits(timeout, memory_gb)
    complete = tune(
        request, names, seeds, budget, within, out, placement, limits, confirm, run_command
    )
    raise Exit(int(not complete))
