"""`yoso-bench recommend`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options

# Kept for Python's start, before the clock is read, and for its exit. Both are slow where the
# imports are, so half of their time is added, up to a limit.
_MARGIN_S = 1.0
_MOST_ADDED_S = 4.0


def command(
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
    started = time.monotonic()
    from bench.config.overrides import parse_assignments
    from bench.recommending.recommend import GivenOptions, recommend
    from bench.results.cells import encodable
    from bench.runs.machine import resolve_device, resolve_threads
    from bench.runs.request import UserSettings, require_positive, split_names
    from bench.runs.spec import Limits, Placement
    from bench.runs.supervisor import start_fork_server

    require_positive(seconds=seconds, memory_gb=memory_gb)
    deadline = started + seconds - _MARGIN_S - min((time.monotonic() - started) / 2, _MOST_ADDED_S)
    placement = Placement(resolve_device(device), resolve_threads(threads))
    user = UserSettings.read(parse_assignments(assignments or []), config)
    names = split_names(methods, "--methods") or user.methods
    start_fork_server()
    request = user.open(dataset, names, plugins or [], data_root, offline)
    found = recommend(
        request,
        names,
        seconds,
        lambda: deadline - time.monotonic(),
        out or Path("results", encodable(request.dataset.name), "recommend"),
        placement,
        Limits(memory_gb=memory_gb),
        GivenOptions(
            dataset, plugins or [], data_root, None if device == "auto" else device, threads
        ),
    )
    raise Exit(int(not found))
