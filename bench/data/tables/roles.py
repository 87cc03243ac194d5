"""What each column is for: as the user's keys say, or else as it looks.

A column that looks like a label, a mask or an id is a feature only if a key names it without a `*`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
import pyarrow.compute as pc

from bench.data.advice import Doubt, option
from bench.data.dataset import Role
from bench.data.read_keys import ReadKeys
from bench.data.tables.checks import counts_rows
from bench.data.tables.columns import (
    MISSING_WORDS,
    NUMBER,
    Column,
    Table,
    matches,
    plain_name,
    select,
    to_numbers,
)
from bench.data.tables.edges import WEIGHT_NAMES
from bench.data.tables.features import read_scalars
from bench.data.tables.labels import FLAGS, PARTS, mask_of
from bench.data.tables.text import NETWORKX_WEIGHT
from bench.errors import BadInput, shorten

ID, LABEL, SPLIT, MASK, FEATURE = "id", "label", "split", "mask", "feature"
COPY = "ignored, as it repeats the label"
COUNTER = "ignored, as it is a row number or an id"
ID_NAMES = ("id", "nodeid", "node")
LABEL_NAMES = ("label", "labels", "class", "cls", "target")
_LABEL_WORDS = {"label", "labels", "class", "classes", "cls", "target", "targets", "category"}
_SAMPLE = 50
_FEW_CLASSES = 100
_LISTED = 12
# The role that each of the `read` keys gives.
EDGE_ROLES = {
    "weight": "weight",
    "edge_type": "edge type",
    "edge_label": "label of the pair",
    "edge_split": "split",
    "edge_features": "edge attribute, which only a model of your own reads",
}
_TYPES = (
    "type",
    "edgetype",
    "etype",
    "relation",
    "relationtype",
    "rel",
    "relationship",
    "predicate",
)
_LABELS = ("label", "edgelabel", "y")
IS_EDGE = {word: value for word, value in FLAGS.items() if word} | {"-1": 0}


def looks_like_id(column: Column) -> bool:
    if column.table.header is None:
        return False
    name, words = plain_name(column.name), column.words
    outer_words = {*words[:1], *words[-1:]}
    if re.fullmatch(r"|unnamed:\d+|node", name) or outer_words & {"id", "idx", "uid", "uuid"}:
        return True
    return name.endswith("id") and len(pc.unique(column.text())) == len(column.table)


def _looks_like_label(column: Column, has_coordinates: bool) -> bool:
    if column.words[:1] == ["y"] and len(column.words) <= 2:
        return not has_coordinates and not "".join(column.words[1:]).startswith(("coord", "pos"))
    return bool(_LABEL_WORDS & set(column.words))


def _looks_like_split(column: Column) -> bool:
    if {"mask", "split", "fold"} & set(column.words):
        return True
    return bool(PARTS.keys() & set(column.words)) and _sample(column) <= FLAGS.keys()


def _sample(column: Column) -> set[str]:
    """Some of the column's texts in lower case, leaving out those that mean an empty cell."""
    cells = column.text()
    if first := {cell.lower() for cell in cells[:_SAMPLE].to_pylist()} - MISSING_WORDS:
        return first
    return {cell.lower() for cell in pc.unique(cells)[:_SAMPLE].to_pylist()} - MISSING_WORDS


def is_text(column: Column) -> bool:
    """Whether the column holds words, and not numbers or vectors with perhaps a faulty cell."""
    sample = _sample(column)
    starts = (re.split(r"[\s,;|\])]", cell.lstrip("[( "), maxsplit=1)[0] for cell in sample)
    numbers = sum(
        start in ("true", "false") or bool(re.fullmatch(NUMBER, start)) for start in starts
    )
    words = sum(bool(re.search(r"\s[^\W\d_]{2}", cell)) for cell in sample)
    return 2 * min(numbers, len(sample) - words) < len(sample)


def _holds_parts(column: Column) -> bool:
    """Whether the column's cells are words such as train, valid and test."""
    sample = _sample(column)
    if not sample or not sample <= PARTS.keys():
        return False
    return {PARTS.get(value.lower()) for value in column.distinct()[0]} >= {0, 1, 2} or (
        "train" in sample
    )


def named_features(columns: Sequence[Column], keys: ReadKeys) -> list[Column]:
    """The columns that a key names as features without a `*`, which count whatever they hold."""
    outright = [name for name in keys.features or () if "*" not in name]
    named = select(columns, outright, "features")
    return named + select(columns, keys.feature_numbers, "feature_numbers")


def assign_roles(
    columns: Sequence[Column], ids: Sequence[Column], keys: ReadKeys, matrix: str | None
) -> dict[Column, str]:
    """A role for every column. `matrix` names a file that gives the features already."""
    roles = dict.fromkeys(ids, ID)

    def free() -> list[Column]:
        return [column for column in columns if column not in roles]

    def give(chosen: Sequence[Column], role: str) -> None:
        roles.update({column: role for column in chosen if column not in roles})

    select(columns, keys.id, "id")  # refuses a name that is no column
    named = {"label": LABEL, "split": SPLIT, "masks": MASK, "ignore": "ignored"}
    for key, role in named.items():
        give(select(columns, getattr(keys, key), key), role)
    wanted = set(select(columns, keys.features, "features"))
    give(named_features(columns, keys), FEATURE)

    # Neo4j's :LABEL is a class only if the nodes differ in it.
    constant = [c for c in columns if c.name == ":LABEL" and len(pc.unique(c.text())) == 1]
    give([*constant, *(c for c in columns if c.name.endswith(":IGNORE"))], "ignored")

    if keys.split is None and keys.masks is None:
        give([c for c in free() if plain_name(c.name) == "split" or _holds_parts(c)], SPLIT)
        masks = [c for c in free() if mask_of(c) and _looks_like_split(c)]
        if SPLIT not in roles.values() or len(masks) >= 3:
            give(masks, MASK)
    # Beside a number called x, y is a coordinate. Beside a vector, it is the label.
    xs = [c for c in columns if c.words[:1] == ["x"] and len(c.words) == 1]
    has_coordinates = any(re.fullmatch(NUMBER, x.replace(",", ".")) for c in xs for x in _sample(c))
    if keys.label is None:
        give(_label_columns(free(), has_coordinates), LABEL)
    if keys.label and LABEL not in roles.values():
        raise BadInput(f"read.label names the column of ids, {ids[0]}")

    for column in free():
        if not _sample(column):
            roles[column] = "ignored, as it is empty"
        elif _looks_like_label(column, has_coordinates):
            roles[column] = "ignored, as it looks like a label"
        elif _looks_like_split(column):
            roles[column] = "ignored, as it looks like a split"
        elif looks_like_id(column):
            roles[column] = "ignored, as it looks like an id"
        elif counts_rows(column):
            roles[column] = COUNTER
        elif is_text(column):
            roles[column] = "ignored, as it is text"
        elif keys.features is not None:
            roles[column] = FEATURE if column in wanted else "ignored"
        else:
            roles[column] = f"ignored, as {matrix} is given" if matrix else FEATURE
    return {column: roles[column] for column in columns}


def _label_columns(columns: list[Column], has_coordinates: bool) -> list[Column]:
    """The column that is plainly the label, or the columns of a flag for each class, or [].

    Where a column only may be the label, it raises a `Doubt`.
    """
    likely = [c for c in columns if _looks_like_label(c, has_coordinates) and _sample(c)]
    plain = [column for column in likely if plain_name(column.name) in (*LABEL_NAMES, "y")]
    in_label_file = [c for c in columns if c.table.is_label_table and not looks_like_id(c)]
    in_label_file = [c for c in in_label_file if not counts_rows(c)] or in_label_file
    for found in (plain, [c for c in likely if c in in_label_file], in_label_file):
        if len(found) == 1:
            return found
        if found:
            break
    # label_0, label_1, ...: a column of 0s and 1s for each class.
    group = plain or likely or in_label_file
    stems = {tuple(column.words[:1]) for column in group}
    if len(group) > 1 and len(stems) == 1 and all(_sample(c) <= FLAGS.keys() for c in group):
        return group
    doubtful = plain or likely or _few_valued(in_label_file) or in_label_file
    doubtful = doubtful or _few_valued([column for column in columns if is_text(column)])
    if not doubtful:
        return []
    *others, last = map(str, doubtful[:5])
    names = f"{', '.join(others)} or {last}" if others else last
    raise Doubt(
        f"the label in {doubtful[0].table.path} may be {names}",
        *(option(f"the label is {column}", label=column.key) for column in doubtful[:3]),
        option("you want to predict links", label=[]),
    )


def _few_valued(columns: list[Column]) -> list[Column]:
    """The columns with few enough distinct values to be classes."""

    def count(column: Column) -> int:
        return len(pc.unique(column.text()))

    return [c for c in columns if 1 < count(c) <= min(_FEW_CLASSES, len(c.table) // 2)]


def describe_roles(roles: Mapping[Column, str]) -> list[Role]:
    """A line for each role in each file. A long run of columns is given by its ends."""
    lines: dict[tuple[str, str], list[str]] = {}
    for (table, role), run in groupby(roles, lambda column: (column.table, roles[column])):
        names = [shorten(c.name) if table.header and c.name else str(c) for c in run]
        if len(names) > _LISTED:
            names = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"]
        lines.setdefault((table.path.name, role), []).extend(names)
    return [Role(file, role, ", ".join(names)) for (file, role), names in lines.items()]


def assign_edge_roles(
    table: Table, ends: Sequence[int], keys: ReadKeys, has_node_labels: bool
) -> dict[Column, str]:
    """A role for every column of an edge table. `ends` are the indices of source and target.

    If the nodes have labels, an edge's label belongs to another task, and is read only if a key
    names it.
    """
    roles = {table.columns[ends[0]]: "source", table.columns[ends[1]]: "target"}
    for key, role in EDGE_ROLES.items():
        roles = dict.fromkeys(select(table.columns, getattr(keys, key), key), role) | roles
    looks: dict[str, Callable[[Column], object]] = {
        "weight": lambda column: _looks_like_weights(column, ends[1] + 1),
        "edge_type": lambda column: _is_called(column, _TYPES) and words_in(column) - MISSING_WORDS,
        "edge_label": lambda column: not has_node_labels and _is_label(column),
        "edge_split": _is_split,
        "edge_features": _is_attribute,
    }
    for key, role in EDGE_ROLES.items():
        if getattr(keys, key) is None:
            roles |= {c: role for c in table.columns if c not in roles and looks[key](c)}
        chosen = [column for column in table.columns if roles.get(column) == role]
        if len(chosen) > 1 and key not in ("edge_split", "edge_features"):
            raise Doubt(
                f"{table.path} has the {role} in {chosen[0]} or {chosen[1]}",
                *(option(f"it is {column}", **{key: column.key}) for column in chosen),
            )
    return {column: roles.get(column, "ignored") for column in table.columns}


def _is_called(column: Column, names: tuple[str, ...]) -> bool:
    return column.table.header is not None and plain_name(column.name) in names


def words_in(column: Column) -> set[str]:
    """The column's distinct texts, in lower case."""
    return {value.lower() for value in column.distinct()[0]}


def _looks_like_weights(column: Column, place: int) -> bool:
    """Whether the column holds weights, by its name or else by its cells.

    An unnamed column must be at `place`, just after the ends. Whole numbers there are not taken for
    weights, as they may as well be times or types.
    """
    if column.table.header is not None and not re.fullmatch(r"V?\d", column.name):
        return (
            _is_called(column, WEIGHT_NAMES)
            and bool(len(column.table))
            and not matches(column.text(), "").all()
        )
    if column.index != place:
        return False
    if matches(column.text(), f"{NETWORKX_WEIGHT}.*").any():
        return True
    values = to_numbers(column.cells)
    return len(column.table.cells) == place + 1 and bool(np.all(values >= 0) and np.any(values % 1))


def _is_label(column: Column) -> bool:
    return (
        _is_called(column, _LABELS)
        and bool(words_in(column) - {""})
        and words_in(column) - MISSING_WORDS <= IS_EDGE.keys()
    )


def _is_split(column: Column) -> bool:
    if column.table.header is None or len(column.table) == 0:
        return False
    if mask_of(column):
        is_whole = sum(bool(mask_of(other)) for other in column.table.columns) == 3
        return is_whole and words_in(column) <= FLAGS.keys()
    if _is_called(column, ("split",)):
        return True
    first = column.text()[0].as_py().lower()
    return first in PARTS and words_in(column) - MISSING_WORDS <= PARTS.keys()


def _is_attribute(column: Column) -> bool:
    """Whether the column is an edge attribute: numbers throughout, and not an id.

    One with the name of another role is not, as it was left out of that role on purpose.
    """
    if (
        column.table.header is None
        or looks_like_id(column)
        or counts_rows(column)
        or _is_called(column, (*WEIGHT_NAMES, *_TYPES, *_LABELS, "split"))
    ):
        return False
    with suppress(BadInput):
        first = matches(column.text()[:1], rf"{NUMBER}|-?\d+,\d+")
        return bool(first.any() and read_scalars([column]).size)
    return False
