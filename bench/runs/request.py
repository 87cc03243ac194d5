"""What to run. The command line, `bench.run` and each cell of a study make a `Request`."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from bench.config.limits import check_counts, check_runs, check_sweep
from bench.config.overrides import Overrides, as_flags, flatten, read_config, sweep_points
from bench.config.resolve import (
    PROBLEM_KEYS,
    SettingsLayer,
    check_keys,
    shared_settings,
    without_empty_sections,
)
from bench.config.settings import PER_METHOD, Params, parse_params
from bench.data.digests import hash_text
from bench.data.load import StoredDataset, load_dataset
from bench.data.read_keys import PREFIX, ReadKeys, take_read_keys
from bench.errors import BadInput, shorten, unknown
from bench.plugins.registry import Registry, discover
from bench.results.files import encodable
from bench.runs.slurm import SlurmOptions

# Keys of a tuned configuration: the graph's fingerprint, and the checksums of the tuned values.
TUNED_ON, TUNED_AS = "tuned_on", "tuned_as"
_SLURM = "slurm."
_LIMITS = ("threads", "minutes", "timeout", "memory_gb")


class Options(Params):
    """Where runs happen, within what limits, and where their files are."""

    out: Path | None = None
    data_root: Path | None = None
    plugins: list[Path] = Field(default_factory=list)
    offline: bool = False
    executor: Literal["local", "slurm"] = "local"
    device: str = "auto"  # or several, joined by commas
    threads: int | None = Field(default=None, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    timeout: float | None = Field(default=None, gt=0)
    memory_gb: float | None = Field(default=None, gt=0)
    save: bool = False
    force: bool = False
    slurm: SlurmOptions = SlurmOptions()

    @field_validator("plugins", mode="before")
    @classmethod
    def _one_plugin(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("device", mode="before")
    @classmethod
    def _join_devices(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value

    def updated(self, **flags: Any) -> Self:
        """A copy with the flags that were given, which are those that are not None."""
        given = {key: value for key, value in flags.items() if value is not None}
        require_positive(**{key: given.get(key) for key in _LIMITS})
        if given.get("executor", "local") not in ("local", "slurm"):
            raise unknown("executor", given["executor"], ["local", "slurm"])
        return parse_params(type(self), {**dict(self), **given})


@dataclass(frozen=True)
class Request:
    """A graph, the methods, the seeds and the user's settings.

    `methods` of None means the default list. `name` is set for a cell of a study file; there, a
    listed method that cannot run is left out and not refused.
    """

    dataset: Any
    options: Options
    methods: list[str] | None = None
    seeds: int = 1
    layers: Sequence[SettingsLayer] = ()
    read_keys: ReadKeys = field(default_factory=ReadKeys)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    preset: str | None = None
    name: str = ""
    command: str | None = None
    tuning: Mapping[str, Any] = field(default_factory=dict)  # TUNED_ON and TUNED_AS of `--config`
    # What is slow to make: the registry, datasets and tasks. Copies of a request share it.
    cache: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def read(
        cls,
        dataset: Any = "demo",
        methods: str | Sequence[str] | None = None,
        seeds: int = 1,
        settings: Mapping[str, Any] | None = None,
        config: str | Path | None = None,
        preset: str | None = None,
        sweep: Mapping[str, Sequence[Any]] | None = None,
        trials: int = 1,
        **flags: Any,
    ) -> Self:
        """Make a request from a command's arguments.

        It checks names, values and counts, and loads no dataset.
        """
        require_positive(seeds=seeds)
        check_counts(seeds=seeds, trials=trials)
        check_sweep(sweep := sweep or {})
        from_file, given = read_config(Path(config)) if config else {}, flatten(settings or {})
        listed = split_names(from_file.pop("methods", None), f"`methods` in {config}")
        names = split_names(methods, "--methods") or listed
        options = Options().updated(**flags, slurm=take_slurm_options(from_file, given))
        keys = take_read_keys(from_file, given)
        tuning = {k: v for k in (TUNED_ON, TUNED_AS) if (v := from_file.pop(k, None)) is not None}
        layers = [SettingsLayer("user", without_empty_sections(v)) for v in (from_file, given)]
        request = cls(dataset, options, names, seeds, layers, keys, sweep, preset, tuning=tuning)
        check_runs(set(names or request.registry.default_methods), sweep, seeds, trials)
        check_names(request.registry, names, [from_file, given], sweep)
        if not isinstance(dataset, str | Path):  # a graph in memory has no command
            return request
        asked = {"methods": names, "seeds": seeds, "config": config, "preset": preset}
        asked["executor"] = None if options.executor == "local" else options.executor
        asked |= options.model_dump(include={"minutes", "timeout", "memory_gb"})
        asked["save"] = options.save or None
        return replace(request, command=request.run_command(settings or {}, sweep, **asked))

    @property
    def registry(self) -> Registry:
        if "registry" not in self.cache:
            self.cache["registry"] = discover(self.options.plugins)
        return self.cache["registry"]

    @property
    def stored(self) -> StoredDataset:
        """The dataset, which is downloaded and converted on first use."""
        options, is_named = self.options, isinstance(self.dataset, str | Path)
        key = self.dataset if is_named else id(self.dataset), self.read_keys
        if key not in self.cache:
            place = options.data_root, options.offline
            self.cache[key] = load_dataset(self.dataset, *place, keys=self.read_keys)
        return self.cache[key]

    @property
    def fixed(self) -> Overrides:
        """Every setting that the user gave, with later layers winning."""
        return {key: value for layer in self.layers for key, value in layer.values.items()}

    @property
    def most_ranks(self) -> int:
        """The largest `world_size` that it asks for."""
        swept = (SettingsLayer("user", point) for point in sweep_points(self.sweep))
        return max(shared_settings([*self.layers, point]).world_size for point in swept)

    def folder(self, *inside: str) -> Path:
        """`--out`, or else the dataset's folder in results/."""
        return self.options.out or Path("results", encodable(self.stored.name), *inside)

    def run_command(
        self, settings: Mapping[str, Any], sweep: Mapping[str, Any], **more: Any
    ) -> str:
        """The `yoso-bench run` command line for this graph and machine, with `more` as flags."""
        options, device = self.options, self.options.device
        flags = {"dataset": self.dataset, **more, "data_root": options.data_root}
        flags["devices" if "," in device else "device"] = None if device == "auto" else device
        flags["threads"] = options.threads
        return format_command(flags, settings, sweep, options.plugins)

    def sourced_layers(self) -> tuple[list[SettingsLayer], list[str]]:
        """The layers, with the values that a search wrote marked as `tuned`, and any notices.

        Values are not marked if the file was tuned on another graph or problem, or if their section
        has been edited since.
        """
        if not self.tuning.get(TUNED_ON):
            return list(self.layers), []
        file, given, *later = self.layers
        overridden = (key for key in PROBLEM_KEYS if key in given.values)
        is_same = all(given.values[key] == file.values.get(key) for key in overridden)
        if self.tuning[TUNED_ON] != self.stored.fingerprint or not is_same:
            return list(self.layers), ["--config was tuned on another graph or problem"]
        sums = checksums(file.values)
        written = self.tuning.get(TUNED_AS, sums.values())
        edited = {name for name in sums if sums[name] not in written}
        tuned = {k: v for k, v in file.values.items() if k.rpartition(".")[0] not in {"", *edited}}
        shared = {k: v for k, v in file.values.items() if "." not in k and k not in PER_METHOD}
        changed = SettingsLayer("user", shared if "" in edited else {})
        notices = [f"--config was edited after tuning: {name or 'shared'}" for name in edited]
        return [file, SettingsLayer("tuned", tuned), changed, given, *later], sorted(notices)


def checksums(values: Overrides) -> dict[str, str]:
    """A checksum of each method's values in a configuration, and under "" of the shared ones."""
    groups: dict[str, list[Any]] = {"": []}
    for key in sorted(values.keys() - {"target"}):
        groups.setdefault(key.rpartition(".")[0], []).append((key, values[key]))
    return {name: hash_text(items)[:8] for name, items in groups.items()}


def check_names(
    registry: Registry,
    methods: Sequence[str] | None,
    settings: Sequence[Overrides],
    sweep: Mapping[str, Sequence[Any]],
) -> None:
    """Raise BadInput for an unknown method, model or setting.

    This needs no dataset, whose loading may take minutes.
    """
    if methods:
        registry.select(methods, "node")
    params = {name: entry.cls.Params for name, entry in registry.methods.items()}
    for values in (*settings, *sweep_points(sweep)):
        check_keys(values, params)
        if "model" in values:
            registry.model(values["model"])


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
    """The names in `a,b` or in a list. None, which stands for the default, stays None."""
    if names is None:
        return None
    parts = names.split(",") if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in parts):
        raise BadInput(f"{flag} should be a list of names, such as graphsage,labor")
    stripped = [name.strip() for name in parts if name.strip()]
    if not stripped:
        raise BadInput(f"{flag} names nothing; leave it out for the default")
    return stripped


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            flag = f"--{name.replace('_', '-')}"
            shown = f"{value:g}" if isinstance(value, float) else shorten(value)
            raise BadInput(f"{flag} {shown} is out of range; it should be greater than 0")


def format_command(
    options: Mapping[str, Any],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    plugins: Sequence[str | Path],
    *start: str,
) -> str:
    """The command line for these options. None is left out, and True is a bare flag.

    `start` is the subcommand and its arguments, by default `run`. Paths stay as they were given.
    The result is empty if a setting cannot be typed, as a command without it would do other runs.
    """
    words = ["yoso-bench", *(start or ["run"])]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None:
            words += [flag, _format_value(name, value)]
    for plugin in plugins:
        words += ["--plugin", str(plugin)]
    # Under `read`, `null` is a word and not a missing value.
    flat = without_empty_sections(flatten(settings))
    typed = as_flags(
        {k: v for k, v in flat.items() if v is not None or not k.startswith(PREFIX)}, sweep
    )
    return "" if typed is None else shlex.join(words + typed)


def _format_value(name: str, value: Any) -> str:
    if name == "dataset" and isinstance(value, Path) and value.parent == Path() and value.is_dir():
        return f"./{value}"  # or it might be taken for a card's name
    return ",".join(value) if isinstance(value, list | tuple) else str(value)
