"""`bench.run`, which the command line calls too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.config.overrides import flatten, read_config
from bench.config.resolve import Layer
from bench.data.load import load_dataset
from bench.errors import BadInput
from bench.results.schema import RUN_COLUMNS
from bench.runs.campaign import carry_out
from bench.runs.machine import resolve_device, resolve_threads
from bench.runs.plan import check_request, plan_runs
from bench.runs.spec import Limits, Placement
from bench.runs.store import Store
from bench.sampling.registry import discover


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
    device: str = "auto",
    threads: int | None = None,
    timeout: float | None = None,
    memory_gb: float | None = None,
    force: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Train each method with seeds 0 to `seeds` - 1, and return their rows of runs.csv.

    `settings` takes the keys of `--set`. Results go to `out`, by default `results/DATASET`, and
    runs that are stored there already are not repeated. Raises BadInput before any training.
    """
    for name, value in (("seeds", seeds), ("timeout", timeout), ("memory_gb", memory_gb)):
        if value is not None and value <= 0:
            raise BadInput(f"{name}={value} is out of range; it should be greater than 0")
    placement = Placement(resolve_device(device), resolve_threads(threads))
    layers = [Layer("user", read_config(Path(config)))] if config else []
    layers.append(Layer("user", flatten(settings or {})))
    registry = discover(plugins)
    check_request(registry, methods, layers, sweep or {})
    stored = load_dataset(dataset, Path(data_root) if data_root else None, offline)
    plan = plan_runs(stored, registry, methods, seeds, layers, sweep, preset)
    store = Store(Path(out) if out else Path("results") / stored.name)
    rows = carry_out(plan, store, placement, Limits(timeout, memory_gb), force, quiet)
    return pd.DataFrame(rows, columns=list(RUN_COLUMNS))
