"""The values that tuning may try for one method."""

import json
from contextlib import suppress
from typing import Any

from bench.config.overrides import Overrides
from bench.config.resolve import SettingsLayer
from bench.contract.method import sizes_around
from bench.contract.support import Unsupported, check_support
from bench.runs.plan import plan_runs
from bench.runs.request import Request
from bench.runs.spec import RunSpec
from bench.runs.worker import load_classes, open_task

Point = dict[str, Any]
Space = dict[str, list[Any]]

LEARNING_RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
WEIGHT_DECAYS = (0.0, 1e-5, 1e-4, 5e-4)


def fixed_settings(request: Request) -> Overrides:
    return {key: value for layer in request.layers for key, value in layer.values.items()}


def plan_point(request: Request, method: str, point: Point, seeds: int) -> list[RunSpec]:
    tried = SettingsLayer("tuned", {f"{method}.{key}": value for key, value in point.items()})
    layers = [*request.layers, tried]
    return plan_runs(request.dataset, request.registry, [method], seeds, layers).specs


def space_of(spec: RunSpec, request: Request) -> tuple[Space, Point]:
    """The choices for each key that is not fixed, and the defaults, which are among them."""
    entry, model = load_classes(spec)
    method, settings, task = entry.kind, spec.settings, open_task(spec, model)
    declared: dict[str, Any] = {"lr": LEARNING_RATES, "weight_decay": WEIGHT_DECAYS}
    if settings.batch_size:
        sizes = sizes_around(settings.batch_size)
        declared["batch_size"] = [size for size in sizes if size < 2 * task.num_examples]
    with suppress(Unsupported):
        for choice in ("off", "on"):
            check_support(method, settings.model_copy(update={"precompute": choice}), task.model)
        declared["precompute"] = ("off", "on")
    declared |= method.search_space(method.Params.model_validate(spec.params), task.graph)

    current, fixed = settings.model_dump() | spec.params, fixed_settings(request)
    space: Space = {}
    for key, values in declared.items():
        if key in fixed or f"{method.name}.{key}" in fixed:
            continue
        # Through JSON, as the defaults came: tuples become lists and NumPy's numbers Python's.
        plain = json.loads(json.dumps([*values, current.get(key)], default=lambda v: v.item()))
        choices = [value for index, value in enumerate(plain) if value not in plain[:index]]
        space[key] = sorted(choices) if is_ordered(choices) else choices
    return space, {key: current.get(key) for key in space}


def first_points(space: Space, defaults: Point) -> list[Point]:
    """The defaults, the other `precompute`, and both at the next higher learning rate.

    These two settings move the time most, and a few random trials would seldom find them.
    """
    others = [value for value in space.get("precompute", []) if value != defaults["precompute"]]
    points = [defaults, *(defaults | {"precompute": value} for value in others)]
    higher = [rate for rate in space.get("lr", []) if rate > defaults["lr"]][:1]
    return [*points, *(point | {"lr": rate} for rate in higher for point in points)]


def is_ordered(choices: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in choices)
