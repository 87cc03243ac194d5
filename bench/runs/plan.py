"""From what the user asked for to a list of runs. All bad input is refused here."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from bench.code_hash import hash_modules
from bench.config.overrides import Overrides, as_assignments, flatten, sweep_points
from bench.config.resolve import (
    PROBLEM_KEYS,
    SettingsLayer,
    is_tuned,
    preset_layer,
    resolve_method,
    shared_settings,
)
from bench.config.settings import Params, Settings
from bench.contract.capabilities import capabilities
from bench.contract.method import Method
from bench.contract.support import Unsupported, check_support, fit_method, learns_embeddings
from bench.data.cache import open_dataset, read_edge_details_hash
from bench.data.cards import Recipe
from bench.data.edge_lists import describe_direction
from bench.data.load import StoredDataset
from bench.data.memory import disk_settings, machine_bytes
from bench.data.node_types import unreached_types
from bench.data.problem import ALL_SPLITS, fit_to_dataset, for_seed, open_problem
from bench.data.scaling import SCALING_MEANINGS
from bench.errors import BadInput
from bench.models.gnn import BUILT_IN_MODELS
from bench.models.model import Model
from bench.models.spec import model_spec
from bench.plugins.origins import PluginEntry
from bench.results.schema import FORMAT_VERSION
from bench.results.warnings import GRAPH_FREE
from bench.runs.request import Request
from bench.runs.spec import Row, RunSpec, goal_of, join_code
from bench.runs.versions import describe_versions, modules_used
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.training.work import evaluation_work

# The code that a run's times and scores depend on, whose hash is part of its id. The readers are
# left out, as the dataset's fingerprint covers what they produce.
_PACKAGES = ("graph", "kernels", "models", "loading", "contract", "tasks", "training")
_PROBLEM_MODULES = (
    *("dataset", "problem", "holdout", "inductive", "scaling", "messages", "node_types", "layout"),
)
_HARNESS = (
    *(f"{name}/**/*.py" for name in _PACKAGES),
    *(f"data/{name}.py" for name in _PROBLEM_MODULES),
)
_EXACT = "graphsage"  # with every neighbour, it samples nothing
_MIN_BATCH = 32


@dataclass(frozen=True)
class Plan:
    """A request's runs, seed by seed, so that a drift in the machine's speed falls on all alike.

    `references` are the runs that the others are judged against, and are not ranked: the exact
    model for each goal that has no target, and the `mlp` control if the request leaves it out.
    """

    specs: list[RunSpec]
    notices: list[str]
    references: Sequence[RunSpec] = ()

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(spec.method for spec in self.specs))


def plan_runs(
    request: Request, tuned: Overrides | None = None, with_references: bool = False
) -> Plan:
    """Resolve every setting and size, into a `RunSpec` for each method, sweep point and seed.

    `tuned` values override the request's settings, but not its sweep.
    `with_references` adds the runs that set the target and the control.
    """
    stored, registry, seeds = request.stored, request.registry, request.seeds
    dataset = open_dataset(stored.folder)
    layers, notices = request.sourced_layers()
    notices += stored.notices
    specs: dict[tuple[str, str], RunSpec] = {}
    refusals: list[Unsupported] = []
    goals: dict[tuple[Any, ...], tuple[RunSpec, list[SettingsLayer]]] = {}
    for point in sweep_points(request.sweep):
        user = [*layers, SettingsLayer("tuned", tuned or {}), SettingsLayer("user", point)]
        usual_task = "link" if dataset.labels is None else "node"
        default_task = SettingsLayer("default", {"task": usual_task})
        asked = shared_settings([default_task, *user])
        task, below = asked.task, [default_task, _card_layer(stored, asked, usual_task)]
        if on_disk := _disk_settings(request, user):
            below.append(SettingsLayer("default", on_disk))
            size = dataset.features.nbytes / 1e9  # type: ignore[union-attr]
            notices.append(
                f"the features take {size:,.1f} GB, over half of a run's memory, so they stay on "
                f"disk: {as_assignments(on_disk)}"
            )
        if request.preset is not None:
            layer, notice = preset_layer(request.preset, stored.name, task)
            below.append(layer)
            notices.append(notice)
        chosen, skipped = registry.select(request.methods, task)
        notices += skipped
        for entry in chosen:
            swept = [key for key in point if key.rpartition(".")[0] in ("", entry.cls.name)]
            planner = _MethodPlanner(request, entry, ",".join(swept))
            try:
                spec, dropped = planner.plan_with_card([*below, *user])
            except Unsupported as error:
                if request.methods and not request.name:
                    raise
                refusals.append(error)
                continue
            notices += [f"the card's {key} gives way where it cannot work" for key in dropped]
            specs[spec.method, spec.columns["params"]] = spec
            goals.setdefault(goal_of(spec.columns), (spec, [*below, *user]))
    if refusals and not specs:
        raise refusals[0]
    notices += [error.notice for error in refusals]
    notices += _notices(request, list(specs.values()))

    def with_seed(spec: RunSpec, seed: int) -> RunSpec:
        settings = for_seed(spec.settings, dataset, seed)
        return replace(spec, settings=settings).with_columns(seed=seed, command=request.command)

    has_control = any(method == GRAPH_FREE for method, _ in specs)
    references: list[RunSpec] = []
    if with_references:
        for first, first_layers in goals.values():
            references += _references(request, first, first_layers, has_control)
    return Plan(
        [with_seed(spec, seed) for seed in range(seeds) for spec in specs.values()],
        list(dict.fromkeys(notices)),
        [with_seed(reference, 0) for reference in references],
    )


def _disk_settings(request: Request, user: list[SettingsLayer]) -> Overrides:
    """The settings that keep the features on disk if they are too large for a run's memory.

    Keys that the user has set are left out.
    """
    options, table = request.options, open_dataset(request.stored.folder).features
    given = {key: value for layer in user for key, value in layer.values.items()}
    limits = [options.memory_gb and options.memory_gb * 2**30]
    if options.executor == "local":
        limits.append(machine_bytes())
    else:  # a login node's memory says nothing of a compute node's
        limits.append(options.slurm.memory_gb and options.slurm.memory_gb * 2**30)
    limit = min(filter(None, limits), default=math.inf)
    if given.get("features", "disk") != "disk" or shared_settings(user).embeddings:
        return {}
    return {key: value for key, value in disk_settings(table, limit).items() if key not in given}


def _notices(request: Request, specs: Sequence[RunSpec]) -> Iterator[str]:
    """Notes for the user on how the planned runs treat the data and the settings."""
    dataset, seeds = open_dataset(request.stored.folder), request.seeds
    for name in sorted({spec.method for spec in specs if spec.settings.pipeline == "overlap"}):
        if not capabilities(request.registry.methods[name].cls).samples_ahead:
            yield f"{name} does not declare samples_ahead, so each step waits for it"
    if any(spec.columns["random_features"] for spec in specs):
        yield f"{request.stored.name} has no features, so seeded random ones stand in"
    if dataset.features is not None:
        yield from (
            f"scaling={s.settings.scaling}: {SCALING_MEANINGS[s.settings.scaling]}" for s in specs
        )
    yield from _graph_notices(request, specs)
    count = len(dataset.numbered_splits)
    if count not in (0, seeds) and any(spec.settings.split == ALL_SPLITS for spec in specs):
        yield (
            f"split=all gives seed i split i, so it takes {count} seeds, not {seeds}, "
            f"to use each of the {count} splits once"
        )


def _graph_notices(request: Request, specs: Sequence[RunSpec]) -> Iterator[str]:
    """Notes on the edges' direction, and on types that a model or a method cannot use."""
    dataset = open_dataset(request.stored.folder)
    for direction, model in dict.fromkeys(
        (str(s.settings.direction), s.settings.model) for s in specs
    ):
        if not dataset.symmetric and (direction != "undirected" or not request.stored.direction):
            yield describe_direction(dataset, direction)
        if direction == "directed" and (unreached := unreached_types(dataset)):
            types = " or ".join(unreached)
            yield f"no edge leads to the type {types}; direction=both adds the reverses"
        has_relations = len(dataset.relations) > 1 or direction == "both"
        if has_relations and model in set(BUILT_IN_MODELS) - {"rgcn"}:
            yield f"model={model} treats all relations alike; model=rgcn tells them apart"
    names = " and ".join(each.name for each in dataset.node_types if not each.width)
    if names and not specs[0].settings.embeddings:
        yield f"nodes of the type {names} have no features, and get learned embeddings"
        classes = {spec.method: request.registry.methods[spec.method].cls for spec in specs}
        if fixed := [name for name, method in classes.items() if not learns_embeddings(method)]:
            yield f"the embeddings keep their random first values under {', '.join(fixed)}"


def _fingerprint(stored: StoredDataset, task: Task) -> str:
    """The dataset's fingerprint, followed by a hash of its details if the task reads any.

    The details are such things as the edges' direction and attributes, and given pairs of nodes.
    """
    dataset, settings = open_dataset(stored.folder), task.settings
    has_given_pairs = settings.task == "link" and (dataset.pairs or task.dataset.groups is not None)
    if settings.direction != "undirected" or has_given_pairs or task.graph._sizes[2]:
        return f"{stored.fingerprint}-{read_edge_details_hash(stored.folder)}"
    return stored.fingerprint


def _references(
    request: Request, spec: RunSpec, layers: list[SettingsLayer], has_control: bool
) -> Iterator[RunSpec]:
    """Yield the exact model and the `mlp` control for `spec`'s goal, where they are needed.

    One that cannot work with these settings is left out.
    """
    methods, sweep = request.registry.methods, spec.columns["sweep"]
    if spec.columns["target"] is None:
        with suppress(BadInput):
            exact = _MethodPlanner(request, methods[_EXACT], sweep).plan_exact(layers)
            yield exact.with_columns(label="Exact model", role="control", tuned="no")
    if not has_control and not sweep:
        with suppress(BadInput):
            yield _MethodPlanner(request, methods[GRAPH_FREE]).plan_with_card(layers)[0]


def _card_layer(stored: StoredDataset, asked: Settings, usual_task: str) -> SettingsLayer:
    """The settings that the dataset's card gives for the task and split, with its target."""
    card = stored.card
    recipe = card.recipes.get(asked.task, Recipe()) if card else Recipe()
    values: Overrides = {"task": asked.task, "direction": stored.direction}
    if str(asked.split) in recipe.splits:
        recipe, values["split"] = recipe.splits[str(asked.split)], asked.split
    elif card and card.target is not None and asked.task == usual_task:
        values["target"] = card.target
    return SettingsLayer(recipe.source, values | flatten(recipe.settings))


@dataclass(frozen=True)
class _MethodPlanner:
    """Plans one method's run. `sweep` names the swept keys that apply to it, joined by commas."""

    request: Request
    entry: PluginEntry
    sweep: str = ""

    def plan_with_card(self, layers: list[SettingsLayer]) -> tuple[RunSpec, list[str]]:
        """Plan the run, and return it with the fewest of the card's keys that had to be dropped.

        A value on the card may clash with the user's settings, as `yoso.rank` does with a smaller
        `yoso.measurements`, or `precompute=on` with `model=gat`.
        """
        try:
            return self._plan(layers), []
        except BadInput:
            task, card, *above = layers
            own = [key for key in card.values if key.startswith(f"{self.entry.cls.name}.")]
            own = [key for key in own if not key.endswith((".lr", ".weight_decay"))]  # never clash
            for keys in (keys for n in range(len(own)) for keys in combinations(own, n + 1)):
                rest = {key: value for key, value in card.values.items() if key not in keys}
                with suppress(BadInput):
                    return self._plan([task, SettingsLayer(card.source, rest), *above]), list(keys)
            raise

    def plan_exact(self, layers: list[SettingsLayer]) -> RunSpec:
        """Plan the exact model, which is the shared model on whole neighbourhoods.

        It ignores the settings of single methods and a stopping rule by budget, so neither can move
        the target.
        """
        shared = ({k: v for k, v in layer.values.items() if "." not in k} for layer in layers)
        base = [SettingsLayer("default", values) for values in shared]
        settings = shared_settings(base)
        exact: Overrides = {f"{_EXACT}.fanouts": [-1] * settings.depth, "precompute": "on"}
        exact["world_size"] = 1
        if settings.stopping not in ("epochs", "patience"):
            exact |= {"stopping": "work", "budget": None}
        try:
            spec = self._plan([*base, SettingsLayer("default", exact)])
        except Unsupported:
            exact["precompute"] = "off"
            spec = self._plan([*base, SettingsLayer("default", exact)])
        # The batch shrinks by the factor that its neighbourhoods exceed fan-outs of 25 and 10.
        graph, size = open_dataset(spec.dataset_folder), spec.settings.batch_size or _MIN_BATCH
        hops = settings.depth - (exact["precompute"] == "on")
        growth = hops * math.log10(1 + len(graph.indices) / graph.num_nodes)
        excess = max(0.0, growth - math.log10(25) - (settings.depth - 1))
        exact["batch_size"] = max(min(size, _MIN_BATCH), round(size * 0.1**excess))
        return self._plan([*base, SettingsLayer("default", exact)])

    def _target(self, settings: Settings, layers: list[SettingsLayer]) -> Row:
        """The target columns: the user's target, or the card's for its own problem and model."""
        (task, card, *above), stored = layers, self.request.stored
        if settings.target is not None and any("target" in layer.values for layer in above):
            return {"target": settings.target, "target_source": "user"}
        if settings.target is not None:
            with suppress(BadInput):
                on_card = shared_settings([task, card]).model_copy(update={"scaling": "none"})
                on_card = fit_to_dataset(on_card, open_dataset(stored.folder), stored.metric)
                keys = (*PROBLEM_KEYS, "model")
                if all(getattr(on_card, key) == getattr(settings, key) for key in keys):
                    return {"target": settings.target, "target_source": "card"}
        return {"target": None, "target_source": None}

    def _plan(self, layers: list[SettingsLayer]) -> RunSpec:
        stored, method = self.request.stored, self.entry.cls
        dataset = open_dataset(stored.folder)
        defaults = SettingsLayer("default", flatten({method.name: method.default_settings}))
        settings, params, source = resolve_method(method.name, method.Params, [defaults, *layers])
        settings = fit_to_dataset(settings, dataset, stored.metric)
        model = self.request.registry.model(settings.model)
        plugin = model.cls if model else None
        # First, so that no graph is scaled or validated for a method that cannot run.
        check_support(method, settings, model_spec(settings, plugin))

        seeds = range(self.request.seeds)
        splits = dict.fromkeys(for_seed(settings, dataset, seed).split for seed in seeds)
        tasks = [self._task(settings.model_copy(update={"split": s}), plugin) for s in splits]
        fitted, params = _fit_to_all(method, params, tasks)
        settings = fitted.model_copy(update={"split": settings.split})

        method_params = params.model_dump(mode="json")
        resolved: Overrides = settings.model_dump(exclude={"target"})  # not part of a run's id
        resolved |= {f"{method.name}.{key}": value for key, value in method_params.items()}
        hashes = self.entry.source_hash(), model.source_hash() if model else None
        graph = tasks[0].whole_graph
        columns = {
            "format_version": FORMAT_VERSION,
            "dataset": stored.name,
            "fingerprint": _fingerprint(stored, tasks[0]),
            "graph_nodes": graph.num_nodes,
            "mean_degree": round(len(graph.indices) / graph.num_nodes, 2),
            "feature_width": graph.compact_features.shape[1],
            "split": settings.split,
            "task": settings.task,
            "protocol": settings.protocol,
            "pipeline": settings.pipeline,
            "world_size": settings.world_size,
            "metric": settings.metric,
            "method": method.name,
            "label": method.label or method.name,
            "role": method.role,
            "order": method.order,
            "params": json.dumps(resolved, sort_keys=True),
            "settings_source": source,
            "tuned": "yes" if is_tuned(method.name, layers) else "no",
            **self._target(settings, layers),
            "synthetic": stored.synthetic,
            "random_features": dataset.features is None
            and not (settings.embeddings or dataset.node_types),
            "sweep": self.sweep,
            "code": join_code(hash_modules(*_HARNESS), *hashes),
            "versions": describe_versions(settings, self.entry, model),
        }
        spec = RunSpec(stored.folder, self.entry.origin, settings, method_params, columns)
        if model:
            uses_dgl = "dgl" in modules_used(model)
            spec = replace(spec, model_origin=model.origin, model_uses_dgl=uses_dgl)
        return replace(spec, work=evaluation_work(tasks[0]), valid_size=tasks[0].effective_size)

    def _task(self, settings: Settings, plugin: type[Model] | None) -> Task:
        """The task for these settings, which is built and checked once for each problem.

        It is cached because building a graph validates it, which reads every edge and feature.
        """
        model = model_spec(settings, plugin)
        names: tuple[str, ...] = (*PROBLEM_KEYS, "scaling", "random_features", "embeddings")
        names += ("link_targets", "link_target_share")
        folder = self.request.stored.folder
        key = (
            folder,
            *(getattr(settings, name) for name in names),
            settings.features == "disk",
            model.aggregation,
            model.reads_types,
        )
        if key not in self.request.cache:
            task = create_task(open_problem(folder, settings), settings, plugin)
            task.check()
            self.request.cache[key] = task
        return replace(self.request.cache[key], settings=settings, model=model)


def _fit_to_all(method: type[Method], params: Params, tasks: list[Task]) -> tuple[Settings, Any]:
    """Fit the method's sizes to the first split whose sizes suit all the others too.

    Runs on different splits are averaged, so they must share their sizes.
    """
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
