"""From `--set`, `--sweep` and `--config` to flat `{"yoso.rank": value}` mappings, and back."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from bench.config.yaml_text import parse_yaml, read_yaml
from bench.errors import BadInput, shorten

Overrides = dict[str, Any]
_PLAIN_IN_YAML = re.compile(r"[\w.+/][\w.+/@-]*|-[\d.]+")


def flatten(values: Mapping[str, Any]) -> Overrides:
    """Turn `yoso: {rank: 8}` into `yoso.rank: 8`."""
    flat: Overrides = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            flat[key] = value
    return flat


def read_config(path: Path) -> Overrides:
    if not path.is_file():
        raise BadInput(f"the configuration file {path} does not exist")
    values = read_yaml(path) or {}
    if not isinstance(values, dict):
        raise BadInput(f"{path} should hold `key: value` lines, such as `epochs: 5`")
    return flatten(values)


def check_config(path: Path | None) -> Path | None:
    """Refuse a bad configuration file at once, before the command line imports torch."""
    if path is not None:
        read_config(path)
    return path


def parse_assignments(assignments: Iterable[str]) -> Overrides:
    """Parse `KEY=VALUE` words. A key's last value counts, so a script's can be overridden."""
    return dict(_split(assignment, "--set") for assignment in assignments)


def parse_sweeps(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """Parse `KEY=a,b,c` words. A value that is a list has brackets: `KEY=[25,10],[10,5]`."""
    sweep = {}
    for key, values in (_split(assignment, "--sweep") for assignment in assignments):
        origin = f"--sweep {shorten(key)}"
        if key in sweep:
            print(f"note: {origin} is given again, and only its last list counts", file=sys.stderr)
        sweep[key] = parse_yaml(f"[{values}]", origin)
    return sweep


def _split(assignment: str, flag: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in assignment.partition("="))
    if not key or not value:
        raise BadInput(f"{flag} {shorten(assignment)} should have the form KEY=VALUE")
    return key, value


def as_typed(value: object) -> str:
    """A value as `--set` or `--sweep` takes it."""
    if isinstance(value, list | tuple):
        return ",".join(f"[{as_typed(v)}]" if isinstance(v, list) else as_typed(v) for v in value)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def as_assignments(values: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={as_typed(value)}" for key, value in values.items())


def sweep_points(sweep: Mapping[str, Sequence[Any]]) -> list[Overrides]:
    return [dict(zip(sweep, point, strict=True)) for point in product(*sweep.values())]


def as_flags(settings: Overrides, sweep: Mapping[str, Sequence[Any]]) -> list[str] | None:
    """The `--set` and `--sweep` words for these values, or None if one cannot be typed."""
    try:
        pairs = [("--set", f"{key}={_setting(value)}") for key, value in settings.items()]
        pairs += [("--sweep", f"{k}={','.join(map(_in_yaml, v))}") for k, v in sweep.items()]
    except _NotTypable:
        return None
    return [word for pair in pairs for word in pair]


class _NotTypable(Exception):
    """A value that only Python or a file can give, such as a list of lists."""


def _setting(value: Any) -> str:
    if _is_list(value):
        items = [_scalar(item) for item in value]
        if items != [","] and any("," in item for item in items):
            raise _NotTypable
        return ",".join(map(_setting, items)) or "[]"
    text = _scalar(value)
    if not text or text != text.strip():
        raise _NotTypable
    return text


def _in_yaml(value: Any) -> str:
    if _is_list(value):
        return f"[{','.join(map(_in_yaml, value))}]"
    text = _scalar(value)
    return text if _PLAIN_IN_YAML.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _scalar(value: Any) -> str:
    if isinstance(value, Mapping) or _is_list(value):
        raise _NotTypable
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
