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
    find,
    in_order,
    plain_name,
    positions,
    select,
    usual_spelling,
)
from bench.data.tables.edge_values import read_edge_columns
from bench.data.tables.edges import Edges, own_nodes, read_edges, without_commented_rows
from bench.data.tables.files import RelationFile, relation_file
from bench.data.tables.graph import read_nodes
from bench.data.tables.nodes import NodeFiles, list_nodes, read_node_files
from bench.data.tables.roles import EDGE_ROLES, LABEL_NAMES

_NODE_KEYS = ("id", "label", "split", "masks", "features", "feature_numbers", "ignore")


def read(paths: dict[str, Path], keys: ReadKeys) -> Dataset:
    """A role is `edges N` for a relation, and `N TYPE` for a file about the nodes of a type."""
    found = (relation_file(path, keys) for role, path in paths.items() if role.startswith("edges "))
    listed = {file: _read_relation(file, keys) for file in found if file}
    nodes, ids = _read_types(paths, listed, keys)
    is_labelled = any(part.labels is not None for part in nodes.values())
    tables = [edges.table.columns if edges.table else [] for edges in listed.values()]
    relations, roles, notes = [], list[Role](), list[str]()
    for file, own in zip(listed, _keys_for_each(tables, keys, list(EDGE_ROLES)), strict=True):
        edges, (start, end) = listed[file], file.types
        said = read_edge_columns(edges, own, is_labelled)
        sources = positions(edges.ids, ids[start])[edges.ends[0]]
        targets = positions(edges.ids, ids[end])[edges.ends[1]]
        name = file.path.name.partition(".")[0]
        relations.append(Relation(start, name, end, sources, targets, said.columns, said.relations))
        roles += said.roles
        notes += edges.notes
    dataset = join_types(next(iter(listed)).path.parent, nodes, relations)
    direction = "both" if len(nodes) > 1 else None
    dataset = replace(dataset, direction=direction, roles=(*roles, *dataset.roles))
    return assemble.with_notes(dataset, *notes)


def _read_types(
    paths: dict[str, Path], listed: dict[RelationFile, Edges], keys: ReadKeys
) -> tuple[dict[str, Dataset], dict[str, Cells]]:
    """For each type, its nodes with what they carry, and their ids."""
    ends = {
        kind: _ends_of(kind, listed) for kind in dict.fromkeys(k for f in listed for k in f.types)
    }
    owners = {path: role.split(" ", 1)[1] for role, path in paths.items() if role[0].isdigit()}
    files = {
        kind: read_node_files([p for p in owners if owners[p] == kind], keys, ends[kind])
        for kind in ends
    }
    tables = [[c for file in files[kind].tables for c in file.table.columns] for kind in ends]
    is_labelled = any(map(_has_labels, files.values()))
    nodes, ids = {}, {}
    for kind, own in zip(ends, _keys_for_each(tables, keys, _NODE_KEYS), strict=True):
        if own.label is None and is_labelled and not _has_labels(files[kind]):
            own = own.model_copy(update={"label": ()})  # or its text might be taken for one
        node_list = list_nodes(ends[kind], files[kind], own)
        nodes[kind], ids[kind] = read_nodes(node_list, files[kind], own), node_list.ids
    return nodes, ids


def _read_relation(file: RelationFile, keys: ReadKeys) -> Edges:
    keys = keys.model_copy(update={"source": file.columns[0], "target": file.columns[1]})
    edges = without_commented_rows(read_edges(file.path, keys, True), None)
    return replace(edges, notes=(*edges.notes, *own_nodes(edges)[1]))


def _ends_of(kind: str, listed: dict[RelationFile, Edges]) -> Edges:
    """The ids of one type that the relations name, in the form that the readers of nodes take."""
    parts: list[Cells] = []
    paths: dict[Path, None] = {}
    for file, edges in listed.items():
        for side in (side for end, side in zip(file.types, edges.ends, strict=True) if end == kind):
            parts.append(edges.ids.take(np.unique(side)))
            paths[file.path] = None
    ids = in_order(pc.unique(usual_spelling(pa.concat_arrays(parts))))
    origin = next(iter(paths)).with_name(" or ".join(path.name for path in paths))
    return Edges(origin, ids, np.stack([np.arange(len(ids))] * 2))


def _keys_for_each(
    tables: Sequence[list[Column]], keys: ReadKeys, names: Sequence[str]
) -> list[ReadKeys]:
    """A key holds for the tables that have its columns, and some table must have each."""
    updates: list[dict[str, tuple[str, ...] | None]] = [{} for _ in tables]
    for key in (key for key in names if getattr(keys, key)):
        select([column for columns in tables for column in columns], getattr(keys, key), key)
        for update, columns in zip(updates, tables, strict=True):
            own = tuple(name for name, found in find(columns, getattr(keys, key)).items() if found)
            update[key] = own or (() if key == "label" else None)
    return [keys.model_copy(update=update) for update in updates]


def _has_labels(files: NodeFiles) -> bool:
    names = (plain_name(name) for file in files.tables for name in file.table.header or ())
    is_named = any(name in (*LABEL_NAMES, "y") for name in names)
    return is_named or bool(files.label_arrays) or any(f.table.of_labels for f in files.tables)
