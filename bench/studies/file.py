"""Reading a study file into its cells: one for each dataset's entry and each of its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config.limits import MAX_CELLS, MAX_RUNS, check_sweep, count_runs
from bench.config.overrides import Overrides, flatten
from bench.config.resolve import SettingsLayer
from bench.config.settings import PER_METHOD, Settings, parse_params
from bench.config.yaml_text import read_yaml, without_nulls
from bench.data.cards import all_cards
from bench.data.obtain import home_of
from bench.data.read_keys import ReadKeys
from bench.errors import BadInput, quote, shorten, unknown
from bench.models.gnn import BUILT_IN_MODELS
from bench.plugins.registry import Registry, discover
from bench.runs.request import take_slurm_options
from bench.runs.slurm import SlurmOptions
from bench.studies.entries import Entry, error_context, named_sections, read_entry
from bench.studies.options import StudyOptions, TuneOptions

DEFAULT_SEEDS = 3
_SOURCE_KEYS = ("dataset", "path")


@dataclass(frozen=True)
class Cell:
    """`name` says where it stands in the file. `methods` of None are the default ones."""

    name: str
    dataset: str
    read_keys: ReadKeys
    layers: list[SettingsLayer]
    methods: list[str] | None
    seeds: int
    sweep: dict[str, list[Any]]
    preset: str | None
    tune: TuneOptions | None
    notices: list[str]


@dataclass(frozen=True)
class Study:
    path: Path
    options: StudyOptions
    slurm: SlurmOptions
    registry: Registry
    cells: list[Cell]

    @property
    def out(self) -> Path:
        return self.options.out or Path("results", self.path.stem)


def read_study(path: Path, given: Mapping[str, Any], assignments: Overrides) -> Study:
    """Check all that needs no dataset. `given` and `assignments` are the command line's."""
    if not path.is_file():
        raise BadInput(f"the study file {path} does not exist")
    top = read_yaml(path)
    if not isinstance(top, dict):
        raise BadInput(f"{path} should hold `key: value` lines, such as `datasets: [demo]`")
    with error_context(path):
        own = without_nulls({key: top.get(key) for key in StudyOptions.model_fields})
        options = parse_params(StudyOptions, own).relative_to(path.parent)
    plugins = [*options.plugins, *given.get("plugins", ())]
    options = parse_params(StudyOptions, {**options.model_dump(), **given, "plugins": plugins})

    assignments = dict(assignments)
    sections = {key: top.pop(key) for key in list(top) if key.partition(".")[0] == "slurm"}
    with error_context(path):
        slurm = take_slurm_options(left := flatten(sections), assignments)
        if left:
            raise BadInput("`slurm` should be a section, such as {partition: gpu}")
        registry = discover(options.plugins)
    with error_context("--set"):
        last = read_entry({"settings": assignments}, registry)
    with error_context(path):
        cells = _Reader(path.parent, options.data_root, registry, last).cells(top)
        _check_size(cells, registry)
    return Study(path, options, slurm, registry, cells)


@dataclass(frozen=True)
class _Model:
    name: str
    entry: Entry


@dataclass(frozen=True)
class _Reader:
    folder: Path
    data_root: Path | None
    registry: Registry
    last: Entry  # that of `--set`

    def cells(self, top: dict[str, Any]) -> list[Cell]:
        if "dataset" in top:
            raise unknown("key", "dataset", ["datasets"])
        first = read_entry(
            top, self.registry, ("datasets", "models", "slurm", *StudyOptions.model_fields)
        )
        usual = self._models(top.get("models"))
        if top.get("datasets") is None:
            raise BadInput("it needs `datasets`, such as `datasets: [cora, pubmed]`")
        cells: list[Cell] = []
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
        for place in (path, *[home_of(text, self.data_root)] * (text == path.name)):
            if place.exists():
                return str(place.absolute())
        if text != path.name or path.suffix:
            raise BadInput(f"the dataset {path} does not exist")
        raise unknown("dataset", text, cards)

    def _cell(self, name: str, source: str, top: Entry, dataset: Entry, model: _Model) -> Cell:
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
        cell = Cell(
            name,
            source,
            ReadKeys(**{key: value for entry in entries for key, value in entry.read.items()}),
            [SettingsLayer("user", entry.settings) for entry in entries],
            methods,
            latest("seeds") or DEFAULT_SEEDS,
            sweep,
            latest("preset"),
            latest("tune"),
            notices,
        )
        if cell.tune:
            _check_tuning(cell)
        return cell


def _check_tuning(cell: Cell) -> None:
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


def _check_size(cells: Sequence[Cell], registry: Registry) -> None:
    defaults = [name for name, entry in registry.methods.items() if entry.kind.by_default]
    runs = 0
    for cell in cells:
        methods = cell.methods or defaults
        runs += count_runs(methods, cell.sweep) * cell.seeds
        runs += len(methods) * (cell.tune.trials or 1) * cell.tune.seeds if cell.tune else 0
    if runs > MAX_RUNS:
        raise BadInput(
            f"it makes {runs:,} runs and trials, and the limit is {MAX_RUNS:,}; "
            "divide it among several files"
        )
