"""The values that tuning may try for one method."""

import json
from collections.abc import Collection
from typing import Any

from bench.contract.method import SeedMethod, sizes_around
from bench.runs.spec import RunSpec
from bench.runs.worker import load_classes, open_task

Point = dict[str, Any]
Space = dict[str, list[Any]]

LEARNING_RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
WEIGHT_DECAYS = (0.0, 1e-5, 1e-4, 5e-4)


def space_of(spec: RunSpec, fixed: Collection[str]) -> tuple[Space, Point]:
    """The choices for each key that is not `fixed`, and the defaults, which are among them."""
    entry, model = load_classes(spec)
    method, settings, task = entry.kind, spec.settings, open_task(spec, model)
    declared: dict[str, Any] = {"lr": LEARNING_RATES, "weight_decay": WEIGHT_DECAYS}
    if issubclass(method, SeedMethod) and settings.batch_size:
        sizes = sizes_around(settings.batch_size)
        declared["batch_size"] = [size for size in sizes if size < 2 * task.num_examples]
    declared |= method.search_space(method.Params.model_validate(spec.params), task.graph)

    current = settings.model_dump() | spec.params
    space: Space = {}
    for key, values in declared.items():
        if key in fixed or f"{method.name}.{key}" in fixed:
            continue
        # Through JSON, as the defaults came: tuples become lists and NumPy's numbers Python's.
        plain = json.loads(json.dumps([*values, current.get(key)], default=lambda v: v.item()))
        choices = [value for index, value in enumerate(plain) if value not in plain[:index]]
        space[key] = sorted(choices) if is_ordered(choices) else choices
    return space, {key: current.get(key) for key in space}


def is_ordered(choices: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in choices)
