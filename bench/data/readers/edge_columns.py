"""What a table of edges says beside their ends: weights, types, labels, a split and attributes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from bench.data.dataset import Role
from bench.data.edge_lists import WEIGHT_RULE, EdgeColumns, is_weight
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers.columns import NOTHING, NUMBER, Column, Table, matches, plain_name, select
from bench.data.readers.edge_files import WEIGHT_NAMES, Edges
from bench.data.readers.feature_columns import read_scalars, to_numbers
from bench.data.readers.headers import NETWORKX_WEIGHT
from bench.data.readers.roles import describe_roles, looks_like_id
from bench.data.readers.split_columns import FLAGS, NO_PART, PARTS, look_up, mask_of, read_splits
from bench.errors import BadInput, quote

# The role that each of the `read` keys gives.
ROLES = {
    "weight": "weight",
    "edge_type": "edge type",
    "edge_label": "label of the pair",
    "edge_split": "split",
    "edge_features": "edge attribute, which only a model of your own reads",
}
_WEIGHT_ADVICE = f"{WEIGHT_RULE}, or leave the weights out with {flag('weight')}"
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
_IS_EDGE = {word: value for word, value in FLAGS.items() if word} | {"-1": 0}
_GEPHI = {"directed", "undirected"}


class Said(NamedTuple):
    columns: EdgeColumns
    roles: list[Role]
    relations: tuple[str, ...] = ()
    direction: str | None = None


def read_edge_columns(edges: Edges, keys: ReadKeys, has_node_labels: bool) -> Said:
    """Beside labels of the nodes, an edge's label is another task's, unless a key names it."""
    if edges.table is None:
        return _of_matrix(edges, keys)
    roles = _assign_roles(edges.table, edges.end_columns, keys, has_node_labels)
    weight, kind, label, split, attributes = (
        [column for column in roles if roles[column] == role] for role in ROLES.values()
    )
    types, relations, direction = None, tuple[str, ...](), None
    if kind and (words := _words(kind[0])) <= _GEPHI:
        roles[kind[0]], direction = "direction", words.pop() if len(words) == 1 else None
    elif kind:
        types, relations = _read_types(kind[0])
    advice = f"a pair's label should be 0 or 1, not {{}}; or add {flag('edge_label')}"
    columns = EdgeColumns(
        weights=_read_weights(weight[0]) if weight else None,
        types=types,
        attributes=read_scalars(attributes) if attributes else None,
        is_edge=look_up(label[0], _IS_EDGE, advice) > 0 if label else None,
        parts=_read_parts(split, keys) if split else None,
    )
    return Said(columns, describe_roles(roles), relations, direction)


def _of_matrix(edges: Edges, keys: ReadKeys) -> Said:
    if edges.weights is None or keys.weight == ():
        return Said(EdgeColumns(), edges.roles)
    for weight in edges.weights[~is_weight(edges.weights)][:1]:
        raise BadInput(f"{edges.path} holds {weight:g}; {_WEIGHT_ADVICE}")
    role = Role(edges.path.name, "weight", "its values")
    return Said(EdgeColumns(edges.weights), [*edges.roles, role])


def _assign_roles(
    table: Table, ends: Sequence[int], keys: ReadKeys, has_node_labels: bool
) -> dict[Column, str]:
    """As the keys say, or else as the columns look."""
    roles = {table.columns[ends[0]]: "source", table.columns[ends[1]]: "target"}
    for key, role in ROLES.items():
        roles = dict.fromkeys(select(table.columns, getattr(keys, key), key), role) | roles
    looks: dict[str, Callable[[Column], object]] = {
        "weight": _looks_like_weights,
        "edge_type": lambda column: _is_called(column, _TYPES) and _words(column) - NOTHING,
        "edge_label": lambda column: not has_node_labels and _is_label(column),
        "edge_split": _is_split,
        "edge_features": _is_attribute,
    }
    for key, role in ROLES.items():
        if getattr(keys, key) is None:
            roles |= {c: role for c in table.columns if c not in roles and looks[key](c)}
        chosen = [column for column in table.columns if roles.get(column) == role]
        if len(chosen) > 1 and key not in ("edge_split", "edge_features"):
            raise BadInput(
                f"{table.path} has the {role} in {chosen[0]} or {chosen[1]}; "
                f"say which, as with {flag(key, chosen[0].key)}"
            )
    return {column: roles.get(column, "ignored") for column in table.columns}


def _read_types(column: Column) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each edge's relation, and their names: in order, whatever the order of the rows."""
    values, codes = column.distinct()
    if "" in values:
        row = int(np.argmax(codes == values.index("")))
        raise column.fault(row, f"the edge has no type; give it one, or add {flag('edge_type')}")
    # As with labels, spellings that differ only in case or spacing are one.
    keys = [" ".join(normalize("NFKC", value).casefold().split()) for value in values]
    names = sorted(set(keys), key=lambda key: (len(key) * key.isdigit(), key))
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[key] for key in keys], np.int32)[codes], tuple(names)


def _read_parts(columns: list[Column], keys: ReadKeys) -> np.ndarray:
    """Of the first split. An edge that is in no part is for training."""
    masks = [column for column in columns if mask_of(column)]
    named = [column for column in columns if column not in masks][:1]
    parts = read_splits(named, masks, keys.model_copy(update={"masks": None}))[0]
    return np.where(parts == NO_PART, 0, parts)


def _is_called(column: Column, names: tuple[str, ...]) -> bool:
    return column.table.header is not None and plain_name(column.name) in names


def _words(column: Column) -> set[str]:
    return {value.lower() for value in column.distinct()[0]}


def _looks_like_weights(column: Column) -> bool:
    """Without a header, whole numbers may as well be times or types."""
    if column.table.header is not None:
        return (
            _is_called(column, WEIGHT_NAMES)
            and bool(len(column.table))
            and not matches(column.text(), "").all()
        )
    if column.index != 2:
        return False
    if matches(column.text(), f"{NETWORKX_WEIGHT}.*").any():
        return True
    values = to_numbers(column.cells)
    return len(column.table.cells) == 3 and bool(np.all(values >= 0) and np.any(values % 1))


def _read_weights(column: Column) -> np.ndarray:
    cells = column.cells
    if column.table.header is None:
        cells = pc.replace_substring(column.text(), NETWORKX_WEIGHT, "")
    weights = np.asarray(to_numbers(cells), np.float32)
    if np.isnan(weights).any():
        with suppress(BadInput):  # it knows decimal commas
            weights = read_scalars([column])[:, 0]
    wrong = ~is_weight(weights)
    if (odd := wrong & ~matches(column.text(), r"\d+,\d+")).any():
        wrong = odd
    for row in np.flatnonzero(wrong)[:1]:
        text = column.text()[row].as_py()
        fault = "is missing" if text.lower() in (*NOTHING, "{}") else f"is {quote(text)}"
        raise column.fault(row, f"the weight {fault}; {_WEIGHT_ADVICE}")
    return weights


def _is_label(column: Column) -> bool:
    return (
        _is_called(column, _LABELS)
        and bool(_words(column) - {""})
        and _words(column) - NOTHING <= _IS_EDGE.keys()
    )


def _is_split(column: Column) -> bool:
    if column.table.header is None or len(column.table) == 0:
        return False
    if mask_of(column):
        is_whole = sum(bool(mask_of(other)) for other in column.table.columns) == 3
        return is_whole and _words(column) <= FLAGS.keys()
    return _is_called(column, ("split",)) or (
        column.text()[0].as_py().lower() in PARTS and _words(column) - NOTHING <= PARTS.keys()
    )


def _is_attribute(column: Column) -> bool:
    """Numbers throughout. A column that could have had another role was left out on purpose."""
    if (
        column.table.header is None
        or looks_like_id(column)
        or _is_called(column, (*WEIGHT_NAMES, *_TYPES, *_LABELS, "split"))
    ):
        return False
    with suppress(BadInput):
        first = matches(column.text()[:1], rf"{NUMBER}|-?\d+,\d+")
        return bool(first.any() and read_scalars([column]).size)
    return False
