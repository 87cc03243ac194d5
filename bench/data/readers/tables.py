"""A user's own graph: a file of edges, and any files that describe the nodes.

The steps are: read each file, list the nodes, give each column a role, and then take the split,
the labels and the features from the columns and arrays that have those roles.
"""

import re
from dataclasses import replace
from pathlib import Path

from bench.data import assemble
from bench.data.dataset import Dataset, Names
from bench.data.edge_lists import with_edges
from bench.data.read_keys import AddToKey, ReadKeys, flag
from bench.data.readers.edge_columns import read_edge_columns
from bench.data.readers.edge_files import read_edges
from bench.data.readers.node_data import NodeData
from bench.data.readers.node_features import with_features
from bench.data.readers.node_files import NodeFiles, read_node_files
from bench.data.readers.node_list import NodeList, list_nodes
from bench.data.readers.node_targets import with_targets
from bench.data.typed_layout import KONECT_SIDES, relation_file
from bench.errors import BadInput


def read(paths: dict[str, Path], keys: ReadKeys) -> Dataset:
    node_paths = [path for role, path in paths.items() if role not in ("edges", "meta")]
    try:
        return _read(paths["edges"], node_paths, keys)
    except BadInput as fault:
        error = fault.beside(keys) if isinstance(fault, AddToKey) else fault
        # A further file that was found by its name alone may be something else.
        for path in node_paths[1:] if keys.nodes is None else ():
            if re.match(rf"(cannot read )?{re.escape(str(path))}[ :]", str(error)):
                rest = flag("nodes", *(other.name for other in node_paths if other != path))
                raise type(error)(f"{error}; to do without that file, add {rest}") from None
        raise error from None


def _read(edge_path: Path, node_paths: list[Path], keys: ReadKeys) -> Dataset:
    edges = read_edges(edge_path, keys)
    if (
        keys.node_types is None
        and (found := relation_file(edge_path, keys))
        and found.types == KONECT_SIDES
    ):
        raise BadInput(
            f"{edge_path} is bipartite, and its two sides share numbers; "
            f"add {flag('node_types', 'A', 'B')}, and call the files of their nodes A.csv and B.csv"
        )
    files = read_node_files(node_paths, keys, edges)
    nodes = list_nodes(edges, files, keys)
    dataset = read_nodes(nodes, files, keys)
    said = read_edge_columns(nodes.edges, keys, dataset.labels is not None)
    dataset = with_edges(
        dataset, edge_path, nodes.ends[0], nodes.ends[1], said.columns, said.relations
    )
    return replace(dataset, direction=said.direction, roles=(*said.roles, *dataset.roles))


def read_nodes(nodes: NodeList, files: NodeFiles, keys: ReadKeys) -> Dataset:
    """The nodes with their labels, splits and features, and no edges yet."""
    data = NodeData(nodes, files, keys)
    dataset = assemble.without_edges(nodes.edges.path, len(nodes))
    dataset = replace(dataset, names=Names(nodes=nodes.ids.to_pylist()))
    dataset = with_features(with_targets(dataset, data), data)
    return assemble.with_roles(assemble.with_notes(dataset, *data.notes), *data.all_roles())
