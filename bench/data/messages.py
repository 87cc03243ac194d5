"""The graph that messages travel on: a dataset's edges, taken in one `direction`."""

from pathlib import Path

import numpy as np

from bench.config.settings import Settings
from bench.data.cache import map_fields, save_fields
from bench.data.checksums import build_once
from bench.data.dataset import Dataset, EdgeList, Messages
from bench.graph.edge_table import EdgeTable, NodeTypes
from bench.graph.graph import Graph
from bench.models.spec import ModelSpec


def graph_of(dataset: Dataset, settings: Settings, model: ModelSpec) -> Graph:
    """The `Graph` of a dataset whose features are ready, with types if the model needs them."""
    direction = dataset.direction_for(settings.direction)
    indptr, indices, weights, table = dataset.messages or messages_of(dataset, direction)
    types = _node_types(dataset, settings)
    return Graph(
        indptr,
        indices,
        dataset.features,
        model.aggregation,
        directed=direction == "directed",
        weights=weights,
        _edges=table if model.reads_types else None,
        _node_types=types if types and (model.reads_types or types.featureless) else None,
    )


def _node_types(dataset: Dataset, settings: Settings) -> NodeTypes | None:
    if not dataset.node_types:
        return None
    starts = tuple(np.cumsum([0, *(t.size for t in dataset.node_types)]).tolist())
    featureless = tuple(index for index, t in enumerate(dataset.node_types) if not t.width)
    # Under embeddings=true every node has a column of its own instead.
    return NodeTypes(starts, () if settings.embeddings else featureless, settings.random_features)


def relation_names(dataset: Dataset, direction: str | None) -> list[str]:
    """The relations' names, in the order of their numbers. Under `both`, the reverses follow."""
    names = list(dataset.relations or ["edge"])
    return names + [f"reverse of {name}" for name in names if direction == "both"]


def _is_plain(dataset: Dataset, direction: str) -> bool:
    """Whether the dataset's undirected CSR rows can serve as its messages unchanged."""
    edges = dataset.edges
    return edges is None or (direction == "undirected" and all(part is None for part in edges[2:]))


def cached_messages(dataset: Dataset, direction: str, home: Path) -> Messages:
    """`messages_of`, made once inside the dataset's folder `home` and mapped by every run."""
    if _is_plain(dataset, direction):
        return Messages(dataset.indptr, dataset.indices)

    def write(folder: Path) -> None:
        messages = messages_of(dataset, direction)
        save_fields(folder, "rows", messages)
        save_fields(folder, "table", messages.table)

    folder, relations = build_once(home / direction, write), relation_names(dataset, direction)
    parts = map_fields(folder, "table")
    table = EdgeTable(**parts, num_relations=len(relations)) if parts else None
    return Messages(**map_fields(folder, "rows"), table=table)


def messages_of(dataset: Dataset, direction: str) -> Messages:
    """Build the rows that messages travel on, under `direction`.

    Repeats of an edge are merged, and their weights added. Under `undirected`, an edge that is
    listed both ways is merged too, and keeps the greater weight.
    """
    edges, count = dataset.edges, dataset.num_nodes
    if edges is None or _is_plain(dataset, direction):
        return Messages(dataset.indptr, dataset.indices)
    relations = len(relation_names(dataset, direction))
    keys, types, rows, is_reverse = _sorted_arcs(edges, count, direction, relations)
    # A run is the edges of one relation from one node to another.
    is_new = np.ones(len(keys), bool)
    is_new[1:] = (keys[1:] != keys[:-1]) | (types[1:] != types[:-1])
    runs = np.cumsum(is_new) - 1
    weights = np.ones(len(keys), np.float32) if edges.weights is None else edges.weights[rows]
    if direction == "undirected":
        along = np.bincount(runs, weights * ~is_reverse)
        against = np.bincount(runs, weights * is_reverse)
        kept = is_reverse == (along == 0 if edges.weights is None else against > along)[runs]
        keys, types, rows, runs, weights = (
            part[kept] for part in (keys, types, rows, runs, weights)
        )
    if edges.weights is None:
        weights = weights / np.bincount(runs)[runs]
    if edges.attributes is None:  # with attributes, repeats stay apart
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        keys, types, rows = keys[firsts], types[firsts], rows[:0]
        weights = np.bincount(runs, weights)

    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    indptr = np.searchsorted(keys[firsts], np.arange(count + 1) * count)
    sums = (
        None
        if edges.weights is None
        else np.add.reduceat(weights, firsts, dtype=np.float64).astype(np.float32)
    )
    table = None
    if relations > 1 or edges.attributes is not None:
        attributes = np.empty((0, 0), np.float32) if edges.attributes is None else edges.attributes
        parts = types, weights.astype(np.float32), rows, attributes
        table = EdgeTable(np.append(firsts, len(keys)), *parts, relations)
    return Messages(indptr, (keys[firsts] % count).astype(np.int32), sums, table)


def _sorted_arcs(
    edges: EdgeList, count: int, direction: str, relations: int
) -> tuple[np.ndarray, ...]:
    """All messages, sorted by target, source and relation.

    Four arrays give each one's key (`target * count + source`), its relation, its row in `edges`,
    and whether it runs against that edge.
    """
    listed = len(edges.sources)
    keys = edges.targets.astype(np.int64) * count + edges.sources
    types = np.zeros(listed, np.int32) if edges.types is None else edges.types
    if direction != "directed":
        keys = np.concatenate([keys, edges.sources.astype(np.int64) * count + edges.targets])
        reverse_types = types + np.int32(relations // 2) if direction == "both" else types
        types = np.concatenate([types, reverse_types])
    order = np.lexsort((types, keys))
    return keys[order], types[order], order % max(listed, 1), order >= listed
