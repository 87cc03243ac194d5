"""Anything that `bench.run` takes, as `bench.Loader` needs it: edges, features and inputs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.settings import Settings
from bench.data.assemble import as_features
from bench.data.cache import open_dataset
from bench.data.dataset import Dataset, Listed, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.data.inductive import training_pairs
from bench.data.load import load_dataset
from bench.data.memory import disk_settings, machine_bytes
from bench.data.node_types import type_ranges
from bench.data.problem import features_in_memory, features_on_disk
from bench.data.readers.library_graphs import OF_NODES, as_array, as_mapping
from bench.data.readers.objects import node_ids, read_object
from bench.errors import BadInput, unknown
from bench.graph.features import Matrix
from bench.graph.graph import edge_list
from bench.kernels.edges import find_edges
from bench.loaders.inputs import LinkInputs, NodeInputs, NonEdges, chosen_ids, global_pairs
from bench.loaders.tables import FloatTable
from bench.loaders.user_graph import (
    EdgeType,
    Relation,
    UserGraph,
    from_library,
    library_of,
    sparse_entries,
    store_of,
    to_numpy,
)

# The tables of the edges: each one's key in a dict of arrays, and its name in a batch.
_EDGE_TABLES = {"weights": "edge_weight", "edge_types": "edge_type", "edge_features": "edge_attr"}
_MASKS = ("train_mask", "val_mask", "test_mask")

Tables = dict[str, Any]


class GraphSource:
    """The graph that `bench.Loader` was given, in each form that it needs.

    `listed` has the edges as the user listed them, and `graph` those that carry messages. With
    `holds_out`, the latter lacks the edges that a link task validates and tests on.

    A PyG or DGL graph becomes a `Dataset` only if a race's graph or features are asked for. Its
    labels are passed on unread, so they may be anything.
    """

    def __init__(
        self,
        given: Any,
        settings: Settings,
        holds_out: bool,
        data_root: Path | None,
        offline: bool,
    ) -> None:
        self._given, self._holds_out, self.settings = given, holds_out, settings
        self._raw_features: Any = None  # the user's features, unread
        self._folder: Path | None = None
        if settings.features in ("device", "cache"):
            raise BadInput(f"a loader's features are 'host' or 'disk', not {settings.features!r}")
        if settings.features == "disk" and not isinstance(given, str | os.PathLike):
            raise BadInput(
                "features='disk' needs a dataset's name or path; a table of your own may be a "
                "np.memmap, of which a batch reads its rows alone"
            )
        if library_of(given):
            self.listed = from_library(given)
            tables = {} if self.listed.has_types else self.listed.node_tables(None)
            self._raw_features = next(
                (tables[k] for k in OF_NODES["features"] if k in tables), None
            )
            return
        edge_tables = None
        if isinstance(given, str | os.PathLike):
            stored = load_dataset(given, data_root, offline)
            self._whole = replace(open_dataset(stored.folder), direction=stored.direction)
            self._folder, asked = stored.folder, settings.model_fields_set
            if settings.features == "disk" and self._whole.node_types:
                raise BadInput("features='disk' is for a graph with one type of node")
            if not ("features" in asked or settings.embeddings or self._whole.node_types):
                place = disk_settings(self._whole.features, machine_bytes())
                chosen = {key: value for key, value in place.items() if key not in asked}
                self.settings = settings.model_copy(update=chosen)
        else:
            named = as_mapping(given, with_pairs=False)
            arrays = {key: value for key, value in named.items() if value is not None}
            if getattr(arrays.get("features"), "ndim", 0) == 2:
                self._raw_features = arrays.pop("features")
                if "labels" not in arrays:
                    arrays.setdefault("num_nodes", self._raw_features.shape[0])
            self._whole = read_object(arrays)[1]
            if (
                self._raw_features is not None
                and self._raw_features.shape[0] != self._whole.num_nodes
            ):
                as_features(
                    "`features`", self._raw_features, self._whole.num_nodes
                )  # raises the error
            edge_arrays = {new: arrays[old] for old, new in _EDGE_TABLES.items() if old in arrays}
            edge_tables = {name: _as_table(table) for name, table in edge_arrays.items()} or None
        self.listed = _from_dataset(self._whole, self._split(), self._raw_features, edge_tables)

    @cached_property
    def _whole(self) -> Dataset:
        """A PyG or DGL graph as a `Dataset`. For any other input, the constructor sets it."""
        if self.listed.has_types:
            return read_object(self._given)[1]
        relation = self.listed.relations[None]
        arrays = {"edges": np.stack([relation.sources, relation.targets], axis=1)}
        if self.listed.library == "dgl" or "edge_index" in self._given:
            given = as_mapping(self._given, with_pairs=False)
            arrays |= {key: given[key] for key in _EDGE_TABLES}
        elif (
            matrix := self._given.stores[0].get("adj_t", self._given.stores[0].get("adj"))
        ) is not None:
            arrays["weights"] = sparse_entries(matrix)[2]  # type: ignore[assignment]
        facts = {"num_nodes": self.listed.num_nodes, "direction": "directed"}
        return read_object(arrays | facts)[1]

    @cached_property
    def dataset(self) -> Dataset:
        """The graph that a race with these settings would train on, without its features."""
        if self.settings.protocol == "inductive":
            if self.listed.has_types or self.settings.task == "link":
                raise BadInput("protocol='inductive' is for the nodes of a graph without types")
            return training_pairs(self._whole, self._part("train"))
        return hold_out_edges(self._whole) if self._holds_out else self._whole

    @cached_property
    def direction(self) -> str:
        return self._whole.direction_for(self.settings.direction)

    @cached_property
    def graph(self) -> UserGraph:
        """The user's edges that carry messages, and the tables that a batch has rows of."""
        graph, settings = self.listed, self.settings
        if self._holds_out or settings.protocol == "inductive":
            graph = replace(graph, relations=dict(graph.relations))
            for key, relation in graph.relations.items():
                sources, targets = (ends.astype(np.int64) for ends in graph.global_ends(relation))
                found = find_edges(self.dataset.indptr, self.dataset.indices, targets, sources)
                graph.relations[key] = relation.where((found >= 0) | (sources == targets))
        direction = (settings.direction or "directed") if graph.library else self.direction
        if direction != "directed" and (graph.library or not self._whole.symmetric):
            graph = graph.with_reverses(of_all=direction == "both" and graph.has_types)
        if settings.scaling == "none" and settings.features != "disk":
            return graph
        graph_tables, features = dict(graph.tables), self.features
        node_types = self._whole.node_types if graph.has_types else ()
        parts = [features[ranges] for ranges in type_ranges(node_types)] or [features]
        for node_type, part in zip(graph.sizes, parts, strict=True):
            tables = graph.node_tables(node_type)
            name = next((name for name in OF_NODES["features"] if name in tables), "x")
            if part.shape[1]:
                graph_tables["nodes", node_type] = graph_tables.get(("nodes", node_type), {}) | {
                    name: FloatTable(part)
                }
        return replace(graph, tables=graph_tables)

    @cached_property
    def features(self) -> Matrix:
        """The features as a race with these settings has them."""
        dataset = self._whole
        if self._folder and self.settings.features == "disk":
            return features_on_disk(self._folder, self.settings)
        if self._raw_features is not None:
            table = as_features(
                "`features`", as_array("features", self._raw_features), dataset.num_nodes
            )
            dataset = replace(dataset, features=table)
        train = self._parts.get("train") if self.settings.task == "node" else None
        return features_in_memory(
            dataset, self.settings, None if train is None else self._part("train")
        )

    @property
    def feature_table(self) -> FloatTable:
        """The table to read rows from: `features`, or the user's own if it needs no change."""
        is_raw = self.settings.scaling == "none" and not self.settings.embeddings
        is_matrix = getattr(self._raw_features, "ndim", 0) == 2
        return FloatTable(self._raw_features if is_raw and is_matrix else self.features)

    def _split(self) -> NodeSplit | None:
        splits, name = self._whole.node_splits, self.settings.split
        if name is not None and name not in splits:
            raise unknown("split", name, splits) if splits else BadInput("the graph has no split")
        return splits[name] if name else next(iter(splits.values()), None)

    @cached_property
    def _parts(self) -> Mapping[str, tuple[Any, Any]]:
        """For each part of the split, its type of node (None for global ids) and its nodes."""
        graph = self.listed
        if not graph.library:
            split = self._split()
            return {part: (None, ids) for part, ids in (split._asdict() if split else {}).items()}
        parts = {}
        for node_type in reversed(graph.sizes):
            is_pyg = graph.library == "pyg"
            tables = store_of(graph.original, node_type) if is_pyg else graph.node_tables(node_type)
            for part in NodeSplit._fields:
                if name := next((name for name in OF_NODES[part] if name in tables), None):
                    parts[part] = node_type, self._chosen_mask(to_numpy(tables[name]))
        return parts

    def _chosen_mask(self, masks: np.ndarray) -> np.ndarray:
        """The mask of the chosen split. PyG and DGL hold several splits as a column each."""
        split, count = self.settings.split or "0", masks.shape[1] if masks.ndim == 2 else 1
        if split not in map(str, range(count)) and (count > 1 or split != "given"):
            raise unknown("split", split, map(str, range(count)))
        return masks[:, int(split)] if count > 1 else masks

    def _part(self, name: str) -> np.ndarray:
        """The global ids of a part of the split. Without a split, all nodes are `train`."""
        if name not in NodeSplit._fields:
            raise unknown("part of the split", name, NodeSplit._fields)
        if name in self._parts:
            return self._nodes_of(*self._parts[name])[0]
        if self._parts or name != "train":
            raise BadInput(f"the graph has no {name} nodes; give `nodes` as ids or a mask")
        return np.arange(self.listed.num_nodes)

    def _nodes_of(self, node_type: Any, given: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The global ids that `given` names and, if it is a mask, their ids within the type."""
        graph = self.listed
        count, first = (
            (graph.sizes[node_type], graph.first_id[node_type])
            if node_type
            else (graph.num_nodes, 0)
        )
        if given is None:
            return first + np.arange(count), None
        values = as_array("nodes", given)
        ids = chosen_ids("`nodes`", node_ids("nodes", values, count), count)[0]
        return first + ids, ids if values.dtype == bool else None

    def node_inputs(self, nodes: Any) -> NodeInputs:
        """Read `nodes`: ids, a mask, the name of a part, None for all, or such by type."""
        if isinstance(nodes, str) and nodes not in self.listed.sizes:
            return NodeInputs(self._part(nodes))
        if isinstance(nodes, str) or _is_named(nodes):
            nodes = {nodes: None} if isinstance(nodes, str) else dict([nodes])
        by_type = nodes if isinstance(nodes, Mapping) else {None: nodes}
        parts = [self._nodes_of(k and self.listed.node_type(k), v) for k, v in by_type.items()]
        ids = np.concatenate([np.empty(0, np.int64), *(part[0] for part in parts)])
        if len(ids) == 0 or len(np.unique(ids)) < len(ids):
            raise BadInput("`nodes` should name at least one node, and none twice")
        input_ids = [np.arange(len(part)) if masked is None else masked for part, masked in parts]
        return NodeInputs(ids, np.concatenate(input_ids))

    def link_inputs(self, edges: Any, negatives: int) -> tuple[LinkInputs, EdgeType, Any]:
        """Read `edges`: the links, their relation, and their ids if they are given as edges."""
        graph, key, ids, input_ids = self.listed, None, None, None
        groups = graph.types_of(np.arange(graph.num_nodes))
        if isinstance(edges, Mapping) and len(edges) == 1:
            (edges,) = edges.items()
        if _is_named(edges):
            key, edges = graph.edge_type(edges[0]), edges[1]
        if self._holds_out:
            ends, given_groups = self._split_links(edges), self.dataset.groups
            groups = groups if given_groups is None else given_groups
        elif graph.has_types and key is None:
            raise BadInput("in a graph with types, give `edges` as (relation, its edges or pairs)")
        elif isinstance(edges, str) and edges != "all":
            raise unknown("set of edges", edges, ["all"] if key else ["all", *NodeSplit._fields])
        elif isinstance(edges, str) or edges is None or np.ndim(edges[0] if len(edges) else 0) == 0:
            ends, ids, input_ids = self._listed_links(
                key, None if isinstance(edges, str) else edges
            )
        else:
            pairs = edges if len(edges) == 2 else to_numpy(edges).T
            ends = global_pairs(graph, "`edges`", pairs, key[::2] if key else (None, None))
        if ends.shape[1] == 0:
            raise BadInput("`edges` should name at least one edge")
        known = np.concatenate([self.graph.all_ends(), ends], axis=1) if negatives else ends
        draws = NonEdges(negatives, known, groups) if negatives else None
        return LinkInputs(ends, draws, input_ids), key, ids

    def _split_links(self, part: str) -> np.ndarray:
        """The links of one part of a link task's split, as two rows of global ids."""
        dataset = self.dataset
        if part != "train":
            return np.array(getattr(dataset.edge_split, part).T, np.int64)
        pairs = edge_list(dataset.indptr, dataset.indices).T.astype(np.int64)
        # A negative keeps its link's source, so turn half of the links around.
        return np.where(np.random.default_rng(0).random(pairs.shape[1]) < 0.5, pairs, pairs[::-1])

    def _listed_links(self, key: EdgeType, given: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """The ends and ids of the edges that `given` names, and their `input_id` for a mask."""
        if key not in self.listed.relations:
            raise BadInput(f"the graph has no relation {key}, so give its `edges` as pairs")
        relation = self.listed.relations[key]
        known = relation.user_ids(np.arange(len(relation.sources)))
        ids, is_mask = chosen_ids("`edges`", given, self.listed.num_edges[key], "edge")
        ids = known if given is None else ids
        if relation.ids is not None and not np.isin(ids, known).all():
            raise BadInput("`edges` names a row that is labelled as no edge")
        ends = np.stack(self.listed.global_ends(relation)).astype(np.int64)
        return ends[:, np.searchsorted(known, ids)], ids, ids if is_mask else None


def _from_dataset(
    dataset: Dataset, split: NodeSplit | None, features: Any, edge_tables: Tables | None
) -> UserGraph:
    """A dataset as the graph that its user listed.

    `features` and `edge_tables` are the user's own arrays, which replace the dataset's if given.
    """
    features, edges = dataset.features if features is None else features, _listed_edges(dataset)
    nodes: Tables = {} if dataset.labels is None else {"y": dataset.labels}
    for name, members in zip(_MASKS, split or (), strict=False):
        nodes[name] = np.zeros(dataset.num_nodes, bool)
        nodes[name][members] = True
    stored = zip(_EDGE_TABLES.values(), edges[2:5], strict=True)
    tables = edge_tables or {name: table for name, table in stored if table is not None}
    if dataset.node_types:
        graph = UserGraph({node_type.name: node_type.size for node_type in dataset.node_types}, {})
        ranges = type_ranges(dataset.node_types)
        for node_type, (rows, columns) in zip(dataset.node_types, ranges, strict=True):
            has_labels = split is not None and rows.start <= split.train[0] < rows.stop
            type_tables = {name: table[rows] for name, table in nodes.items() if has_labels}
            type_tables |= {"x": FloatTable(features[rows, columns])} if node_type.width else {}
            graph.tables["nodes", node_type.name] = type_tables
        _add_relations(graph, dataset, edges, tables)
        return graph
    nodes |= {} if features is None else {"x": FloatTable(features)}
    relation = Relation(None, None, edges.sources, edges.targets, None)
    return UserGraph(
        {None: dataset.num_nodes},
        {None: relation if edges.is_edge is None else relation.where(edges.is_edge)},
        tables={("nodes", None): nodes, ("edges", None): tables},
        num_edges={None: len(edges.sources)},
    )


def _listed_edges(dataset: Dataset) -> Listed:
    """The edges as the user listed them. For a published benchmark, those that a race takes."""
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
        sources, targets = sources - graph.first_id[source], targets - graph.first_id[target]
        relation = Relation(source, target, sources, targets, key)
        graph.relations[key] = (
            relation if edges.is_edge is None else relation.where(edges.is_edge[rows])
        )
        graph.num_edges[key] = len(rows)
        graph.tables["edges", key] = {name: table[rows] for name, table in tables.items()}


def _is_named(given: Any) -> bool:
    """Whether it is a type or a relation, followed by some of its nodes or edges."""
    if not (isinstance(given, tuple | list) and len(given) == 2):
        return False
    name = given[0][0] if isinstance(given[0], tuple) and given[0] else given[0]
    return isinstance(name, str)


def _as_table(values: Any) -> Any:
    return values if hasattr(values, "shape") else np.asarray(values)
