"""`yoso-bench list`."""

import shlex
from collections.abc import Mapping
from typing import Any

from bench.cli import options
from bench.config.overrides import as_typed


def command(plugins: options.Plugins = None) -> None:
    """Show the methods with their parameters, the models, the datasets and the shared settings."""
    from bench.config.settings import Settings
    from bench.data.cards import all_cards
    from bench.models.gnn import BUILT_IN_MODELS
    from bench.plugins.origins import why_unavailable
    from bench.plugins.registry import discover

    registry = discover(plugins or [])
    print("Methods (a size of none follows the graph)")
    width = max(map(len, registry.methods)) + 2
    for name, entry in registry.methods.items():
        method, reason = entry.kind, why_unavailable(entry.kind)
        role = method.role + ("" if method.by_default else ", opt-in")
        defaults = method.Params().model_dump(mode="json") | dict(method.default_settings)
        text = f"unavailable: {reason}" if reason else _as_assignments(defaults)
        print(f"  {name:<{width}}{role:<18}{text}".rstrip())
    for origin, reason in registry.broken.items():
        print(f"  {origin} is disabled: {reason}")

    print(f"\nModels\n  {', '.join(BUILT_IN_MODELS)}")
    for name, entry in registry.models.items():
        reason = why_unavailable(entry.kind)
        print(f"  {name}" + (f" is unavailable: {reason}" if reason else f", from {entry.origin}"))

    cards = all_cards()
    print("\nDatasets")
    width = max(map(len, cards)) + 2
    for name, card in cards.items():
        print(f"  {name:<{width}}{card.description}")
    print(f"\nShared settings\n  {_as_assignments(Settings().model_dump(mode='json'))}")


def _as_assignments(values: Mapping[str, Any]) -> str:
    return shlex.join(f"{key}={as_typed(value)}" for key, value in values.items())
