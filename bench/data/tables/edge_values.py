"""The columns of an edge table beside the ends: weights, types, labels, a split and attributes."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from bench.data.advice import Doubt, option
from bench.data.dataset import Role
from bench.data.edge_lists import WEIGHT_RULE, EdgeColumns, is_weight
from bench.data.read_keys import ReadKeys
from bench.data.tables.columns import MISSING_WORDS, Column, first_true, matches, to_numbers
from bench.data.tables.edges import Edges
from bench.data.tables.features import read_scalars
from bench.data.tables.labels import NO_PART, folded, look_up, mask_of, read_splits
from bench.data.tables.roles import EDGE_ROLES, IS_EDGE, assign_edge_roles, describe_roles, words_in
from bench.data.tables.text import NETWORKX_WEIGHT
from bench.errors import BadInput, quote

_GEPHI_DIRECTIONS = {"directed", "undirected"}  # what Gephi writes in its column Type
_UNWEIGHTED = option("you can do without the weights", weight=[])


class EdgeValues(NamedTuple):
    """What an edge file gives beside the ends. `relations` and `attributes` are names."""

    columns: EdgeColumns
    roles: list[Role]
    relations: tuple[str, ...] = ()
    direction: str | None = None
    attributes: list[str] | None = None


def read_edge_columns(edges: Edges, keys: ReadKeys, has_node_labels: bool) -> EdgeValues:
    """Give each column of the edges its role, and read those that are used."""
    if edges.table is None:
        return _of_matrix(edges, keys)
    roles = assign_edge_roles(edges.table, edges.end_columns, keys, has_node_labels)
    weight, edge_type, label, split, attributes = (
        [column for column in roles if roles[column] == role] for role in EDGE_ROLES.values()
    )
    types, relations, direction = None, tuple[str, ...](), edges.direction
    if edge_type and (words := words_in(edge_type[0])) <= _GEPHI_DIRECTIONS:
        roles[edge_type[0]] = "direction"
        direction = words.pop() if len(words) == 1 else None
    elif edge_type:
        types, relations = _read_types(edge_type[0])
    cause = "a pair's label should be 0 or 1, not {}"
    as_edges = option("all rows are edges", edge_label=[])
    columns = EdgeColumns(
        weights=_read_weights(weight[0]) if weight else None,
        types=types,
        attributes=read_scalars(attributes) if attributes else None,
        is_edge=look_up(label[0], IS_EDGE, cause, as_edges) > 0 if label else None,
        parts=_read_parts(split, keys) if split else None,
    )
    return EdgeValues(
        columns,
        [*edges.roles, *describe_roles(roles)],
        relations,
        direction,
        [c.name for c in attributes] or None,
    )


def _of_matrix(edges: Edges, keys: ReadKeys) -> EdgeValues:
    """A matrix's values as the weights, unless `read.weight` is empty."""
    if edges.weights is None or keys.weight == ():
        return EdgeValues(EdgeColumns(), list(edges.roles))
    if (entry := first_true(~is_weight(edges.weights))) is not None:
        raise Doubt(f"{edges.path} holds {edges.weights[entry]:g}; {WEIGHT_RULE}", _UNWEIGHTED)
    role = Role(edges.path.name, "weight", "its values")
    return EdgeValues(EdgeColumns(edges.weights), [*edges.roles, role])


def _read_types(column: Column) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each edge's relation, and the relations' names, sorted so that row order does not matter."""
    values, codes = column.distinct()
    if "" in values:
        row = int(np.argmax(codes == values.index("")))
        raise Doubt(
            column.fault(row, "the edge has no type"),
            option("you can do without types", edge_type=[]),
        )
    keys = list(map(folded, values))
    names = sorted(set(keys), key=lambda key: (len(key) * key.isdigit(), key))
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[key] for key in keys], np.int32)[codes], tuple(names)


def _read_parts(columns: list[Column], keys: ReadKeys) -> np.ndarray:
    """Each edge's part in the first split. An edge that is in no part is for training."""
    masks = [column for column in columns if mask_of(column)]
    named = [column for column in columns if column not in masks][:1]
    parts = read_splits(named, masks, keys.model_copy(update={"masks": None}))[0]
    return np.where(parts == NO_PART, 0, parts)


def _read_weights(column: Column) -> np.ndarray:
    """The column as weights. A missing or invalid one is refused by its line."""
    cells = column.cells
    if column.table.header is None:
        cells = pc.replace_substring(column.text(), NETWORKX_WEIGHT, "")
    weights = np.asarray(to_numbers(cells), np.float32)
    if np.isnan(weights).any():
        with suppress(BadInput):  # read_scalars also reads decimal commas
            weights = read_scalars([column])[:, 0]
    wrong = ~is_weight(weights)
    # Blame a cell with a decimal comma only if no other is wrong.
    if (odd := wrong & ~matches(column.text(), r"\d+,\d+")).any():
        wrong = odd
    if (row := first_true(wrong)) is not None:
        text = column.text()[row].as_py()
        fault = "is missing" if text.lower() in (*MISSING_WORDS, "{}") else f"is {quote(text)}"
        raise Doubt(column.fault(row, f"the weight {fault}; {WEIGHT_RULE}"), _UNWEIGHTED)
    return weights
