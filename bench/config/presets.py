"""Named sets of published settings."""

from importlib.resources import files

from bench.config.overrides import flatten
from bench.config.resolve import SettingsLayer
from bench.config.yaml_text import read_yaml
from bench.errors import unknown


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
