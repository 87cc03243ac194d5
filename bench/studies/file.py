"""Reading a study file into requests: one for each dataset's entry and each of its models.

Only `datasets` is needed, and paths are relative to the file. In place of a name, a dataset or a
model may be a section with `name` and its own `methods`, `seeds`, `settings`, `sweep`, `preset` and
`tune`. A dataset may also have `models`, and a method `settings` and `sweep`. Later places win: the
card, the preset, the top of the file, the dataset, the model, the command line.

Keys:
    datasets: Names or paths. One may be listed twice.
    models: Names of models, or named sets of settings. By default the dataset's own.
    methods: Their names, or `all` for the opt-in ones too. If a dataset and a model both list some,
        their cell has those that are in both.
    seeds: Run the seeds 0 to N-1. By default 3.
    settings: The keys of `--set`. They may also stand beside `settings`.
    sweep: A list of values for each key. A method whose parameter is swept also runs without it.
    preset: As `--preset`. In an entry, `false` switches it off.
    tune: `trials` or `seconds` for each method, and perhaps `seeds`, `confirm` and `within`, as for
        `tune`. In an entry, `false` switches it off.
    out: The study's folder. By default `results/FILE` in the working directory.
    data_root, plugins, offline, device, threads, minutes, timeout, memory_gb, save, executor: As
        for `run`. `device` may be a list.
    slurm: The cluster's options.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from bench.config.limits import MAX_CELLS, MAX_COUNTS, MAX_RUNS, check_sweep, count_runs
from bench.config.overrides import Overrides, flatten
from bench.config.resolve import SettingsLayer, preset_layer, without_empty_sections
from bench.config.settings import PER_METHOD, Params, Settings, parse_params
from bench.config.yaml_text import parse_yaml, read_yaml, without_nulls
from bench.data.cards import all_cards
from bench.data.obtain import home_of
from bench.data.read_keys import ReadKeys, take_read_keys
from bench.errors import BadInput, quote, shorten, unknown
from bench.models.gnn import BUILT_IN_MODELS
from bench.plugins.origins import why_unavailable
from bench.plugins.registry import Registry
from bench.runs.request import Options, Request, check_names, take_slurm_options
from bench.studies.tune import Budget

DEFAULT_SEEDS = 3
ALL_METHODS = "all"
_OPTIONS = [key for key in Options.model_fields if key not in ("force", "slurm")]
_KEYS = ("methods", "seeds", "settings", "sweep", "preset", "tune")
_SOURCE_KEYS = ("dataset", "path")
_OFF = ("false", "no", "off", "none")


class ListedCell(NamedTuple):
    """One cell of the study file: a dataset's entry with one of its models.

    `tune` is its budget for tuning, or None if it is not tuned.
    """

    request: Request
    tune: Budget | None
    notices: list[str]


def read_study(path: Path, flags: Mapping[str, Any], assignments: Overrides) -> list[ListedCell]:
    """Read a study file into its cells, and check all that can be checked without a dataset.

    `flags` and `assignments` come from the command line, and override the file.
    """
    if not path.is_file():
        raise BadInput(f"the study file {path} does not exist")
    top = read_yaml(path)
    if not isinstance(top, dict):
        raise BadInput(f"{path} should hold `key: value` lines, such as `datasets: [demo]`")
    assignments = dict(assignments)
    slurm_keys = {key: top.pop(key) for key in list(top) if key.partition(".")[0] == "slurm"}
    with error_context(path):
        options = parse_params(Options, without_nulls({key: top.get(key) for key in _OPTIONS}))
        slurm = take_slurm_options(unread := flatten(slurm_keys), assignments)
        if unread:
            raise BadInput("`slurm` should be a section, such as {partition: gpu}")
    paths = {"out": options.out, "data_root": options.data_root}
    resolved = {key: path.parent / each.expanduser() for key, each in paths.items() if each}
    plugins = [*(path.parent / p.expanduser() for p in options.plugins), *flags.get("plugins", ())]
    options = options.updated(**{"out": Path("results", path.stem)} | resolved, slurm=slurm)
    common = Request(None, options.updated(**{**flags, "plugins": plugins}))
    with error_context(path):
        registry = common.registry
    with error_context("--set"):
        from_set = read_entry({"settings": assignments}, registry)
    with error_context(path):
        cells = _Reader(path.parent, common, registry, from_set).cells(top)
        _check_size(cells, registry)
    return cells


@dataclass(frozen=True)
class Entry:
    """What one level of a study sets: the top of the file, a dataset, a model or `--set`.

    A field that is None is inherited from the level above. False switches off that level's `preset`
    or `tune`.
    """

    settings: Overrides = field(default_factory=dict)
    read: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    methods: list[str] | None = None
    seeds: int | None = None
    preset: str | Literal[False] | None = None
    tune: Budget | Literal[False] | None = None


@contextmanager
def error_context(place: object) -> Iterator[None]:
    """Put `place` before the message of any BadInput that is raised inside."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def named_sections(value: Any, key: str) -> list[tuple[str, dict[str, Any]]]:
    """Read the value of `datasets`, `models` or `methods` as pairs of a name and its section.

    It may be text such as `a, b`, a mapping of names to sections, or a list of names and sections.
    """
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    elif isinstance(value, dict):
        value = [value] if "name" in value else [{name: item} for name, item in value.items()]
    if not value:
        raise BadInput(f"`{key}` names nothing")
    sections = []
    for number, item in enumerate(value, 1):
        with error_context(f"entry {number} of `{key}`"):
            sections.append(_named_section(item, key.removesuffix("s")))
    return sections


def _named_section(item: Any, noun: str) -> tuple[str, dict[str, Any]]:
    """Read one item of a list: `NAME`, `{name: NAME, ...}` or `NAME: {...}`."""
    if isinstance(item, str) and item:
        return item, {}
    if isinstance(item, dict):
        section = dict(item)
        name = section.pop("name", None) or section.get(noun)
        if isinstance(name, str):
            return name, section
        if len(item) == 1 and name is None:
            ((name, inner),) = item.items()
            if isinstance(inner, dict | None):
                return name, dict(inner or {})
    raise BadInput("it should be a name, or a section that has `name: NAME`")


def read_entry(section: dict[str, Any], registry: Registry, others: Collection[str] = ()) -> Entry:
    """Read and check one section of the file.

    Settings may stand under `settings` or beside it. `others` are keys that the caller reads
    itself.
    """
    section = {key: value for key, value in section.items() if key not in others}
    given = {key: section.pop(key, None) for key in _KEYS}
    inline = (*Settings.model_fields, *registry.methods, "read")
    for key in section:
        if key not in inline and "." not in key:
            raise unknown("key", key, (*_KEYS, *others, *inline))
    settings = _merge(flatten(section), flatten(_mapping(given["settings"], "settings")))
    sweep = flatten(_mapping(given["sweep"], "sweep"))
    methods = None
    if given["methods"] is not None:
        methods = []
        for name, params in named_sections(given["methods"], "methods"):
            if name in methods:
                raise BadInput(f"`methods` has {quote(name)} twice; for two values, use `sweep`")
            methods.append(name)
            params.pop("method", None)
            sweep = _merge(sweep, flatten({name: _mapping(params.pop("sweep", None), "sweep")}))
            params = _merge(_mapping(params.pop("settings", None), "settings"), params)
            settings = _merge(settings, flatten({name: params}))
        methods = _expand_all(methods, registry)

    read = take_read_keys(settings).model_dump(exclude_unset=True)
    sweep = {key: _sweep_values(key, values) for key, values in sweep.items()}
    check_sweep(sweep)
    if "model" in sweep or not isinstance(settings.get("model", ""), str):
        raise BadInput("`model` takes one name; list several under `models`")
    check_names(registry, methods, [settings], sweep)
    seeds = None if given["seeds"] is None else parse_params(Seeds, {"seeds": given["seeds"]}).seeds
    settings = without_empty_sections(settings)
    preset, tune = _preset(given["preset"]), _tune(given["tune"])
    return Entry(settings, read, sweep, methods, seeds, preset, tune)


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise BadInput(f"`{key}` should hold `key: value` lines, and it holds {quote(value)}")
    return value or {}


def _merge(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Merge two mappings, and refuse a key that is in both."""
    for key in first.keys() & second.keys():
        raise BadInput(f"{shorten(key)} is given twice")
    return first | second


def _expand_all(names: list[str], registry: Registry) -> list[str]:
    """Replace `all` in a list of methods by every method that is available."""
    if ALL_METHODS not in names:
        return names
    every = (name for name, entry in registry.methods.items() if not why_unavailable(entry.cls))
    return [name for name in dict.fromkeys([*every, *names]) if name != ALL_METHODS]


def _sweep_values(key: str, values: Any) -> list[Any]:
    """The values of a swept key, from a list or from text as `--sweep` takes it."""
    if isinstance(values, str):
        return parse_yaml(f"[{values}]", f"the sweep of {shorten(key)}")
    if not values or not isinstance(values, list):
        raise BadInput(f"the sweep of {shorten(key)} should be a list of values, such as [64, 128]")
    return values


def _preset(value: Any) -> str | Literal[False] | None:
    if not isinstance(value, str | None):
        raise BadInput("`preset` should be a name, such as paper")
    if value is None:
        return None
    if value.lower() in _OFF:
        return False
    preset_layer(value, "", "node")  # refuses an unknown name
    return value


def _tune(value: Any) -> Budget | Literal[False] | None:
    if isinstance(value, dict):
        return parse_params(Budget, value, "tune.")
    if value is not None and str(value).lower() not in _OFF:
        raise BadInput("`tune` should be a section such as {trials: 10} or {seconds: 60}, or false")
    return None if value is None else False


class Seeds(Params):
    """The `seeds` key: a count N, or the list of the seeds 0 to N-1."""

    seeds: int = Field(ge=1, le=MAX_COUNTS["seeds"])

    @field_validator("seeds", mode="before")
    @classmethod
    def _count(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if value != [str(seed) for seed in range(len(value))]:
            raise ValueError("give a number N, for the seeds 0 to N-1")
        return len(value)


@dataclass(frozen=True)
class _Model:
    name: str
    entry: Entry


@dataclass(frozen=True)
class _Reader:
    """Makes the cells of one file. Its relative paths start from `folder`."""

    folder: Path
    common: Request  # what all its requests share
    registry: Registry
    from_set: Entry  # what `--set` gives, which applies to every cell

    def cells(self, top: dict[str, Any]) -> list[ListedCell]:
        if "dataset" in top:
            raise unknown("key", "dataset", ["datasets"])
        top_entry = read_entry(top, self.registry, ("datasets", "models", "slurm", *_OPTIONS))
        file_models = self._models(top.get("models"))
        if top.get("datasets") is None:
            raise BadInput("it needs `datasets`, such as `datasets: [cora, pubmed]`")
        cells: list[ListedCell] = []
        for number, (name, section) in enumerate(named_sections(top["datasets"], "datasets"), 1):
            place = f"dataset {number} ({shorten(name, 80)})"
            with error_context(place):
                entry = read_entry(section, self.registry, ("models", *_SOURCE_KEYS))
                source = self._source(next(filter(None, map(section.get, _SOURCE_KEYS)), name))
                models = self._models(section.get("models"))
                # An entry that sets `model` is not multiplied by the file's models.
                if not models and "model" not in entry.settings:
                    models = file_models
            if len(cells) + len(models) > MAX_CELLS:
                raise BadInput(f"its datasets and models make over {MAX_CELLS:,} cells, the limit")
            for model in models or [_Model("", Entry())]:
                where = f"{place}, model {shorten(model.name)}" if model.name else place
                with error_context(where):
                    cells.append(self._cell(where, source, top_entry, entry, model))
        return cells

    def _models(self, value: Any) -> list[_Model]:
        models = []
        for name, section in [] if value is None else named_sections(value, "models"):
            with error_context(f"model {shorten(name)}"):
                entry = read_entry(section, self.registry)
                is_model = name in (*BUILT_IN_MODELS, *self.registry.models)
                if "model" not in entry.settings and (is_model or not entry.settings):
                    self.registry.model(name)
                    entry.settings["model"] = name
            models.append(_Model(name, entry))
        return models

    def _source(self, text: Any) -> str:
        """Resolve a dataset's name or path to what `--dataset` takes in any working directory."""
        if not isinstance(text, str):
            raise BadInput(f"{quote(text)} is not a dataset's name or path")
        cards, path = all_cards(), self.folder / Path(text).expanduser()
        if text in cards:
            return text
        places = [path]
        if text == path.name:  # a bare name may also be a folder under the data root
            places.append(home_of(text, self.common.options.data_root))
        for place in places:
            if place.exists():
                return str(place.absolute())
        if text != path.name or path.suffix:
            raise BadInput(f"the dataset {path} does not exist")
        raise unknown("dataset", text, cards)

    def _cell(
        self, name: str, source: str, top: Entry, dataset: Entry, model: _Model
    ) -> ListedCell:
        """Merge the levels into one cell. Later ones win: top, dataset, model, `--set`."""
        entries = top, dataset, model.entry, self.from_set

        def latest(key: str) -> Any:
            """The key's value at the last level that sets it. None if that switches it off."""
            values = (getattr(entry, key) for entry in reversed(entries))
            return next((value for value in values if value is not None), None) or None

        sweep: dict[str, list[Any]] = {}
        for entry in entries:  # a level that sets a key ends an earlier level's sweep of it
            sweep = {key: v for key, v in sweep.items() if key not in entry.settings} | entry.sweep
        check_sweep(sweep)
        methods = latest("methods")
        if dataset.methods and model.entry.methods:
            methods = [method for method in methods if method in dataset.methods]
        notices = []
        if model.name and not any("model" in entry.settings for entry in entries):
            notices.append(
                f"{quote(model.name)} sets no `model`, so it has the dataset's usual one"
            )
        request = replace(
            self.common,
            name=name,
            dataset=source,
            methods=methods,
            seeds=latest("seeds") or DEFAULT_SEEDS,
            layers=[SettingsLayer("user", entry.settings) for entry in entries],
            read_keys=ReadKeys(**{k: v for entry in entries for k, v in entry.read.items()}),
            sweep=sweep,
            preset=latest("preset"),
        )
        if latest("tune"):
            _check_tuning(request)
        return ListedCell(request, latest("tune"), notices)


def _check_tuning(cell: Request) -> None:
    """Refuse a tuned cell that also has a preset, or that sweeps a shared setting."""
    if cell.preset:
        raise BadInput(
            "`preset` and `tune` both choose the methods' settings; "
            "give the entry `tune: false` or `preset: false`"
        )
    for key in cell.sweep:
        if key in Settings.model_fields and key not in PER_METHOD:
            raise BadInput(
                f"each value of {key} needs a tuning of its own; "
                "give each an entry in place of the sweep, or give this one `tune: false`"
            )


def _check_size(cells: Sequence[ListedCell], registry: Registry) -> None:
    """Refuse a study whose runs and trials together exceed the limit."""
    runs = 0
    for request, tune, _ in cells:
        methods = request.methods or registry.default_methods
        runs += count_runs(methods, request.sweep) * request.seeds
        runs += len(methods) * (tune.trials or 1) * tune.seeds if tune else 0
    if runs > MAX_RUNS:
        raise BadInput(
            f"it makes {runs:,} runs and trials, and the limit is {MAX_RUNS:,}; "
            "divide it among several files"
        )
