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
    """What a user's files and columns are, where the usual names do not say.

    Give these as `--set read.KEY=A,B`, or under `read:` in a card or a configuration. A column is
    given by its name, by a pattern such as `f*`, or by its number from 1 (-1 is the last). `[]`
    means none.

    Attributes:
        edges: The file of edges.
        nodes: All files about the nodes.
        header: The files whose first line is a header, if that is in doubt.
        no_header: Those whose first line is a row.
        rows: The order of a file without ids: that of the first table that has them, or of the ids.
        source: The column of an edge's source.
        target: The column of its target.
        node_types: The types of the two ends, where each has ids of its own.
        weight: The column of the edges' weights.
        edge_type: The column of their types.
        edge_label: The column of their labels, in which 0 is a negative.
        edge_split: The column of their split.
        edge_features: The columns of their attributes.
        id: The column of the nodes' ids; a list if the tables call it differently.
        label: One column, or several of 0s and 1s.
        no_label: The words that mean no label, in place of the usual ones.
        label_separator: What stands between several labels in a cell, such as `;` or `space`.
        label_case: Whether `A` and `a` are two classes.
        split: The columns of the splits.
        masks: The training, validation and test masks.
        parts: The split's words for training, validation and test, such as `0,1,2`.
        features: The feature columns, beside any matrix or JSON. One that is named without a `*` is
            kept whatever it looks like, and up to 1,000 different words in it become one-hot.
        feature_numbers: Columns that list the numbers of the features that a node has.
        ignore: Columns to leave out.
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
