"""Tuning a cell's methods one by one, so that adding a method leaves the others' choices alone."""

import io
import json
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from bench.config.overrides import Overrides, as_typed, read_config
from bench.config.resolve import SettingsLayer
from bench.config.settings import PER_METHOD
from bench.data.digests import hash_text
from bench.data.load import StoredDataset
from bench.data.read_keys import ReadKeys
from bench.plugins.registry import discover
from bench.runs.files import make_folder, write_atomically
from bench.runs.request import Request
from bench.runs.spec import Limits, Placement, series_of
from bench.studies.options import TuneOptions
from bench.studies.plan import PlannedCell


@dataclass(frozen=True)
class Tuning:
    """The search for one method of one cell. It can be pickled, and called as a Slurm job."""

    method: str
    dataset: StoredDataset
    plugins: list[Path]
    layers: list[SettingsLayer]
    read_keys: ReadKeys
    options: TuneOptions
    placement: Placement
    limits: Limits
    choice_file: Path  # holds the choice, or null if no trial finished

    @property
    def has_ended(self) -> bool:
        return self.choice_file.exists()

    @property
    def chosen(self) -> Overrides | None:
        with suppress(OSError, ValueError):
            if isinstance(values := json.loads(self.choice_file.read_bytes()), dict):
                return values
        return None

    def describe(self) -> str:
        if (chosen := self.chosen) is None:
            return f"{self.method}: no trial finished, so it runs untuned"
        values = (f"{key.partition('.')[2]}={as_typed(value)}" for key, value in chosen.items())
        return f"{self.method} is tuned: {' '.join(values)}"

    def __call__(self) -> None:
        from bench.tuning.trials import Budget  # late, as Optuna is an extra
        from bench.tuning.tune import tune

        folder, options = self.choice_file.parent, self.options
        request = Request(self.dataset, discover(self.plugins), self.layers, [], self.read_keys)
        budget = Budget(options.trials, options.seconds)
        make_folder(folder)
        # Its closing advice on how to use tuned.yaml is not for a study.
        with FileLock(folder / ".lock"), redirect_stdout(io.StringIO()):
            if self.chosen is not None:  # by another command
                return
            rest = options.within, folder, self.placement, self.limits, options.confirm
            finished = tune(request, [self.method], options.seeds, budget, *rest)
            write_atomically(
                self.choice_file, json.dumps(self._read_choice() if finished else None)
            )

    def _read_choice(self) -> Overrides:
        """Without what the file fixed, whose order of precedence a last layer would upset."""
        fixed = {key for layer in self.layers for key in layer.values}
        values = read_config(self.choice_file.with_name("tuned.yaml"))
        return {
            k: v for k, v in values.items() if k.startswith(f"{self.method}.") and k not in fixed
        }


def tunings_of(
    planned: PlannedCell, plugins: list[Path], placement: Placement, limits: Limits
) -> list[Tuning]:
    cell, tunings = planned.cell, []
    if cell.tune is None:
        return []
    unswept = replace(planned, cell=replace(cell, sweep={}, seeds=1))
    for spec in unswept.with_tuned({}, planned.methods).specs:
        keys = (key for layer in cell.layers for key in layer.values)
        own = {key.removeprefix(f"{spec.method}.") for key in keys}
        fixed = sorted(own & {*PER_METHOD, *spec.params})
        search = f"{spec.method}-{hash_text(spec.columns['params'], fixed)[:8]}"
        kind = placement.device.partition(":")[0], placement.threads
        choice = hash_text(series_of(spec.columns), cell.tune.model_dump(), kind)[:8]
        choice_file = planned.folder.resolve() / "tuning" / search / f"chosen-{choice}.json"
        inputs = (
            planned.request.dataset,
            [p.resolve() for p in plugins],
            cell.layers,
            cell.read_keys,
        )
        tunings.append(Tuning(spec.method, *inputs, cell.tune, placement, limits, choice_file))
    return tunings
