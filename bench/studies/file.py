"""Reading a study file into requests: one for each dataset's entry and each of its models."""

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


class Listed(NamedTuple):
    """A cell as the file gives it."""

    request: Request
    tune: Budget | None
    notices: list[str]


def read_study(path: Path, flags: Mapping[str, Any], assignments: Overrides) -> list[Listed]:
    """Check all that needs no dataset. `flags` and `assignments` are the command line's."""
    if not path.is_file():
        raise BadInput(f"the study file {path} does not exist")
    top = read_yaml(path)
    if not isinstance(top, dict):
        raise BadInput(f"{path} should hold `key: value` lines, such as `datasets: [demo]`")
    assignments = dict(assignments)
    sections = {key: top.pop(key) for key in list(top) if key.partition(".")[0] == "slurm"}
    with error_context(path):
        options = parse_params(Options, without_nulls({key: top.get(key) for key in _OPTIONS}))
        slurm = take_slurm_options(left := flatten(sections), assignments)
        if left:
            raise BadInput("`slurm` should be a section, such as {partition: gpu}")
    paths = {"out": options.out, "data_root": options.data_root}
    placed = {key: path.parent / each.expanduser() for key, each in paths.items() if each}
    plugins = [*(path.parent / p.expanduser() for p in options.plugins), *flags.get("plugins", ())]
    options = options.updated(**{"out": Path("results", path.stem)} | placed, slurm=slurm)
    common = Request(None, options.updated(**{**flags, "plugins": plugins}))
    with error_context(path):
        registry = common.registry
    with error_context("--set"):
        last = read_entry({"settings": assignments}, registry)
    with error_context(path):
        cells = _Reader(path.parent, common, registry, last).cells(top)
        _check_size(cells, registry)
    return cells


@dataclass(frozen=True)
class Entry:
    """None is left to the level above, and False switches off what that level asks for."""

    settings: Overrides = field(default_factory=dict)
    read: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    methods: list[str] | None = None
    seeds: int | None = None
    preset: str | Literal[False] | None = None
    tune: Budget | Literal[False] | None = None


@contextmanager
def error_context(place: object) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def named_sections(value: Any, key: str) -> list[tuple[str, dict[str, Any]]]:
    """From `a, b`, from a mapping of names to sections, or from a list of names and sections."""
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


def _named_section(item: Any, kind: str) -> tuple[str, dict[str, Any]]:
    if isinstance(item, str) and item:
        return item, {}
    if isinstance(item, dict):
        section = dict(item)
        name = section.pop("name", None) or section.get(kind)
        if isinstance(name, str):
            return name, section
        if len(item) == 1 and name is None:
            ((name, inner),) = item.items()
            if isinstance(inner, dict | None):
                return name, dict(inner or {})
    raise BadInput("it should be a name, or a section that has `name: NAME`")


def read_entry(section: dict[str, Any], registry: Registry, others: Collection[str] = ()) -> Entry:
    """Settings stand under `settings` or beside it. `others` are keys that the caller reads."""
    section = {key: value for key, value in section.items() if key not in others}
    own = {key: section.pop(key, None) for key in _KEYS}
    inline = (*Settings.model_fields, *registry.methods, "read")
    for key in section:
        if key not in inline and "." not in key:
            raise unknown("key", key, (*_KEYS, *others, *inline))
    settings = _joined(flatten(section), flatten(_mapping(own["settings"], "settings")))
    sweep = flatten(_mapping(own["sweep"], "sweep"))
    methods = None
    if own["methods"] is not None:
        methods = []
        for name, params in named_sections(own["methods"], "methods"):
            if name in methods:
                raise BadInput(f"`methods` has {quote(name)} twice; for two values, use `sweep`")
            methods.append(name)
            params.pop("method", None)
            sweep = _joined(sweep, flatten({name: _mapping(params.pop("sweep", None), "sweep")}))
            params = _joined(_mapping(params.pop("settings", None), "settings"), params)
            settings = _joined(settings, flatten({name: params}))
        methods = _with_all(methods, registry)

    read = take_read_keys(settings).model_dump(exclude_unset=True)
    sweep = {key: _values(key, values) for key, values in sweep.items()}
    check_sweep(sweep)
    if "model" in sweep or not isinstance(settings.get("model", ""), str):
        raise BadInput("`model` takes one name; list several under `models`")
    check_names(registry, methods, [settings], sweep)
    seeds = None if own["seeds"] is None else parse_params(Seeds, {"seeds": own["seeds"]}).seeds
    settings = without_empty_sections(settings)
    return Entry(settings, read, sweep, methods, seeds, _preset(own["preset"]), _tune(own["tune"]))


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise BadInput(f"`{key}` should hold `key: value` lines, and it holds {quote(value)}")
    return value or {}


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    for key in first.keys() & second.keys():
        raise BadInput(f"{shorten(key)} is given twice")
    return first | second


def _with_all(names: list[str], registry: Registry) -> list[str]:
    if ALL_METHODS not in names:
        return names
    every = (name for name, entry in registry.methods.items() if not why_unavailable(entry.kind))
    return [name for name in dict.fromkeys([*every, *names]) if name != ALL_METHODS]


def _values(key: str, values: Any) -> list[Any]:
    """A list, or text as `--sweep` takes it."""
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
    folder: Path
    common: Request  # what all its requests share
    registry: Registry
    last: Entry  # that of `--set`

    def cells(self, top: dict[str, Any]) -> list[Listed]:
        if "dataset" in top:
            raise unknown("key", "dataset", ["datasets"])
        first = read_entry(top, self.registry, ("datasets", "models", "slurm", *_OPTIONS))
        usual = self._models(top.get("models"))
        if top.get("datasets") is None:
            raise BadInput("it needs `datasets`, such as `datasets: [cora, pubmed]`")
        cells: list[Listed] = []
        for number, (name, section) in enumerate(named_sections(top["datasets"], "datasets"), 1):
            place = f"dataset {number} ({shorten(name, 80)})"
            with error_context(place):
                entry = read_entry(section, self.registry, ("models", *_SOURCE_KEYS))
                source = self._source(next(filter(None, map(section.get, _SOURCE_KEYS)), name))
                # An entry that sets `model` is not multiplied by the file's models.
                models = self._models(section.get("models"))
                models = models or usual * ("model" not in entry.settings)
            if len(cells) + len(models) > MAX_CELLS:
                raise BadInput(f"its datasets and models make over {MAX_CELLS:,} cells, the limit")
            for model in models or [_Model("", Entry())]:
                where = place + f", model {shorten(model.name)}" * bool(model.name)
                with error_context(where):
                    cells.append(self._cell(where, source, first, entry, model))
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
        """As `--dataset` takes it, whatever the working directory."""
        if not isinstance(text, str):
            raise BadInput(f"{quote(text)} is not a dataset's name or path")
        cards, path = all_cards(), self.folder / Path(text).expanduser()
        if text in cards:
            return text
        for place in (path, *[home_of(text, self.common.options.data_root)] * (text == path.name)):
            if place.exists():
                return str(place.absolute())
        if text != path.name or path.suffix:
            raise BadInput(f"the dataset {path} does not exist")
        raise unknown("dataset", text, cards)

    def _cell(self, name: str, source: str, top: Entry, dataset: Entry, model: _Model) -> Listed:
        entries = top, dataset, model.entry, self.last

        def latest(key: str) -> Any:
            values = (getattr(entry, key) for entry in reversed(entries))
            return next((value for value in values if value is not None), None) or None

        sweep: dict[str, list[Any]] = {}
        for entry in entries:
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
        return Listed(request, latest("tune"), notices)


def _check_tuning(cell: Request) -> None:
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


def _check_size(cells: Sequence[Listed], registry: Registry) -> None:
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
