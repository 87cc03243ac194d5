"""`yoso-bench run`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import bench
from bench.cli import options


def command(
    dataset: options.Dataset = "demo",
    methods: options.Methods = None,
    seeds: options.Seeds = 3,
    data_root: options.DataRoot = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: results/DATASET.")] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,C", help="Run once for each value.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="paper", help="The paper's settings.")] = None,
    plugins: options.Plugins = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For each run.")] = None,
    memory_gb: Annotated[float | None, Option(metavar="GB", help="For each run.")] = None,
    force: Annotated[bool, Option("--force", help="Repeat runs that are stored.")] = False,
) -> None:
    """Train the methods, write runs.csv and epochs.csv, and draw the figures."""
    from bench.config.overrides import parse_assignments, parse_sweeps

    runs = bench.run(
        dataset,
        methods=options.split_names(methods),
        seeds=seeds,
        settings=parse_assignments(assignments or []),
        config=config,
        preset=preset,
        sweep=parse_sweeps(sweep or []),
        plugins=plugins or [],
        data_root=data_root,
        offline=offline,
        out=out,
        device=device,
        threads=threads,
        timeout=timeout,
        memory_gb=memory_gb,
        force=force,
    )
    raise Exit(int((runs["status"] != "ok").any()))
