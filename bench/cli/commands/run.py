"""`yoso-bench run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from bench.cli import options
from bench.errors import BadInput


def command(
    dataset: options.Dataset = "demo",
    methods: options.Methods = None,
    seeds: options.Seeds = 3,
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
    """Train the methods, write runs.csv and epochs.csv, and draw the figures."""
    if devices is not None and device != "auto":
        raise BadInput("--device and --devices say the same thing; give one of them")
    from bench.api import results_folder, run
    from bench.config.overrides import parse_assignments, parse_sweeps
    from bench.results.saved_files import SAVED

    runs = run(
        dataset,
        methods=methods,
        seeds=seeds,
        settings=parse_assignments(assignments or []),
        config=config,
        preset=preset,
        sweep=parse_sweeps(sweep or []),
        plugins=plugins or [],
        data_root=data_root,
        offline=offline,
        out=out,
        device=device if devices is None else devices,
        executor=executor,
        threads=threads,
        timeout=timeout,
        memory_gb=memory_gb,
        force=force,
        save=save,
    )
    name = runs["dataset"].iloc[0]
    _conclude(runs, results_folder(name, out), out or Path("plots", name))
    if save and (runs["status"] == "ok").any():
        print(f"Saved:   {results_folder(name, out) / SAVED}, in a folder for each run_id")
    raise Exit(int((runs["status"] != "ok").any()))


def _conclude(runs: Any, results: Path, plots: Path) -> None:
    from bench.figures.publish import publish
    from bench.figures.report import write_report
    from bench.results.answers import print_summary
    from bench.results.read import with_curves
    from bench.runs.records import Records

    if runs["run_id"].isna().all():  # no Slurm job finished
        return
    print_summary(with_curves(runs.dropna(subset="run_id"), results))
    print(f"\nResults: {results / 'runs.csv'}, {results / 'epochs.csv'}", flush=True)
    # Of two commands that share the folder, the later one draws all that both did.
    with Records(results / "runs").lock("figures"):
        publish([results], plots)
        print(f"Figures: {plots}")
        write_report(results)
        print(f"Report:  {results / 'report.html'}")
