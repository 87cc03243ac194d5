"""From layers of overrides to the settings and parameters of one method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from bench.config.overrides import Overrides, flatten
from bench.config.settings import PER_METHOD, STOPPING_KEYS, Params, Settings, parse_params
from bench.config.yaml_text import read_yaml
from bench.errors import BadInput, unknown

# These say which problem is solved, so setting them does not make a method's settings the user's.
PROBLEM_KEYS = ("task", "split", "protocol", "metric", "direction")


@dataclass(frozen=True)
class SettingsLayer:
    """Overrides from one source. Later layers win; within a layer, a method's own key wins."""

    source: str
    values: Overrides


def check_keys(values: Overrides, params: Mapping[str, type[Params]]) -> None:
    """Refuse unknown keys and bad values, also those of a method that will not run."""
    own = [f"{name}.{key}" for name in params for key in (*params[name].model_fields, *PER_METHOD)]
    valid = [*Settings.model_fields, *own]
    for key in values:
        if key in valid or (key in params and values[key] is None):
            continue
        method, _, field = key.rpartition(".")
        if method in params and field in Settings.model_fields:
            raise BadInput(f"{key} cannot be set for one method, as all share it; set {field}")
        raise unknown("setting", key, [name for name in own if name.endswith(f".{key}")] or valid)
    shared_settings([SettingsLayer("user", values)])
    for name, params_class in params.items():
        resolve_method(name, params_class, [SettingsLayer("user", values)])


def without_empty_sections(values: Overrides) -> Overrides:
    """Drop a section such as `yoso:` with nothing under it. `batch_size:` stays, as None."""
    return {
        key: value
        for key, value in values.items()
        if value is not None or "." in key or key in Settings.model_fields
    }


def _general(layer: SettingsLayer) -> Overrides:
    return {key: v for key, v in without_empty_sections(layer.values).items() if "." not in key}


def shared_settings(layers: Sequence[SettingsLayer]) -> Settings:
    values: Overrides = {}
    for layer in layers:
        values = _overridden(values, _general(layer))
    return parse_params(Settings, values)


def _overridden(values: Overrides, later: Overrides) -> Overrides:
    """Merge `later` over `values`, and drop the earlier settings that it contradicts."""
    stale = {"stopping"} if later.keys() & set(STOPPING_KEYS) else set()
    if later.get("budget") is not None:
        stale |= set(STOPPING_KEYS)
    if later.get("link_loss") == "cosine":
        stale.add("link_decoder")
    if later.get("protocol") == "inductive":
        stale.add("embeddings")
    return {key: value for key, value in values.items() if key not in stale} | later


def resolve_method(
    name: str, params_class: type[Params], layers: Sequence[SettingsLayer]
) -> tuple[Settings, Any, str]:
    """The method's settings, its own parameters, and the last source that set any of them."""
    prefix, source = f"{name}.", "default"
    shared: Overrides = {}
    own: Overrides = {}
    from_user: set[str] = set()
    for layer in layers:
        general = _general(layer)
        special = {
            k.removeprefix(prefix): v for k, v in layer.values.items() if k.startswith(prefix)
        }
        optimiser = {key: special[key] for key in PER_METHOD if key in special}
        parse_params(Settings, optimiser, prefix)
        shared = _overridden(shared, general) | optimiser
        if layer.source == "user":
            from_user |= special.keys()
        stale = {key for key, other in params_class._set_by.items() if other in special} - from_user
        own = {key: value for key, value in own.items() if key not in stale}
        own |= {key: value for key, value in special.items() if key not in PER_METHOD}
        if special or (layer.source == "user" and general.keys() - {*PROBLEM_KEYS, "target"}):
            source = layer.source
    return parse_params(Settings, shared), parse_params(params_class, own, prefix), source


def is_tuned(name: str, layers: Sequence[SettingsLayer]) -> bool:
    """Whether a search chose any of the values that the method ends up with."""
    sources: dict[str, str] = {}
    for layer in layers:
        own = (k.removeprefix(f"{name}.") for k in layer.values if k.startswith(f"{name}."))
        sources |= dict.fromkeys([*layer.values.keys() & set(PER_METHOD), *own], layer.source)
    return "tuned" in sources.values()


def preset_layer(name: str, dataset: str, task: str) -> tuple[SettingsLayer, str]:
    """The preset's column for this dataset, and a notice that says which one was taken."""
    presets = read_yaml(files("bench.config") / "presets.yaml")
    if name not in presets:
        raise unknown("preset", name, presets)
    preset = presets[name][task]
    column = preset["aliases"].get(dataset, dataset)
    notice = f"--preset {name} applies the {column} column"
    if column not in preset["columns"]:
        column = preset["fallback"]
        notice = f"--preset {name} has no column for {dataset}, so it applies that of {column}"
    values = flatten(preset["shared"]) | flatten(preset["columns"][column])
    return SettingsLayer("published", values), notice
