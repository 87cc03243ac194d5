"""`bench.run`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.results.schema import RUN_COLUMNS
from bench.runs.race import race_of
from bench.runs.request import Request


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
    minutes: float | None = None,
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
        minutes: End within so many minutes of wall time, which the runs share.

    Returns:
        The runs' rows of runs.csv. A run that failed has a `status` other than `ok`. Under
        torchrun with a `world_size`, rank 0 has the rows and the others none.

    Raises:
        BadInput: For a name, value or file that cannot be used, before any training.
    """
    started = time.monotonic()
    options: dict[str, Any] = {
        "plugins": list(plugins),
        "data_root": data_root,
        "offline": offline,
        "out": out,
    }
    options |= {"device": device, "threads": threads, "executor": executor, "force": force}
    options |= {"timeout": timeout, "memory_gb": memory_gb, "save": save, "minutes": minutes}
    request = Request.read(dataset, methods, seeds, settings, config, preset, sweep, **options)
    with race_of(request, started, quiet, draws=False) as race:
        if race is None:
            return pd.DataFrame(columns=list(RUN_COLUMNS))
        race.announce()
        race.run()
    runs = pd.DataFrame(race.cells[0].rows, columns=list(RUN_COLUMNS))
    runs.attrs["folder"] = str(request.folder().resolve())  # where figures find the curves
    return runs
