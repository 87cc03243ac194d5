"""A user's typed graph: a table for each relation, and any files that describe each type."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data import assemble
from bench.data.dataset import Dataset, Role
from bench.data.node_types import Relation, join_types
from bench.data.read_keys import ReadKeys
from bench.data.tables.columns import (
    Cells,
    Column,
    canonical_ids,
    find,
    plain_name,
    positions,
    select,
    sorted_ids,
)
from bench.data.tables.edge_values import read_edge_columns
from bench.data.tables.edges import Edges, nodes_of_edges, read_edges, without_commented_rows
from bench.data.tables.files import RelationFile, relation_file
from bench.data.tables.graph import read_nodes
from bench.data.tables.nodes import NodeFiles, list_nodes, read_node_files
from bench.data.tables.roles import EDGE_ROLES, LABEL_NAMES

_NODE_KEYS = ("id", "label", "split", "masks", "features", "feature_numbers", "ignore")


def read(paths: dict[str, Path], keys: ReadKeys) -> Dataset:
    """Read a typed graph. A file's role is `edges N` for a relation, or `N TYPE` for nodes."""
    found = (relation_file(path, keys) for role, path in paths.items() if role.startswith("edges "))
    listed = {file: _read_relation(file, keys) for file in found if file}
    nodes, ids = _read_types(paths, listed, keys)
    is_labelled = any(part.labels is not None for part in nodes.values())
    tables = [edges.table.columns if edges.table else [] for edges in listed.values()]
    relations, roles, notes = [], list[Role](), list[str]()
    for file, file_keys in zip(listed, _keys_for_each(tables, keys, list(EDGE_ROLES)), strict=True):
        edges, (start, end) = listed[file], file.types
        values = read_edge_columns(edges, file_keys, is_labelled)
        sources = positions(edges.ids, ids[start])[edges.ends[0]]
        targets = positions(edges.ids, ids[end])[edges.ends[1]]
        name = file.path.name.partition(".")[0]
        relations.append(
            Relation(start, name, end, sources, targets, values.columns, values.relations)
        )
        roles += values.roles
        notes += edges.notes
    dataset = join_types(next(iter(listed)).path.parent, nodes, relations)
    direction = "both" if len(nodes) > 1 else None
    dataset = replace(dataset, direction=direction, roles=(*roles, *dataset.roles))
    return assemble.with_notes(dataset, *notes)


def _read_types(
    paths: dict[str, Path], listed: dict[RelationFile, Edges], keys: ReadKeys
) -> tuple[dict[str, Dataset], dict[str, Cells]]:
    """For each node type, a dataset of its nodes with their labels and features, and their ids."""
    types = dict.fromkeys(name for file in listed for name in file.types)
    ends = {name: _ends_of(name, listed) for name in types}
    owners = {path: role.split(" ", 1)[1] for role, path in paths.items() if role[0].isdigit()}
    files = {
        name: read_node_files([p for p in owners if owners[p] == name], keys, ends[name])
        for name in types
    }
    tables = [[c for file in files[name].tables for c in file.table.columns] for name in types]
    is_labelled = any(map(_has_labels, files.values()))
    nodes, ids = {}, {}
    for name, type_keys in zip(types, _keys_for_each(tables, keys, _NODE_KEYS), strict=True):
        # Another type has the labels, so no text column of this one may be taken for them.
        if type_keys.label is None and is_labelled and not _has_labels(files[name]):
            type_keys = type_keys.model_copy(update={"label": ()})
        node_list = list_nodes(ends[name], files[name], type_keys)
        nodes[name], ids[name] = read_nodes(node_list, files[name], type_keys), node_list.ids
    return nodes, ids


def _read_relation(file: RelationFile, keys: ReadKeys) -> Edges:
    keys = keys.model_copy(update={"source": file.columns[0], "target": file.columns[1]})
    edges = without_commented_rows(read_edges(file.path, keys, True), None)
    return replace(edges, notes=(*edges.notes, *nodes_of_edges(edges)[1]))


def _ends_of(node_type: str, listed: dict[RelationFile, Edges]) -> Edges:
    """The ids of one type that the relations name, as `Edges` for the readers of node files.

    Each id gets a self loop, which only stands in for its edges.
    """
    parts: list[Cells] = []
    paths: dict[Path, None] = {}
    for file, edges in listed.items():
        for end_type, side in zip(file.types, edges.ends, strict=True):
            if end_type == node_type:
                parts.append(edges.ids.take(np.unique(side)))
                paths[file.path] = None
    ids = sorted_ids(pc.unique(canonical_ids(pa.concat_arrays(parts))))
    origin = next(iter(paths)).with_name(" or ".join(path.name for path in paths))
    return Edges(origin, ids, np.stack([np.arange(len(ids))] * 2))


def _keys_for_each(
    tables: Sequence[list[Column]], keys: ReadKeys, names: Sequence[str]
) -> list[ReadKeys]:
    """The keys for each table, with those in `names` cut down to the columns that it has.

    A column that no table has is refused.
    """
    updates: list[dict[str, tuple[str, ...] | None]] = [{} for _ in tables]
    for key in (key for key in names if getattr(keys, key)):
        select([column for columns in tables for column in columns], getattr(keys, key), key)
        for update, columns in zip(updates, tables, strict=True):
            found = find(columns, getattr(keys, key))
            present = tuple(name for name in found if found[name])
            update[key] = present or (() if key == "label" else None)
    return [keys.model_copy(update=update) for update in updates]


def _has_labels(files: NodeFiles) -> bool:
    names = (plain_name(name) for file in files.tables for name in file.table.header or ())
    is_named = any(name in (*LABEL_NAMES, "y") for name in names)
    return is_named or bool(files.label_arrays) or any(f.table.is_label_table for f in files.tables)
