"""From what the user asked for to a list of runs. All bad input is refused here."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from bench.code_hash import hash_modules
from bench.config.overrides import Overrides, flatten, sweep_points
from bench.config.resolve import (
    PROBLEM_KEYS,
    SettingsLayer,
    check_keys,
    preset_layer,
    resolve_method,
    shared_settings,
)
from bench.config.settings import Params, Settings
from bench.contract.method import Method, declares
from bench.contract.support import Unsupported, check_support, fit_method
from bench.data.cache import open_dataset
from bench.data.cards import Recipe
from bench.data.load import StoredDataset
from bench.data.problem import ALL_SPLITS, fit_to_dataset, for_seed, open_problem
from bench.data.scaling import MEANINGS
from bench.errors import BadInput
from bench.models.model import Model
from bench.models.spec import model_spec
from bench.plugins.origins import Found
from bench.plugins.registry import Registry
from bench.results.schema import FORMAT_VERSION
from bench.results.target import FULL_GRAPH
from bench.runs.spec import Row, RunSpec, join_code, series_of
from bench.runs.target import MOST_WORK, problem_of, without_method_or_rule
from bench.runs.versions import describe_versions
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.training.work import whole_graph_work

# The code that a run's times and scores depend on. What the readers do shows in the fingerprint.
_STAGES = ("graph", "kernels", "models", "loading", "contract", "tasks", "training")
_DERIVING = ("dataset", "problem", "holdout", "inductive", "scaling")
_HARNESS = (*(f"{stage}/**/*.py" for stage in _STAGES), *(f"data/{name}.py" for name in _DERIVING))


@dataclass(frozen=True)
class Plan:
    specs: list[RunSpec]
    notices: list[str]
    references: Sequence[RunSpec] = ()  # full-graph runs, which give the missing targets


def check_request(
    registry: Registry,
    methods: Sequence[str] | None,
    layers: Sequence[SettingsLayer],
    sweep: Mapping[str, Sequence[Any]],
) -> None:
    """What can be refused without the dataset, whose loading may take minutes."""
    if methods:
        registry.select(methods, "node")
    params = {name: entry.kind.Params for name, entry in registry.methods.items()}
    for values in (*(layer.values for layer in layers), *sweep_points(sweep)):
        check_keys(values, params)
        if "model" in values:
            registry.model(values["model"])


def plan_runs(
    stored: StoredDataset,
    registry: Registry,
    methods: Sequence[str] | None,
    seeds: int,
    layers: Sequence[SettingsLayer] = (),
    sweep: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
) -> Plan:
    """Seeds are the outer loop, so that a drift in the machine's speed falls on all methods."""
    dataset = open_dataset(stored.folder)
    notices = stored.notices
    specs: dict[tuple[str, str], RunSpec] = {}
    refusals: list[Unsupported] = []
    tasks: dict[tuple[Any, ...], Task] = {}
    first_runs: dict[tuple[Any, ...], tuple[RunSpec, list[SettingsLayer]]] = {}
    for point in sweep_points(sweep or {}):
        user = [*layers, SettingsLayer("user", point)]
        usual_task = "link" if dataset.labels is None else "node"
        default_task = SettingsLayer("default", {"task": usual_task})
        asked = shared_settings([default_task, *user])
        task, below = asked.task, [default_task, _card_layer(stored, asked, usual_task)]
        if preset is not None:
            layer, notice = preset_layer(preset, stored.name, task)
            below.append(layer)
            notices.append(notice)
        chosen, skipped = registry.select(methods, task)
        notices += skipped
        for entry in chosen:
            swept = [key for key in point if key.rpartition(".")[0] in ("", entry.kind.name)]
            planner = _MethodPlanner(stored, registry, entry, seeds, ",".join(swept), tasks)
            try:
                spec, dropped = planner.plan_with_card([*below, *user])
            except Unsupported as error:
                if methods:
                    raise
                refusals.append(error)
                continue
            notices += [f"the card's {key} gives way where it cannot work" for key in dropped]
            specs[spec.method, spec.columns["params"]] = spec
            first_runs.setdefault(problem_of(spec.columns), (spec, [*below, *user]))
    if refusals and not specs:
        raise refusals[0]
    notices += [error.notice for error in refusals]
    overlapped = {s.method for s in specs.values() if s.settings.pipeline == "overlap"}
    for name in sorted(overlapped):
        kind = registry.methods[name].kind
        if not declares(kind, "samples_ahead"):
            notices.append(f"{name} does not declare samples_ahead, so each step waits for it")
    if any(spec.columns["random_features"] for spec in specs.values()):
        notices.append(f"{stored.name} has no features, so seeded random ones stand in")
    for scaling in dict.fromkeys(spec.settings.scaling for spec in specs.values()):
        notices += [f"scaling={scaling}: {MEANINGS[scaling]}"] * (dataset.features is not None)
    count = len(dataset.numbered_splits)
    if count not in (0, seeds) and any(s.settings.split == ALL_SPLITS for s in specs.values()):
        notices.append(
            f"split=all gives seed i split i, so it takes {count} seeds, not {seeds}, "
            f"to use each of the {count} splits once"
        )

    def with_seed(spec: RunSpec, seed: int) -> RunSpec:
        return replace(spec, settings=for_seed(spec.settings, dataset, seed)).with_columns(
            seed=seed
        )

    planner = _MethodPlanner(stored, registry, registry.methods[FULL_GRAPH], seeds, "", tasks)
    references = [planner.plan_reference(*first, specs.values()) for first in first_runs.values()]
    return Plan(
        [with_seed(spec, seed) for seed in range(seeds) for spec in specs.values()],
        list(dict.fromkeys(notices)),
        [with_seed(reference, 0) for reference in references if reference],
    )


def _card_layer(stored: StoredDataset, asked: Settings, usual_task: str) -> SettingsLayer:
    card = stored.card
    recipe = card.recipes.get(asked.task, Recipe()) if card else Recipe()
    values: Overrides = {"task": asked.task}
    if str(asked.split) in recipe.splits:
        recipe, values["split"] = recipe.splits[str(asked.split)], asked.split
    elif card and card.target is not None and asked.task == usual_task:
        values["target"] = card.target
    return SettingsLayer(recipe.source, values | flatten(recipe.settings))


@dataclass(frozen=True)
class _MethodPlanner:
    stored: StoredDataset
    registry: Registry
    entry: Found
    seeds: int
    sweep: str
    tasks: dict[tuple[Any, ...], Task]  # one for each distinct problem, shared among methods

    def plan_with_card(self, layers: list[SettingsLayer]) -> tuple[RunSpec, list[str]]:
        """A card's size may clash with the user's settings, as its rank does with a smaller M."""
        try:
            return self._plan(layers), []
        except BadInput:
            task, card, *above = layers
            for key in (key for key in card.values if key.startswith(f"{self.entry.kind.name}.")):
                rest = {other: value for other, value in card.values.items() if other != key}
                with suppress(BadInput):
                    return self._plan([task, SettingsLayer(card.source, rest), *above]), [key]
            raise

    def plan_reference(
        self, spec: RunSpec, layers: list[SettingsLayer], planned: Iterable[RunSpec]
    ) -> RunSpec | None:
        """The run that gives `spec` a target, unless it has one or that run would be too long."""
        if spec.columns["target"] is not None or spec.settings.stopping in ("epochs", "patience"):
            return None
        task, card, *above = layers
        try:
            reference = self.plan_with_card([task, card, *map(without_method_or_rule, above)])[0]
        except BadInput:
            return None
        if any(series_of(other.columns) == series_of(reference.columns) for other in planned):
            return reference
        first = for_seed(spec.settings, open_dataset(self.stored.folder), 0)
        model = self.registry.model(first.model)
        problem = self._task(first, model.kind if model else None)
        return reference if whole_graph_work(problem, problem.graph) <= MOST_WORK else None

    def _target(self, settings: Settings, layers: list[SettingsLayer]) -> Row:
        """A card's target is for the card's own problem and model."""
        task, card, *above = layers
        source = "user" if any("target" in layer.values for layer in above) else None
        if settings.target is not None and source is None:
            with suppress(BadInput):
                own = shared_settings([task, card]).model_copy(update={"scaling": "none"})
                own = fit_to_dataset(own, open_dataset(self.stored.folder), self.stored.metric)
                keys = (*PROBLEM_KEYS, "model")
                source = (
                    "card" if all(getattr(own, k) == getattr(settings, k) for k in keys) else None
                )
        if settings.target is None or source is None:
            return {"target": None, "target_source": None}
        return {"target": settings.target, "target_source": source}

    def _plan(self, layers: list[SettingsLayer]) -> RunSpec:
        stored, method, dataset = self.stored, self.entry.kind, open_dataset(self.stored.folder)
        defaults = SettingsLayer("default", flatten({method.name: method.default_settings}))
        settings, params, source = resolve_method(method.name, method.Params, [defaults, *layers])
        settings = fit_to_dataset(settings, dataset, stored.metric)
        model = self.registry.model(settings.model)
        plugin = model.kind if model else None
        # Before any graph is scaled or validated for a method that cannot run.
        check_support(method, settings, model_spec(settings, plugin))

        splits = dict.fromkeys(
            for_seed(settings, dataset, seed).split for seed in range(self.seeds)
        )
        tasks = [self._task(settings.model_copy(update={"split": s}), plugin) for s in splits]
        fitted, params = _fit_to_all(method, params, tasks)
        settings = fitted.model_copy(update={"split": settings.split})

        own = params.model_dump(mode="json")
        resolved: Overrides = settings.model_dump(exclude={"target"})  # it changes no run
        resolved |= {f"{method.name}.{key}": value for key, value in own.items()}
        hashes = self.entry.source_hash(), model.source_hash() if model else None
        columns = {
            "format_version": FORMAT_VERSION,
            "dataset": stored.name,
            "fingerprint": stored.fingerprint,
            "split": settings.split,
            "task": settings.task,
            "protocol": settings.protocol,
            "pipeline": settings.pipeline,
            "metric": settings.metric,
            "method": method.name,
            "label": method.label or method.name,
            "role": method.role,
            "order": method.order,
            "params": json.dumps(resolved, sort_keys=True),
            "settings_source": source,
            **self._target(settings, layers),
            "synthetic": stored.synthetic,
            "random_features": dataset.features is None and not settings.embeddings,
            "sweep": self.sweep,
            "code": join_code(hash_modules(*_HARNESS), *hashes),
            "versions": describe_versions(settings, self.entry, model),
        }
        origin = model.origin if model else None
        return RunSpec(
            stored.folder, self.entry.origin, settings, own, columns, model_origin=origin
        )

    def _task(self, settings: Settings, plugin: type[Model] | None) -> Task:
        """Building a graph validates it, which reads every edge and feature."""
        model = model_spec(settings, plugin)
        names = (
            *PROBLEM_KEYS,
            "scaling",
            "random_features",
            "embeddings",
            "link_targets",
            "link_target_share",
        )
        key = (*(getattr(settings, name) for name in names), model.aggregation)
        if key not in self.tasks:
            task = create_task(open_problem(self.stored.folder, settings), settings, plugin)
            task.check()
            self.tasks[key] = task
        return replace(self.tasks[key], settings=settings, model=model)


def _fit_to_all(method: type[Method], params: Params, tasks: list[Task]) -> tuple[Settings, Any]:
    """Rows that are averaged share their sizes: those of the first split that suit all splits."""
    for task in tasks:
        settings, fitted = fit_method(method, params, task)
        try:
            for other in (other for other in tasks if other is not task):
                method.fit_params(fitted, other.graph, settings)
        except BadInput:
            if task is tasks[-1]:
                raise
        else:
            break
    return settings, fitted
