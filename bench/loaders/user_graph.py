"""A graph exactly as its user holds it: types of node, relations, and the tables of both.

A graph without types has one type and one relation, both named None. Each type counts its nodes
from 0, and a *global* id adds the sizes of the types before it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.errors import BadInput, unknown
from bench.kernels.multigraph import group_by_target

NodeType = str | None
EdgeType = tuple[str, str, str] | None
ADJACENCIES = ("edge_index", "adj_t", "adj")
_NO_ORDER = np.empty(0, np.int64)


class Incoming(NamedTuple):
    """Edges grouped by target. Those into node v are `arcs[starts[v]:starts[v + 1]]`.

    An arc is a row of two numbers: the edge's source, and its position in the list of edges.
    """

    starts: np.ndarray
    arcs: np.ndarray

    def of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All arcs into these nodes, and for each the place of its target among them."""
        places, owners = expand_ranges(
            self.starts[nodes], self.starts[nodes + 1] - self.starts[nodes]
        )
        return self.arcs[places], owners


def expand_ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All numbers of the ranges `start` to `start + size`, and the index of each one's range."""
    range_of = np.repeat(np.arange(len(starts)), sizes)
    return np.arange(len(range_of)) + (starts - np.cumsum(sizes) + sizes)[range_of], range_of


def incoming(
    sources: np.ndarray, targets: np.ndarray, count: int, order: np.ndarray = _NO_ORDER
) -> Incoming:
    """Group edges by target, for `count` nodes. A group keeps their order, or that of `order`."""
    arcs = np.empty((len(sources), 2), np.int32 if len(sources) < 2**31 else np.int64)
    return Incoming(group_by_target(sources, targets, order, arcs, count), arcs)


class Relation(NamedTuple):
    """The edges from one type of node to another, as ids within those types.

    `origin` is the relation that holds their tables: itself, or the one that it reverses. `ids` are
    the user's ids of these edges, or None if they are all of the user's, in order.
    """

    source: NodeType
    target: NodeType
    sources: np.ndarray
    targets: np.ndarray
    origin: EdgeType
    ids: np.ndarray | None = None

    def user_ids(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.ids is None else self.ids[positions]

    def where(self, kept: np.ndarray) -> "Relation":
        ids = self.user_ids(np.flatnonzero(kept))
        return self._replace(sources=self.sources[kept], targets=self.targets[kept], ids=ids)


@dataclass
class UserGraph:
    """The number of nodes of each type, the relations, and the way to their tables.

    `original` is the PyG or DGL object, whose tables are looked up anew for every batch. `tables`
    holds those of any other graph, and node tables that replace the original's, under the keys
    `("nodes", type)` and `("edges", relation)`.
    """

    sizes: dict[NodeType, int]
    relations: dict[EdgeType, Relation]
    library: str | None = None
    original: Any = None
    id_type: torch.dtype = torch.int64
    tables: dict[tuple[str, Any], dict[str, Any]] = field(default_factory=dict)
    num_edges: dict[EdgeType, int] = field(default_factory=dict)  # as the user listed them

    def __post_init__(self) -> None:
        self.num_edges = self.num_edges or {k: len(r.sources) for k, r in self.relations.items()}
        self.starts = np.cumsum([0, *self.sizes.values()])
        self.first_id = dict(zip(self.sizes, self.starts.tolist(), strict=False))
        self.num_nodes, self.has_types = int(self.starts[-1]), None not in self.sizes
        if self.num_nodes >= 2**31:
            raise BadInput(f"the graph has {self.num_nodes:,} nodes, and the limit is 2**31")

    def node_tables(self, node_type: NodeType) -> Mapping[str, Any]:
        stored = self.tables.get(("nodes", node_type), {})
        if self.library == "dgl":
            data = self.original.nodes[node_type].data if node_type else self.original.ndata
            return {name: data[name] for name in data if name != "_ID"} | stored
        return dict(self._pyg_tables(node_type, of_nodes=True)) | stored if self.library else stored

    def edge_tables(self, key: EdgeType) -> Mapping[str, Any]:
        key = self.relations[key].origin
        if self.library == "dgl":
            data = self.original.edges[key].data if key else self.original.edata
            return {name: data[name] for name in data if name != "_ID"}
        if self.library == "pyg":
            return dict(self._pyg_tables(key, of_nodes=False))
        return self.tables.get(("edges", key), {})

    def axis_of(self, name: str, table: Any) -> int:
        """The axis along which a table has an item for each node or edge."""
        is_array = self.library == "pyg" and isinstance(table, Tensor | np.ndarray)
        return self.original.__cat_dim__(name, table, None) if is_array else 0

    def _pyg_tables(self, key: Any, of_nodes: bool) -> Iterator[tuple[str, Any]]:
        """The attributes of a PyG store that have an item for each node, or for each edge.

        Their length tells. With as many edges as nodes, `edge` in the name decides.
        """
        count = (self.sizes if of_nodes else self.num_edges)[key]
        is_ambiguous = key is None and self.sizes[None] == self.num_edges.get(None)
        for name, table in store_of(self.original, key).items():
            if name in ADJACENCIES or (is_ambiguous and ("edge" in name) == of_nodes):
                continue
            if isinstance(table, list | tuple) or type(table).__name__ == "TensorFrame":
                length = len(table)
            elif getattr(table, "ndim", 0) and isinstance(axis := self.axis_of(name, table), int):
                length = table.shape[axis]
            else:
                continue
            if length == count:
                yield name, table

    def node_type(self, name: Any) -> NodeType:
        if name not in self.sizes:
            if not self.has_types:
                raise BadInput(f"the graph has no types of node, so there is no {name!r}")
            raise unknown("type of node", str(name), map(str, self.sizes))
        return name

    def edge_type(self, name: Any) -> EdgeType:
        """The relation that `name` means: a triple, its middle name, or the types at its ends."""
        parts = (name,) if isinstance(name, str) else tuple(name)
        triples = [key for key in self.relations if key]
        matches = [key for key in triples if parts in (key, key[1:2], key[::2])]
        if len(matches) == 1:
            return matches[0]
        if not matches and len(parts) == 3 and {parts[0], parts[2]} <= self.sizes.keys():
            return parts  # links to predict may be of a relation that has no edges
        raise BadInput(f"{name!r} should name one of the graph's relations: {triples}")

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        """The number of each global id's type."""
        return np.searchsorted(self.starts, nodes, "right") - 1

    def by_type(self, nodes: np.ndarray) -> dict[NodeType, Any]:
        """For each type, the index that picks its nodes from these global ids."""
        if len(self.sizes) == 1:
            return dict.fromkeys(self.sizes, slice(None))
        types = self.types_of(nodes)
        return {node_type: np.flatnonzero(types == t) for t, node_type in enumerate(self.sizes)}

    def places_by_type(self, nodes: np.ndarray) -> np.ndarray:
        """Each node's place among those of these global ids that have its type."""
        places = np.arange(len(nodes))
        for index in self.by_type(nodes).values():
            places[index] = np.arange(len(places[index]))
        return places

    def global_ends(self, relation: Relation) -> tuple[np.ndarray, np.ndarray]:
        return (
            relation.sources.astype(np.int32) + np.int32(self.first_id[relation.source]),
            relation.targets.astype(np.int32) + np.int32(self.first_id[relation.target]),
        )

    def all_ends(self) -> np.ndarray:
        """The global sources and targets of all relations, one after another."""
        ends = map(self.global_ends, self.relations.values())
        return np.concatenate([np.empty((2, 0), np.int32), *ends], axis=1)

    @cached_property
    def all_incoming(self) -> Incoming:
        """The edges of `all_ends`, sorted by target and then by source."""
        sources, targets = self.all_ends()
        order = incoming(targets, sources, self.num_nodes).arcs[:, 1].astype(np.int64)
        return incoming(sources, targets, self.num_nodes, order)

    def with_reverses(self, of_all: bool) -> "UserGraph":
        """The graph with reverse edges added: of all, or of those listed in one direction only."""
        listed = None if of_all else np.sort(pair_keys(*self.all_ends()))
        relations = dict(self.relations)
        for key, relation in self.relations.items():
            kept = np.ones(len(relation.sources), bool)
            if listed is not None:
                kept = ~is_among(pair_keys(*self.global_ends(relation)[::-1]), listed)
            if not kept.any():
                continue
            back = relation.where(kept)
            back = Relation(back.target, back.source, back.targets, back.sources, key, back.ids)
            if key is None or (key[0] == key[2] and not of_all):
                ids = relation.user_ids(np.arange(len(kept)))
                relations[key] = relation._replace(
                    sources=np.concatenate([relation.sources, back.sources]),
                    targets=np.concatenate([relation.targets, back.targets]),
                    ids=np.concatenate([ids, back.ids]),
                )
                continue
            name = f"rev_{key[1]}"
            while (key[2], name, key[0]) in relations:
                name = f"rev_{name}"
            relations[key[2], name, key[0]] = back
        return replace(self, relations=relations)


def pair_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One int64 for each ordered pair of nodes."""
    return targets.astype(np.int64) << 32 | sources


def is_among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each key is in `known`, which must be sorted."""
    if len(known) == 0:
        return np.zeros(len(keys), bool)
    return known[np.searchsorted(known, keys).clip(max=len(known) - 1)] == keys


def store_of(data: Any, key: Any) -> Any:
    """The part of a `Data` or a `HeteroData` that holds a type or a relation."""
    return data.stores[0] if key is None else data[key]


def library_of(graph: Any) -> str | None:
    return "dgl" if hasattr(graph, "ndata") else "pyg" if hasattr(graph, "stores") else None


def to_numpy(values: Any) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    tensor = getattr(values, "as_tensor", values.detach)().cpu()  # PyG wraps some tensors
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def checked_ids(what: str, values: Any, count: int, unit: str = "node") -> np.ndarray:
    """`values` as a contiguous array of ids below `count`, as the kernels check no bounds."""
    ids = to_numpy(values)
    if ids.size == 0:
        return ids.astype(np.int64)
    if ids.dtype.kind not in "iu":
        raise BadInput(f"{what} should hold integer {unit} ids, not {ids.dtype}")
    for extreme in (ids.min(), ids.max()):
        if not 0 <= extreme < count:
            raise BadInput(f"{what} names {unit} {extreme}, and the {unit}s are 0 to {count - 1}")
    return np.ascontiguousarray(ids, np.int32 if ids.dtype == np.int32 else np.int64)


def sparse_entries(matrix: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """The rows, columns and values of torch's or torch-sparse's matrix, as they are stored."""
    if not isinstance(matrix, Tensor):
        return matrix.coo()
    if matrix.layout == torch.strided:
        matrix = matrix.to_sparse()
    if matrix.layout == torch.sparse_coo:
        return matrix._indices()[0], matrix._indices()[1], matrix._values()
    if matrix.layout == torch.sparse_csr:
        rows = torch.repeat_interleave(matrix.crow_indices().diff())
        return rows, matrix.col_indices(), matrix.values()
    columns, rows, values = sparse_entries(matrix.t())
    return rows, columns, values


def from_library(graph: Any) -> UserGraph:
    """Wrap a DGL graph, a `Data` or a `HeteroData`. Nothing is copied, and no table is read."""
    return _from_dgl(graph) if library_of(graph) == "dgl" else _from_pyg(graph)


def _from_dgl(graph: Any) -> UserGraph:
    is_plain = graph.is_homogeneous
    sizes = {
        None if is_plain else node_type: graph.num_nodes(node_type) for node_type in graph.ntypes
    }
    relations = {}
    for triple in graph.canonical_etypes:
        key, end_types = (None, (None, None)) if is_plain else (triple, triple[::2])
        sources, targets = map(to_numpy, graph.edges(etype=triple))
        relations[key] = Relation(end_types[0], end_types[1], sources, targets, key)
    return UserGraph(sizes, relations, "dgl", graph, graph.idtype)


def _from_pyg(data: Any) -> UserGraph:
    is_typed = hasattr(data, "node_types")
    ends, sizes, id_type = {}, {}, torch.int64
    for key in data.edge_types if is_typed else [None]:
        if (pair := _pyg_ends(store_of(data, key), key)) is not None:
            ends[key] = pair
            id_type = torch.int32 if to_numpy(pair[0]).dtype == np.int32 else torch.int64
    for node_type in data.node_types if is_typed else [None]:
        sizes[node_type] = _count_nodes(store_of(data, node_type), node_type)
    relations = {}
    for key, pair in ends.items():
        end_types, what = (key[::2], f"the relation {key}") if key else ((None, None), "the graph")
        for node_type in end_types:
            if node_type not in sizes:
                raise BadInput(
                    f"{what} has nodes of the type {node_type!r}; give those `x` or `num_nodes`"
                )
        sources, targets = (checked_ids(what, pair[i], sizes[end_types[i]]) for i in (0, 1))
        relations[key] = Relation(end_types[0], end_types[1], sources, targets, key)
    return UserGraph(sizes, relations, "pyg", data, id_type)


def _pyg_ends(store: Any, key: EdgeType) -> tuple[Any, Any] | None:
    if "edge_index" in store:
        index = store["edge_index"]
        if index.ndim != 2 or index.shape[0] != 2:
            raise BadInput(f"`edge_index` should have the shape (2, E), not {tuple(index.shape)}")
        sources, targets = to_numpy(index)
        return sources, targets
    if "adj_t" in store:
        targets, sources, _ = sparse_entries(store["adj_t"])
        return sources, targets
    if "adj" in store:
        return sparse_entries(store["adj"])[:2]
    return (torch.empty(0, dtype=torch.int64),) * 2 if key is None else None


def _count_nodes(store: Any, node_type: NodeType) -> int:
    if "num_nodes" not in store and hasattr(store.get("x"), "tocsr"):  # PyG cannot size SciPy's
        return store["x"].shape[0]
    if (count := store.num_nodes) is None:
        raise BadInput(
            f"give {f'the type {node_type!r}' if node_type else 'the graph'} `x` or `num_nodes`"
        )
    return int(count)
