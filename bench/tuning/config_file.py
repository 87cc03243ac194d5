"""Writing chosen settings as a `--config` file."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

from bench.config.overrides import as_typed
from bench.config.yaml_text import TextLoader, parse_yaml
from bench.runs.request import TUNED_ON, Request
from bench.tuning.space import Point, fixed_settings


def shared_lines(request: Request) -> list[str]:
    """The graph that the choice was made on, how it is read, and what the user fixed for all."""
    values = {TUNED_ON: request.dataset.fingerprint}
    values |= {key: value for key, value in fixed_settings(request).items() if "." not in key}
    read = [line("read", request.read_keys.given)] if request.read_keys.given else []
    return [line(key, value) for key, value in values.items()] + read


def method_line(request: Request, name: str, point: Point) -> str:
    prefix, fixed = f"{name}.", fixed_settings(request)
    own = {key.removeprefix(prefix): v for key, v in fixed.items() if key.startswith(prefix)}
    return line(name, own | point)


def line(key: str, value: Any) -> str:
    """Scalars are read back as text, so they need quotes only where the syntax does."""
    text = parse_yaml(json.dumps({key: value}, ensure_ascii=False), key)
    return yaml.dump(text, Dumper=_Untyped, default_flow_style=True, width=10**6).strip()[1:-1]


def describe_point(point: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={as_typed(value)}" for key, value in point.items())


class _Untyped(yaml.SafeDumper):
    yaml_implicit_resolvers = TextLoader.yaml_implicit_resolvers
