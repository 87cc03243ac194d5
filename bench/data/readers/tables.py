"""A user's own graph: a table of edges and, optionally, one of nodes and a feature matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data import assemble
from bench.data.dataset import Dataset, Names
from bench.data.memory import require_memory
from bench.data.readers.node_columns import read_features, read_labels, read_parts
from bench.data.readers.numpy_files import read_matrix
from bench.data.readers.table_files import Column, Table, plain_name, read_table, to_numpy
from bench.errors import BadInput

# In order of preference, spelt as `plain_name` leaves them.
_ID = ("id", "nodeid", "node")
_LABEL = ("label", "labels", "class")
_SPLIT = ("split",)
_SOURCE = ("source", "src", "from", "sourceid", "fromnodeid", "node1", "id1")
_TARGET = ("target", "dst", "to", "targetid", "tonodeid", "node2", "id2", "destination")
# The row numbers that pandas and R add.
_INDEX = re.compile(r"|unnamed:\d+|indexlevel\d+|index")


def read(paths: dict[str, Path]) -> Dataset:
    edges = read_table(paths["edges"], (*_SOURCE, *_TARGET))
    nodes = read_table(paths["nodes"], _ID) if "nodes" in paths else None
    matrix = read_matrix(paths["features"]) if "features" in paths else None
    if nodes is None and matrix is not None:
        raise BadInput(f"{paths['features']} needs a nodes.csv that says which node each row is")
    ids = None if nodes is None else _read_ids(nodes)
    dataset = _read_graph(
        edges, nodes, ids, 0 if matrix is None else int(np.prod(matrix.shape[1:]))
    )
    if nodes is None:
        return dataset

    roles = {_find(nodes, names) for names in (_ID, _LABEL, _SPLIT)}
    others = [index for index in range(len(nodes.names)) if index not in roles]
    columns = [i for i in others if not _INDEX.fullmatch(plain_name(nodes.names[i]))]
    dataset = _note_ignored(dataset, nodes, [index for index in others if index not in columns])
    if matrix is not None:
        dataset = assemble.with_features(dataset, paths["features"], matrix)
        dataset = _note_ignored(dataset, nodes, columns, f", as {paths['features'].name} is given")
    elif columns:
        dataset = assemble.with_features(dataset, nodes.path, read_features(nodes, columns))
    return _with_labels_and_split(dataset, nodes)


def _find(table: Table, choices: Sequence[str]) -> int | None:
    names = list(map(plain_name, table.names))
    for choice in choices:
        if names.count(choice) > 1:
            raise BadInput(f"{table.path} has two columns called {choice!r}")
        if choice in names:
            return names.index(choice)
    return None


def _first(flags: Column) -> int | None:
    row = pc.index(flags, True).as_py()
    return None if row < 0 else row


def _note_ignored(dataset: Dataset, table: Table, indices: list[int], why: str = "") -> Dataset:
    def is_empty(index: int) -> bool:
        return bool(table.delimiter) and _first(pc.not_equal(table.columns[index], "")) is None

    names = [
        repr(table.names[index]) if table.names and table.names[index] else f"number {index + 1}"
        for index in indices
        if not is_empty(index)
    ]
    listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
    note = f"ignored {assemble.counted(len(names), 'column')} of {table.path.name} ({listed}){why}"
    return assemble.with_notes(dataset, note) if names else dataset


def _read_ids(nodes: Table) -> Column:
    index = _find(nodes, _ID)
    if index is None:
        raise BadInput(f"{nodes.path} needs a header with an id column, such as id,label,split")
    ids = nodes.text(index)
    if len(ids) == 0:
        raise BadInput(f"{nodes.path} lists no nodes")
    if (row := _first(pc.equal(ids, ""))) is not None:
        raise nodes.fault(row, "the id is empty")
    first_rows = to_numpy(pc.index_in(ids, value_set=ids))
    for row in np.flatnonzero(first_rows != np.arange(len(ids)))[:1]:
        earlier = nodes.locate(first_rows[row])
        raise nodes.fault(row, f"the id {ids[row].as_py()!r} is already on {earlier}")
    return ids


def _end_columns(edges: Table) -> tuple[int, int]:
    if not edges.names and len(edges.columns) >= 2:
        return 0, 1
    source, target = _find(edges, _SOURCE), _find(edges, _TARGET)
    if source is None or target is None:
        raise BadInput(f"{edges.path} needs two columns with the header source,target")
    return source, target


def _read_graph(edges: Table, nodes: Table | None, ids: Column | None, width: int) -> Dataset:
    columns = _end_columns(edges)
    edges = _without_commented_rows(edges, columns, nodes, ids)
    ends = [edges.text(index) for index in columns]
    for name, column in zip(("source", "target"), ends, strict=True):
        if (row := _first(pc.equal(column, ""))) is not None:
            raise edges.fault(row, f"the {name} is empty")
    if ids is None:
        ids = _ids_from_edges(edges, ends)
    require_memory(edges.path.parent, len(ids), len(edges), width)

    positions = [pc.index_in(column, value_set=ids) for column in ends]
    if (row := _first(pc.or_(*map(pc.is_null, positions)))) is not None:
        assert nodes is not None
        stranger = ends[0 if positions[0][row].as_py() is None else 1][row].as_py()
        hint = "; a header should be source,target" if row == 0 and not edges.names else ""
        raise edges.fault(row, f"the node {stranger!r} is not in {nodes.path.name}{hint}")
    graph = assemble.from_edges(
        edges.path, to_numpy(positions[0]), to_numpy(positions[1]), len(ids)
    )
    graph = replace(graph, names=Names(nodes=ids.to_pylist()))
    graph = assemble.with_notes(graph, *edges.notes, *(() if nodes is None else nodes.notes))
    return _note_ignored(graph, edges, [i for i in range(len(edges.columns)) if i not in columns])


def _without_commented_rows(
    edges: Table, columns: tuple[int, int], nodes: Table | None, ids: Column | None
) -> Table:
    """`#a,b` is an edge if nodes are called like that, as hashtags are, and else a comment."""

    def first_hash(column: Column) -> int | None:
        return _first(pc.starts_with(column, "#"))

    if nodes is not None and ids is not None and (row := first_hash(ids)) is not None:
        if nodes.delimiter and all(first_hash(edges.text(index)) is None for index in columns):
            cause = f"{ids[row].as_py()!r} may be an id or a comment; start a comment with '# '"
            raise nodes.fault(row, cause)
        return edges
    if not edges.delimiter or (nodes is None and first_hash(edges.text(columns[1])) is not None):
        return edges
    return edges.without(pc.starts_with(edges.text(0), "#"))


def _ids_from_edges(edges: Table, ends: list[Column]) -> Column:
    """Ordered by length and then by text, which puts numbers in their own order."""
    if not edges.names and len(edges) and not all(end[0].as_py().isdigit() for end in ends):
        raise edges.fault(0, "this may be a header or an edge; start with the line source,target")
    ids = pc.unique(pa.chunked_array([pc.unique(end) for end in ends]))
    keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
    return ids.take(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]))


def _with_labels_and_split(dataset: Dataset, nodes: Table) -> Dataset:
    label, split = _find(nodes, _LABEL), _find(nodes, _SPLIT)
    parts = None if split is None else read_parts(nodes, split)
    labels, classes, notes = (
        (np.array([-1]), [], []) if label is None else read_labels(nodes, label, parts)
    )
    if labels.max() < 0:
        if parts is not None and parts.max() >= 0:
            raise BadInput(f"{nodes.path} has a split but no labels; it needs a label column")
        return assemble.with_notes(dataset, f"{nodes.path.name} gives no labels")
    dataset = replace(dataset, labels=labels, names=dataset.names._replace(classes=classes))
    dataset = assemble.with_notes(dataset, *notes)
    if parts is None:
        return assemble.with_random_split(dataset, nodes.path)
    members = [np.flatnonzero(parts == part) for part in range(3)]
    return assemble.with_split(dataset, nodes.path, "given", members)
