"""Dataset cards: where a dataset comes from, and the settings that suit it."""

from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from bench.config.overrides import parse_yaml


class Recipe(BaseModel):
    """Settings for one task, with the keys of `--set`, and how they were chosen."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Literal["tuned", "published", "default"] = "default"
    settings: dict[str, Any] = {}


class Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    description: str
    format: str
    recipes: dict[Literal["node", "link"], Recipe] = {}


def all_cards() -> dict[str, Card]:
    paths = [path for path in files("bench.datasets").iterdir() if path.name.endswith(".yaml")]
    cards = [Card.model_validate(parse_yaml(path.read_bytes(), path)) for path in paths]
    return {card.name: card for card in sorted(cards, key=lambda card: card.name)}
