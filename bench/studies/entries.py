"""What one place in a study file says: its top level, a dataset's entry or a model's."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from bench.config.limits import check_sweep
from bench.config.overrides import Overrides, flatten
from bench.config.resolve import SettingsLayer, preset_layer, without_empty_sections
from bench.config.settings import Settings, parse_params
from bench.config.yaml_text import parse_yaml
from bench.data.read_keys import take_read_keys
from bench.errors import BadInput, quote, shorten, unknown
from bench.plugins.origins import why_unavailable
from bench.plugins.registry import Registry
from bench.runs.plan import check_request
from bench.studies.options import Seeds, TuneOptions

ALL_METHODS = "all"
_KEYS = ("methods", "seeds", "settings", "sweep", "preset", "tune")
_OFF = ("false", "no", "off", "none")


@dataclass(frozen=True)
class Entry:
    """None is left to the level above, and False switches off what that level asks for."""

    settings: Overrides = field(default_factory=dict)
    read: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    methods: list[str] | None = None
    seeds: int | None = None
    preset: str | Literal[False] | None = None
    tune: TuneOptions | Literal[False] | None = None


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
    check_request(registry, methods, [SettingsLayer("user", settings)], sweep)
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


def _tune(value: Any) -> TuneOptions | Literal[False] | None:
    if isinstance(value, dict):
        return parse_params(TuneOptions, value, "tune.")
    if value is not None and str(value).lower() not in _OFF:
        raise BadInput("`tune` should be a section such as {trials: 10} or {seconds: 60}, or false")
    return None if value is None else False
