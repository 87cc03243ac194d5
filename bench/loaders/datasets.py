"""A dataset, from files or from arrays, as the graph that its user listed."""

from typing import Any

import numpy as np

from bench.data.dataset import Dataset, Listed, NodeSplit
from bench.data.node_types import type_ranges
from bench.loaders.tables import Floats
from bench.loaders.user_graph import Relation, UserGraph

# A dict's key for each table of the edges, and its name in a batch.
EDGE_TABLES = {"weights": "edge_weight", "edge_types": "edge_type", "edge_features": "edge_attr"}
_MASKS = ("train_mask", "val_mask", "test_mask")

Tables = dict[str, Any]


def from_dataset(
    dataset: Dataset, split: NodeSplit | None, features: Any, edge_tables: Tables | None
) -> UserGraph:
    """`features` and `edge_tables` are the user's own arrays, which go before the dataset's."""
    features, edges = dataset.features if features is None else features, _rows_of(dataset)
    nodes: Tables = {} if dataset.labels is None else {"y": dataset.labels}
    for name, members in zip(_MASKS, split or (), strict=False):
        nodes[name] = np.zeros(dataset.num_nodes, bool)
        nodes[name][members] = True
    stored = zip(EDGE_TABLES.values(), edges[2:5], strict=True)
    tables = edge_tables or {name: table for name, table in stored if table is not None}
    if dataset.node_types:
        graph = UserGraph({kind.name: kind.size for kind in dataset.node_types}, {})
        ranges = type_ranges(dataset.node_types)
        for kind, (rows, columns) in zip(dataset.node_types, ranges, strict=True):
            has_labels = split is not None and rows.start <= split.train[0] < rows.stop
            own = {name: table[rows] for name, table in nodes.items() if has_labels}
            own |= {"x": Floats(features[rows, columns])} if kind.width else {}
            graph.columns["nodes", kind.name] = own
        _add_relations(graph, dataset, edges, tables)
        return graph
    nodes |= {} if features is None else {"x": Floats(features)}
    relation = Relation(None, None, edges.sources, edges.targets, None)
    return UserGraph(
        {None: dataset.num_nodes},
        {None: relation if edges.is_edge is None else relation.where(edges.is_edge)},
        columns={("nodes", None): nodes, ("edges", None): tables},
        num_edges={None: len(edges.sources)},
    )


def _rows_of(dataset: Dataset) -> Listed:
    """A published benchmark's are those that a race takes."""
    if edges := dataset.listed or dataset.edges:
        return Listed(*edges)
    targets = np.repeat(np.arange(dataset.num_nodes, dtype=np.int32), np.diff(dataset.indptr))
    return Listed(dataset.indices, targets)


def _add_relations(graph: UserGraph, dataset: Dataset, edges: Listed, tables: Tables) -> None:
    types = tables.pop("edge_type", np.zeros(len(edges.sources), int))
    for number, words in enumerate(dataset.relations):
        if len(rows := np.flatnonzero(types == number)) == 0:
            continue
        sources, targets = edges.sources[rows], edges.targets[rows]
        source, target = (dataset.node_types[graph.types_of(e[0])].name for e in (sources, targets))
        key = source, words.removeprefix(f"{source} ").removesuffix(f" {target}"), target
        sources, targets = sources - graph.first[source], targets - graph.first[target]
        relation = Relation(source, target, sources, targets, key)
        graph.relations[key] = (
            relation if edges.is_edge is None else relation.where(edges.is_edge[rows])
        )
        graph.num_edges[key] = len(rows)
        graph.columns["edges", key] = {name: table[rows] for name, table in tables.items()}
