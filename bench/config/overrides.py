"""Reading `--set`, `--sweep` and `--config` into flat `{"yoso.rank": value}` mappings."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from bench.errors import BadInput

Overrides = dict[str, Any]


def flatten(values: Mapping[str, Any]) -> Overrides:
    """Turn `yoso: {rank: 8}` into `yoso.rank: 8`."""
    flat: Overrides = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            flat[key] = value
    return flat


def parse_yaml(source: str | bytes, origin: object) -> Any:
    """Scalars stay text for the settings to type: YAML itself reads `precompute: on` as True."""
    try:
        return yaml.load(source, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise BadInput(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def read_config(path: Path) -> Overrides:
    if not path.is_file():
        raise BadInput(f"the configuration file {path} does not exist")
    values = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(values, dict):
        raise BadInput(f"{path} should hold `key: value` lines, such as `epochs: 5`")
    return flatten(values)


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> Overrides:
    values = {}
    for assignment in assignments:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if not key or not value:
            raise BadInput(f"{flag} {assignment} should have the form KEY=VALUE")
        values[key] = value
    return values


def parse_sweeps(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """`KEY=a,b,c`; a value that is itself a list goes in brackets: `KEY=[25,10],[10,5]`."""
    return {
        key: parse_yaml(f"[{values}]", f"--sweep {key}")
        for key, values in parse_assignments(assignments, "--sweep").items()
    }


def sweep_points(sweep: Mapping[str, Sequence[Any]]) -> list[Overrides]:
    return [dict(zip(sweep, point, strict=True)) for point in product(*sweep.values())]
