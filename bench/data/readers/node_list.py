"""The nodes of a user's graph, and which of them each row of each file is."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.assemble import counted
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers import ids as node_ids
from bench.data.readers.columns import Cells, encode, matches
from bench.data.readers.edge_files import Edges, own_nodes, without_commented_rows
from bench.data.readers.node_files import FeatureList, NodeFiles, NodeTable
from bench.data.table_layout import is_label_file
from bench.errors import BadInput, quote

NodeFile = NodeTable | FeatureList


@dataclass(frozen=True)
class NodeList:
    """`origin` is the file that gives their order, which a file without ids follows."""

    ids: Cells
    origin: Path
    edges: Edges
    ends: np.ndarray  # of the edges, as places in `ids`
    notes: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def places(self, file: NodeFile) -> np.ndarray:
        """The node of each row of a file with ids."""
        ids = _ids_of(file)
        places = node_ids.positions(ids, self.ids)
        for row in np.flatnonzero(places < 0)[:1]:
            cause = f"the node {quote(ids[row].as_py())} is not in {self.origin.name}"
            if isinstance(file, FeatureList):
                raise BadInput(f"{file.path}: {cause}")
            raise file.table.fault(row, cause)
        return places

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The ids as integers, if they are 0 to N - 1 in any order."""
        if not matches(self.ids, r"\d{1,10}").all():
            return None
        numbers = self.ids.cast(pa.int64()).to_numpy()
        return numbers if np.array_equal(np.sort(numbers), np.arange(len(self))) else None

    def by_id(self, path: Path) -> np.ndarray:
        """Each node's row in a file whose row i belongs to the node called i."""
        if self.numbers is None:
            raise BadInput(f"{path} needs nodes that are called 0 to {len(self) - 1}")
        return self.numbers


def _ids_of(file: NodeFile) -> Any:
    if isinstance(file, FeatureList):
        return file.ids
    return None if file.id_column is None else file.id_column.text()


def list_nodes(edges: Edges, files: NodeFiles, keys: ReadKeys) -> NodeList:
    keyed: list[NodeFile] = [*(file for file in files.tables if file.id_column), *files.lists]
    if not keyed:
        return _from_edges(without_commented_rows(edges, None), files, keys)
    first, notes = keyed[0], []
    ids = encode(node_ids.usual_spelling(encode(_ids_of(first))[0]))[0]
    # A table of nodes lists them all. One of labels, or a list of features, may leave some out.
    if isinstance(first, FeatureList) or is_label_file(first.path):
        listed = len(ids)
        for file in keyed[1:]:
            ids = _extended(ids, _ids_of(file))
        edges = without_commented_rows(edges, ids)
        # With ids that no edge has as well, the files may count from different numbers.
        all_have_edges = node_ids.positions(ids, node_ids.usual_spelling(edges.ids, False)) >= 0
        if all_have_edges.all() and (node_ids.positions(edges.ids, ids) < 0).any():
            ids = _extended(ids, own_nodes(edges, keys)[0])
        if len(ids) > listed:
            notes.append(f"{first.path.name} has no row for {counted(len(ids) - listed, 'node')}")
    else:
        edges = without_commented_rows(edges, ids)
    places = node_ids.positions(edges.ids, ids)
    if (strangers := places < 0).any():
        hint = ""
        if edges.table and not edges.table.header and strangers[edges.ends[:, 0]].all():
            names = [edges.ids[end].as_py() for end in edges.ends[:, 0]]
            hint = (
                f"; if this is a header, add {flag('source', names[0])} {flag('target', names[1])}"
            )
        elif strangers.mean() > 0.5:
            hint = f"; if another column holds its ids, add {flag('id', 'NAME')}"
        raise edges.fault(strangers, f"the node {{id}} is not in {first.path.name}{hint}")
    return NodeList(ids, first.path, edges, places[edges.ends], notes)


def _extended(ids: Cells, others: Cells) -> Cells:
    others = encode(others)[0]
    new = node_ids.usual_spelling(others.filter(node_ids.positions(others, ids) < 0))
    return pa.concat_arrays([ids, pc.unique(new)])


def _from_edges(edges: Edges, files: NodeFiles, keys: ReadKeys) -> NodeList:
    """Where no file of the nodes has ids, row i of each is the node called i."""
    ids, notes = own_nodes(edges, keys)
    arrays = files.matrices | files.label_arrays
    lengths = {path: array.shape[0] for path, array in arrays.items() if array.ndim}
    lengths |= {file.path: len(file.table) for file in files.tables}
    origin = edges.path
    if lengths and not edges.is_matrix:
        origin, rows = next(iter(lengths.items()))
        require_memory(origin, rows)
        # The ids count from 1 only if they fit in no other way.
        numberings = (node_ids.numbered(first, first + rows) for first in (0, 1))
        fitting = [each for each in numberings if (node_ids.positions(ids, each) >= 0).all()]
        if not fitting:
            raise BadInput(
                f"{origin} has {counted(rows, 'row')} and no ids, and {edges.path.name} does not "
                f"number its nodes 0 to {rows - 1}; it needs a nodes.csv with their order"
            )
        ids = fitting[0]
    return NodeList(ids, origin, edges, node_ids.positions(edges.ids, ids)[edges.ends], notes)
