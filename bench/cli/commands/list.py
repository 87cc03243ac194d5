"""`yoso-bench list`."""

import json

from bench.cli import options


def command(plugins: options.Plugins = None) -> None:
    """Show the methods with their parameters, the datasets and the shared settings."""
    from bench.config.settings import Params, Settings
    from bench.data.cards import all_cards
    from bench.sampling.registry import discover, why_unavailable

    def defaults(kind: type[Params]) -> str:
        values = kind().model_dump(mode="json")
        return " ".join(
            f"{key}={'none' if value is None else json.dumps(value).strip(chr(34))}"
            for key, value in values.items()
        )

    registry = discover(plugins or [])
    print("Methods (a size of none follows the graph)")
    for name, entry in registry.found.items():
        reason = why_unavailable(entry.method)
        role = entry.method.role + ("" if entry.method.by_default else ", opt-in")
        text = f"unavailable: {reason}" if reason else defaults(entry.method.Params)
        print(f"  {name:<20}{role:<18}{text}".rstrip())
    for origin, reason in registry.broken.items():
        print(f"  {origin} is disabled: {reason}")
    print("\nDatasets")
    for name, card in all_cards().items():
        print(f"  {name:<24}{card.description}")
    print(f"\nShared settings\n  {defaults(Settings)}")
