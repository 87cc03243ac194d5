"""The keys by which a user says what a folder's files and columns are."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bench.config.settings import parse_params

PREFIX = "read."


def _as_list(value: Any) -> Any:
    """A tuple of words, from a list or from `a,b`. What YAML read as None is the word `null`."""
    if not isinstance(value, list | tuple):
        text = str(value)
        value = [text] if text == "," else re.sub(r"^\[(.*)\]$", r"\1", text).split(",")
    words = ("null" if word is None else str(word).strip() for word in value)
    return tuple(word for word in words if word)


Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class ReadKeys(BaseModel):
    """A card's `read:` section, or `--set read.KEY=VALUE`. None leaves it to the usual names.

    A column is given by its name, by a pattern such as `f*`, or by its number, counted from 1.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    edges: str | None = None
    nodes: Words | None = None
    header: Words | None = None
    no_header: Words | None = None
    rows: Literal["as-listed", "by-id"] | None = None
    source: str | None = None
    target: str | None = None
    node_types: Words | None = Field(default=None, max_length=2)
    weight: Words | None = None
    edge_type: Words | None = None
    edge_label: Words | None = None
    edge_split: Words | None = None
    edge_features: Words | None = None
    id: Words | None = None
    label: Words | None = None
    no_label: Words | None = None
    label_separator: Words | None = Field(default=None, max_length=1)
    label_case: bool = False
    split: Words | None = None
    masks: Words | None = None
    parts: Words | None = Field(default=None, min_length=3, max_length=3)
    features: Words | None = None
    feature_numbers: Words | None = None
    ignore: Words | None = None

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def take_read_keys(*sources: dict[str, Any]) -> ReadKeys:
    """Take the `read.` keys out of flat settings. Those of a later source win."""
    given = {}
    for values in sources:
        if values.get("read", "") is None:  # an empty section
            del values["read"]
        for key in [key for key in values if key.startswith(PREFIX)]:
            given[key.removeprefix(PREFIX)] = values.pop(key)
    return parse_params(ReadKeys, given, PREFIX)
