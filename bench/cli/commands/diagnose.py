"""`yoso-bench diagnose`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options
from bench.errors import BadInput


def command(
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
    from bench.api import results_folder
    from bench.config.limits import check_counts
    from bench.config.overrides import parse_assignments, parse_sweeps
    from bench.diagnosis.diagnose import diagnose
    from bench.figures.diagnosis import publish_diagnosis
    from bench.runs.machine import place_runs
    from bench.runs.plan import plan_runs
    from bench.runs.request import UserSettings, require_positive, split_names

    require_positive(seeds=seeds, warm_epochs=warm_epochs)
    check_counts(repeats=repeats, warm_epochs=warm_epochs)
    if repeats < 2:
        raise BadInput(f"--repeats {repeats} cannot tell bias from variance; the least is 2")
    (placement,) = place_runs([device], threads)
    names, swept = split_names(methods, "--methods"), parse_sweeps(sweep or [])
    user = UserSettings.read(parse_assignments(assignments or []), config)
    names = names or user.methods
    request = user.open(dataset, names, plugins or [], data_root, offline, swept, seeds)
    stored = request.dataset
    plan = plan_runs(stored, request.registry, names, seeds, request.layers, swept, preset)

    path = results_folder(stored.name, out) / "diagnosis.csv"
    statuses = {row["status"] for row in diagnose(plan, placement, warm_epochs, repeats, path)}
    print(f"Results: {path}")
    if "ok" in statuses:
        plots = out or Path("plots", stored.name)
        publish_diagnosis(path, plots)
        print(f"Figure:  {plots / 'diagnosis.png'}")
    raise Exit(int("failed" in statuses))
