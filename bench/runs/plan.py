"""From what the user asked for to a list of runs. All bad input is refused here."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import bench
from bench.config.overrides import Overrides, flatten, sweep_points
from bench.config.presets import preset_layer
from bench.config.resolve import Layer, check_keys, resolve_method, shared_settings
from bench.config.settings import Params, Settings
from bench.data.cache import open_dataset
from bench.data.cards import Recipe
from bench.data.load import StoredDataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.errors import BadInput
from bench.results.schema import FORMAT_VERSION
from bench.runs.spec import RunSpec
from bench.sampling.method import Method, SeedMethod
from bench.sampling.registry import Found, Registry, hash_files
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.version import VERSION


@dataclass(frozen=True)
class Plan:
    specs: list[RunSpec]
    notices: list[str]


def check_request(
    registry: Registry,
    methods: Sequence[str] | None,
    layers: Sequence[Layer],
    sweep: Mapping[str, Sequence[Any]],
) -> None:
    """What can be refused without the dataset, whose loading may take minutes."""
    if methods:
        registry.select(methods, "node")
    params = {name: entry.method.Params for name, entry in registry.found.items()}
    for values in (*(layer.values for layer in layers), *sweep_points(sweep)):
        check_keys(values, params)


def plan_runs(
    stored: StoredDataset,
    registry: Registry,
    methods: Sequence[str] | None,
    seeds: int,
    layers: Sequence[Layer] = (),
    sweep: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
) -> Plan:
    """Seeds are the outer loop, so that a drift in the machine's speed falls on all methods."""
    dataset = open_dataset(stored.folder)
    notices = list(dataset.notes)
    if dataset.features is None:
        notices.append(f"{stored.name} has no features, so seeded random ones stand in")
    specs: dict[tuple[str, str], RunSpec] = {}
    for point in sweep_points(sweep or {}):
        user = [*layers, Layer("user", point)]
        default_task = Layer("default", {"task": "link" if dataset.labels is None else "node"})
        asked = shared_settings([default_task, *user])
        task, below = asked.task, [default_task, _card_layer(stored, asked)]
        if preset is not None:
            layer, notice = preset_layer(preset, stored.name, task)
            below.append(layer)
            notices.append(notice)
        chosen, skipped = registry.select(methods, task)
        notices += skipped
        for entry in chosen:
            swept = [key for key in point if key.rpartition(".")[0] in ("", entry.method.name)]
            spec, dropped = _plan_with_card(stored, entry, [*below, *user], ",".join(swept))
            notices += [f"the card's {key} gives way where it cannot work" for key in dropped]
            specs[spec.method, spec.columns["params"]] = spec
    seeded = [spec.with_columns(seed=seed) for seed in range(seeds) for spec in specs.values()]
    return Plan(seeded, list(dict.fromkeys(notices)))


def _card_layer(stored: StoredDataset, asked: Settings) -> Layer:
    recipe = stored.card.recipes.get(asked.task, Recipe()) if stored.card else Recipe()
    recipe = recipe.splits.get(str(asked.split), recipe)
    return Layer(recipe.source, flatten(recipe.settings))


def _plan_with_card(
    stored: StoredDataset, entry: Found, layers: list[Layer], sweep: str
) -> tuple[RunSpec, list[str]]:
    """A card's size may clash with the user's settings, as its rank does with a smaller M."""
    try:
        return _plan_method(stored, entry, layers, sweep), []
    except BadInput:
        task, card, *above = layers
        for key in (key for key in card.values if key.startswith(f"{entry.method.name}.")):
            rest = Layer(card.source, {k: v for k, v in card.values.items() if k != key})
            with suppress(BadInput):
                return _plan_method(stored, entry, [task, rest, *above], sweep), [key]
        raise


def _plan_method(stored: StoredDataset, entry: Found, layers: list[Layer], sweep: str) -> RunSpec:
    method, dataset = entry.method, open_dataset(stored.folder)
    own_defaults = Layer("default", flatten({method.name: method.default_settings}))
    settings, params, source = resolve_method(method.name, method.Params, [own_defaults, *layers])
    settings = fit_to_dataset(settings, dataset)
    task = create_task(open_problem(stored.folder, settings), settings)
    settings, params = fit_method(method, params, task)
    own = params.model_dump(mode="json")
    resolved: Overrides = settings.model_dump() | {f"{method.name}.{k}": v for k, v in own.items()}
    columns = {
        "format_version": FORMAT_VERSION,
        "dataset": stored.name,
        "fingerprint": stored.fingerprint,
        "split": settings.split,
        "task": settings.task,
        "metric": task.dataset.metric,
        "method": method.name,
        "label": method.label or method.name,
        "role": method.role,
        "order": method.order,
        "params": json.dumps(resolved, sort_keys=True),
        "settings_source": source,
        "synthetic": stored.synthetic,
        "random_features": dataset.features is None,
        "sweep": sweep,
        "code": f"{VERSION}-{_harness_hash()}-{entry.source_hash()}",
    }
    return RunSpec(stored.folder, entry.origin, settings, own, columns)


def fit_method(method: type[Method], params: Params, task: Task) -> tuple[Settings, Any]:
    """Refuse what the method does not support, and fill in every size that follows the graph."""
    task.check()
    settings = task.settings
    if settings.precompute == "auto":
        settings = settings.model_copy(update={"precompute": method.precompute[0]})
    supported = {
        "task": method.tasks,
        "model": method.models,
        "depth": method.depths or [settings.depth],
        "precompute": method.precompute,
    }
    for key, choices in supported.items():
        if getattr(settings, key) not in choices:
            raise BadInput(
                f"{method.name} does not support {key}={getattr(settings, key)}; "
                f"use {' or '.join(f'{key}={c}' for c in choices)}, or leave it out of --methods"
            )
    if settings.depth == 1 and settings.precompute == "on":
        raise BadInput(f"{method.name} has nothing to sample with depth=1 and precompute=on")
    if issubclass(method, SeedMethod):
        about_an_eighth = 1 << (task.num_examples // 8).bit_length()
        settings = settings.with_defaults(batch_size=min(1024, max(16, about_an_eighth)))
    else:
        settings = settings.model_copy(update={"batch_size": None})
    return settings, method.fit_params(params, task.graph, settings)


@cache
def _harness_hash() -> str:
    """The code that a run's times and scores depend on, so an edited checkout runs again."""
    root = Path(bench.__file__).parent
    stages = ("kernels", "sampling", "tasks", "training")
    return hash_files(path for stage in stages for path in (root / stage).glob("*.py"))
