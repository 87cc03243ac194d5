"""What `run`, `tune` and `diagnose` have in common: a graph, methods and the user's settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config.limits import check_counts, check_runs, check_sweep
from bench.config.overrides import Overrides, flatten, read_config
from bench.config.resolve import PROBLEM_KEYS, SettingsLayer, without_empty_sections
from bench.config.settings import parse_params
from bench.data.load import StoredDataset, load_dataset
from bench.data.read_keys import ReadKeys, take_read_keys
from bench.errors import BadInput, shorten
from bench.plugins.registry import Registry, discover
from bench.runs.plan import check_request
from bench.runs.slurm import SlurmOptions

# The key of a configuration file that holds the fingerprint of the graph that `tune` used.
TUNED_ON = "tuned_on"
_SLURM = "slurm."


@dataclass(frozen=True)
class Request:
    dataset: StoredDataset
    registry: Registry
    layers: list[SettingsLayer]
    notices: list[str]
    read_keys: ReadKeys


@dataclass(frozen=True)
class UserSettings:
    """`--config` and `--set`, with what is not a setting of a run taken out."""

    from_file: Overrides
    given: Overrides
    slurm: SlurmOptions
    tuned_on: str | None
    read_keys: ReadKeys
    methods: list[str] | None  # the file's, which `--methods` replaces

    @classmethod
    def read(cls, settings: Mapping[str, Any], config: str | Path | None) -> "UserSettings":
        from_file, given = read_config(Path(config)) if config else {}, flatten(settings)
        methods = split_names(from_file.pop("methods", None), f"`methods` in {config}")
        options = take_slurm_options(from_file, given)
        keys = take_read_keys(from_file, given)
        return cls(from_file, given, options, from_file.pop(TUNED_ON, None), keys, methods)

    def open(
        self,
        dataset: Any,
        methods: Sequence[str] | None,
        plugins: Sequence[str | Path] = (),
        data_root: str | Path | None = None,
        offline: bool = False,
        sweep: Mapping[str, Sequence[Any]] | None = None,
        seeds: int = 1,
        trials: int = 1,
    ) -> Request:
        """Check the names, values and counts, and only then load the dataset."""
        sweep = sweep or {}
        check_counts(seeds=seeds, trials=trials)
        check_sweep(sweep)
        layers = [SettingsLayer("user", self.from_file), SettingsLayer("user", self.given)]
        registry = discover(plugins)
        defaults = (name for name, entry in registry.methods.items() if entry.kind.by_default)
        check_runs(set(methods or defaults), sweep, seeds, trials)
        check_request(registry, methods, layers, sweep)
        layers = [SettingsLayer("user", without_empty_sections(layer.values)) for layer in layers]
        root = Path(data_root) if data_root else None
        stored = load_dataset(dataset, root, offline, keys=self.read_keys)
        notices = []
        if self.tuned_on == stored.fingerprint and self._same_problem():
            # Only the methods that the file names were tuned.
            own = {key: value for key, value in self.from_file.items() if "." in key}
            layers.insert(1, SettingsLayer("tuned", own))
        elif self.tuned_on:
            notices.append("--config was tuned on another graph or problem, so it is `user`")
        return Request(stored, registry, layers, notices, self.read_keys)

    def _same_problem(self) -> bool:
        changed = self.given.keys() & set(PROBLEM_KEYS)
        return all(self.given[key] == self.from_file.get(key) for key in changed)


def take_slurm_options(*sources: Overrides) -> SlurmOptions:
    """Take the `slurm.` keys out of flat settings. Those of a later source win."""
    given = {}
    for values in sources:
        if values.get("slurm", "") is None:  # an empty section
            del values["slurm"]
        for key in [key for key in values if key.startswith(_SLURM)]:
            given[key.removeprefix(_SLURM)] = values.pop(key)
    return parse_params(SlurmOptions, given, _SLURM)


def split_names(names: str | Sequence[str] | None, flag: str) -> list[str] | None:
    """From `a,b` or a list. None stands for the default."""
    if names is None:
        return None
    parts = names.split(",") if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in parts):
        raise BadInput(f"{flag} should be a list of names, such as graphsage,labor")
    found = [name.strip() for name in parts if name.strip()]
    if not found:
        raise BadInput(f"{flag} names nothing; leave it out for the default")
    return found


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            flag = f"--{name.replace('_', '-')}"
            shown = f"{value:g}" if isinstance(value, float) else shorten(value)
            raise BadInput(f"{flag} {shown} is out of range; it should be greater than 0")
