"""`bench.run`, which the command line calls too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bench.results.cells import encodable
from bench.results.saved_files import SAVED
from bench.results.schema import RUN_COLUMNS
from bench.runs.campaign import run_plan
from bench.runs.command_line import format_command
from bench.runs.executor import Executor
from bench.runs.plan import plan_runs
from bench.runs.progress import Reporter
from bench.runs.request import UserSettings, require_positive, split_names
from bench.runs.spec import Limits, RunPolicy
from bench.runs.store import Store


def run(
    dataset: Any = "demo",
    *,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    preset: str | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    plugins: Sequence[str | Path] = (),
    data_root: str | Path | None = None,
    offline: bool = False,
    out: str | Path | None = None,
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    executor: str = "local",
    timeout: float | None = None,
    memory_gb: float | None = None,
    force: bool = False,
    quiet: bool = False,
    save: bool = False,
) -> pd.DataFrame:
    """Train each method with each seed. Runs that `out` holds already are not repeated.

    Args:
        dataset: A name, a path, a card's file, a DGL graph, a PyG `Data`, a SciPy matrix, or a
            dict of arrays.
        methods: Their names. By default those of `config`, or all but the opt-in ones.
        seeds: Run the seeds from 0 to one less than this.
        settings: The keys of `--set`, as in `{"epochs": 5, "yoso.rank": 64}`.
        config: A YAML file of settings, which `settings` overrides.
        preset: `"paper"` for the settings of the YOSO paper.
        sweep: A list of values for each key. Every combination is run.
        plugins: Files that define methods or models.
        data_root: The folder that holds named datasets. By default `$YOSO_BENCH_DATA`, or
            `data`.
        offline: Never download.
        out: The result folder. By default `results/DATASET`.
        device: `"auto"`, `"cpu"` or `"cuda:N"`; or a list, with one run at a time on each.
        threads: CPU threads for a run. By default one for each physical core.
        executor: `"local"` or `"slurm"`.
        timeout: The most wall time for a run, in seconds.
        memory_gb: The most memory for a run.
        force: Repeat runs that are stored.
        quiet: Print no progress and no notes.
        save: Keep each run's best weights and predictions in `out/saved/RUN_ID`, for
            `SavedRun`.

    Returns:
        The runs' rows of runs.csv. A run that failed has a `status` other than `ok`.

    Raises:
        BadInput: For a name, value or file that cannot be used, before any training.
    """
    require_positive(seeds=seeds, threads=threads, timeout=timeout, memory_gb=memory_gb)
    policy = RunPolicy(Limits(timeout, memory_gb), force)
    methods, devices = split_names(methods, "--methods"), split_names(device, "--devices")
    assert devices is not None
    user = UserSettings.read(settings or {}, config)
    methods = methods or user.methods
    runner = Executor.configure(executor, devices, threads, user.slurm, policy)

    request = user.open(dataset, methods, plugins, data_root, offline, sweep, seeds)
    plan = plan_runs(
        request.dataset, request.registry, methods, seeds, request.layers, sweep, preset
    )
    options = {
        "dataset": dataset,
        "methods": methods,
        "seeds": seeds,
        "data_root": data_root,
        "config": config,
        "preset": preset,
        "devices" if len(devices) > 1 else "device": None if device == "auto" else devices,
        "threads": threads,
        "executor": executor if runner.cluster else None,
        "timeout": timeout,
        "memory_gb": memory_gb,
        "save": True if save else None,
    }
    # A graph that was passed in memory has no command.
    named = isinstance(dataset, str | Path)
    command = format_command(options, settings or {}, sweep or {}, plugins) if named else None

    store = Store(results_folder(request.dataset.name, out))
    save_in = store.folder.resolve() / SAVED if save else None
    specs = [replace(spec, save_in=save_in).with_columns(command=command) for spec in plan.specs]
    for notice in (*request.notices, *plan.notices, *store.begin(specs)):
        Reporter(0, quiet).say(f"note: {notice}")

    rows = run_plan(replace(plan, specs=specs), store, partial(runner.execute, quiet=quiet), quiet)
    return pd.DataFrame(rows, columns=list(RUN_COLUMNS))


def results_folder(dataset_name: str, out: str | Path | None) -> Path:
    return Path(out) if out else Path("results", encodable(dataset_name))
